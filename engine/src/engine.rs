use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SetOnce};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use varve_blockstore::Blockstore;
use varve_proto::Queue;
use varve_ranges::{DiskCache, Shape};
use varve_telemetry::inherit;

use crate::audit::{AuditSchedule, Batches};
use crate::backups::BackupSchedule;
use crate::chain::Chains;
use crate::client::{Client, Nodes};
use crate::collection::CollectionSchedule;
use crate::commits::CommitCache;
use crate::installation::{Ownership, patiently};
use crate::metrics::METRICS;
use crate::paging::Streaks;
use crate::record_cache::RecordCache;
use crate::signing::{EncryptionSecrets, Signer};
use crate::{Error, Hooks, Presigning, Result};

/// Operations that have outlived their callers count too.
const DETACHED_OPERATIONS: usize = 4096;
/// Each holds an audit file, and some of it decoded.
const AUDIT_SEARCHES: usize = 2;

#[derive(Clone)]
pub struct Options {
    /// How long one call to the nodes may take, elections included.
    pub request_timeout: Duration,
    pub tree_cache_bytes: u64,
    pub disk_cache: Option<DiskCache>,
    /// For new repositories.
    pub shape: Shape,
    /// The gateway that started last decides the interval for all.
    pub backups: Option<BackupSchedule>,
    /// How far back a branch can be read, or restored. The gateway that started last decides this too.
    pub reflog_retention: Duration,
    /// And this.
    pub audit: AuditSchedule,
    pub collections: CollectionSchedule,
    /// How long a run of hooks that this gateway records is kept.
    pub run_retention: Duration,
    pub presigning: Presigning,
    /// They sign addresses and URLs.
    pub secrets: EncryptionSecrets,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            request_timeout: Duration::from_secs(15),
            tree_cache_bytes: 128 << 20,
            disk_cache: None,
            shape: Shape::default(),
            backups: None,
            reflog_retention: Duration::from_secs(90 * 24 * 60 * 60),
            run_retention: Duration::from_secs(30 * 24 * 60 * 60),
            presigning: Presigning::default(),
            audit: AuditSchedule::default(),
            collections: CollectionSchedule::default(),
            secrets: EncryptionSecrets { main: varve_model::random_name(), other: None },
        }
    }
}

pub struct Engine {
    pub(crate) client: Client,
    pub(crate) blockstore: Blockstore,
    pub(crate) tree_cache: varve_ranges::Cache,
    pub(crate) commits: CommitCache,
    pub(crate) record_cache: RecordCache,
    pub(crate) chains: Chains,
    pub(crate) streaks: Streaks,
    pub(crate) shape: Shape,
    /// Set once the blockstore is known to be this cluster's.
    pub(crate) ownership: OnceLock<Ownership>,
    /// Set, with the reason, once it no longer is.
    pub(crate) locked_out: SetOnce<String>,
    pub(crate) backups: Option<BackupSchedule>,
    pub(crate) reflog_retention: Duration,
    pub(crate) audit: AuditSchedule,
    pub(crate) audit_batches: Arc<Batches>,
    pub(crate) audit_searches: Semaphore,
    pub(crate) collections: CollectionSchedule,
    pub(crate) hooks: OnceLock<Arc<dyn Hooks>>,
    pub(crate) run_retention: Duration,
    pub(crate) presigning: Presigning,
    pub(crate) signer: Signer,
    /// Spares a new activity the wait for the next poll.
    pub(crate) activity_begun: Notify,
    /// The same for a branch that has been seen to need compaction.
    pub(crate) job_due: Notify,
    /// And for post-hooks.
    pub(crate) hooks_due: Notify,
    /// And for a run of garbage collection.
    pub(crate) collection_begun: Notify,
    detached: Arc<Semaphore>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Engine {
    /// Makes no call yet: [`Self::start`] does.
    pub fn new(nodes: Nodes, blockstore: Blockstore, options: &Options) -> Arc<Self> {
        let tasks = TaskTracker::new();
        Arc::new(Self {
            client: Client::start(nodes, options.request_timeout, tasks.clone()),
            blockstore,
            tree_cache: varve_ranges::Cache::over(options.tree_cache_bytes, options.disk_cache.clone()),
            commits: CommitCache::new(),
            record_cache: RecordCache::new(),
            chains: Chains::default(),
            streaks: Streaks::new(),
            shape: options.shape,
            ownership: OnceLock::new(),
            locked_out: SetOnce::new(),
            backups: options.backups,
            reflog_retention: options.reflog_retention,
            audit: options.audit,
            audit_batches: Arc::default(),
            audit_searches: Semaphore::new(AUDIT_SEARCHES),
            collections: options.collections,
            hooks: OnceLock::new(),
            run_retention: options.run_retention,
            presigning: options.presigning,
            signer: Signer::new(&options.secrets),
            activity_begun: Notify::new(),
            job_due: Notify::new(),
            hooks_due: Notify::new(),
            collection_begun: Notify::new(),
            detached: Arc::new(Semaphore::new(DETACHED_OPERATIONS)),
            tasks,
            stopping: CancellationToken::new(),
        })
    }

    /// Waits for the nodes, checks that the blockstore is theirs, and starts the background work.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        self.install().await?;
        patiently(async || self.confirm_cache().await).await?;
        self.in_background(self.clone().keep_cache_fresh());
        self.in_background(self.clone().keep_flushing_audit());
        Queue::ALL.into_iter().for_each(|queue| self.in_background(self.clone().run_jobs(queue)));
        self.in_background(self.clone().watch_ownership());
        Ok(())
    }

    /// Waits until this engine must no longer serve: its cluster has been replaced, or has lost the blockstore.
    pub async fn failed(&self) -> Error {
        tokio::select! {
            error = self.client.replaced() => error,
            reason = self.locked_out.wait() => Error::Misconfigured(reason.clone()),
        }
    }

    /// Stops the background work, which another gateway will resume, and waits for operations that have begun.
    pub async fn stop(self: &Arc<Self>) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        if let Err(error) = self.flush_audit().await {
            tracing::warn!("the latest audit records may be lost: {error}");
        }
    }

    /// Whether the leader has answered lately.
    pub fn is_ready(&self) -> bool {
        self.record_cache.is_fresh()
    }

    /// As the leader sees it.
    pub async fn cluster_status(&self) -> Result<varve_proto::ClusterStatus> {
        self.client.status().await
    }

    /// Sets the gauges that nothing else keeps current.
    pub fn measure(&self) {
        METRICS.tree_cache_bytes.set(self.tree_cache.bytes() as f64);
        METRICS.audit_waiting_bytes.set(self.audit_batches.waiting_bytes() as f64);
    }

    /// How many operations can do nothing until another has finished with their branch, or until hooks have.
    pub fn waiting_for_branches(&self) -> usize {
        self.client.waiting.len()
    }

    pub fn blockstore(&self) -> &Blockstore {
        &self.blockstore
    }

    /// Runs `work` to its end, even if the caller goes away.
    pub(crate) async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let slot = self.detached.clone().try_acquire_owned().map_err(|_| Error::Overloaded)?;
        let task = self.tasks.spawn(inherit(async move { (work.await, slot).0 }));
        task.await.map_err(|error| Error::Internal(error.to_string()))?
    }

    pub(crate) fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}

/// Keeps work that takes many milliseconds off the threads that serve requests.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}
