//! Users, groups, policies and keys.

mod groups;
mod keys;
mod policies;
mod users;

use varve_engine::{Identity, IdentityKind, IdentityName, Page};

pub use self::keys::CredentialsWithSecret;
pub use self::users::User;
use super::call::Call;
use super::views::{self, List};
use super::{Result, Routes};

pub fn routes() -> Routes {
    users::routes().merge(groups::routes()).merge(policies::routes()).merge(keys::routes())
}

fn view<V: From<Identity>>(page: Page<Identity>) -> List<V> {
    views::list(page, |identity| identity.name.clone(), V::from)
}

impl Call {
    /// The one that the URL's path names.
    fn named(&self, kind: IdentityKind) -> IdentityName {
        kind.named(self.segment_text(&kind.as_str_name().to_lowercase()))
    }

    /// A page of all of a kind, or of those that are linked to the one of kind `of` in the URL's path.
    async fn identities<V: From<Identity>>(&self, kind: IdentityKind, of: Option<IdentityKind>) -> Result<List<V>> {
        Ok(view(self.engine.identities(kind, of.map(|of| self.named(of)).as_ref(), &self.page()?).await?))
    }
}
