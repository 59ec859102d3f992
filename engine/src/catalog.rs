//! The cache of credentials and repositories, all under one version number that the gateway polls.
//!
//! Only what exists is cached, so a miss always goes to the leader and only a removal can be seen late.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;
use varve_model::RepositoryName;
use varve_proto::query::Kind as Query;
use varve_proto::{Credential, FoundCredential};

use crate::repository::Repository;
use crate::{Engine, Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const CACHED_ITEMS: usize = 4096;

/// The version that was current before a value was fetched. The value is good for as long as that is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(Option<u64>);

pub struct Catalog {
    /// The version, and when the poll that confirmed it was sent.
    confirmed: Mutex<Option<(u64, Instant)>>,
    credentials: Cache<String, (Version, Arc<Credential>)>,
    repositories: Cache<String, (Version, Repository)>,
}

impl Catalog {
    pub fn new() -> Self {
        Self {
            confirmed: Mutex::new(None),
            credentials: Cache::new(CACHED_ITEMS),
            repositories: Cache::new(CACHED_ITEMS),
        }
    }

    pub fn version(&self) -> Version {
        Version(self.confirmed.lock().filter(|(_, at)| at.elapsed() < TRUSTED_FOR).map(|(version, _)| version))
    }

    pub fn is_fresh(&self) -> bool {
        self.version().0.is_some()
    }

    fn trusted<T>(&self, cached: Option<(Version, T)>) -> Option<T> {
        cached.filter(|(version, _)| version.0.is_some() && *version == self.version()).map(|(_, value)| value)
    }

    pub fn repository(&self, name: &str) -> Option<Repository> {
        self.trusted(self.repositories.get(name))
    }

    pub fn remember(&self, version: Version, repository: &Repository) {
        self.repositories.insert(repository.info.name.to_string(), (version, repository.clone()));
    }

    pub fn forget(&self, repository: &str) {
        self.repositories.remove(repository);
    }
}

impl Engine {
    pub async fn credential(&self, access_key_id: &str) -> Result<Option<Arc<Credential>>> {
        if let Some(cached) = self.catalog.trusted(self.catalog.credentials.get(access_key_id)) {
            return Ok(Some(cached));
        }
        let version = self.catalog.version();
        let found: FoundCredential = self.client.query(Query::Credential(access_key_id.to_owned())).await?;
        let remember = |found: &Arc<Credential>| {
            self.catalog.credentials.insert(access_key_id.to_owned(), (version, found.clone()))
        };
        Ok(found.credential.map(Arc::new).inspect(remember))
    }

    /// Tries a change in the cached repository, which saves the lookup that would come before it. The state machine
    /// checks all that the lookup would have, even that this is still the repository of that name.
    ///
    /// `None` if nothing has changed, for whatever cause. The caller then takes the long way, which names that cause.
    pub(crate) async fn without_lookup<T, F: Future<Output = Result<T>>>(
        &self,
        repository: &RepositoryName,
        change: impl FnOnce(Repository) -> F,
    ) -> Option<Result<T>> {
        Some(change(self.catalog.repository(repository.as_str())?).await)
            .filter(|done| done.as_ref().err().is_none_or(Error::outcome_is_unknown))
    }

    pub(crate) async fn confirm_catalog(&self) -> Result<()> {
        let sent = Instant::now();
        let version = self.installation().await?.catalog_version;
        *self.catalog.confirmed.lock() = Some((version, sent));
        Ok(())
    }

    pub(crate) async fn keep_catalog_fresh(self: Arc<Self>) {
        let mut failing = false;
        loop {
            // A poll that sat through an election is old when it is answered, so the next follows at once.
            let next = Instant::now() + POLL_INTERVAL;
            let result = self.confirm_catalog().await;
            match &result {
                Err(error) if !failing => tracing::warn!("not ready: {error}"),
                Ok(()) if failing => tracing::info!("ready again"),
                _ => {}
            }
            failing = result.is_err();
            tokio::time::sleep_until(next).await;
        }
    }
}
