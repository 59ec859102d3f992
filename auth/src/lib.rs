//! Who is calling. There is one user, the first admin, who may do everything.
//!
//! An S3 signature can only be checked with the secret itself, so secrets are stored encrypted and not
//! hashed. The key comes from `VARVE_ENCRYPTION_SECRET`, which the nodes never see.

mod key_pair;
mod keyring;

use std::sync::Arc;

use subtle::ConstantTimeEq;
use varve_engine::{Actor, Credential, Engine, Error, Result};
use varve_model::Invalid;

pub use crate::key_pair::KeyPair;
use crate::keyring::Keyring;

const USER_NAME_BYTES: usize = 255;

#[derive(Debug, Clone)]
pub struct User {
    pub name: String,
    pub created_ms: u64,
}

impl User {
    fn of(credential: &Credential) -> Self {
        Self { name: credential.user.clone(), created_ms: credential.created_ms }
    }

    /// `force` lets it change a read-only repository.
    pub fn actor(&self, force: bool) -> Actor {
        Actor { user: self.name.clone(), force }
    }
}

pub struct Auth {
    engine: Arc<Engine>,
    keyring: Keyring,
}

impl Auth {
    pub fn new(engine: Arc<Engine>, encryption_secret: &str) -> Self {
        Self { engine, keyring: Keyring::new(encryption_secret) }
    }

    /// Whether the cluster has an admin. It is an error if this gateway could not read that admin's key.
    pub async fn has_admin(&self) -> Result<bool> {
        self.engine.encryption_key_id().await?.map_or(Ok(false), |id| self.keyring.require(&id).map(|()| true))
    }

    /// Returns false, and changes nothing, if there has ever been an admin.
    pub async fn create_first_admin(&self, name: &str, keys: &KeyPair) -> Result<bool> {
        if !(1..=USER_NAME_BYTES).contains(&name.len()) || name.contains(|c: char| c.is_control() || c == '/') {
            let rule = format!("use 1 to {USER_NAME_BYTES} bytes, with no '/' or control character");
            return Err(Invalid::value("user name", name, rule).into());
        }
        let secret = Some(self.keyring.encrypt(keys.secret(), keys.id())?);
        let credential =
            Credential { access_key_id: keys.id().to_owned(), user: name.to_owned(), secret, created_ms: 0 };
        self.engine.create_first_admin(credential).await
    }

    /// The owner of a key whose signature has been checked.
    pub async fn owner(&self, access_key_id: &str) -> Result<Option<User>> {
        Ok(self.engine.credential(access_key_id).await?.as_deref().map(User::of))
    }

    /// A key's owner and secret, for checking a signature.
    pub async fn look_up(&self, access_key_id: &str) -> Result<Option<(User, String)>> {
        if !key_pair::is_key_id(access_key_id) {
            return Ok(None);
        }
        let Some(credential) = self.engine.credential(access_key_id).await? else { return Ok(None) };
        let stored = credential.secret.as_ref().ok_or_else(|| Error::Internal("a stored key has no secret".into()))?;
        Ok(Some((User::of(&credential), self.keyring.decrypt(stored, access_key_id)?)))
    }

    pub async fn authenticate(&self, access_key_id: &str, secret: &str) -> Result<Option<User>> {
        let matches = |(_, stored): &(User, String)| stored.as_bytes().ct_eq(secret.as_bytes()).into();
        Ok(self.look_up(access_key_id).await?.filter(matches).map(|(user, _)| user))
    }
}
