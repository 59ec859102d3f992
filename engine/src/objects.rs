//! Finding and reading one object, and finding it again if garbage collection has overtaken that.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use varve_blockstore::Body;
use varve_blockstore::Error::{Invalid, NotFound, Refused};
use varve_model::{COLLECTED_ADDRESS, CommitId, Entry, Named, ObjectPath, RefExpr, RepositoryName};
use varve_proto::Provenance;
use varve_proto::resolve::Only;

use crate::landing::ATTEMPTS;
use crate::repository::Repository;
use crate::resolve::{Pointed, Resolved, Staged};
use crate::{Content, Engine, Error, Result, Target};

/// Where an object is in a repository.
#[derive(Debug, Clone)]
pub enum Place {
    Path(RefExpr, ObjectPath),
    /// `<ref>/<path>`, which is split in the same lookup that reads the ref.
    Key(String),
}

pub struct Object {
    pub repository: Repository,
    pub entry: Entry,
    /// If it was looked up.
    seen: Option<Seen>,
}

struct Seen {
    reference: RefExpr,
    path: String,
    held: Held,
    /// How many lookups came before this one.
    repeats: usize,
}

/// What kept an object's file from garbage collection when it was looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    ByCommit(CommitId),
    /// In this epoch.
    ByBranch(u64),
}

impl Object {
    pub fn new(repository: Repository, entry: Entry) -> Self {
        Self { repository, entry, seen: None }
    }

    /// What the lookup of a target has found there.
    pub(crate) fn at(target: &Target, entry: Entry) -> Self {
        let (reference, path, held) = ((&target.branch).into(), target.path.to_string(), Held::ByBranch(target.epoch));
        Self { repository: target.repository.clone(), entry, seen: Some(Seen { reference, path, held, repeats: 0 }) }
    }

    /// For a change that takes its address.
    pub(crate) fn provenance_in(&self, repository: &Repository) -> Result<Provenance> {
        match self.seen.as_ref().map(|seen| seen.held) {
            _ if self.repository.id != repository.id => Err(Error::RepositoryNotFound),
            Some(Held::ByCommit(id)) => Ok(Provenance { commits: vec![id.to_vec()], ..Provenance::default() }),
            Some(Held::ByBranch(epoch)) => Ok(Provenance { epoch: Some(epoch), ..Provenance::default() }),
            None => Err(Error::Internal("the source of a copy was not looked up".into())),
        }
    }

    fn unreadable(&self, error: varve_blockstore::Error) -> Error {
        match error {
            NotFound(_) if self.entry.address == COLLECTED_ADDRESS => {
                Error::DataGone("it had been collected as garbage before its commit was migrated".into())
            }
            NotFound(_) => Error::DataGone(error.to_string()),
            // Its location may no longer be allowed, or its owner may have locked Varve out.
            Invalid(_) | Refused(_) if Entry::is_foreign(&self.entry.address) => Error::DataGone(error.to_string()),
            other => other.into(),
        }
    }

    /// Streams a range of the object's bytes.
    pub async fn read(&self, range: Range<u64>) -> Result<Body> {
        self.repository
            .namespace
            .download_sized(&self.entry.address, range, Some(self.entry.size))
            .await
            .map_err(|error| self.unreadable(error))
    }

    /// The class that the blockstore keeps its file in, if it says.
    pub async fn storage_class(&self) -> Result<Option<String>> {
        self.repository.namespace.storage_class(&self.entry.address).await.map_err(|error| self.unreadable(error))
    }

    /// A range of the object, to be stored again.
    async fn content(&self, range: Range<u64>) -> Result<Content> {
        let length = Some(range.end - range.start);
        // A failure here is the blockstore's, and not that of the client whose upload this becomes.
        let failed = |error| io::Error::other(Error::Unavailable(format!("cannot read the source: {error}")));
        Ok(Content::new(self.read(range).await?.map_err(failed).boxed(), length))
    }
}

/// A place whose ref has been found, so that its path is known. Nothing has been read of what is there.
pub struct Located<'p> {
    pub reference: RefExpr,
    pub path: &'p str,
    pub(crate) found: Resolved,
}

impl Located<'_> {
    pub async fn object(self) -> Result<Object> {
        let Self { found: Resolved { repository, pointed, .. }, path, reference } = self;
        let (held, entry) = match pointed {
            Pointed::Commit(commit) => {
                (Held::ByCommit(commit.id), repository.trees.get(commit.content.tree, path).await?)
            }
            Pointed::Branch(branch, mut staged) => match staged.changes.pop() {
                Some(change) => (Held::ByBranch(branch.epoch), change.entry.map(Entry::from)),
                None => (Held::ByBranch(branch.epoch), repository.trees.get(branch.base, path).await?),
            },
        };
        let entry = entry.ok_or_else(|| Error::ObjectNotFound(path.to_owned()))?;
        Ok(Object { repository, entry, seen: Some(Seen { reference, path: path.to_owned(), held, repeats: 0 }) })
    }
}

impl Engine {
    pub(crate) async fn resolve_place<'p>(
        &self,
        repository: &RepositoryName,
        place: &'p Place,
        only: Only,
    ) -> Result<Located<'p>> {
        let (key, mut splits) = match place {
            Place::Path(reference, path) => (path.as_str(), vec![(reference.clone(), path.as_str())]),
            Place::Key(key) => (key.as_str(), RefExpr::splits(key)),
        };
        if splits.is_empty() {
            self.repository(repository).await?;
            return Err(Error::RefNotFound(key.to_owned()));
        }
        let found = self.resolve_any(repository, &splits, only, Staged::Key(key)).await?;
        let (reference, path) = splits.swap_remove(found.candidate);
        Ok(Located { reference, path, found })
    }

    pub async fn locate<'p>(&self, repository: &RepositoryName, place: &'p Place) -> Result<Located<'p>> {
        self.resolve_place(repository, place, Only::Any).await
    }

    pub async fn stat(&self, repository: &RepositoryName, place: &Place) -> Result<Object> {
        self.locate(repository, place).await?.object().await
    }

    /// For a read or a copy of the object that has failed. If garbage collection may only have overtaken its lookup, this
    /// is what is at its place now, to try again with. Otherwise it is the error, with its cause.
    pub async fn find_again(&self, object: &Object, error: Error) -> Result<Object> {
        let is_collection = matches!(error, Error::DataGone(_) | Error::Expired(_) | Error::EarlierEpoch);
        let Some(before) = object.seen.as_ref().filter(|_| is_collection) else { return Err(error) };
        if before.repeats == ATTEMPTS {
            return Err(Error::EarlierEpoch);
        }
        let place = Place::Path(before.reference.clone(), before.path.parse()?);
        let mut found = self.stat(object.repository.name(), &place).await?;
        let now = found.seen.as_mut().filter(|_| found.repository.id == object.repository.id);
        let now = now.ok_or(Error::RepositoryNotFound)?;
        now.repeats = before.repeats + 1;
        let (held, is_same_file) = (now.held, found.entry.address == object.entry.address);
        match (error, held) {
            (Error::DataGone(_), Held::ByCommit(id)) if is_same_file && self.lost_by_expiry(&found, id).await? => {
                let cause = format!("commit {id} has expired under the repository's retention rules");
                Err(Error::DataGone(format!("garbage collection has deleted it, because {cause}")))
            }
            (error @ Error::DataGone(_), _) if is_same_file => Err(error),
            (error @ Error::Expired(_), _) if held == before.held => Err(error),
            _ => Ok(found),
        }
    }

    async fn lost_by_expiry(&self, object: &Object, commit: CommitId) -> Result<bool> {
        let is_own = Named::parse(&object.entry.address).is_some();
        Ok(is_own && self.commit_record(&object.repository, commit).await?.is_some_and(|commit| commit.expired))
    }

    /// Reads an object of up to `limit` bytes into memory. It is looked up again if need be.
    pub async fn read_whole(&self, object: Object, limit: u64) -> Result<(Object, Bytes)> {
        let whole = |entry: &Entry| if entry.size > limit { Err(Error::TooLarge(limit)) } else { Ok(0..entry.size) };
        let (object, content) = self.open_source(object, whole).await?;
        let chunks: Vec<Bytes> = content.body.try_collect().await.map_err(varve_blockstore::Error::Body)?;
        Ok((object, chunks.concat().into()))
    }

    /// Opens the range that `choose` picks, to be stored again. The object is looked up again if need be.
    pub async fn open_source(
        &self,
        mut source: Object,
        choose: impl Fn(&Entry) -> Result<Range<u64>>,
    ) -> Result<(Object, Content)> {
        loop {
            match source.content(choose(&source.entry)?).await {
                Ok(content) => return Ok((source, content)),
                Err(error) => source = self.find_again(&source, error).await?,
            }
        }
    }
}
