//! Who is calling. There is one user, the first admin, who may do everything.
//!
//! An S3 signature can only be checked with the secret itself, so secrets are stored encrypted and not
//! hashed. The key comes from `VARVE_ENCRYPTION_SECRET`, which the nodes never see.

mod key_pair;
mod keyring;

use std::sync::Arc;

use subtle::ConstantTimeEq;
use varve_engine::{Credential, Engine, Error, Result};

pub use crate::key_pair::KeyPair;
use crate::keyring::Keyring;

const FIRST_ADMIN: &str = "admin";

#[derive(Debug, Clone)]
pub struct User {
    pub name: String,
    pub created_ms: u64,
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
    pub async fn create_first_admin(&self, keys: &KeyPair) -> Result<bool> {
        let secret = Some(self.keyring.encrypt(keys.secret(), keys.id())?);
        let credential =
            Credential { access_key_id: keys.id().to_owned(), user: FIRST_ADMIN.to_owned(), secret, created_ms: 0 };
        self.engine.create_first_admin(credential).await
    }

    /// A key's owner and secret, for checking a signature.
    pub async fn look_up(&self, access_key_id: &str) -> Result<Option<(User, String)>> {
        if !key_pair::is_key_id(access_key_id) {
            return Ok(None);
        }
        let Some(credential) = self.engine.credential(access_key_id).await? else { return Ok(None) };
        let stored = credential.secret.as_ref().ok_or_else(|| Error::Internal("a stored key has no secret".into()))?;
        let user = User { name: credential.user.clone(), created_ms: credential.created_ms };
        Ok(Some((user, self.keyring.decrypt(stored, access_key_id)?)))
    }

    pub async fn authenticate(&self, access_key_id: &str, secret: &str) -> Result<Option<User>> {
        let matches = |(_, stored): &(User, String)| stored.as_bytes().ct_eq(secret.as_bytes()).into();
        Ok(self.look_up(access_key_id).await?.filter(matches).map(|(user, _)| user))
    }
}
