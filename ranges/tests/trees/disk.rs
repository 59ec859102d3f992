//! The cache on a local disk.

use std::path::{Path, PathBuf};
use std::time::Duration;

use varve_ranges::DiskCache;

use super::*;

const SHAPE: Shape = Shape { range_entries: 64, metarange_children: 16 };

fn listing() -> Listing {
    (0..5000).map(|number| (format!("part-{number:05}"), entry(number as u8, 1))).collect()
}

fn copies(directory: &Path) -> Vec<PathBuf> {
    let shards = std::fs::read_dir(directory.join("varve-trees")).unwrap();
    let shards = shards.filter_map(|shard| std::fs::read_dir(shard.unwrap().path()).ok());
    shards.flatten().map(|file| file.unwrap().path()).collect()
}

/// As a new process would: it waits until the last one has finished its writes, and so has let go of the directory.
async fn start(forest: &Forest, directory: &Path, bytes: u64) -> Trees {
    for _ in 0..10_000 {
        if let Ok(disk) = DiskCache::open(directory, bytes) {
            return Trees::new(forest.blockstore.namespace("trees").unwrap(), Cache::over(1 << 24, Some(disk)), SHAPE);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("the directory was never free");
}

/// How many files a new process needs from the blockstore to list the tree.
async fn fetched(forest: &Forest, directory: &Path, bytes: u64, tree: TreeId) -> u64 {
    let (trees, before) = (start(forest, directory, bytes).await, forest.blockstore.calls().reads());
    assert!(list(&trees, tree, KeyRange::all()).await.into_iter().eq(listing()));
    forest.blockstore.calls().reads() - before
}

#[tokio::test]
async fn what_was_written_or_read_outlives_a_restart() {
    let (forest, [written, read]) = (Forest::new(SHAPE), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let tree = build(&start(&forest, written.path(), 1 << 24).await, &listing()).await;
    assert_eq!(fetched(&forest, written.path(), 1 << 24, tree).await, 0);
    assert_eq!(fetched(&forest, read.path(), 1 << 24, tree).await, forest.blockstore.calls().writes());
    assert_eq!(fetched(&forest, read.path(), 1 << 24, tree).await, 0);
}

#[tokio::test]
async fn a_copy_that_is_damaged_or_gone_is_fetched_and_mended() {
    let (forest, directory) = (Forest::new(SHAPE), tempfile::tempdir().unwrap());
    let tree = build(&start(&forest, directory.path(), 1 << 24).await, &listing()).await;
    let trees = start(&forest, directory.path(), 1 << 24).await;
    let files = copies(directory.path());
    std::fs::write(&files[0], "").unwrap();
    std::fs::copy(&files[3], &files[1]).unwrap();
    std::fs::remove_file(&files[2]).unwrap();
    let before = forest.blockstore.calls().reads();
    assert!(list(&trees, tree, KeyRange::all()).await.into_iter().eq(listing()));
    assert_eq!(forest.blockstore.calls().reads() - before, 3);
    drop(trees);
    assert_eq!(fetched(&forest, directory.path(), 1 << 24, tree).await, 0);
}

#[tokio::test]
async fn it_keeps_to_its_size_and_to_its_own_files() {
    let (forest, directory) = (Forest::new(SHAPE), tempfile::tempdir().unwrap());
    let tree = build(&start(&forest, directory.path(), 1 << 24).await, &listing()).await;
    let other = directory.path().join("varve-trees/00/notes.txt");
    std::fs::write(&other, "mine").unwrap();
    // Each of these files takes one block.
    for blocks in [20, 10] {
        assert!(fetched(&forest, directory.path(), blocks * 4096, tree).await > 0);
        let _idle = start(&forest, directory.path(), 1 << 24).await;
        assert!((2..=blocks + 1).contains(&(copies(directory.path()).len() as u64)));
        assert_eq!(
            DiskCache::open(directory.path(), 1 << 24).err().unwrap().to_string(),
            "another process is using it"
        );
    }
    assert!(other.exists());
}
