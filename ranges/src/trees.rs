use std::sync::Arc;

use quick_cache::Weighter;
use tokio::task::spawn_blocking;
use varve_blockstore::Namespace;
use varve_model::{Entry, KeyRange, TreeId};

use crate::cursor::{Cursor, Item};
use crate::file::File;
use crate::{Error, Result, Shape};

const TYPICAL_FILE_BYTES: u64 = 128 << 10;

/// Decompressed files, bounded in bytes. A name is a hash, so nothing here can go stale.
#[derive(Clone)]
pub struct Cache(Arc<quick_cache::sync::Cache<TreeId, Arc<File>, ByWeight>>);

#[derive(Clone)]
struct ByWeight;

impl Weighter<TreeId, Arc<File>> for ByWeight {
    fn weight(&self, _: &TreeId, file: &Arc<File>) -> u64 {
        file.weight() as u64
    }
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(quick_cache::sync::Cache::with_weighter((bytes / TYPICAL_FILE_BYTES) as usize, bytes, ByWeight)))
    }
}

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
    namespace: Namespace,
    cache: Cache,
    pub(crate) shape: Shape,
}

fn address(id: TreeId) -> String {
    format!("_varve/trees/{:02x}/{id}", id.0[0])
}

impl Trees {
    pub fn new(namespace: Namespace, cache: Cache, shape: Shape) -> Self {
        Self { namespace, cache, shape }
    }

    pub async fn get(&self, tree: TreeId, path: &str) -> Result<Option<Entry>> {
        let (mut id, key) = (tree, path.as_bytes());
        while id != TreeId::EMPTY {
            let file = self.load(id).await?;
            let index = file.search(key);
            match file.children().get(index) {
                Some(child) if child.first.as_slice() <= key => id = child.id,
                None if index < file.len() && file.record(index).0 == key => return Ok(Some(file.entry(index)?.1)),
                _ => break,
            }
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
                Item::Entry { .. } => (1, cursor.take_entry()?.1.size),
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
        self.cache.0.get_or_insert_async(&id, async { self.fetch(id).await.map(Arc::new) }).await
    }

    pub(crate) async fn fetch(&self, id: TreeId) -> Result<File> {
        let stored = Box::pin(self.namespace.read(&address(id))).await.map_err(|error| match error {
            varve_blockstore::Error::NotFound(_) => Error::Corrupt(id, "it is missing from the blockstore"),
            other => other.into(),
        })?;
        spawn_blocking(move || File::from_stored(id, &stored)).await?
    }

    /// Starts to fetch a file that will be wanted soon. An error will be met again by whoever wants it.
    pub(crate) fn prefetch(&self, id: TreeId) {
        if !self.cache.0.contains_key(&id) {
            let trees = self.clone();
            tokio::spawn(async move { trees.load(id).await.map(drop) });
        }
    }

    /// Stores a file durably. One that is in the cache is stored too: it may be another repository's.
    pub(crate) async fn store(self, file: File) -> Result<()> {
        let (stored, file) = spawn_blocking(move || (file.to_stored(), file)).await?;
        self.namespace.write(&address(file.id), stored).await?;
        self.cache.0.insert(file.id, Arc::new(file));
        Ok(())
    }
}
