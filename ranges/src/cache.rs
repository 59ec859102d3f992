//! Decompressed files, bounded in bytes. A name is a hash, so nothing here can go stale.

use std::sync::Arc;

use quick_cache::sync::{self, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use varve_model::TreeId;

use crate::file::File;
use crate::{DiskCache, Result};

const TYPICAL_FILE_BYTES: u64 = 64 << 10;
/// A shard holds no file that is larger than its share, so their number does not grow with the cores.
const SHARDS: usize = 8;
/// The rest is for files that have not been used twice. Those that were read ahead wait there.
const PROTECTED_SHARE: f64 = 0.75;
/// For all walks together. Beyond it, they fetch a file when they need it.
const PREFETCHES: usize = 512;

#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    files: sync::Cache<TreeId, Arc<File>, ByWeight>,
    disk: Option<DiskCache>,
    prefetches: Arc<Semaphore>,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<TreeId, Arc<File>> for ByWeight {
    fn weight(&self, _: &TreeId, file: &Arc<File>) -> u64 {
        file.weight() as u64
    }
}

pub(crate) fn options(bytes: u64) -> quick_cache::Options {
    let mut options = OptionsBuilder::new();
    options.weight_capacity(bytes).estimated_items_capacity((bytes / TYPICAL_FILE_BYTES) as usize);
    options.shards(SHARDS).hot_allocation(PROTECTED_SHARE).build().expect("both capacities are set")
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        Self::over(bytes, None)
    }

    pub fn over(bytes: u64, disk: Option<DiskCache>) -> Self {
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        let files = sync::Cache::with_options(options(bytes), ByWeight, hasher, lifecycle);
        Self(Arc::new(Shared { files, disk, prefetches: Arc::new(Semaphore::new(PREFETCHES)) }))
    }

    /// What the files in memory take.
    pub fn bytes(&self) -> u64 {
        self.0.files.weight()
    }

    pub(crate) fn get(&self, id: TreeId) -> Option<Arc<File>> {
        self.0.files.get(&id)
    }

    pub(crate) async fn get_or_fetch(
        &self,
        id: TreeId,
        fetch: impl Future<Output = Result<File>>,
    ) -> Result<Arc<File>> {
        self.0.files.get_or_insert_async(&id, async { fetch.await.map(Arc::new) }).await
    }

    pub(crate) fn insert(&self, file: Arc<File>) {
        self.0.files.insert(file.id, file);
    }

    pub(crate) fn disk(&self) -> Option<&DiskCache> {
        self.0.disk.as_ref()
    }

    /// `None` if the file is here already, or too many others are on their way.
    pub(crate) fn slot_to_prefetch(&self, id: TreeId) -> Option<OwnedSemaphorePermit> {
        if self.0.files.contains_key(&id) { None } else { self.0.prefetches.clone().try_acquire_owned().ok() }
    }
}
