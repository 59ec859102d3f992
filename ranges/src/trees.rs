use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tokio::task::spawn_blocking;
use varve_blockstore::Namespace;
use varve_model::{Entry, KeyRange, TreeId};
use varve_telemetry::inherit;
use varve_telemetry::metrics::Lookups;

use crate::cursor::{Cursor, Item};
use crate::file::File;
use crate::{Cache, Deferred, Error, Result, Shape};

/// Handing work to another thread costs more than hashing and compressing a file of up to this size.
const INLINE_BYTES: usize = 512 << 10;

static IN_MEMORY: LazyLock<Lookups> = LazyLock::new(|| Lookups::of("tree"));
static ON_DISK: LazyLock<Lookups> = LazyLock::new(|| Lookups::of("tree_disk"));

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    /// The number of files from the root to a range.
    pub depth: u8,
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub objects: u64,
    pub bytes: u64,
}

/// The trees of one repository.
#[derive(Clone)]
pub struct Trees {
    pub(crate) namespace: Namespace,
    pub(crate) cache: Cache,
    pub(crate) shape: Shape,
    pub(crate) deferred: Option<Arc<Deferred>>,
}

pub const TREES_FOLDER: &str = "_varve/trees";

fn address(id: TreeId) -> String {
    format!("{TREES_FOLDER}/{:02x}/{id}", id.0[0])
}

impl Trees {
    pub fn new(namespace: Namespace, cache: Cache, shape: Shape) -> Self {
        Self { namespace, cache, shape, deferred: None }
    }

    pub async fn get(&self, tree: TreeId, path: &str) -> Result<Option<Entry>> {
        let (mut id, key) = (tree, path.as_bytes());
        while id != TreeId::EMPTY {
            let file = self.load(id).await?;
            if file.level == 0 {
                return file.get(key);
            }
            let child = file.children().get(file.search(key)).filter(|child| child.first.as_slice() <= key);
            id = child.map_or(TreeId::EMPTY, |child| child.id);
        }
        Ok(None)
    }

    /// Reads only the root.
    pub async fn summary(&self, tree: TreeId) -> Result<Summary> {
        if tree == TreeId::EMPTY {
            return Ok(Summary::default());
        }
        let root = self.load(tree).await?.describe();
        Ok(Summary { depth: root.level + 1, objects: root.objects, bytes: root.bytes })
    }

    /// Reads only the files at the ends of the range: every other has its totals in its parent.
    pub async fn totals(&self, tree: TreeId, range: KeyRange) -> Result<Totals> {
        let (mut cursor, mut totals) = (Cursor::open(self, tree, range).await?, Totals::default());
        while let Some(item) = cursor.item() {
            let (objects, bytes) = match item {
                Item::Entry(_) => (1, cursor.take_entry()?.1.size),
                Item::Subtree(child) if cursor.covers(child) => {
                    let whole = (child.objects, child.bytes);
                    cursor.skip();
                    whole
                }
                Item::Subtree(_) => cursor.descend().await.map(|()| (0, 0))?,
            };
            totals = Totals { objects: totals.objects + objects, bytes: totals.bytes.saturating_add(bytes) };
        }
        Ok(totals)
    }

    /// Whether this repository has the tree. The cache cannot tell, as it holds other repositories' files too.
    pub async fn holds(&self, tree: TreeId) -> Result<bool> {
        if tree == TreeId::EMPTY {
            return Ok(true);
        }
        match self.namespace.size(&address(tree)).await {
            Err(varve_blockstore::Error::NotFound(_)) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    /// Fetches a file once, however many callers want it.
    pub(crate) async fn load(&self, id: TreeId) -> Result<Arc<File>> {
        let unstored = self.deferred.as_ref().and_then(|deferred| deferred.get(id));
        match unstored.or_else(|| IN_MEMORY.count(self.cache.get(id))) {
            Some(file) => Ok(file),
            // Boxed, so that the futures of the many walks that never fetch stay small.
            None => Box::pin(self.cache.get_or_fetch(id, self.fetch_through_disk(id))).await,
        }
    }

    async fn fetch_through_disk(&self, id: TreeId) -> Result<File> {
        let Some(disk) = self.cache.disk() else { return self.fetch(id).await };
        if let Some(stored) = ON_DISK.count(disk.read(id).await) {
            match verify(id, stored).await {
                Ok(file) => return Ok(file),
                Err(_) => disk.forget(id),
            }
        }
        let stored = self.read(id).await?;
        verify(id, stored.clone()).await.inspect(|_| disk.write(id, stored))
    }

    /// From the blockstore, whatever is cached.
    pub(crate) async fn fetch(&self, id: TreeId) -> Result<File> {
        verify(id, self.read(id).await?).await
    }

    async fn read(&self, id: TreeId) -> Result<Bytes> {
        Box::pin(self.namespace.read(&address(id))).await.map_err(|error| match error {
            varve_blockstore::Error::NotFound(_) => Error::Corrupt(id, "it is missing from the blockstore"),
            other => other.into(),
        })
    }

    /// Starts to fetch a file that will be wanted soon. An error will be met again by whoever wants it.
    pub(crate) fn prefetch(&self, id: TreeId) {
        if let Some(slot) = self.cache.slot_to_prefetch(id) {
            let trees = self.clone();
            tokio::spawn(inherit(async move { drop((trees.load(id).await, slot)) }));
        }
    }

    pub(crate) async fn store(mut self, file: File) -> Result<()> {
        match self.deferred.take() {
            Some(deferred) => deferred.store(self, Arc::new(file)).await,
            None => self.store_now(Arc::new(file)).await,
        }
    }

    /// Stores a file durably. One that is in the cache is stored too: it may be another repository's.
    pub(crate) async fn store_now(&self, file: Arc<File>) -> Result<()> {
        let (stored, file) = compute(file.weight(), move || (file.to_stored(), file)).await?;
        self.namespace.write(&address(file.id), stored.clone()).await?;
        if let Some(disk) = self.cache.disk() {
            disk.write(file.id, stored);
        }
        self.cache.insert(file);
        Ok(())
    }
}

async fn verify(id: TreeId, stored: Bytes) -> Result<File> {
    compute(stored.len(), move || File::from_stored(id, &stored)).await?
}

async fn compute<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if bytes <= INLINE_BYTES { Ok(work()) } else { Ok(spawn_blocking(work).await?) }
}
