//! Staging a change, with or without a condition.

use varve_model::{BranchName, Entry, ObjectPath, RepositoryName, TABLE_STORE, TreeId};
use varve_proto as pb;
use varve_proto::command::Kind as Command;
use varve_proto::condition::Expect;
use varve_proto::resolve::Only;

use crate::landing::ATTEMPTS;
use crate::repository::Repository;
use crate::resolve::{Branch, Pointed, Staged};
use crate::{Actor, Engine, Error, Located, Place, Result};

/// What a path must hold for a write to it to be accepted.
#[derive(Debug, Clone, Default)]
pub enum Precondition {
    #[default]
    None,
    Absent,
    Present,
    Etag(String),
    /// Exactly the entry that the write was derived from.
    Entry(Entry),
}

/// A path on a branch that its actor may write to, as it was when it was looked up.
pub struct Target {
    pub(crate) actor: Actor,
    pub(crate) repository: Repository,
    pub(crate) branch: BranchName,
    pub(crate) path: ObjectPath,
    pub(crate) epoch: u64,
    base: TreeId,
    staged: Option<pb::Change>,
}

/// One write.
#[derive(Clone, Copy)]
pub(crate) struct Staging<'a> {
    /// `None` deletes.
    pub entry: Option<&'a Entry>,
    pub precondition: &'a Precondition,
    /// The multipart upload that this closes, if any.
    pub upload: &'a str,
    /// Where a foreign file that a client has named lies, if the entry is one.
    pub source: &'a str,
    /// Where a copy's address was read. Without this, the file is a new one.
    pub provenance: Option<&'a pb::Provenance>,
}

impl<'a> Staging<'a> {
    pub fn of(entry: Option<&'a Entry>, precondition: &'a Precondition) -> Self {
        Self { entry, precondition, upload: "", source: "", provenance: None }
    }
}

impl Target {
    fn new(
        actor: &Actor,
        repository: Repository,
        path: ObjectPath,
        branch: Branch,
        mut staged: pb::Staged,
    ) -> Result<Self> {
        branch.check_change(&repository, actor, None)?;
        check_plain_write(&branch.name, &path)?;
        Ok(Self {
            actor: actor.clone(),
            repository,
            branch: branch.name,
            path,
            epoch: branch.epoch,
            base: branch.base,
            staged: staged.changes.pop(),
        })
    }

    /// The place that a write is meant for, which must be on a branch, from the result of looking it up.
    pub fn at(actor: &Actor, located: Result<Located<'_>>) -> Result<Self> {
        let Located { reference, path, found } = match located {
            Err(Error::RefNotFound(name)) => return Err(Error::BranchNotFound(name)),
            other => other?,
        };
        match found.pointed {
            Pointed::Branch(branch, staged) => Self::new(actor, found.repository, path.parse()?, branch, staged),
            Pointed::Commit(_) => Err(Error::NotABranch(reference.to_string())),
        }
    }

    /// For a write with no precondition, which needs to know nothing of its branch.
    pub(crate) fn unseen(actor: &Actor, repository: Repository, branch: &BranchName, path: &ObjectPath) -> Self {
        let (actor, branch, path) = (actor.clone(), branch.clone(), path.clone());
        Self { actor, repository, branch, path, epoch: 0, base: TreeId::EMPTY, staged: None }
    }

    pub fn path(&self) -> &ObjectPath {
        &self.path
    }

    /// Stores the object's file in this class of the blockstore's.
    pub fn in_storage_class(mut self, class: &str) -> Self {
        self.repository.namespace = self.repository.namespace.with_storage_class(class);
        self
    }

    pub(crate) async fn current(&self) -> Result<Option<Entry>> {
        match &self.staged {
            Some(change) => Ok(change.entry.clone().map(Entry::from)),
            None => Ok(self.repository.trees.get(self.base, self.path.as_str()).await?),
        }
    }

    /// Fails early, before any bytes move, if the precondition did not hold at the lookup.
    pub(crate) async fn check(&self, precondition: &Precondition) -> Result<()> {
        let Some(condition) = self.condition(precondition).await? else { return Ok(()) };
        let current = self.staged.as_ref().map_or(&condition.found_in_base, |change| &change.entry);
        Ok(condition.check(self.path.as_str(), current.as_ref())?)
    }

    async fn condition(&self, precondition: &Precondition) -> Result<Option<pb::Condition>> {
        let expect = match precondition {
            // There, what a write does always depends on what the path holds.
            Precondition::None if self.branch.as_str() == TABLE_STORE => None,
            Precondition::None => return Ok(None),
            Precondition::Absent => Some(Expect::Absent(pb::Empty {})),
            Precondition::Present => Some(Expect::Present(pb::Empty {})),
            Precondition::Etag(etag) => Some(Expect::Etag(etag.clone())),
            Precondition::Entry(entry) => Some(Expect::Entry(entry.clone().into())),
        };
        let found_in_base = self.repository.trees.get(self.base, self.path.as_str()).await?.map(Into::into);
        Ok(Some(pb::Condition { expect, base: self.base.to_vec(), found_in_base }))
    }
}

/// Refuses a path that only the catalog may change.
pub fn check_plain_write(branch: &BranchName, path: &ObjectPath) -> Result<()> {
    Ok(pb::check_plain_write(branch.as_str(), path.as_str())?)
}

impl Engine {
    pub async fn target(&self, actor: &Actor, repository: &RepositoryName, place: &Place) -> Result<Target> {
        let only = if matches!(place, Place::Key(_)) { Only::Any } else { Only::Branch };
        Target::at(actor, self.resolve_place(repository, place, only).await)
    }

    pub(crate) async fn target_in(
        &self,
        actor: &Actor,
        repository: &Repository,
        branch: &BranchName,
        path: &ObjectPath,
    ) -> Result<Target> {
        let (branch, staged) = self.reread_branch(repository, branch, Staged::Key(path.as_str())).await?;
        Target::new(actor, repository.clone(), path.clone(), branch, staged)
    }

    pub(crate) async fn look_again(&self, target: &Target) -> Result<Target> {
        self.target_in(&target.actor, &target.repository, &target.branch, &target.path).await
    }

    pub(crate) async fn stage(&self, target: &Target, staging: Staging<'_>) -> Result<()> {
        match self.stage_once(target, staging).await {
            Err(Error::Stale) => {
                let again = || async { self.stage_once(&self.look_again(target).await?, staging).await };
                Box::pin(self.in_turn(&target.repository, &target.branch, again)).await
            }
            other => other,
        }
    }

    /// For when the base changed after it was read. With the turn it holds still, however busy the branch is.
    pub(crate) async fn in_turn<F: Future<Output = Result<()>>>(
        &self,
        repository: &Repository,
        branch: &BranchName,
        attempt: impl Fn() -> F,
    ) -> Result<()> {
        let _turn = self.client.turn(repository.id, branch.as_str()).await?;
        for _ in 0..ATTEMPTS {
            match attempt().await {
                Err(Error::Stale) => {}
                other => return other,
            }
        }
        Err(Error::Stale)
    }

    async fn stage_once(&self, target: &Target, staging: Staging<'_>) -> Result<()> {
        let stage = pb::Stage {
            repository: target.repository.id,
            branch: target.branch.to_string(),
            changes: vec![pb::Change { path: target.path.to_string(), entry: staging.entry.cloned().map(Into::into) }],
            condition: target.condition(staging.precondition).await?,
            upload: staging.upload.to_owned(),
            source: staging.source.to_owned(),
            provenance: staging.provenance.cloned(),
        };
        self.client.execute_as(&target.actor, Command::Stage(stage)).await
    }

    /// Deleting a path that holds nothing is no error.
    pub async fn delete(&self, target: &Target, precondition: &Precondition) -> Result<()> {
        self.stage(target, Staging::of(None, precondition)).await
    }

    /// Deletes all of the paths in one step.
    pub async fn delete_paths(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        paths: &[ObjectPath],
    ) -> Result<()> {
        let (repository, ..) = self.resolve_branch(repository, branch, Staged::None).await?;
        let changes = paths.iter().map(|path| pb::Change { path: path.to_string(), entry: None }).collect();
        let stage =
            pb::Stage { repository: repository.id, branch: branch.to_string(), changes, ..pb::Stage::default() };
        self.client.execute_as(actor, Command::Stage(stage)).await
    }
}
