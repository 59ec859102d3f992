//! How many files each operation touches, counted at the blockstore with an empty cache.

use varve_ranges::{MergeOutcome, Strategy};

use super::*;

const ENTRIES: u32 = 200_000;

fn path(number: u32) -> String {
    format!("day={:03}/part-{number:06}.parquet", number / 2000)
}

/// The result, and the files read and written.
async fn counted<T>(forest: &Forest, work: impl AsyncFnOnce(Trees) -> T) -> (T, u64, u64) {
    let calls = forest.blockstore.calls();
    let (reads, writes) = (calls.reads(), calls.writes());
    let result = work(forest.trees()).await;
    (result, calls.reads() - reads, calls.writes() - writes)
}

#[tokio::test]
async fn one_entry_costs_files_in_proportion_to_the_depth() {
    for (shape, least_depth) in [(Shape::default(), 2), (Shape { range_entries: 32, metarange_children: 16 }, 4)] {
        let forest = Forest::new(shape);
        let everything = (0..ENTRIES).map(|number| (path(number), Some(entry(1, 1))));
        let (base, _, files) = counted(&forest, async |trees| apply(&trees, TreeId::EMPTY, everything).await).await;
        let depth = u64::from(forest.trees().summary(base).await.unwrap().depth);
        assert!(depth >= least_depth && files > 50 * depth, "depth {depth}, {files} files");
        let destination = apply(&forest.trees(), base, [(path(77), None)]).await;

        let (mut worst, mut total) = ([0; 5], [0; 5]);
        let places: Vec<_> = (0..ENTRIES).step_by(9973).chain([ENTRIES - 1]).collect();
        for (round, &number) in places.iter().enumerate() {
            let change = match round % 3 {
                0 => (path(number), Some(entry(2, 2))),
                1 => (path(number) + "-new", Some(entry(2, 2))),
                _ => (path(number), None),
            };
            let one = [change.clone()];
            let (source, apply_reads, apply_writes) =
                counted(&forest, async |trees| apply(&trees, base, one).await).await;
            let ((), diff_reads, _) = counted(&forest, async |trees| {
                let mut diff = trees.diff(base, source, KeyRange::all()).await.unwrap();
                assert_eq!(diff.next().await.unwrap().map(|found| (found.path, found.right)), Some(change.clone()));
                assert_eq!(diff.next().await.unwrap(), None);
            })
            .await;
            let merge = async |trees: Trees| trees.merge(base, source, destination, Strategy::Refuse).await.unwrap();
            let (merged, merge_reads, merge_writes) = counted(&forest, merge).await;
            assert_eq!(merged, MergeOutcome::Merged(apply(&forest.trees(), destination, [change]).await));
            for (at, count) in
                [apply_reads, apply_writes, diff_reads, merge_reads, merge_writes].into_iter().enumerate()
            {
                (worst[at], total[at]) = (worst[at].max(count), total[at] + count);
            }
        }
        let mean = total.map(|total| total as f64 / places.len() as f64);
        println!("{shape:?}: {files} files, depth {depth}; mean {mean:.1?}, worst {worst:?}");
        // One path from the root for each tree involved. A cut that moves costs a neighbour or two.
        for (at, paths) in [1, 1, 2, 3, 1].into_iter().enumerate() {
            assert!(mean[at] <= (paths * depth + 1) as f64 && worst[at] <= 2 * paths * depth, "{mean:?} {worst:?}");
        }

        let get = async |trees: Trees| {
            futures::future::join_all([(); 20].map(|()| trees.get(base, "day=050/part-100000.parquet"))).await
        };
        let (found, reads, _) = counted(&forest, get).await;
        assert!(found.into_iter().all(|found| found.unwrap().is_some()));
        assert_eq!(reads, depth, "twenty lookups at once fetch each file once");

        let days = KeyRange { start: "day=010/".into(), end: "day=090/".into() };
        let (totals, reads, _) = counted(&forest, async |trees| trees.totals(base, days.clone()).await.unwrap()).await;
        assert!(totals.objects == 160_000 && reads <= 2 * depth, "{totals:?} read {reads} files");
        let (_, reads, writes) = counted(&forest, async |trees| trees.graft(base, TreeId::EMPTY, &[days]).await).await;
        assert!(reads <= 4 * depth && writes <= 3 * depth, "a graft read {reads} files and wrote {writes}");

        let nothing = [("day=050/absent".to_owned(), None)];
        let (same, _, writes) = counted(&forest, async |trees| apply(&trees, base, nothing).await).await;
        assert_eq!((same, writes), (base, 0));

        let ((), reads, _) = counted(&forest, async |trees| {
            let mut scan = trees.scan(base, KeyRange::all()).await.unwrap();
            for day in [0, 50, 99] {
                scan.seek(format!("day={day:03}/").as_bytes());
                assert_eq!(scan.next().await.unwrap().unwrap().0, path(day * 2000));
            }
        })
        .await;
        assert!(reads <= 3 * depth, "three seeks read {reads} files");
    }
}

#[tokio::test]
async fn a_merge_neither_reads_nor_writes_what_only_one_side_has_changed() {
    let forest = Forest::new(Shape::default());
    let put = |numbers: &mut dyn Iterator<Item = u32>, content| -> Changes {
        numbers.map(|number| (path(number), Some(entry(content, 1)))).collect()
    };
    let base = apply(&forest.trees(), TreeId::EMPTY, put(&mut (0..ENTRIES), 1)).await;
    let destination = apply(&forest.trees(), base, [(path(77), None)]).await;
    let scattered = put(&mut (3..ENTRIES).step_by(500), 2);
    let added = (0..50_000).map(|number| (format!("day=050/new-{number:05}"), Some(entry(2, 1)))).collect();
    let removed = (100_000..150_000).map(|number| (path(number), None)).collect();
    for changes in [scattered, added, removed] {
        let source = apply(&forest.trees(), base, changes.clone()).await;
        let merge = async |trees: Trees| trees.merge(base, source, destination, Strategy::Refuse).await.unwrap();
        let (merged, reads, writes) = counted(&forest, merge).await;
        assert_eq!(merged, MergeOutcome::Merged(apply(&forest.trees(), destination, changes).await));
        assert!(reads <= 20 && writes <= 8, "it read {reads} files and wrote {writes}");
    }
}
