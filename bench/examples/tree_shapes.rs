//! Measures trees of a million entries in several shapes, on a directory, and prints a Markdown table.
//!
//! `cargo run --release --example tree_shapes [DIRECTORY]`

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::stream;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use varve_blockstore::Blockstore;
use varve_model::{Attributes, Entry, KeyRange, TreeId};
use varve_ranges::{Cache, Change, Shape, Trees};

const ENTRIES: u64 = 1_000_000;
const SCATTERED: u64 = 1000;
const SAMPLES: u64 = 200;
const SHAPES: [(u32, u32); 6] = [(256, 256), (512, 64), (512, 256), (1024, 256), (4096, 256), (16_384, 256)];

/// A hundred files a folder, each named with a UUID of its own.
fn path(number: u64) -> String {
    let id = format!("{:032x}", StdRng::seed_from_u64(number).random::<u128>());
    let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
    let (table, day, part) = (number / 10_000, number / 100 % 100, number % 100);
    format!("tables/t{table:03}/day={day:03}/part-{part:05}-{uuid}.snappy.parquet")
}

/// As an upload leaves it.
fn change(number: u64) -> Change {
    let entry = Entry {
        address: varve_model::new_address(0),
        size: rand::random_range(1 << 20..1 << 28),
        etag: varve_model::random_name(),
        modified_ms: varve_model::now_ms(),
        attributes: Attributes::new(None, Default::default()),
        ..Entry::default()
    };
    Change { path: path(number), entry: Some(entry) }
}

async fn apply(trees: &Trees, base: TreeId, changes: Vec<Change>) -> Result<TreeId> {
    Ok(trees.apply(base, stream::iter(changes.into_iter().map(Ok::<_, varve_ranges::Error>))).await?)
}

async fn milliseconds<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed().as_secs_f64() * 1e3))
}

fn bytes_under(directory: &Path) -> Result<u64> {
    std::fs::read_dir(directory)?.try_fold(0, |sum, file| {
        let file = file?;
        Ok(sum + if file.file_type()?.is_dir() { bytes_under(&file.path())? } else { file.metadata()?.len() })
    })
}

async fn measure(shape: Shape, directory: &Path) -> Result<String> {
    let store = Blockstore::open(&format!("file://{}", directory.display()), &Default::default())?;
    let namespace = store.namespace("trees")?;
    let with = |cache: &Cache| Trees::new(namespace.clone(), cache.clone(), shape);
    let (cache, cold) = (Cache::new(1 << 30), || with(&Cache::new(128 << 20)));
    let (warm, everything) = (with(&cache), (0..ENTRIES).map(change).collect());
    let (tree, build) = milliseconds(apply(&warm, TreeId::EMPTY, everything)).await?;
    let (files, stored, cached) = (store.calls().writes(), bytes_under(directory)? / ENTRIES, cache.bytes() / ENTRIES);
    let depth = warm.summary(tree).await?.depth;

    // A cache that holds the metaranges, and few ranges.
    let (small, mut miss, mut edit) = (with(&Cache::new(8 << 20)), 0.0, 0.0);
    for number in (0..SAMPLES).map(|_| rand::random_range(0..ENTRIES)) {
        let path = path(number);
        let (found, time) = milliseconds(async { Ok(small.get(tree, &path).await?) }).await?;
        ensure!(found.is_some(), "{path} is missing");
        miss += time / SAMPLES as f64;
        edit += milliseconds(apply(&warm, tree, vec![change(number)])).await?.1 / SAMPLES as f64;
    }

    let mut numbers: Vec<_> =
        rand::seq::index::sample(&mut rand::rng(), ENTRIES as usize, SCATTERED as usize).into_vec();
    numbers.sort_unstable();
    let (changes, before) = (numbers.into_iter().map(|number| change(number as u64)).collect(), store.calls().writes());
    let (changed, scatter) = milliseconds(apply(&warm, tree, changes)).await?;
    let rewritten = store.calls().writes() - before;
    let count = async {
        let (mut diff, mut count) = (cold().diff(tree, changed, KeyRange::all()).await?, 0);
        while diff.next().await?.is_some() {
            count += 1;
        }
        Ok(count)
    };
    let (count, diff) = milliseconds(count).await?;
    ensure!(count == SCATTERED, "the diff has {count} changes");
    let Shape { range_entries, metarange_children } = shape;
    Ok(format!(
        "| {range_entries} / {metarange_children} | {depth} | {files} | {stored} / {cached} | {build:.0} | {miss:.2} | \
         {edit:.2} | {scatter:.0} ({rewritten}) | {diff:.0} |"
    ))
}

#[tokio::main]
async fn main() -> Result<()> {
    let parent = std::env::args_os().nth(1).map_or_else(std::env::temp_dir, Into::into);
    println!(
        "| Range / metarange | Depth | Files | Bytes an entry, stored / cached | Build, ms | Uncached lookup, ms | \
         One change, ms | 1,000 changes, ms (files) | Their cold diff, ms |\n|{}",
        "---|".repeat(9)
    );
    for (range_entries, metarange_children) in SHAPES {
        let directory = tempfile::tempdir_in(&parent)?;
        println!("{}", measure(Shape { range_entries, metarange_children }, directory.path()).await?);
    }
    Ok(())
}
