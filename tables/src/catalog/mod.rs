//! The namespaces and tables at one ref.

mod locations;
mod namespaces;
mod registration;
mod tables;

use std::sync::Arc;

use varve_engine::Error::{Overtaken, PreconditionFailed, Stale};
use varve_engine::{Actor, Engine, Object, PageQuery, Place, Repository, TableEdit};
use varve_model::{BranchName, Modifier, ObjectPath, RefExpr, RepositoryName};

pub use self::namespaces::PropertyChanges;
pub use self::tables::{Table, TableChange};
use crate::error::require;
use crate::limits::LISTED_NAMES;
use crate::{Error, Result};

const JSON: &str = "application/json";
/// How often a change is decided anew, when others keep coming between its read and its write.
const ATTEMPTS: usize = 16;
const ENTRIES_AT_A_TIME: usize = 1000;

/// It can be changed only if its ref is a branch.
#[derive(Clone)]
pub struct Catalog {
    engine: Arc<Engine>,
    repository: Repository,
    reference: RefExpr,
}

#[derive(Default)]
pub struct Paging {
    /// The last name of the page before, without its namespace.
    pub after: Option<String>,
    /// With none, there is one page.
    pub size: Option<usize>,
}

impl Catalog {
    /// Whether the ref exists shows only when something is read.
    pub async fn open(engine: Arc<Engine>, repository: &RepositoryName, reference: RefExpr) -> Result<Self> {
        let repository = engine.open_repository(repository).await?;
        Ok(Self::at(engine, repository, reference))
    }

    pub(crate) fn at(engine: Arc<Engine>, repository: Repository, reference: RefExpr) -> Self {
        Self { engine, repository, reference }
    }

    pub async fn require_ref(&self) -> Result<()> {
        self.engine.list(self.repository.name(), &self.reference, &PageQuery::default()).await?;
        Ok(())
    }

    async fn find(&self, path: ObjectPath) -> Result<Option<Object>> {
        match self.engine.stat(self.repository.name(), &Place::Path(self.reference.clone(), path)).await {
            Err(varve_engine::Error::ObjectNotFound(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// The names that `name` finds in the entries and folders directly inside `folder`, and whether there are more.
    async fn list<T: PartialEq>(
        &self,
        folder: String,
        after: String,
        size: Option<usize>,
        name: fn(&str) -> Option<T>,
    ) -> Result<(Vec<T>, bool)> {
        let (most, mut names) = (size.unwrap_or(LISTED_NAMES).clamp(1, LISTED_NAMES), Vec::new());
        let mut query = PageQuery { prefix: folder, after, delimiter: "/".into(), limit: ENTRIES_AT_A_TIME };
        while names.len() <= most {
            let (_, page) = self.engine.list(self.repository.name(), &self.reference, &query).await?;
            names.extend(page.items.iter().filter_map(|listed| name(listed.key())));
            names.dedup();
            let Some(last) = page.items.last().filter(|_| page.more) else { break };
            query.after = last.key().to_owned();
        }
        let more = names.len() > most;
        require!(!more || size.is_some(), "there are more than {LISTED_NAMES} names: ask for them in pages");
        names.truncate(most);
        Ok((names, more))
    }

    fn branch(&self) -> Result<BranchName> {
        let name = self.reference.base().parse().ok().filter(|_| *self.reference.modifier() == Modifier::None);
        Ok(name.ok_or_else(|| varve_engine::Error::NotABranch(self.reference.to_string()))?)
    }

    /// Stages what `decide` returns, if nothing that it has read has changed since. Otherwise it decides again.
    async fn change<T, F>(&self, actor: &Actor, decide: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<(Vec<TableEdit>, T)>>,
    {
        let branch = self.branch()?;
        for _ in 0..ATTEMPTS {
            let (edits, result) = decide().await?;
            match self.engine.change_tables(actor, &self.repository, &branch, &edits).await {
                Err(PreconditionFailed { .. } | Overtaken | Stale) => {}
                other => return Ok(other.map(|()| result)?),
            }
        }
        Err(Error::Outdated("other writers kept changing it: try again".into()))
    }
}
