//! Copies of tree files on a local disk, bounded in bytes, which outlive the process.
//!
//! A copy is checked against its name whenever it is read, so nothing here is synced or written atomically, and no
//! failure of the disk fails a request: the file is fetched from the blockstore instead.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter, sync};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use varve_model::TreeId;

/// Only files in here that are named like trees are ever removed.
const FOLDER: &str = "varve-trees";
const LOCK_FILE: &str = "lock";
/// What a file system gives a file at a time.
const BLOCK_BYTES: u64 = 4096;
/// Copies that wait for a slow disk. Beyond it, no copy is made.
const WAITING_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct DiskCache(Arc<Shared>);

struct Shared {
    folder: Folder,
    /// The size of each copy.
    copies: sync::Cache<TreeId, u64, OnDisk, DefaultHashBuilder, Folder>,
    waiting: Arc<Semaphore>,
    is_failing: AtomicBool,
    _lock: File,
}

#[derive(Clone)]
struct Folder(Arc<Path>);

impl Folder {
    fn path(&self, id: TreeId) -> PathBuf {
        self.0.join(format!("{:02x}/{id}", id.0[0]))
    }
}

impl Lifecycle<TreeId, u64> for Folder {
    type RequestState = ();

    fn on_evict(&self, (): &mut (), id: TreeId, _: u64) {
        let _ = fs::remove_file(self.path(id));
    }
}

#[derive(Clone)]
struct OnDisk;

impl Weighter<TreeId, u64> for OnDisk {
    fn weight(&self, _: &TreeId, bytes: &u64) -> u64 {
        bytes.max(&1).next_multiple_of(BLOCK_BYTES)
    }
}

impl DiskCache {
    /// Takes over the copies that are in the directory, as many as fit. This blocks on the disk.
    pub fn open(directory: &Path, bytes: u64) -> io::Result<Self> {
        let folder = Folder(directory.join(FOLDER).into());
        fs::create_dir_all(&folder.0)?;
        let lock = File::create(folder.0.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process is using it"),
            TryLockError::Error(error) => error,
        })?;
        let copies =
            sync::Cache::with_options(crate::cache::options(bytes), OnDisk, Default::default(), folder.clone());
        let mut found = Vec::new();
        for shard in (0..=u8::MAX).map(|shard| folder.0.join(format!("{shard:02x}"))) {
            fs::create_dir_all(&shard)?;
            for file in fs::read_dir(shard)? {
                let file = file?;
                let id = file.file_name().to_str().and_then(|name| name.parse().ok());
                if let Some(id) = id.filter(|&id| folder.path(id) == file.path()) {
                    let metadata = file.metadata()?;
                    found.push((metadata.modified()?, id, metadata.len()));
                }
            }
        }
        // The first to go in are the last to be evicted.
        found.sort_unstable_by_key(|&(modified, ..)| std::cmp::Reverse(modified));
        found.into_iter().for_each(|(_, id, bytes)| copies.insert(id, bytes));
        let waiting = Arc::new(Semaphore::new(WAITING_BYTES));
        Ok(Self(Arc::new(Shared { folder, copies, waiting, is_failing: false.into(), _lock: lock })))
    }

    pub(crate) async fn read(&self, id: TreeId) -> Option<Bytes> {
        self.0.copies.get(&id)?;
        let path = self.0.folder.path(id);
        spawn_blocking(|| fs::read(path)).await.ok()?.ok().map(Bytes::from)
    }

    /// For a damaged copy, whose size need not be that of the one that replaces it.
    pub(crate) fn forget(&self, id: TreeId) {
        if self.0.copies.remove(&id).is_some() {
            let _ = fs::remove_file(self.0.folder.path(id));
        }
    }

    /// Returns at once.
    pub(crate) fn write(&self, id: TreeId, stored: Bytes) {
        let bytes = OnDisk.weight(&id, &(stored.len() as u64));
        let Ok(room) = self.0.waiting.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX)) else {
            return;
        };
        let shared = self.0.clone();
        spawn_blocking(move || {
            let (path, _room) = (shared.folder.path(id), room);
            // Whoever empties the directory takes the shards with it.
            let again = |_| fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, &stored));
            let written = fs::write(&path, &stored).or_else(again);
            let was_failing = shared.is_failing.swap(written.is_err(), Ordering::Relaxed);
            match written {
                Ok(()) if shared.copies.contains_key(&id) => {}
                Ok(()) => shared.copies.insert(id, stored.len() as u64),
                Err(error) => {
                    let _ = fs::remove_file(&path);
                    if !was_failing {
                        tracing::warn!("cannot write to the tree cache in {:?}: {error}", shared.folder.0);
                    }
                }
            }
        });
    }
}
