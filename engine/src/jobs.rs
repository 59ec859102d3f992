//! Does the jobs that the state machine lists. Each is safe to repeat, and to do twice at once: a lease only
//! saves work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, JOB_LEASE_MS, Queue, Task, task};
use varve_telemetry::Step;

use crate::metrics::METRICS;
use crate::resolve::Staged;
use crate::{Engine, Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Every read of a branch prompts a poll for as long as it is being compacted.
const PROMPTED_INTERVAL: Duration = Duration::from_millis(20);
const RENEW_INTERVAL: Duration = Duration::from_millis(JOB_LEASE_MS / 4);
const JOBS_AT_ONCE: usize = 4;
const COLLECTIONS_AT_ONCE: usize = 2;
/// They mostly wait for other servers, and one repository's slow server must not hold up every other's.
const POST_HOOKS_AT_ONCE: usize = 128;
const POST_HOOKS_OF_A_REPOSITORY: usize = 16;

fn kind_of(task: &Task) -> &'static str {
    match task.kind {
        Some(task::Kind::BackUp(_)) => "backup",
        Some(task::Kind::ArchiveAudit(_)) => "archive_audit",
        Some(task::Kind::Activity(_)) => "task",
        Some(task::Kind::RemoveRepository(_)) => "remove_repository",
        Some(task::Kind::ExpireUpload(_)) => "expire_upload",
        Some(task::Kind::CompactBranch(_)) => "compact",
        Some(task::Kind::RunHooks(_)) => "post_hooks",
        Some(task::Kind::ForgetRun(_)) => "forget_run",
        Some(task::Kind::Collect(_)) => "gc",
        Some(task::Kind::BeginCollections(_)) => "schedule_gc",
        None => "unknown",
    }
}

/// How many jobs of each repository a gateway has in hand. Each job holds a copy of its repository's [`Share`].
struct Shares {
    held: HashMap<u64, Share>,
    most: usize,
}

#[derive(Clone, Default)]
struct Share(Arc<()>);

impl Share {
    fn jobs(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

impl Shares {
    /// The repositories that may have no more.
    fn full(&mut self) -> Vec<u64> {
        self.held.retain(|_, share| share.jobs() > 0);
        self.held.iter().filter(|(_, share)| share.jobs() >= self.most).map(|(repository, _)| *repository).collect()
    }

    fn take(&mut self, repository: u64) -> Option<Share> {
        Some(&*self.held.entry(repository).or_default()).filter(|share| share.jobs() < self.most).cloned()
    }
}

/// How many of a queue's jobs a gateway does at once: in all, and of one repository.
fn at_once(queue: Queue) -> (usize, usize) {
    match queue {
        Queue::Hooks => (POST_HOOKS_AT_ONCE, POST_HOOKS_OF_A_REPOSITORY),
        Queue::Collections => (COLLECTIONS_AT_ONCE, usize::MAX),
        Queue::Upkeep | Queue::Activities => (JOBS_AT_ONCE, usize::MAX),
    }
}

impl Engine {
    pub(crate) async fn run_jobs(self: Arc<Self>, queue: Queue) {
        let (in_all, most) = at_once(queue);
        let (slots, mut shares) = (Arc::new(Semaphore::new(in_all)), Shares { held: HashMap::new(), most });
        let mut may_be_more = false;
        loop {
            tokio::select! {
                () = sleep(if may_be_more { PROMPTED_INTERVAL } else { POLL_INTERVAL }) => {}
                () = self.activity_begun.notified(), if queue == Queue::Activities => {}
                () = self.collection_begun.notified(), if queue == Queue::Collections => {}
                () = self.hooks_due.notified(), if queue == Queue::Hooks => {}
                () = self.job_due.notified().then(|()| sleep(PROMPTED_INTERVAL)), if queue == Queue::Upkeep => {}
            }
            let except = shares.full();
            // The record cache's poll reports nodes that do not answer.
            let due: pb::Jobs = self
                .client
                .query(Query::DueJobs(pb::DueJobs { queue: queue.into(), except }))
                .await
                .unwrap_or_default();
            may_be_more = false;
            for task in due.tasks {
                let Some(share) = shares.take(task.repository) else { continue };
                let Ok(slot) = slots.clone().acquire_owned().await else { return };
                let claim = pb::ClaimJob { task: Some(task.clone()), renew: None };
                let Ok(job) = self.client.execute(Command::ClaimJob(claim)).await else { continue };
                let engine = self.clone();
                self.in_background(async move {
                    engine.observe_job(&task, &job).await;
                    let was_full = share.jobs() >= most;
                    drop((slot, share));
                    if was_full {
                        engine.hooks_due.notify_one();
                    }
                });
                may_be_more = true;
            }
        }
    }

    async fn observe_job(self: &Arc<Self>, task: &Task, job: &pb::Job) {
        let kind = kind_of(task);
        let (step, began) = (Step::job(&format!("job {kind}")), Instant::now());
        let result = step.around(self.run_job(task, job)).await;
        if let Err(error) = &result {
            step.fail(error);
            step.in_scope(|| tracing::warn!(?task, "a job failed, and will be tried again: {error}"));
        }
        METRICS.jobs.with_label_values(&[kind, if result.is_ok() { "ok" } else { "error" }]).inc();
        METRICS.job_seconds.with_label_values(&[kind]).observe(began.elapsed().as_secs_f64());
    }

    async fn run_job(self: &Arc<Self>, task: &Task, &pb::Job { claim, attempts, .. }: &pb::Job) -> Result<()> {
        match self.holding(task, claim, self.work(task, claim, attempts)).await {
            Ok(()) | Err(Error::RepositoryNotFound | Error::BranchNotFound(_) | Error::UploadNotFound) => {}
            Err(error) => return Err(error),
        }
        // Most work removes its own job as its last step.
        match self.client.execute(Command::FinishJob(pb::FinishJob { task: Some(task.clone()), claim })).await {
            Err(Error::JobTaken) => Ok(()),
            other => other,
        }
    }

    async fn work(self: &Arc<Self>, task: &Task, claim: u64, attempt: u32) -> Result<()> {
        let record = async || self.client.query::<pb::Repository>(Query::RepositoryById(task.repository)).await;
        match task.kind.as_ref().ok_or_else(|| Error::bad_answer("a job of an unknown kind"))? {
            task::Kind::BackUp(_) => self.back_up_on_schedule().await,
            task::Kind::ArchiveAudit(_) => self.archive_audit().await,
            task::Kind::BeginCollections(_) => self.begin_scheduled_collections().await,
            task::Kind::Activity(id) | task::Kind::Collect(id) => self.carry_on(&record().await?, id, claim).await,
            task::Kind::RemoveRepository(_) => self.remove_repository(task.repository).await,
            task::Kind::ExpireUpload(upload) => self.expire_upload(&record().await?.name.parse()?, upload).await,
            task::Kind::RunHooks(id) => self.run_post_hooks(&self.open(&record().await?)?, id, attempt).await,
            task::Kind::ForgetRun(id) => self.delete_outputs(&self.open(&record().await?)?, id).await,
            task::Kind::CompactBranch(name) => {
                let (repository, name) = (self.open(&record().await?)?, name.parse()?);
                // A commit may have got there first.
                let (branch, _) = self.reread_branch(&repository, &name, Staged::None).await?;
                if branch.needs_compaction { self.compact(&repository.info.name, &name).await } else { Ok(()) }
            }
        }
    }

    /// Renews a claim for as long as `work` runs.
    pub(crate) async fn holding<T>(&self, task: &Task, claim: u64, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                sleep(RENEW_INTERVAL).await;
                let renewal = pb::ClaimJob { task: Some(task.clone()), renew: Some(claim) };
                let _ = self.client.execute::<pb::Job>(Command::ClaimJob(renewal)).await;
            }
        };
        tokio::select! {
            result = work => result,
            never = renew => never,
        }
    }
}
