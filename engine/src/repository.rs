use std::sync::Arc;

use futures::Stream;
use varve_blockstore::Namespace;
use varve_model::{BranchName, Invalid, Metadata, RepositoryName, TreeId, now_ms};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Task};
use varve_ranges::{Shape, Trees};

use crate::landing::Description;
use crate::paging::{Page, PageQuery, records};
use crate::record_cache::CacheVersion;
use crate::{Actor, Engine, Error, Result, sample};

#[derive(Debug, Clone)]
pub struct NewRepository {
    pub name: RepositoryName,
    /// A fresh one inside the blockstore, if not given.
    pub namespace_url: Option<String>,
    pub default_branch: BranchName,
    pub read_only: bool,
    pub contents: Contents,
}

/// What a new repository starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// Not even a branch: it awaits a dump.
    Bare,
    /// The default branch, at a commit with no objects.
    Empty,
    Sample,
}

impl NewRepository {
    pub fn named(name: RepositoryName) -> Self {
        let default_branch = "main".parse().expect("it is a branch's name");
        Self { name, namespace_url: None, default_branch, read_only: false, contents: Contents::Empty }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RepositoryInfo {
    pub name: RepositoryName,
    pub namespace_url: String,
    pub default_branch: BranchName,
    pub created_ms: u64,
    pub read_only: bool,
}

/// A repository, with the means to reach its files. Commands name it by id, so that work begun in a
/// deleted repository can never end in a new one of the same name.
#[derive(Clone)]
pub struct Repository {
    pub(crate) id: u64,
    pub(crate) info: Arc<RepositoryInfo>,
    pub(crate) namespace: Namespace,
    pub(crate) trees: Trees,
}

impl Repository {
    pub fn name(&self) -> &RepositoryName {
        &self.info.name
    }

    /// It is never given to another.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn info(&self) -> &RepositoryInfo {
        &self.info
    }

    /// The URL of an address in the namespace.
    pub(crate) fn url_of(&self, address: &str) -> String {
        [self.info.namespace_url.trim_end_matches('/'), "/", address].concat()
    }
}

impl Engine {
    fn describe(&self, record: &pb::Repository) -> Result<RepositoryInfo> {
        Ok(RepositoryInfo {
            name: record.name.parse().map_err(Error::bad_answer)?,
            namespace_url: self.blockstore.url_of(&record.namespace, &record.namespace_url),
            default_branch: record.default_branch.parse().map_err(Error::bad_answer)?,
            created_ms: record.created_ms,
            read_only: record.read_only,
        })
    }

    pub(crate) fn open(&self, record: &pb::Repository) -> Result<Repository> {
        let namespace = self.blockstore.namespace(&record.namespace);
        let namespace = namespace.map_err(|error| Error::Misconfigured(format!("this gateway's settings: {error}")))?;
        let namespace = namespace.with_floor(record.upload_floor_ms);
        let shape = Shape { range_entries: record.range_entries, metarange_children: record.metarange_children };
        let trees = Trees::new(namespace.clone(), self.tree_cache.clone(), shape);
        Ok(Repository { id: record.id, info: Arc::new(self.describe(record)?), namespace, trees })
    }

    /// Opens a record that was fetched after the cache was at `version`.
    pub(crate) fn open_and_remember(&self, record: &pb::Repository, version: CacheVersion) -> Result<Repository> {
        match self.record_cache.repository(&record.name) {
            Some(cached) if cached.id == record.id => {
                Ok(Repository { namespace: cached.namespace.with_floor(record.upload_floor_ms), ..cached })
            }
            _ => self.open(record).inspect(|repository| self.record_cache.remember(version, repository)),
        }
    }

    pub(crate) async fn repository_record(&self, name: &RepositoryName) -> Result<pb::Repository> {
        self.client.query(Query::Repository(name.to_string())).await
    }

    pub(crate) async fn repository_id(&self, name: &RepositoryName) -> Result<u64> {
        Ok(self.repository_record(name).await?.id)
    }

    pub async fn open_repository(&self, name: &RepositoryName) -> Result<Repository> {
        let version = self.record_cache.version();
        self.open_and_remember(&self.repository_record(name).await?, version)
    }

    /// The same repository, with the upload floor that it has now.
    pub(crate) async fn reopen(&self, repository: &Repository) -> Result<Repository> {
        Some(self.open_repository(repository.name()).await?)
            .filter(|it| it.id == repository.id)
            .ok_or(Error::RepositoryNotFound)
    }

    pub async fn repository(&self, name: &RepositoryName) -> Result<RepositoryInfo> {
        self.describe(&self.repository_record(name).await?)
    }

    pub async fn repositories(
        &self,
        query: &PageQuery,
        wanted: impl Fn(&RepositoryName) -> bool,
    ) -> Result<Page<RepositoryInfo>> {
        let wanted = &wanted;
        let fetch = |names, limit| async move {
            let request = pb::ListRepositories { names: Some(names), limit };
            let page: pb::Repositories = self.client.query(Query::ListRepositories(request)).await?;
            let found = page.repositories.iter().filter(|record| record.name.parse().is_ok_and(|name| wanted(&name)));
            Ok((found.map(|record| self.describe(record)).collect::<Result<_>>()?, page.resume))
        };
        query.collect(fetch).await
    }

    /// Every active repository.
    pub(crate) fn repository_records(&self) -> impl Stream<Item = Result<pb::Repository>> + Send {
        records(move |names, limit| async move {
            let query = Query::ListRepositories(pb::ListRepositories { names: Some(names), limit });
            self.client.query(query).await.map(|page: pb::Repositories| (page.repositories, page.resume))
        })
    }

    pub async fn create_repository(self: &Arc<Self>, actor: &Actor, new: NewRepository) -> Result<RepositoryInfo> {
        let namespace_url = new.namespace_url.unwrap_or_else(|| self.blockstore.fresh_url(&new.name));
        let record = pb::Repository {
            name: new.name.to_string(),
            namespace: self.blockstore.admit(&namespace_url)?,
            namespace_url,
            default_branch: new.default_branch.to_string(),
            range_entries: self.shape.range_entries,
            metarange_children: self.shape.metarange_children,
            read_only: new.read_only,
            ..pb::Repository::default()
        };
        let (engine, actor) = (self.clone(), actor.clone());
        self.detach(async move {
            let begin = Command::BeginRepository(pb::BeginRepository { repository: Some(record) });
            let record: pb::Repository = engine.client.execute(begin).await?;
            // While the claim is renewed, no other gateway takes this for an abandoned repository.
            let activation = engine.activate(&actor, &record, new.contents);
            let created = engine.holding(&Task::remove_repository(record.id), 0, activation).await;
            if created.is_err() {
                // If this fails too, the job does it.
                let _ = engine.remove_repository(record.id).await;
            }
            engine.describe(&created?)
        })
        .await
    }

    async fn activate(&self, actor: &Actor, record: &pb::Repository, contents: Contents) -> Result<pb::Repository> {
        use varve_blockstore::Error::{NotOurs, Refused};
        let installation = &self.ownership()?.installation;
        match self.blockstore.namespace(&record.namespace)?.mark(installation).await {
            Err(error @ (NotOurs(_) | Refused(_))) => {
                Err(Invalid::value("storage namespace", &record.namespace_url, error))?
            }
            other => other?,
        }
        let repository = self.open(record)?;
        let inherited_until_ms = if self.move_in(&repository).await? { now_ms() } else { 0 };
        let (tree, committer, message) = match contents {
            Contents::Sample => (sample::store(&repository).await?, actor.user.as_str(), sample::MESSAGE),
            Contents::Bare | Contents::Empty => (TreeId::EMPTY, "", "Repository created"),
        };
        let commit = Description::new(committer, message.to_owned(), Metadata::new())?.commit(tree, &[]);
        let first_commit = (contents != Contents::Bare).then(|| commit.into());
        let activate = pb::ActivateRepository { repository: record.id, first_commit, inherited_until_ms };
        self.client.execute_as(actor, Command::ActivateRepository(activate)).await
    }
}
