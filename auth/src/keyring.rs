use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use varve_engine::{Ciphertext, Error, Result};

/// AES-256-GCM, under a key derived from the encryption secret.
pub struct Keyring {
    id: String,
    key: RandomizedNonceKey,
}

impl Keyring {
    pub fn new(secret: &str) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let derive = |purpose: &str| hmac::sign(&secret, purpose.as_bytes());
        let key = RandomizedNonceKey::new(&AES_256_GCM, derive("varve stored secrets 1").as_ref());
        Self { id: hex::encode(&derive("varve key id 1").as_ref()[..8]), key: key.expect("SHA-256 gives 32 bytes") }
    }

    pub fn require(&self, key_id: &str) -> Result<()> {
        let message = "VARVE_ENCRYPTION_SECRET is not the one that this cluster's keys were stored with";
        if key_id == self.id { Ok(()) } else { Err(Error::Misconfigured(message.into())) }
    }

    /// The result opens only for the same `owner`, so it cannot be moved to another record.
    pub fn encrypt(&self, plaintext: &str, owner: &str) -> Result<Ciphertext> {
        let mut data = plaintext.as_bytes().to_vec();
        let nonce = self.key.seal_in_place_append_tag(Aad::from(owner), &mut data);
        let nonce = nonce.map_err(|_| Error::Internal("cannot encrypt a secret".into()))?;
        Ok(Ciphertext { key_id: self.id.clone(), nonce: nonce.as_ref().to_vec(), data })
    }

    pub fn decrypt(&self, stored: &Ciphertext, owner: &str) -> Result<String> {
        self.require(&stored.key_id)?;
        let open = || {
            let (nonce, mut data) = (Nonce::try_assume_unique_for_key(&stored.nonce).ok()?, stored.data.clone());
            String::from_utf8(self.key.open_in_place(nonce, Aad::from(owner), &mut data).ok()?.to_vec()).ok()
        };
        open().ok_or_else(|| Error::Internal("a stored secret cannot be decrypted".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_for_its_owner_and_unchanged() {
        let keyring = Keyring::new("one");
        let mut stored = keyring.encrypt("hidden text", "owner").unwrap();
        assert!(!stored.data.windows(6).any(|window| window == b"hidden"));
        assert_eq!(Keyring::new("one").decrypt(&stored, "owner").unwrap(), "hidden text");
        assert!(matches!(Keyring::new("two").decrypt(&stored, "owner"), Err(Error::Misconfigured(_))));
        assert!(keyring.decrypt(&stored, "another").is_err());
        stored.data[0] ^= 1;
        assert!(keyring.decrypt(&stored, "owner").is_err());
    }
}
