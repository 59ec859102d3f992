//! From a ref expression to the branch or commit that it names.

use std::sync::Arc;

use varve_model::{BranchName, Commit, CommitId, Invalid, KeyRange, Modifier, RefExpr, RepositoryName, Step, TreeId};
use varve_proto::query::Kind as Query;
use varve_proto::resolve::{Candidate, Only, Staged as Wanted};
use varve_proto::{self as pb, resolved};

use crate::commits::Ancestors;
use crate::repository::Repository;
use crate::{Actor, Cause, Engine, Error, Result};

/// A branch's record.
#[derive(Debug, Clone)]
pub(crate) struct Branch {
    pub name: BranchName,
    pub version: u64,
    pub head: CommitId,
    pub head_tree: TreeId,
    pub base: TreeId,
    /// The newest sealed generation.
    pub sealed: Option<u64>,
    pub has_open_writes: bool,
    pub needs_compaction: bool,
    pub may_have_actions: bool,
    /// Its repository's sweep epoch at that moment, if it was resolved.
    pub epoch: u64,
    /// And its repository's rules.
    protection: Option<Arc<pb::Protection>>,
}

impl TryFrom<pb::Branch> for Branch {
    type Error = Error;

    fn try_from(record: pb::Branch) -> Result<Self> {
        let decode = || {
            Ok::<_, Invalid>(Self {
                name: record.name.parse()?,
                version: record.version,
                head: record.head[..].try_into()?,
                head_tree: record.head_tree[..].try_into()?,
                base: record.base[..].try_into()?,
                sealed: record.sealed.last().map(|generation| generation.number),
                has_open_writes: record.open.is_some_and(|open| open.writes > 0),
                needs_compaction: record.needs_compaction(),
                may_have_actions: record.may_have_actions,
                epoch: 0,
                protection: None,
            })
        };
        decode().map_err(Error::bad_answer)
    }
}

impl Branch {
    /// Refuses, before any work is done, what the state machine would: a write if there is no cause.
    pub fn check_change(&self, repository: &Repository, actor: &Actor, cause: Option<Cause>) -> Result<()> {
        Ok(actor.check_change(
            cause,
            self.protection.as_ref().is_some_and(|rules| rules.covers(self.name.as_str())),
            repository.info.read_only,
        )?)
    }
}

#[expect(clippy::large_enum_variant, reason = "most are branches, and none is kept")]
pub(crate) enum Pointed {
    /// With the staged changes that were asked for, from the same moment.
    Branch(Branch, pb::Staged),
    Commit(Arc<Commit>),
}

/// Which staged changes to read, if the ref is a branch.
pub(crate) enum Staged<'a> {
    None,
    /// The candidates' paths are the ends of this key.
    Key(&'a str),
    Range(KeyRange, u32),
}

pub(crate) struct Resolved {
    pub repository: Repository,
    /// The index of the candidate that named something.
    pub candidate: usize,
    pub pointed: Pointed,
}

/// Nothing may be made from a commit that hooks are still judging.
pub(crate) fn landed(commit: Arc<Commit>) -> Result<Arc<Commit>> {
    if commit.is_candidate {
        Err(Error::CommitNotFound(format!("{}: it has not landed", commit.id)))
    } else {
        Ok(commit)
    }
}

impl Engine {
    /// Finds which of the candidates, each a ref and the path that would follow it, names something.
    pub(crate) async fn resolve_any(
        &self,
        repository: &RepositoryName,
        candidates: &[(RefExpr, &str)],
        only: Only,
        staged: Staged<'_>,
    ) -> Result<Resolved> {
        let found = match self.resolve_in_cache(repository, &candidates[0].0).filter(|_| only == Only::Any) {
            Some(found) => found,
            None => self.ask_leader(repository, candidates, only, staged).await?,
        };
        let (reference, _) = candidates.get(found.candidate).ok_or_else(|| Error::bad_answer("no such candidate"))?;
        Ok(Resolved { pointed: self.modify(&found.repository, found.pointed, reference).await?, ..found })
    }

    pub(crate) async fn resolve(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
        staged: Staged<'_>,
    ) -> Result<Resolved> {
        self.resolve_any(repository, &[(reference.clone(), "")], Only::Any, staged).await
    }

    pub(crate) async fn resolve_branch(
        &self,
        repository: &RepositoryName,
        name: &BranchName,
        staged: Staged<'_>,
    ) -> Result<(Repository, Branch, pb::Staged)> {
        let path = if let Staged::Key(path) = staged { path } else { "" };
        match self.resolve_any(repository, &[(name.into(), path)], Only::Branch, staged).await? {
            Resolved { repository, pointed: Pointed::Branch(branch, staged), .. } => Ok((repository, branch, staged)),
            _ => Err(Error::bad_answer("not a branch")),
        }
    }

    /// Reads a branch again, in a repository that must still be the same one.
    pub(crate) async fn reread_branch(
        &self,
        repository: &Repository,
        name: &BranchName,
        staged: Staged<'_>,
    ) -> Result<(Branch, pb::Staged)> {
        let (found, branch, staged) = self.resolve_branch(&repository.info.name, name, staged).await?;
        if found.id == repository.id { Ok((branch, staged)) } else { Err(Error::RepositoryNotFound) }
    }

    /// The commit that a ref names. For a branch, that is its head.
    pub(crate) async fn resolve_commit(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
    ) -> Result<(Repository, Arc<Commit>)> {
        self.resolve_head(repository, reference).await.map(|(repository, commit, _)| (repository, commit))
    }

    /// The same, for a commit that something is to be made from.
    pub(crate) async fn resolve_source(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
    ) -> Result<(Repository, Arc<Commit>)> {
        let (repository, commit) = self.resolve_commit(repository, reference).await?;
        Ok((repository, landed(commit)?))
    }

    /// With the branch too, if the ref is one.
    pub(crate) async fn resolve_head(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
    ) -> Result<(Repository, Arc<Commit>, Option<Branch>)> {
        if *reference.modifier() == Modifier::Staged {
            return Err(
                Invalid::value("ref", &reference.to_string(), "uncommitted changes ('$') are not a commit").into()
            );
        }
        let Resolved { repository, pointed, .. } = self.resolve(repository, reference, Staged::None).await?;
        let (commit, branch) = match pointed {
            Pointed::Branch(branch, _) => (self.load_commit(&repository, branch.head).await?, Some(branch)),
            Pointed::Commit(commit) => (commit, None),
        };
        Ok((repository, commit, branch))
    }

    /// A commit never changes, so a full id that has been seen before needs no call.
    fn resolve_in_cache(&self, repository: &RepositoryName, reference: &RefExpr) -> Option<Resolved> {
        let id = reference.base().parse().ok().filter(|_| reference.time_ms().is_none())?;
        let repository = self.record_cache.repository(repository.as_str())?;
        let commit = self.commits.get(repository.id, id)?;
        Some(Resolved { repository, candidate: 0, pointed: Pointed::Commit(commit) })
    }

    async fn ask_leader(
        &self,
        repository: &RepositoryName,
        candidates: &[(RefExpr, &str)],
        only: Only,
        staged: Staged<'_>,
    ) -> Result<Resolved> {
        let (key_bytes, limit, staged) = match staged {
            Staged::None => (0, 0, None),
            Staged::Key(key) => (key.len(), 0, Some(Wanted::Key(key.to_owned()))),
            Staged::Range(range, limit) => (0, limit, Some(Wanted::Range(range.into()))),
        };
        let candidates = candidates.iter().map(|(reference, path)| Candidate {
            name: reference.base().to_owned(),
            path_offset: key_bytes.saturating_sub(path.len()) as u32,
            time_ms: reference.time_ms(),
        });
        let (repository, candidates) = (repository.to_string(), candidates.collect());
        let version = self.record_cache.version();
        let query = pb::Resolve { repository, candidates, only: only.into(), staged, limit };
        let found: pb::Resolved = self.client.query(Query::Resolve(query)).await?;
        let record = found.repository.ok_or_else(|| Error::bad_answer("no repository"))?;
        let repository = self.open_and_remember(&record, version)?;
        let pointed = match found.target.ok_or_else(|| Error::bad_answer("no target"))? {
            resolved::Target::Branch(branch) => {
                if branch.needs_compaction() {
                    self.job_due.notify_one();
                }
                let protection = record.protection.map(Arc::new);
                Pointed::Branch(
                    Branch { protection, epoch: record.sweep_epoch, ..branch.try_into()? },
                    found.staged.unwrap_or_default(),
                )
            }
            resolved::Target::Commit(commit) => Pointed::Commit(self.commits.insert(repository.id, commit)?),
        };
        Ok(Resolved { repository, candidate: found.candidate as usize, pointed })
    }

    async fn modify(&self, repository: &Repository, pointed: Pointed, reference: &RefExpr) -> Result<Pointed> {
        let mut commit = match (pointed, reference.modifier()) {
            (pointed, Modifier::None) | (pointed @ Pointed::Branch(..), Modifier::Staged) => return Ok(pointed),
            (Pointed::Branch(branch, _), _) => self.load_commit(repository, branch.head).await?,
            (Pointed::Commit(commit), Modifier::Steps(_) | Modifier::At(..)) => commit,
            _ => Err(Invalid::value("ref", &reference.to_string(), "only a branch can be followed by '@' or '$'"))?,
        };
        let mut ancestors = Ancestors::new(self, repository);
        for step in reference.steps() {
            let (times, parent) = match *step {
                Step::Ancestor(times) => (times, 0),
                Step::Parent(number) => (number.min(1), number.saturating_sub(1)),
            };
            for _ in 0..times {
                let id = commit.content.parents.get(parent as usize).copied();
                let id = id.ok_or_else(|| match step {
                    Step::Ancestor(_) => Error::CommitNotFound(reference.to_string()),
                    Step::Parent(_) => {
                        Invalid::value("ref", &reference.to_string(), "the commit has no such parent").into()
                    }
                })?;
                commit = ancestors.load(id).await?;
            }
        }
        Ok(Pointed::Commit(commit))
    }
}
