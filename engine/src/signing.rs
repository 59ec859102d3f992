//! Signatures on what gateways hand to clients and later take back, so that nothing need be stored.

use subtle::ConstantTimeEq;

pub const SIGNATURE_BYTES: usize = 16;

/// What every gateway has, and no node. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct EncryptionSecrets {
    pub main: String,
    /// During a rotation, the one that is coming or going. It is accepted, and signs nothing.
    pub other: Option<String>,
}

impl EncryptionSecrets {
    /// The main one first.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        [self.main.as_str()].into_iter().chain(self.other.as_deref())
    }
}

pub(crate) struct Signer(Vec<[u8; 32]>);

fn sign(key: &[u8; 32], fields: &[&[u8]]) -> [u8; SIGNATURE_BYTES] {
    let (mut hash, mut signature) = (blake3::Hasher::new_keyed(key), [0; SIGNATURE_BYTES]);
    for field in fields {
        hash.update(&(field.len() as u64).to_be_bytes()).update(field);
    }
    hash.finalize_xof().fill(&mut signature);
    signature
}

impl Signer {
    pub fn new(secrets: &EncryptionSecrets) -> Self {
        Self(
            secrets
                .all()
                .map(|secret| blake3::derive_key("varve signed addresses and URLs 1", secret.as_bytes()))
                .collect(),
        )
    }

    /// The first field says what is signed, so that one kind of signature cannot pass for another.
    pub fn sign(&self, fields: &[&[u8]]) -> [u8; SIGNATURE_BYTES] {
        sign(&self.0[0], fields)
    }

    pub fn verify(&self, fields: &[&[u8]], signature: &[u8]) -> bool {
        self.0.iter().any(|key| sign(key, fields).ct_eq(signature).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_only_for_its_secret_and_its_fields_as_they_were_split() {
        let signer = |main: &str, other: Option<&str>| {
            Signer::new(&EncryptionSecrets { main: main.into(), other: other.map(Into::into) })
        };
        let signature = signer("one", Some("two")).sign(&[b"a", b"bc"]);
        assert!(signer("one", None).verify(&[b"a", b"bc"], &signature));
        assert!(signer("two", Some("one")).verify(&[b"a", b"bc"], &signature));
        assert!(!signer("one", None).verify(&[b"ab", b"c"], &signature));
        assert!(!signer("two", None).verify(&[b"a", b"bc"], &signature));
        assert!(!signer("one", None).verify(&[b"a", b"bc"], &signature[..8]));
    }
}
