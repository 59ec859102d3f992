//! What a walk fetches before it is asked to, and what it leaves alone.

use std::time::Duration;

use varve_ranges::Intent;

use super::*;

const SHAPE: Shape = Shape { range_entries: 64, metarange_children: 4096 };
const ENTRIES: u32 = 20_000;

/// Twenty folders, of about fifteen ranges each.
fn path(number: u32) -> String {
    format!("day={:02}/part-{number:05}", number / 1000)
}

fn every(step: usize, content: u8) -> impl Iterator<Item = (String, Option<Entry>)> {
    (0..ENTRIES).step_by(step).map(move |number| (path(number), Some(entry(content, 1))))
}

fn intent(items: u64, delimiter: &str) -> Intent {
    Intent { items, prefix: String::new(), delimiter: delimiter.into() }
}

/// The reads that `first_step` leads to, with an empty cache.
async fn reads_after(forest: &Forest, first_step: impl AsyncFnOnce(Trees)) -> u64 {
    let before = forest.blockstore.calls().reads();
    first_step(forest.trees()).await;
    while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 0 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    forest.blockstore.calls().reads() - before
}

#[tokio::test]
async fn a_listing_fetches_its_page_at_once_and_no_more() {
    let forest = Forest::new(SHAPE);
    let tree = apply(&forest.trees(), TreeId::EMPTY, every(1, 1)).await;
    let first_of = |items, delimiter| {
        async move |trees: Trees| {
            let mut listing = trees.diff(TreeId::EMPTY, tree, KeyRange::all()).await.unwrap();
            listing.intend(intent(items, delimiter));
            listing.next().await.unwrap();
        }
    };
    assert_eq!(reads_after(&forest, first_of(1, "")).await, 2);
    assert!((12..=24).contains(&reads_after(&forest, first_of(1000, "")).await));
    // One range where each folder starts, and none of those between.
    assert_eq!(reads_after(&forest, first_of(1000, "/")).await, 21);
}

#[tokio::test]
async fn a_diff_fetches_the_files_that_differ_at_once() {
    let forest = Forest::new(SHAPE);
    let base = apply(&forest.trees(), TreeId::EMPTY, every(1, 1)).await;
    let source = apply(&forest.trees(), base, every(1000, 2)).await;
    let destination = apply(&forest.trees(), base, every(1000, 3)).await;
    let diff = async |trees: Trees| {
        let mut diff = trees.diff(base, source, KeyRange::all()).await.unwrap();
        diff.intend(intent(1000, ""));
        diff.next().await.unwrap();
    };
    assert_eq!(reads_after(&forest, diff).await, 2 * 21);
    let three_way = async |trees: Trees| {
        let mut comparisons = trees.three_way(base, source, destination, KeyRange::all()).await.unwrap();
        comparisons.intend(intent(1000, ""));
        comparisons.next().await.unwrap();
    };
    assert_eq!(reads_after(&forest, three_way).await, 3 * 21);
}
