//! What operations cost on a large repository, counted in calls.

use std::sync::atomic::Ordering::SeqCst;

use futures::{StreamExt, stream};
use varve_engine::{DiffKind, LogFilter, Merge, Options, PageQuery, Place, Precondition, Shape};
use varve_model::{CommitId, KeyRange, ObjectPath};

use crate::lake::{Gateway, Lake, actor, eventually, everything, parse};

const OBJECTS: usize = 12_000;
const SHAPE: Shape = Shape { range_entries: 16, metarange_children: 16 };
/// No fewer levels can hold that many objects in this shape, and one more allows for unlucky cuts.
const DEPTH: u64 = 5;

fn path(number: usize) -> String {
    format!("day={:02}/part-{number:05}", number / 1000)
}

async fn large_repository(lake: &Lake) -> Gateway {
    let gateway = lake.gateway_with(Options { shape: SHAPE, ..Options::default() }).await;
    let Gateway { engine, repository, .. } = &gateway;
    gateway.create().await.unwrap();
    gateway.put(&format!("main/{}", path(0)), 1).await;
    let source = &engine.stat(repository, &Place::Key(format!("main/{}", path(0)))).await.unwrap();
    let copy = |number| async move {
        let target = engine.target(&actor(), repository, &Place::Key(format!("main/{}", path(number)))).await.unwrap();
        engine.copy(source, &target, Default::default(), &Precondition::None).await.unwrap();
    };
    stream::iter(1..OBJECTS).for_each_concurrent(500, copy).await;
    assert_eq!(gateway.files("main").await.len(), OBJECTS);
    gateway.commit("main").await.unwrap();
    gateway
}

/// The files that `operation` reads and writes on a gateway with an empty cache.
async fn cost(lake: &Lake, operation: impl AsyncFnOnce(&Gateway)) -> (u64, u64) {
    let gateway = lake.gateway().await;
    let calls = gateway.engine.blockstore().calls();
    let before = (calls.reads(), calls.writes());
    operation(&gateway).await;
    (calls.reads() - before.0, calls.writes() - before.1)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_one_entry_commit_diff_or_merge_touches_files_in_proportion_to_the_depth() {
    let lake = Lake::start().await;
    let gateway = large_repository(&lake).await;
    let files = gateway.engine.blockstore().calls().writes();
    assert!(files > 100 * DEPTH);
    gateway.branch("dev", "main").await;
    gateway.put(&format!("main/{}", path(100)), 2).await;
    gateway.commit("main").await.unwrap();
    gateway.put(&format!("dev/{}", path(9000)), 2).await;

    let (main, dev) = (&parse("main"), &parse("dev"));
    let commit = cost(&lake, async |cold| drop(cold.commit("dev").await.unwrap())).await;
    let diff = cost(&lake, async |cold| {
        let page =
            cold.engine.diff(&cold.repository, &parse("dev~1"), dev, DiffKind::TwoDot, &everything()).await.unwrap();
        assert_eq!(page.items.iter().map(|found| found.key()).collect::<Vec<_>>(), [path(9000)]);
    })
    .await;
    let merge = cost(&lake, async |cold| {
        drop(cold.engine.merge(&actor(), &cold.repository, dev, main, Merge::default()).await.unwrap())
    })
    .await;
    println!("of {files} files, read and written: commit {commit:?}, diff {diff:?}, merge {merge:?}");
    assert!(commit.0 <= DEPTH && (1..=DEPTH).contains(&commit.1), "{commit:?}");
    assert!(diff.0 <= 2 * DEPTH && diff.1 == 0, "{diff:?}");
    assert!(merge.0 <= 3 * DEPTH && (1..=DEPTH).contains(&merge.1), "{merge:?}");
    assert_eq!(gateway.files("main").await.values().filter(|&&size| size == 2).count(), 2);

    let folders = cost(&lake, async |cold| {
        let query = PageQuery { delimiter: "/".into(), ..everything() };
        assert_eq!(cold.engine.list(&cold.repository, dev, &query).await.unwrap().1.items.len(), OBJECTS / 1000);
    })
    .await;
    assert!(folders.0 <= 12 * DEPTH, "a listing must seek past each folder: {folders:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_of_a_path_reads_no_file_for_commits_that_are_small_or_elsewhere() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    // An outline of many paths takes in their neighbours, so these keep the two folders apart.
    for file in 0..100 {
        gateway.put(&format!("main/middle/{file:02}"), 0).await;
    }
    gateway.commit("main").await.unwrap();
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for number in 0..60 {
        for file in 0..if number % 20 == 0 { 12 } else { 0 } {
            gateway.put(&format!("main/large/{file:02}"), number).await;
        }
        gateway.put(&format!("main/{}/{}", if number % 20 == 0 { "large" } else { "small" }, number % 7), number).await;
        let commit = gateway.commit("main").await.unwrap().id;
        match (number % 20, number % 7) {
            (0, _) => large.insert(0, commit),
            (_, 3) => small.insert(0, commit),
            _ => {}
        }
    }
    let history = async |paths: KeyRange, expected: &[CommitId]| {
        let filter = LogFilter { paths: vec![paths], ..LogFilter::default() };
        let log = async |cold: &Gateway| {
            let found = cold.engine.log(&cold.repository, &parse("main"), &filter, 100).await.unwrap().items;
            assert_eq!(Vec::from_iter(found.iter().map(|commit| commit.id)), expected);
        };
        cost(&lake, log).await.0
    };
    assert_eq!(history(KeyRange::only("small/3"), &small).await, 0);
    assert_eq!(history(KeyRange::prefix("unused/"), &[]).await, 0);
    assert!((1..=3 * 2 * DEPTH).contains(&history(KeyRange::only("large/07"), &large).await));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_deletes_are_compacted_unasked_and_stay_uncommitted() {
    let lake = Lake::start().await;
    let gateway @ Gateway { engine, repository, link } = &large_repository(&lake).await;
    let doomed: Vec<ObjectPath> = (0..OBJECTS - 1).map(|number| parse(&path(number))).collect();
    engine.delete_paths(&actor(), repository, &parse("main"), &doomed).await.unwrap();
    eventually("a listing needed only one call", async || {
        let before = link.resolves.load(SeqCst);
        assert_eq!(gateway.files("main").await.into_keys().collect::<Vec<_>>(), [path(OBJECTS - 1)]);
        link.resolves.load(SeqCst) == before + 1
    })
    .await;
    assert_eq!(gateway.log("main").await.len(), 2);
    engine.reset(&actor(), repository, &parse("main"), KeyRange::prefix("day=03/")).await.unwrap();
    assert_eq!((gateway.files("main").await.len(), gateway.files("main@").await.len()), (1001, OBJECTS));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_by_commit_id_needs_no_call_of_its_own() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    gateway.put("main/a", 1).await;
    let id = gateway.commit("main").await.unwrap().id.to_string();
    eventually("the repository was cached", async || {
        let before = gateway.link.resolves.load(SeqCst);
        gateway.files(&id).await.len() == 1 && gateway.link.resolves.load(SeqCst) == before
    })
    .await;
    lake.gateway().await.engine.delete_repository(&actor(), &gateway.repository).await.unwrap();
    let place = Place::Key(format!("{id}/a"));
    eventually("the deletion was seen", async || gateway.engine.stat(&gateway.repository, &place).await.is_err()).await;
}
