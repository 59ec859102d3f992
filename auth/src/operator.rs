//! What takes the encryption secret, and no user: the first admin, regaining control, and changing that secret.

use std::sync::Arc;

use varve_engine::change_identities::{Kind as Change, MakeAdmin, Reencrypt};
use varve_engine::{Actor, AuditEvent, AuditStep, Error, IdentityKind, IdentityRecord, PageQuery, Result};

use crate::directory::check_name;
use crate::{Action, Auth, KeyPair};

const KEYS_AT_A_TIME: usize = 1000;

impl Auth {
    /// Whether the cluster has an admin. It is an error if this gateway could not read that admin's key.
    pub async fn has_admin(&self) -> Result<bool> {
        self.engine.encryption_key_id().await?.map_or(Ok(false), |id| self.keyring.key(&id).map(|_| true))
    }

    /// Its record names no user, and is kept only if the change is made.
    async fn change_as_operator(&self, event: AuditEvent, change: Change) -> Result<()> {
        let trail = Arc::new(self.engine.trail(event));
        let result = self.engine.change_identities(&Actor::new("", false, Some(trail.clone())), change).await;
        trail.settle();
        result.map(drop)
    }

    async fn make_admin(&self, operation: &str, user: &str, command: MakeAdmin) -> Result<()> {
        check_name(IdentityKind::User, user)?;
        let key = command.key.as_ref().map_or("", |key| &key.name);
        let detail = format!("key {key}{}", if command.revoke_all_keys { ", and all others revoked" } else { "" });
        let resource = Action::CreateCredentials.on_identity(IdentityKind::User, user).resource;
        self.change_as_operator(event(operation, resource, detail), Change::MakeAdmin(command)).await
    }

    /// Returns false, and changes nothing, if there has ever been an admin.
    pub async fn create_first_admin(&self, user: &str, pair: &KeyPair) -> Result<bool> {
        let key = Some(self.stored_key(self.keyring.main_id(), user, pair, false)?);
        match self.make_admin("setup", user, MakeAdmin { key, first: true, revoke_all_keys: false }).await {
            Err(Error::IdentityExists(_)) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Makes the user an admin with this key, which no policy can keep from managing identities.
    pub async fn recover_admin(&self, user: &str, pair: &KeyPair, revoke_all_keys: bool) -> Result<()> {
        let in_use = self.engine.encryption_key_id().await?.filter(|_| !revoke_all_keys);
        let key = Some(self.stored_key(in_use.as_deref().unwrap_or(self.keyring.main_id()), user, pair, true)?);
        self.make_admin("recoverAdmin", user, MakeAdmin { key, first: false, revoke_all_keys }).await
    }

    /// Stores every key under the main secret, and has gateways do so from now on. Returns how many it changed.
    pub async fn reencrypt_keys(&self) -> Result<usize> {
        if !self.has_admin().await? {
            return Ok(0);
        }
        let (key_id, mut changed) = (self.keyring.main_id(), 0);
        loop {
            changed += self.reencrypt_once(key_id).await?;
            let event = event("reencryptKeys", "*".into(), format!("{changed} keys, now under {key_id}"));
            match self.change_as_operator(event, Change::SwitchEncryption(key_id.to_owned())).await {
                // A key was created meanwhile.
                Err(Error::Stale) => {}
                other => return other.map(|()| changed),
            }
        }
    }

    async fn reencrypt_once(&self, key_id: &str) -> Result<usize> {
        let (mut query, mut changed) = (PageQuery { limit: KEYS_AT_A_TIME, ..PageQuery::default() }, 0);
        loop {
            let (page, mut keys) = (self.engine.identities(IdentityKind::Key, None, &query).await?, Vec::new());
            for mut identity in page.items {
                query.after.clone_from(&identity.name);
                let secret = self.keyring.encrypt(key_id, &self.keyring.secret_of(&identity)?, &identity.name)?;
                if let Some(IdentityRecord::Key(key)) = &mut identity.kind
                    && key.secret.replace(secret).is_some_and(|old| old.key_id != key_id)
                {
                    keys.push(identity);
                }
            }
            changed += keys.len();
            self.engine.change_identities(&Actor::default(), Change::Reencrypt(Reencrypt { keys })).await?;
            if !page.more {
                return Ok(changed);
            }
        }
    }
}

fn event(operation: &str, resource: String, detail: String) -> AuditEvent {
    let step = AuditStep { action: Action::CreateCredentials.name().into(), resource, ..AuditStep::default() };
    let request_id = varve_model::random_name();
    AuditEvent { operation: operation.into(), request_id, detail, steps: vec![step], ..AuditEvent::default() }
}
