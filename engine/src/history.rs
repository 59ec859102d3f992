//! The commit graph: log and merge base.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use varve_model::{Commit, Invalid, KeyRange, RefExpr, RepositoryName, TreeId};

use crate::commits::Ancestors;
use crate::repository::Repository;
use crate::{Engine, Error, Page, Result};

/// How many commits have their trees compared with their parents' at the same time.
const COMPARISONS_AT_ONCE: usize = 16;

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

/// Whether a commit changed any of some paths, or `None` if only its trees can tell.
fn touches(commit: &Commit, paths: &[KeyRange]) -> Option<bool> {
    match &commit.outline {
        _ if paths.is_empty() => Some(true),
        // A merge only repeats what the commits of its source did.
        _ if commit.content.parents.len() > 1 => Some(false),
        Some(outline) => {
            paths.iter().map(|paths| outline.touches(paths)).find(|&found| found != Some(false)).unwrap_or(Some(false))
        }
        None => None,
    }
}

impl Engine {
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
        let (mut ancestors, mut seen) = (Ancestors::new(self, &repository), HashSet::new());
        let (mut found, mut candidates) = (Vec::new(), Vec::new());
        while found.len() <= limit
            && let Some((_, commit)) = frontier.pop_last()
            && filter.since_ms.is_none_or(|since| commit.content.time_ms >= since)
        {
            if after.is_some() {
                after.take_if(|after| *after == commit.id);
            } else if touches(&commit, &filter.paths) != Some(false) {
                candidates.push(commit.clone());
            }
            if stop_at == Some(commit.id) {
                break;
            }
            if candidates.len() == COMPARISONS_AT_ONCE || found.len() + candidates.len() > limit {
                found.extend(self.touching(&repository, std::mem::take(&mut candidates), &filter.paths).await?);
            }
            for &id in commit.content.parents.iter().take(if filter.first_parent { 1 } else { usize::MAX }) {
                if seen.insert(id) {
                    let parent = ancestors.load(id).await?;
                    frontier.insert(order(&parent), parent);
                }
            }
            tokio::task::consume_budget().await;
        }
        found.extend(self.touching(&repository, candidates, &filter.paths).await?);
        Ok(Page::cut(found, limit))
    }

    /// Those of the commits that changed any of the paths.
    async fn touching(
        &self,
        repository: &Repository,
        commits: Vec<Arc<Commit>>,
        paths: &[KeyRange],
    ) -> Result<impl Iterator<Item = Arc<Commit>>> {
        let verdicts = try_join_all(commits.iter().map(|commit| self.changed(repository, commit, paths))).await?;
        Ok(commits.into_iter().zip(verdicts).filter_map(|(commit, changed)| changed.then_some(commit)))
    }

    async fn changed(&self, repository: &Repository, commit: &Commit, paths: &[KeyRange]) -> Result<bool> {
        if let Some(known) = touches(commit, paths) {
            return Ok(known);
        }
        let before = match commit.content.parents.first() {
            Some(&parent) => self.load_commit(repository, parent).await?.content.tree,
            None => TreeId::EMPTY,
        };
        for paths in paths {
            if !Box::pin(repository.trees.same(before, commit.content.tree, paths.clone())).await? {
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
        let base = Ancestors::new(self, &repository).common(&source, &destination).await?;
        Ok(MergeBase { base, source, destination })
    }
}

impl Ancestors<'_> {
    /// The common ancestor with the highest generation, which no other common ancestor can descend from.
    pub(crate) async fn common(mut self, a: &Arc<Commit>, b: &Arc<Commit>) -> Result<Arc<Commit>> {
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
                reach(&mut frontier, self.load(id).await?, sides);
            }
        }
        Err(Invalid(format!("no merge base: {} and {} share no history", a.id, b.id)).into())
    }
}
