//! Loading commits, which never change, and so are cached.

use std::sync::{Arc, LazyLock};

use futures::Stream;
use prost::Message;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use varve_model::{Commit, CommitId, KeyRange};
use varve_proto as pb;
use varve_proto::query::Kind as Query;
use varve_telemetry::metrics::Lookups;

use crate::paging::records;
use crate::repository::Repository;
use crate::{Engine, Error, Result};

const CACHE_BYTES: u64 = 32 << 20;
/// What a cached commit takes beyond its encoded size.
const COMMIT_OVERHEAD_BYTES: usize = 512;
/// What a walk fetches at its first miss, and at most. Each miss fetches four times as many as the last.
const ANCESTORS_AT_A_TIME: (u32, u32) = (8, 2048);

/// Commits by repository id and commit id, with their weights.
pub(crate) struct CommitCache(Cache<(u64, CommitId), (Arc<Commit>, usize), ByWeight>);

#[derive(Clone)]
struct ByWeight;

impl Weighter<(u64, CommitId), (Arc<Commit>, usize)> for ByWeight {
    fn weight(&self, _: &(u64, CommitId), (_, bytes): &(Arc<Commit>, usize)) -> u64 {
        *bytes as u64
    }
}

impl CommitCache {
    pub fn new() -> Self {
        Self(Cache::with_weighter(CACHE_BYTES as usize / (2 * COMMIT_OVERHEAD_BYTES), CACHE_BYTES, ByWeight))
    }

    pub fn get(&self, repository: u64, id: CommitId) -> Option<Arc<Commit>> {
        static LOOKUPS: LazyLock<Lookups> = LazyLock::new(|| Lookups::of("commit"));
        LOOKUPS.count(self.0.get(&(repository, id))).map(|(commit, _)| commit)
    }

    /// Only for commits that the state machine has. A candidate is not kept, since it may never land.
    pub fn insert(&self, repository: u64, record: pb::Commit) -> Result<Arc<Commit>> {
        let bytes = record.encoded_len() + COMMIT_OVERHEAD_BYTES;
        let commit = Arc::new(Commit::try_from(record).map_err(Error::bad_answer)?);
        if !commit.is_candidate {
            self.0.insert((repository, commit.id), (commit.clone(), bytes));
        }
        Ok(commit)
    }
}

/// For a walk through history: a miss fetches the commits behind the wanted one too.
pub(crate) struct Ancestors<'a> {
    engine: &'a Engine,
    repository: &'a Repository,
    /// Commits that the nodes do not have yet.
    unlanded: &'a [Arc<Commit>],
    at_a_time: u32,
}

impl<'a> Ancestors<'a> {
    pub fn new(engine: &'a Engine, repository: &'a Repository) -> Self {
        Self { engine, repository, unlanded: &[], at_a_time: ANCESTORS_AT_A_TIME.0 }
    }

    pub fn with_unlanded(self, unlanded: &'a [Arc<Commit>]) -> Self {
        Self { unlanded, ..self }
    }

    pub async fn load(&mut self, id: CommitId) -> Result<Arc<Commit>> {
        let unlanded = || self.unlanded.iter().find(|commit| commit.id == id).cloned();
        if let Some(cached) = self.engine.commits.get(self.repository.id, id).or_else(unlanded) {
            return Ok(cached);
        }
        let limit = self.at_a_time;
        self.at_a_time = (4 * limit).min(ANCESTORS_AT_A_TIME.1);
        self.engine.fetch_commits(self.repository, id, limit).await
    }
}

impl Engine {
    pub(crate) async fn load_commit(&self, repository: &Repository, id: CommitId) -> Result<Arc<Commit>> {
        match self.commits.get(repository.id, id) {
            Some(cached) => Ok(cached),
            None => self.fetch_commits(repository, id, 1).await,
        }
    }

    /// From the nodes, which alone know whether it has expired.
    pub(crate) async fn commit_record(&self, repository: &Repository, id: CommitId) -> Result<Option<pb::Commit>> {
        let ids = Some(KeyRange::prefix(&id.to_string()).into());
        let query = Query::ListCommits(pb::ListCommits { repository: repository.id, ids, limit: 1 });
        Ok(self.client.query::<pb::Commits>(query).await?.commits.pop())
    }

    /// Every commit, whether or not a ref leads to it, in the order of their ids.
    pub(crate) fn commit_records(&self, repository: &Repository) -> impl Stream<Item = Result<pb::Commit>> + Send {
        records(move |ids, limit| async move {
            let query = Query::ListCommits(pb::ListCommits { repository: repository.id, ids: Some(ids), limit });
            self.client.query(query).await.map(|page: pb::Commits| (page.commits, page.resume))
        })
    }

    async fn fetch_commits(&self, repository: &Repository, id: CommitId, limit: u32) -> Result<Arc<Commit>> {
        let query = pb::ReadCommits { repository: repository.id, id: id.to_vec(), limit };
        let found: pb::Commits = self.client.query(Query::ReadCommits(query)).await?;
        let found = found.commits.into_iter().map(|commit| self.commits.insert(repository.id, commit));
        found.collect::<Result<Vec<_>>>()?.into_iter().next().ok_or_else(|| Error::bad_answer("no commit"))
    }
}
