use std::sync::Arc;

use varve_blockstore::Namespace;
use varve_model::{BranchName, Commit, CommitContent, Invalid, Metadata, RepositoryName, TreeId, now_ms};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::repository::State;
use varve_proto::{self as pb, Task};
use varve_ranges::{Shape, Trees};

use crate::catalog::Version;
use crate::paging::{Page, PageQuery, RECORDS_AT_A_TIME};
use crate::{Engine, Error, Result};

#[derive(Debug, Clone)]
pub struct NewRepository {
    pub name: RepositoryName,
    /// A fresh one inside the blockstore, if not given.
    pub namespace_url: Option<String>,
    pub default_branch: BranchName,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RepositoryInfo {
    pub name: RepositoryName,
    pub namespace_url: String,
    pub default_branch: BranchName,
    pub created_ms: u64,
}

impl RepositoryInfo {
    /// The URL of an entry's bytes.
    pub fn physical_address(&self, address: &str) -> String {
        format!("{}/{address}", self.namespace_url.trim_end_matches('/'))
    }
}

/// A repository, with the means to reach its files. Commands name it by id, so that work begun in a
/// deleted repository can never end in a new one of the same name.
#[derive(Clone)]
pub(crate) struct Repository {
    pub id: u64,
    pub info: Arc<RepositoryInfo>,
    pub namespace: Namespace,
    pub trees: Trees,
}

impl Engine {
    fn describe(&self, record: &pb::Repository) -> Result<RepositoryInfo> {
        Ok(RepositoryInfo {
            name: record.name.parse().map_err(Error::bad_answer)?,
            namespace_url: self.blockstore.url_of(&record.namespace, &record.namespace_url),
            default_branch: record.default_branch.parse().map_err(Error::bad_answer)?,
            created_ms: record.created_ms,
        })
    }

    pub(crate) fn open(&self, record: &pb::Repository) -> Result<Repository> {
        let namespace = self.blockstore.namespace(&record.namespace);
        let namespace = namespace.map_err(|error| Error::Misconfigured(format!("this gateway's settings: {error}")))?;
        let shape = Shape { range_entries: record.range_entries, metarange_children: record.metarange_children };
        let trees = Trees::new(namespace.clone(), self.tree_cache.clone(), shape);
        Ok(Repository { id: record.id, info: Arc::new(self.describe(record)?), namespace, trees })
    }

    /// Opens a record that was fetched after the catalog was at `version`.
    pub(crate) fn open_and_remember(&self, record: Option<pb::Repository>, version: Version) -> Result<Repository> {
        let record = record.ok_or_else(|| Error::bad_answer("no repository"))?;
        match self.catalog.repository(&record.name) {
            Some(cached) if cached.id == record.id => Ok(cached),
            _ => self.open(&record).inspect(|repository| self.catalog.remember(version, repository)),
        }
    }

    pub async fn repository(&self, name: &RepositoryName) -> Result<RepositoryInfo> {
        self.describe(&self.client.query(Query::Repository(name.to_string())).await?)
    }

    /// The repositories whose names hold `search`.
    pub async fn repositories(&self, query: &PageQuery, search: &str) -> Result<Page<RepositoryInfo>> {
        let (mut names, mut found) = (query.range(), Vec::new());
        while found.len() <= query.limit {
            let request = pb::ListRepositories { names: Some(names.clone().into()), limit: RECORDS_AT_A_TIME };
            let page: pb::Repositories = self.client.query(Query::ListRepositories(request)).await?;
            for record in page.repositories.iter().filter(|record| record.name.contains(search)) {
                found.push(self.describe(record)?);
            }
            let Some(resume) = page.resume else { break };
            names.advance(&resume);
        }
        Ok(Page::cut(found, query.limit))
    }

    pub async fn create_repository(self: &Arc<Self>, new: NewRepository) -> Result<RepositoryInfo> {
        let namespace_url = new.namespace_url.unwrap_or_else(|| self.blockstore.fresh_url(&new.name));
        let record = pb::Repository {
            name: new.name.to_string(),
            namespace: self.blockstore.admit(&namespace_url)?,
            namespace_url,
            default_branch: new.default_branch.to_string(),
            range_entries: self.shape.range_entries,
            metarange_children: self.shape.metarange_children,
            ..pb::Repository::default()
        };
        let engine = self.clone();
        self.detach(async move {
            let begin = Command::BeginRepository(pb::BeginRepository { repository: Some(record) });
            let record: pb::Repository = engine.client.execute(begin).await?;
            // While the claim is renewed, no other gateway takes this for an abandoned repository.
            let created = engine.holding(&Task::remove_repository(record.id), 0, engine.activate(&record)).await;
            if created.is_err() {
                // If this fails too, the job does it.
                let _ = engine.remove_repository(record.id).await;
            }
            engine.describe(&created?)
        })
        .await
    }

    async fn activate(&self, record: &pb::Repository) -> Result<pb::Repository> {
        use varve_blockstore::Error::{NotOurs, Refused};
        let installation = &self.ownership()?.installation;
        match self.blockstore.namespace(&record.namespace)?.mark(installation).await {
            Err(error @ (NotOurs(_) | Refused(_))) => {
                Err(Invalid::value("storage namespace", &record.namespace_url, error))?
            }
            other => other?,
        }
        let content = CommitContent {
            tree: TreeId::EMPTY,
            parents: Vec::new(),
            committer: String::new(),
            message: "Repository created".to_owned(),
            time_ms: now_ms() as i64,
            metadata: Metadata::new(),
        };
        let first_commit = Some(Commit { id: content.id(), generation: 1, content }.into());
        self.client
            .execute(Command::ActivateRepository(pb::ActivateRepository { repository: record.id, first_commit }))
            .await
    }

    /// Deletes the repository's refs and history. Its files stay in the blockstore.
    pub async fn delete_repository(self: &Arc<Self>, name: &RepositoryName) -> Result<()> {
        let record: pb::Repository = self.client.query(Query::Repository(name.to_string())).await?;
        let engine = self.clone();
        self.detach(async move {
            let delete = pb::DeleteRepository { repository: record.id, from: State::Active.into() };
            engine.client.execute::<()>(Command::DeleteRepository(delete)).await?;
            engine.catalog.forget(&record.name);
            // The repository is gone for its users. What is left frees the namespace, and a job stands behind it.
            if let Err(error) = engine.remove_repository(record.id).await {
                tracing::warn!(repository = record.name, "deletion will be finished later: {error}");
            }
            Ok(())
        })
        .await
    }

    /// Removes what is left of a repository that is not active. Any number of gateways may do so at once.
    pub(crate) async fn remove_repository(&self, id: u64) -> Result<()> {
        let remove = async {
            let record: pb::Repository = self.client.query(Query::RepositoryById(id)).await?;
            if record.state() != State::Deleting {
                // Refused for an active one, whose creator won the race.
                let abandon = pb::DeleteRepository { repository: id, from: State::Initial.into() };
                self.client.execute::<()>(Command::DeleteRepository(abandon)).await?;
            }
            self.abort_all_uploads(&record).await?;
            self.client.execute(Command::PurgeRepository(pb::PurgeRepository { repository: id })).await
        };
        match remove.await {
            Err(Error::RepositoryNotFound) => Ok(()),
            other => other,
        }
    }
}
