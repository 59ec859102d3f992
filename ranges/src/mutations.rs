//! Trees with one damaged file, which has the right name for what it holds, as have the files above it.

use std::sync::Arc;

use futures::stream;
use varve_blockstore::{Blockstore, Options};
use varve_model::{Checksum, Entry, KeyRange, PartRun, TreeId};
use varve_mutation::Trial;

use crate::file::File;
use crate::{Cache, Change, Error, Result, Shape, Strategy, Trees};

fn path(number: usize) -> String {
    format!("day={}/part-{number:03}.csv", number / 20)
}

fn entry(number: usize, version: usize) -> Entry {
    let address =
        if number.is_multiple_of(4) { format!("/in/{}", path(number)) } else { format!("data/{number:032x}") };
    let mut entry = Entry { address, size: 300, etag: format!("{version:032x}"), ..Entry::default() };
    if number.is_multiple_of(3) {
        entry.attributes.metadata.insert("k".into(), "v".into());
        entry.parts = PartRun::of(&[120, 120, 60]);
        entry.checksum = Some(Checksum { algorithm: "CRC32".into(), value: "x=".into() });
    }
    entry
}

async fn write(trees: &Trees, base: TreeId, step: usize, version: usize) -> Result<TreeId> {
    let change = |number| Ok::<_, Error>(Change { path: path(number), entry: Some(entry(number, version)) });
    trees.apply(base, stream::iter((0..100).step_by(step).map(change))).await
}

/// Each file of a tree, followed by those above it.
async fn lineages(trees: &Trees, root: TreeId) -> Vec<Vec<Arc<File>>> {
    let (mut all, mut waiting) = (Vec::new(), vec![(root, Vec::new())]);
    while let Some((id, above)) = waiting.pop() {
        let lineage = [vec![trees.load(id).await.unwrap()], above].concat();
        waiting.extend(lineage[0].children().iter().map(|child| (child.id, lineage.clone())));
        all.push(lineage);
    }
    all
}

fn plant(cache: &Cache, lineage: &[Arc<File>], mut content: Vec<u8>) -> Result<TreeId> {
    let id = TreeId(blake3::hash(&content).into());
    cache.insert(File::parse(id, content)?.into());
    let [child, parent, ..] = lineage else { return Ok(id) };
    content = parent.content().to_vec();
    let at = content.windows(32).position(|found| found == child.id.0).unwrap();
    content[at..at + 32].copy_from_slice(&id.0);
    plant(cache, &lineage[1..], content)
}

/// Every kind of walk, each of which goes on though an earlier one has failed.
async fn walk(trees: &Trees, tree: TreeId, [base, other]: [TreeId; 2]) -> bool {
    let compare = async |left, range| {
        let mut diff = trees.diff(left, tree, range).await?;
        while diff.next().await?.is_some() {}
        Result::Ok(())
    };
    let mut fine = trees.summary(tree).await.is_ok();
    for number in (0..100).step_by(7) {
        fine &= trees.get(tree, &path(number)).await.is_ok();
    }
    for range in [KeyRange::all(), KeyRange::prefix("day=2/")] {
        fine &= compare(TreeId::EMPTY, range.clone()).await.is_ok() & compare(other, range.clone()).await.is_ok();
        fine &= trees.totals(tree, range.clone()).await.is_ok() & trees.graft(other, tree, &[range]).await.is_ok();
    }
    fine &= write(trees, tree, 31, 3).await.is_ok() & trees.outline(base, tree).await.is_ok();
    for [base, source, destination] in [[base, tree, other], [base, other, tree], [tree, base, other]] {
        fine &= trees.merge(base, source, destination, Strategy::SourceWins).await.is_ok();
    }
    fine
}

#[test]
fn any_walk_of_a_damaged_tree_ends() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let _inside = runtime.enter();
    let blockstore = Blockstore::open(&format!("file://{}", directory.path().display()), &Options::default()).unwrap();
    let (cache, shape) = (Cache::new(1 << 30), Shape { range_entries: 9, metarange_children: 3 });
    let trees = Trees::new(blockstore.namespace("trees").unwrap(), cache.clone(), shape);
    let base = runtime.block_on(write(&trees, TreeId::EMPTY, 1, 1)).unwrap();
    let other = runtime.block_on(write(&trees, base, 17, 2)).unwrap();
    let lineages = runtime.block_on(lineages(&trees, base));
    assert!(lineages[0][0].level >= 2);
    let contents = Vec::from_iter(lineages.iter().map(|lineage| lineage[0].content()));
    Trial { cases: 4000, ..Trial::default() }.numbered(&contents, |number, content| {
        let tree = plant(&cache, &lineages[number], content.to_vec());
        tree.is_ok_and(|tree| runtime.block_on(walk(&trees, tree, [base, other])))
    });

    let (file, stored) = (&lineages[0][0], lineages[0][0].to_stored());
    // It may make room for the largest file that there can be.
    Trial { memory_bytes: 9 << 20, ..Trial::default() }.bytes(&[&stored], |it| File::from_stored(file.id, it).is_ok());
}
