//! Deleting a repository. Its name is free at once, and a job stands behind the rest.

use std::sync::Arc;
use std::time::Duration;

use varve_model::{BranchName, RepositoryName};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::repository::State;
use varve_proto::{self as pb, Task};

use crate::{Actor, Engine, Error, PageQuery, Result};

/// How long the deleter of a repository waits for its files to go.
const PURGE_WAIT: Duration = Duration::from_secs(10);

fn deletion(record: &pb::Repository, from: State) -> pb::DeleteRepository {
    pb::DeleteRepository { repository: record.id, from: from.into(), ..pb::DeleteRepository::default() }
}

impl Engine {
    /// Deletes the repository's refs and history. Its files stay in the blockstore.
    pub async fn delete_repository(self: &Arc<Self>, actor: &Actor, name: &RepositoryName) -> Result<()> {
        self.delete_record(actor, self.repository_record(name).await?, false).await
    }

    /// Deletes its files too. Returns whether they have all gone by now: if not, that goes on.
    pub async fn purge_repository(self: &Arc<Self>, actor: &Actor, name: &RepositoryName) -> Result<bool> {
        let (engine, actor, record) = (self.clone(), actor.clone(), self.repository_record(name).await?);
        self.refuse_anothers(&self.open(&record)?).await?;
        self.detach(async move {
            let delete = pb::DeleteRepository { purge: true, ..deletion(&record, State::Active) };
            engine.client.execute_as::<()>(&actor, Command::DeleteRepository(delete)).await?;
            engine.record_cache.forget(&record.name);
            let ((tell, purged), worker) = (tokio::sync::oneshot::channel(), engine.clone());
            engine.in_background(async move {
                match worker.holding(&Task::remove_repository(record.id), 0, worker.remove_repository(record.id)).await
                {
                    Ok(()) => drop(tell.send(())),
                    Err(error) => tracing::warn!(repository = record.name, "deletion will be finished later: {error}"),
                }
            });
            Ok(matches!(tokio::time::timeout(PURGE_WAIT, purged).await, Ok(Ok(()))))
        })
        .await
    }

    /// Deletes a repository that has no objects and no history, and no refs but its first branch.
    pub async fn delete_empty_repository(self: &Arc<Self>, actor: &Actor, name: &RepositoryName) -> Result<()> {
        let record = self.repository_record(name).await?;
        let branch: BranchName = record.default_branch.parse()?;
        match self.list(name, &(&branch).into(), &PageQuery::default()).await {
            Ok((_, page)) if page.more => return Err(Error::RepositoryNotEmpty),
            // Objects may lie under their deletes, where the state machine cannot see that they are gone.
            Ok(_) => self.compact(name, &branch).await?,
            Err(Error::RefNotFound(_)) => {}
            Err(error) => return Err(error),
        }
        self.delete_record(actor, record, true).await
    }

    async fn delete_record(self: &Arc<Self>, actor: &Actor, record: pb::Repository, only_if_empty: bool) -> Result<()> {
        let (engine, actor) = (self.clone(), actor.clone());
        self.detach(async move {
            let delete = pb::DeleteRepository { only_if_empty, ..deletion(&record, State::Active) };
            engine.client.execute_as::<()>(&actor, Command::DeleteRepository(delete)).await?;
            engine.record_cache.forget(&record.name);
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
                let abandon = deletion(&record, State::Initial);
                self.client.execute::<()>(Command::DeleteRepository(abandon)).await?;
            }
            self.abort_all_uploads(&record).await?;
            if record.purge {
                self.purge_files(&record).await?;
            }
            self.client.execute(Command::PurgeRepository(pb::PurgeRepository { repository: id })).await
        };
        match remove.await {
            Err(Error::RepositoryNotFound) => Ok(()),
            other => other,
        }
    }
}
