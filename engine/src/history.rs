//! The commit graph: log and merge base.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use prost::Message;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use varve_model::{Commit, CommitId, Invalid, KeyRange, RefExpr, RepositoryName, TreeId};
use varve_proto as pb;
use varve_proto::query::Kind as Query;

use crate::repository::Repository;
use crate::{Engine, Error, Page, Result};

const CACHE_BYTES: u64 = 32 << 20;
/// What a cached commit takes beyond its encoded size.
const COMMIT_OVERHEAD_BYTES: usize = 512;
const ANCESTORS_AT_A_TIME: u32 = 256;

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
        self.0.get(&(repository, id)).map(|(commit, _)| commit)
    }

    /// Only for commits that the state machine has.
    pub fn insert(&self, repository: u64, record: pb::Commit) -> Result<Arc<Commit>> {
        let bytes = record.encoded_len() + COMMIT_OVERHEAD_BYTES;
        let commit = Arc::new(Commit::try_from(record).map_err(Error::bad_answer)?);
        self.0.insert((repository, commit.id), (commit.clone(), bytes));
        Ok(commit)
    }
}

#[derive(Debug, Clone, Default)]
pub struct LogFilter {
    /// Start after this commit, which ended the previous page.
    pub after: Option<RefExpr>,
    /// End with this commit.
    pub stop_at: Option<RefExpr>,
    pub first_parent: bool,
    pub since_ms: Option<i64>,
    /// If there are any: only commits that changed a path in one of these.
    pub paths: Vec<KeyRange>,
}

#[derive(Debug, Clone)]
pub struct MergeBase {
    pub source: Arc<Commit>,
    pub destination: Arc<Commit>,
    pub base: Arc<Commit>,
}

impl Engine {
    pub(crate) async fn load_commit(&self, repository: &Repository, id: CommitId) -> Result<Arc<Commit>> {
        self.load_commits(repository, id, 1).await
    }

    /// For a walk through history: a miss fetches the commits behind this one too.
    pub(crate) async fn load_ancestor(&self, repository: &Repository, id: CommitId) -> Result<Arc<Commit>> {
        self.load_commits(repository, id, ANCESTORS_AT_A_TIME).await
    }

    async fn load_commits(&self, repository: &Repository, id: CommitId, limit: u32) -> Result<Arc<Commit>> {
        if let Some(cached) = self.commits.get(repository.id, id) {
            return Ok(cached);
        }
        let query = pb::ReadCommits { repository: repository.id, id: id.to_vec(), limit };
        let found: pb::Commits = self.client.query(Query::ReadCommits(query)).await?;
        let found = found.commits.into_iter().map(|commit| self.commits.insert(repository.id, commit));
        found.collect::<Result<Vec<_>>>()?.into_iter().next().ok_or_else(|| Error::bad_answer("no commit"))
    }

    /// Resolves a second ref, in a repository that must still be the same one.
    pub(crate) async fn commit_in(&self, repository: &Repository, reference: &RefExpr) -> Result<Arc<Commit>> {
        let (found, commit) = self.resolve_commit(&repository.info.name, reference).await?;
        if found.id == repository.id { Ok(commit) } else { Err(Error::RepositoryNotFound) }
    }

    pub async fn get_commit(&self, repository: &RepositoryName, reference: &RefExpr) -> Result<Arc<Commit>> {
        match self.resolve_commit(repository, reference).await {
            Err(Error::RefNotFound(name)) => Err(Error::CommitNotFound(name)),
            other => Ok(other?.1),
        }
    }

    /// Newest first, and never a commit before the child that led to it.
    pub async fn log(
        &self,
        repository: &RepositoryName,
        from: &RefExpr,
        filter: &LogFilter,
        limit: usize,
    ) -> Result<Page<Arc<Commit>>> {
        let (repository, head) = self.resolve_commit(repository, from).await?;
        let mut bounds = [None; 2];
        for (id, reference) in bounds.iter_mut().zip([&filter.after, &filter.stop_at]) {
            if let Some(reference) = reference {
                *id = Some(self.commit_in(&repository, reference).await?.id);
            }
        }
        let [mut after, stop_at] = bounds;
        let order = |commit: &Commit| (commit.content.time_ms, commit.generation, commit.id);
        let mut frontier = BTreeMap::from([(order(&head), head)]);
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while found.len() <= limit
            && let Some((_, commit)) = frontier.pop_last()
            && filter.since_ms.is_none_or(|since| commit.content.time_ms >= since)
        {
            if after.is_some() {
                after.take_if(|after| *after == commit.id);
            } else if self.passes(&repository, &commit, filter).await? {
                found.push(commit.clone());
            }
            if stop_at == Some(commit.id) {
                break;
            }
            for &id in commit.content.parents.iter().take(if filter.first_parent { 1 } else { usize::MAX }) {
                if seen.insert(id) {
                    let parent = self.load_ancestor(&repository, id).await?;
                    frontier.insert(order(&parent), parent);
                }
            }
        }
        Ok(Page::cut(found, limit))
    }

    async fn passes(&self, repository: &Repository, commit: &Commit, filter: &LogFilter) -> Result<bool> {
        let before = match commit.content.parents.as_slice() {
            _ if filter.paths.is_empty() => return Ok(true),
            [] => TreeId::EMPTY,
            [parent] => self.load_ancestor(repository, *parent).await?.content.tree,
            // A merge only repeats what the commits of its source did.
            _ => return Ok(false),
        };
        for paths in &filter.paths {
            if !repository.trees.same(before, commit.content.tree, paths.clone()).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn merge_base(
        &self,
        repository: &RepositoryName,
        source: &RefExpr,
        destination: &RefExpr,
    ) -> Result<MergeBase> {
        let (repository, source) = self.resolve_commit(repository, source).await?;
        let destination = self.commit_in(&repository, destination).await?;
        Ok(MergeBase { base: self.common_ancestor(&repository, &source, &destination).await?, source, destination })
    }

    /// The common ancestor with the highest generation, which no other common ancestor can descend from.
    pub(crate) async fn common_ancestor(
        &self,
        repository: &Repository,
        a: &Arc<Commit>,
        b: &Arc<Commit>,
    ) -> Result<Arc<Commit>> {
        const BOTH: u8 = 0b11;
        let mut frontier = BTreeMap::new();
        let reach = |frontier: &mut BTreeMap<_, _>, commit: Arc<Commit>, sides: u8| {
            let (_, reached) =
                frontier.entry((commit.generation, commit.content.time_ms, commit.id)).or_insert((commit, 0));
            *reached |= sides;
        };
        reach(&mut frontier, a.clone(), 0b01);
        reach(&mut frontier, b.clone(), 0b10);
        // All of a commit's children have higher generations, so its sides are final when it comes up.
        while let Some((_, (commit, sides))) = frontier.pop_last() {
            if sides == BOTH {
                return Ok(commit);
            }
            for &id in &commit.content.parents {
                reach(&mut frontier, self.load_ancestor(repository, id).await?, sides);
            }
        }
        Err(Invalid(format!("no merge base: {} and {} share no history", a.id, b.id)).into())
    }
}
