//! The version number that the gateway polls, under which it caches repositories, and `auth` its callers.
//!
//! Only what exists is cached, so a miss always goes to the leader and only a removal can be seen late.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;
use varve_model::RepositoryName;

use crate::repository::Repository;
use crate::{Engine, Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const CACHED_ITEMS: usize = 4096;

/// The version that was current before a value was fetched. The value is good for as long as that is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CacheVersion(Option<u64>);

pub struct RecordCache {
    /// The version, and when the poll that confirmed it was sent.
    confirmed: Mutex<Option<(u64, Instant)>>,
    repositories: Cache<String, (CacheVersion, Repository)>,
}

impl RecordCache {
    pub fn new() -> Self {
        Self { confirmed: Mutex::new(None), repositories: Cache::new(CACHED_ITEMS) }
    }

    pub fn version(&self) -> CacheVersion {
        CacheVersion(self.confirmed.lock().filter(|(_, at)| at.elapsed() < TRUSTED_FOR).map(|(version, _)| version))
    }

    pub fn is_fresh(&self) -> bool {
        self.version().0.is_some()
    }

    fn trusts(&self, version: CacheVersion) -> bool {
        version.0.is_some() && version == self.version()
    }

    pub fn repository(&self, name: &str) -> Option<Repository> {
        self.repositories.get(name).filter(|(version, _)| self.trusts(*version)).map(|(_, repository)| repository)
    }

    pub fn remember(&self, version: CacheVersion, repository: &Repository) {
        self.repositories.insert(repository.info.name.to_string(), (version, repository.clone()));
    }

    pub fn forget(&self, repository: &str) {
        self.repositories.remove(repository);
    }
}

impl Engine {
    pub fn cache_version(&self) -> CacheVersion {
        self.record_cache.version()
    }

    /// Whether what was fetched at this version may still be used.
    pub fn trusts(&self, version: CacheVersion) -> bool {
        self.record_cache.trusts(version)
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
        Some(change(self.record_cache.repository(repository.as_str())?).await).filter(|done| {
            done.as_ref().err().is_none_or(|error| error.outcome_is_unknown() || matches!(error, Error::Revoked(_)))
        })
    }

    pub(crate) async fn confirm_cache(&self) -> Result<()> {
        let sent = Instant::now();
        let version = self.installation().await?.cache_version;
        // Answers can overtake each other.
        let mut confirmed = self.record_cache.confirmed.lock();
        *confirmed = confirmed.max(Some((version, sent)));
        Ok(())
    }

    pub(crate) async fn keep_cache_fresh(self: Arc<Self>) {
        let mut failing = false;
        loop {
            // A poll that sat through an election is old when it is answered, so the next follows at once.
            let next = Instant::now() + POLL_INTERVAL;
            let result = self.confirm_cache().await;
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
