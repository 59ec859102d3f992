use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use varve_blockstore::Blockstore;
use varve_ranges::Shape;

use crate::catalog::Catalog;
use crate::client::{Client, Nodes};
use crate::history::CommitCache;
use crate::{Error, Result};

/// Operations that have outlived their callers count too.
const DETACHED_OPERATIONS: usize = 4096;

#[derive(Debug, Clone)]
pub struct Options {
    /// How long one call to the nodes may take, elections included.
    pub request_timeout: Duration,
    pub tree_cache_bytes: u64,
    /// For new repositories.
    pub shape: Shape,
}

impl Default for Options {
    fn default() -> Self {
        Self { request_timeout: Duration::from_secs(15), tree_cache_bytes: 128 << 20, shape: Shape::default() }
    }
}

pub struct Engine {
    pub(crate) client: Client,
    pub(crate) blockstore: Blockstore,
    pub(crate) tree_cache: varve_ranges::Cache,
    pub(crate) commits: CommitCache,
    pub(crate) catalog: Catalog,
    pub(crate) shape: Shape,
    /// Set once the blockstore is known to be this cluster's.
    pub(crate) installation_id: OnceLock<String>,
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
            tree_cache: varve_ranges::Cache::new(options.tree_cache_bytes),
            commits: CommitCache::new(),
            catalog: Catalog::new(),
            shape: options.shape,
            installation_id: OnceLock::new(),
            detached: Arc::new(Semaphore::new(DETACHED_OPERATIONS)),
            tasks,
            stopping: CancellationToken::new(),
        })
    }

    /// Waits for the nodes, checks that the blockstore is theirs, and starts the background work.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        self.install().await?;
        self.confirm_catalog().await?;
        self.in_background(self.clone().keep_catalog_fresh());
        self.in_background(self.clone().run_jobs());
        Ok(())
    }

    /// Stops the background work, which another gateway will resume, and waits for operations that have begun.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Whether the leader has answered lately.
    pub fn is_ready(&self) -> bool {
        self.catalog.is_fresh()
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
        let task = self.tasks.spawn(async move { (work.await, slot).0 });
        task.await.map_err(|error| Error::Internal(error.to_string()))?
    }

    pub(crate) fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}
