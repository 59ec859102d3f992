//! The stored users, groups, policies and keys. What they allow is for the `auth` crate to say.

use varve_proto::change_identities::Kind as Change;
use varve_proto::command::Kind as Command;
use varve_proto::identity_name::Kind;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, EVERYONE, Identity, IdentityName, Principal};

use crate::{Actor, Engine, Page, PageQuery, Result};

impl Engine {
    pub async fn identity(&self, name: IdentityName) -> Result<Identity> {
        self.client.query(Query::Identity(name)).await
    }

    /// All of a kind, or those that are linked to `of`.
    pub async fn identities(&self, kind: Kind, of: Option<&IdentityName>, query: &PageQuery) -> Result<Page<Identity>> {
        let fetch = |pb::KeyRange { start, end }, limit| async move {
            let request = pb::ListIdentities { kind: kind.into(), of: of.cloned(), start, end, limit };
            let mut page: pb::Identities = self.client.query(Query::ListIdentities(request)).await?;
            page.identities.retain(|found| found.name != EVERYONE);
            Ok((page.identities, page.resume))
        };
        query.collect(fetch).await
    }

    /// `name` is a user's or a key's.
    pub async fn principal(&self, name: IdentityName) -> Result<Principal> {
        self.client.query(Query::Principal(name)).await
    }

    /// Returns what was created or changed, if that is one record. This gateway judges by the change from now on.
    pub async fn change_identities(&self, actor: &Actor, change: Change) -> Result<Identity> {
        let command = Command::ChangeIdentities(pb::ChangeIdentities { kind: Some(change) });
        let changed = self.client.execute_as(actor, command).await?;
        // If this fails, the cache runs out by itself.
        let _ = self.confirm_cache().await;
        Ok(changed)
    }
}
