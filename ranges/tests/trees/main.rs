//! Trees in a real directory, against plain maps.

mod cost;
mod disk;
mod properties;
mod reading_ahead;

use std::collections::BTreeMap;

use futures::stream;
use tempfile::TempDir;
use varve_blockstore::{Blockstore, Options};
use varve_model::{Entry, KeyRange, TreeId};
use varve_ranges::{Cache, Change, Error, Shape, Trees};

type Listing = BTreeMap<String, Entry>;
type Changes = BTreeMap<String, Option<Entry>>;

struct Forest {
    directory: TempDir,
    blockstore: Blockstore,
    shape: Shape,
}

impl Forest {
    fn new(shape: Shape) -> Self {
        // Thousands of files, none of which needs to survive: memory spares the fsyncs, where there is some.
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let blockstore =
            Blockstore::open(&format!("file://{}", directory.path().display()), &Options::default()).unwrap();
        Self { directory, blockstore, shape }
    }

    /// With an empty cache.
    fn trees(&self) -> Trees {
        Trees::new(self.blockstore.namespace("trees").unwrap(), Cache::new(256 << 20), self.shape)
    }
}

/// Entries with the same `content` are the same, whatever their `address`.
fn entry(content: u8, address: u8) -> Entry {
    Entry { address: format!("data/{address}"), size: content.into(), etag: format!("e{content}"), ..Entry::default() }
}

async fn apply(trees: &Trees, base: TreeId, changes: impl IntoIterator<Item = (String, Option<Entry>)>) -> TreeId {
    let changes = changes.into_iter().map(|(path, entry)| Ok::<_, Error>(Change { path, entry }));
    trees.apply(base, stream::iter(changes)).await.unwrap()
}

async fn build(trees: &Trees, listing: &Listing) -> TreeId {
    apply(trees, TreeId::EMPTY, listing.iter().map(|(path, entry)| (path.clone(), Some(entry.clone())))).await
}

async fn list(trees: &Trees, tree: TreeId, range: KeyRange) -> Vec<(String, Entry)> {
    let (mut scan, mut found) = (trees.scan(tree, range).await.unwrap(), Vec::new());
    while let Some(next) = scan.next().await.unwrap() {
        found.push(next);
    }
    found
}
