use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use varve_engine::{Ciphertext, EncryptionSecrets, Error, Identity, Result};

/// AES-256-GCM, under keys derived from the encryption secrets. The main one comes first.
pub struct Keyring(Vec<(String, RandomizedNonceKey)>);

pub fn derive(secret: &str, purpose: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), purpose.as_bytes()).as_ref().to_vec()
}

impl Keyring {
    pub fn new(secrets: &EncryptionSecrets) -> Self {
        let keys = secrets.all().map(|secret| {
            let key = RandomizedNonceKey::new(&AES_256_GCM, &derive(secret, "varve stored secrets 1"));
            (hex::encode(&derive(secret, "varve key id 1")[..8]), key.expect("SHA-256 gives 32 bytes"))
        });
        Self(keys.collect())
    }

    pub fn main_id(&self) -> &str {
        &self.0[0].0
    }

    pub fn key(&self, id: &str) -> Result<&RandomizedNonceKey> {
        let message = "VARVE_ENCRYPTION_SECRET is not the one that this cluster's keys were stored with";
        let found = self.0.iter().find(|(known, _)| known == id);
        found.map(|(_, key)| key).ok_or_else(|| Error::Misconfigured(message.into()))
    }

    /// The result opens only for the same `owner`, so it cannot be moved to another record.
    pub fn encrypt(&self, key_id: &str, plaintext: &str, owner: &str) -> Result<Ciphertext> {
        let mut data = plaintext.as_bytes().to_vec();
        let nonce = self.key(key_id)?.seal_in_place_append_tag(Aad::from(owner), &mut data);
        let nonce = nonce.map_err(|_| Error::Internal("cannot encrypt a secret".into()))?;
        Ok(Ciphertext { key_id: key_id.to_owned(), nonce: nonce.as_ref().to_vec(), data })
    }

    fn decrypt(&self, stored: &Ciphertext, owner: &str) -> Result<String> {
        let key = self.key(&stored.key_id)?;
        let open = || {
            let (nonce, mut data) = (Nonce::try_assume_unique_for_key(&stored.nonce).ok()?, stored.data.clone());
            String::from_utf8(key.open_in_place(nonce, Aad::from(owner), &mut data).ok()?.to_vec()).ok()
        };
        open().ok_or_else(|| Error::Internal("a stored secret cannot be decrypted".into()))
    }

    pub fn secret_of(&self, key: &Identity) -> Result<String> {
        let stored = key.key().and_then(|key| key.secret.as_ref());
        self.decrypt(stored.ok_or_else(|| Error::Internal("a stored key has no secret".into()))?, &key.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_for_its_owner_and_unchanged() {
        let keyring = |main: &str, other: Option<&str>| {
            Keyring::new(&EncryptionSecrets { main: main.into(), other: other.map(Into::into) })
        };
        let one = keyring("one", None);
        let mut stored = one.encrypt(one.main_id(), "hidden text", "owner").unwrap();
        assert!(!stored.data.windows(6).any(|window| window == b"hidden"));
        assert_eq!(keyring("two", Some("one")).decrypt(&stored, "owner").unwrap(), "hidden text");
        assert!(matches!(keyring("two", None).decrypt(&stored, "owner"), Err(Error::Misconfigured(_))));
        assert!(one.decrypt(&stored, "another").is_err());
        stored.data[0] ^= 1;
        assert!(one.decrypt(&stored, "owner").is_err());
    }
}
