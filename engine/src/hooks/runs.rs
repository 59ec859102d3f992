//! The records of runs, their hooks' outputs, and the jobs that run post-hooks and forget old runs.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use varve_model::{BranchName, CommitId, RepositoryName};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Run, RunOrder};
use varve_telemetry::Step;

use crate::metrics::METRICS;
use crate::paging::{Page, PageQuery};
use crate::{Engine, Error, HookRun, Repository, Result};

pub const OUTPUTS_FOLDER: &str = "_varve/hooks";
/// After so many, a post-hook that outages keep from finishing has failed.
const TRIES: u32 = 5;
const DELETES_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    pub branch: Option<BranchName>,
    pub commit: Option<CommitId>,
}

fn output_address(run: &str, hook: &str) -> String {
    format!("{OUTPUTS_FOLDER}/{run}-{hook}.log")
}

pub fn run_of_output(address: &str) -> Option<&str> {
    Some(address.strip_prefix(OUTPUTS_FOLDER)?.strip_prefix('/')?.strip_suffix(".log")?.split_once('-')?.0)
}

impl Repository {
    pub async fn store_hook_output(&self, run: &str, hook: &str, output: Bytes) -> Result<()> {
        Ok(self.namespace.write(&output_address(run, hook), output).await?)
    }

    pub async fn delete_hook_outputs(&self, run: &str, hooks: &[HookRun]) -> Result<()> {
        let addresses = Vec::from_iter(hooks.iter().filter(|it| it.has_output).map(|it| output_address(run, &it.id)));
        let delete = |address: String| async move { self.namespace.delete(&address).await };
        Ok(stream::iter(addresses).map(Ok).try_for_each_concurrent(DELETES_AT_ONCE, delete).await?)
    }
}

impl Engine {
    pub(super) async fn run_and_record(&self, repository: &Repository, order: &RunOrder, is_last: bool) -> Result<Run> {
        let run = Step::part(&order.event).around(self.hooks()?.run(repository, order, is_last)).await?;
        let retention_ms = self.run_retention.as_millis() as u64;
        let record = pb::RecordRun { repository: repository.id, run: Some(run.clone()), retention_ms };
        self.client.execute::<()>(Command::RecordRun(record)).await?;
        let outcome = if run.error.is_empty() { "completed" } else { "failed" };
        METRICS.hook_runs.with_label_values(&[order.event.as_str(), outcome]).inc();
        Ok(run)
    }

    pub(crate) async fn run_post_hooks(&self, repository: &Repository, id: &str, attempt: u32) -> Result<()> {
        let query = Query::ReadRunOrder(pb::ReadRun { repository: repository.id, id: id.to_owned() });
        match self.client.query(query).await {
            // Another gateway has got there first.
            Err(Error::NotFound(_)) => Ok(()),
            order => self.run_and_record(repository, &order?, attempt >= TRIES).await.map(drop),
        }
    }

    /// The end of the job then removes the record.
    pub(crate) async fn delete_outputs(&self, repository: &Repository, id: &str) -> Result<()> {
        match self.read_run(repository, id).await {
            Err(Error::NotFound(_)) => Ok(()),
            run => repository.delete_hook_outputs(id, &run?.hooks).await,
        }
    }

    /// Whether it is due, or recorded. An order becomes a record in one step, so the order is read first.
    pub(crate) async fn knows_run(&self, repository: &Repository, id: &str) -> Result<bool> {
        let order = Query::ReadRunOrder(pb::ReadRun { repository: repository.id, id: id.to_owned() });
        let found = match self.client.query::<RunOrder>(order).await {
            Err(Error::NotFound(_)) => self.read_run(repository, id).await.map(drop),
            other => other.map(drop),
        };
        if let Err(Error::NotFound(_)) = found { Ok(false) } else { found.map(|()| true) }
    }

    async fn read_run(&self, repository: &Repository, id: &str) -> Result<Run> {
        self.client.query(Query::ReadRun(pb::ReadRun { repository: repository.id, id: id.to_owned() })).await
    }

    pub async fn run(&self, repository: &RepositoryName, id: &str) -> Result<Run> {
        self.read_run(&self.open_repository(repository).await?, id).await
    }

    /// Newest first, without their hooks. A run is there once it has ended.
    pub async fn runs(&self, repository: &RepositoryName, filter: &RunFilter, query: &PageQuery) -> Result<Page<Run>> {
        let repository = self.repository_id(repository).await?;
        let fetch = |ids, limit| async move {
            let branch = filter.branch.as_ref().map(ToString::to_string).unwrap_or_default();
            let commit_id = filter.commit.as_ref().map(ToString::to_string).unwrap_or_default();
            let list = pb::ListRuns { repository, ids: Some(ids), limit, branch, commit_id };
            let page: pb::Runs = self.client.query(Query::ListRuns(list)).await?;
            Ok((page.runs, page.resume))
        };
        query.collect(fetch).await
    }

    pub async fn hook_output(&self, repository: &RepositoryName, run: &str, hook: &str) -> Result<Bytes> {
        let repository = self.open_repository(repository).await?;
        let found = self.read_run(&repository, run).await?.hooks.into_iter().find(|found| found.id == hook);
        if !found.ok_or_else(|| Error::NotFound(format!("hook run {hook:?}")))?.has_output {
            return Ok(Bytes::new());
        }
        match repository.namespace.read(&output_address(run, hook)).await {
            Err(varve_blockstore::Error::NotFound(_)) => Err(Error::NotFound(format!("the output of {hook:?}"))),
            output => Ok(output?),
        }
    }
}
