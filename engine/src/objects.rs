//! Reading, writing and copying one object.

use std::io;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt};
use varve_blockstore::{Body, Namespace};
use varve_model::{Attributes, Entry, ObjectPath, RefExpr, RepositoryName, now_ms};
use varve_proto::resolve::Only;

use crate::landing::ATTEMPTS;
use crate::repository::Repository;
use crate::resolve::{Pointed, Resolved, Staged};
use crate::staging::Staging;
use crate::{Content, Engine, Error, Precondition, Result, Target};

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
}

impl Object {
    fn unreadable(&self, error: varve_blockstore::Error) -> Error {
        use varve_blockstore::Error::{Invalid, NotFound, Refused};
        match error {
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
    pub async fn content(&self, range: Range<u64>) -> Result<Content> {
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
        let Self { found: Resolved { repository, pointed, .. }, path, .. } = self;
        let entry = match pointed {
            Pointed::Commit(commit) => repository.trees.get(commit.content.tree, path).await?,
            Pointed::Branch(branch, mut staged) => match staged.changes.pop() {
                Some(change) => change.entry.map(Entry::from),
                None => repository.trees.get(branch.base, path).await?,
            },
        };
        Ok(Object { repository, entry: entry.ok_or_else(|| Error::ObjectNotFound(path.to_owned()))? })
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

    /// Stores the bytes durably, and then stages them.
    pub async fn put(
        &self,
        target: &Target,
        content: Content,
        attributes: Attributes,
        precondition: &Precondition,
    ) -> Result<Object> {
        attributes.check()?;
        target.check(precondition).await?;
        let (namespace, address, length) = (&target.repository.namespace, Namespace::new_address(), content.length);
        let checksum = content.checksum.clone();
        let (body, measured) = content.measure()?;
        namespace.upload(&address, body, length).await?;
        let (size, md5) = measured.get().await?;
        let (etag, checksum) = (hex::encode(md5), checksum.get().cloned());
        let entry = Entry { address, size, etag, modified_ms: now_ms(), attributes, checksum, ..Entry::default() };
        if let Err(error) = self.stage(target, Staging::of(Some(&entry), precondition)).await {
            // After a refusal nothing can point at the file. If this fails, it is only garbage.
            if !error.outcome_is_unknown() {
                let _ = namespace.delete(&entry.address).await;
            }
            return Err(error);
        }
        Ok(Object { repository: target.repository.clone(), entry })
    }

    /// Inside a repository this stages the same address, and moves no bytes.
    pub async fn copy(
        &self,
        source: &Object,
        target: &Target,
        attributes: Attributes,
        precondition: &Precondition,
    ) -> Result<Object> {
        if source.repository.id != target.repository.id {
            return self.put(target, source.content(0..source.entry.size).await?, attributes, precondition).await;
        }
        attributes.check()?;
        let entry = Entry { modified_ms: now_ms(), attributes, ..source.entry.clone() };
        self.stage(target, Staging::of(Some(&entry), precondition)).await?;
        Ok(Object { repository: target.repository.clone(), entry })
    }

    /// Changes an object's attributes. It never brings back bytes that another write has replaced meanwhile.
    pub async fn update_attributes(
        &self,
        mut target: Target,
        change: impl Fn(&Entry) -> Result<Attributes> + Send + Sync,
    ) -> Result<Object> {
        for _ in 0..ATTEMPTS {
            let entry = target.current().await?.ok_or_else(|| Error::ObjectNotFound(target.path.to_string()))?;
            let (attributes, unchanged) = (change(&entry)?, Precondition::Entry(entry.clone()));
            match self
                .copy(&Object { repository: target.repository.clone(), entry }, &target, attributes, &unchanged)
                .await
            {
                Err(Error::PreconditionFailed { .. }) => {}
                other => return other,
            }
            target = self.look_again(&target).await?;
        }
        Err(Error::Stale)
    }
}
