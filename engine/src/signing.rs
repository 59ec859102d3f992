//! Signatures on what gateways hand to clients and later take back, so that nothing need be stored.

use subtle::ConstantTimeEq;

pub const SIGNATURE_BYTES: usize = 16;

pub(crate) struct Signer([u8; 32]);

impl Signer {
    pub fn new(secret: &str) -> Self {
        Self(blake3::derive_key("varve signed addresses and URLs 1", secret.as_bytes()))
    }

    /// The first field says what is signed, so that one kind of signature cannot pass for another.
    pub fn sign(&self, fields: &[&[u8]]) -> [u8; SIGNATURE_BYTES] {
        let (mut hash, mut signature) = (blake3::Hasher::new_keyed(&self.0), [0; SIGNATURE_BYTES]);
        for field in fields {
            hash.update(&(field.len() as u64).to_be_bytes()).update(field);
        }
        hash.finalize_xof().fill(&mut signature);
        signature
    }

    pub fn verify(&self, fields: &[&[u8]], signature: &[u8]) -> bool {
        self.sign(fields).ct_eq(signature).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_only_for_its_secret_and_its_fields_as_they_were_split() {
        let signature = Signer::new("one").sign(&[b"a", b"bc"]);
        assert!(Signer::new("one").verify(&[b"a", b"bc"], &signature));
        assert!(!Signer::new("one").verify(&[b"ab", b"c"], &signature));
        assert!(!Signer::new("two").verify(&[b"a", b"bc"], &signature));
        assert!(!Signer::new("one").verify(&[b"a", b"bc"], &signature[..8]));
    }
}
