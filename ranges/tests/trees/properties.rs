use std::collections::BTreeSet;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::{Just, ProptestConfig, Strategy as Generator, prop_oneof, proptest};
use proptest::test_runner::RngSeed;
use varve_ranges::{Difference, MergeOutcome, Strategy};

use super::*;

/// Three entries a block, three blocks a range. A few hundred entries make four or five levels.
const TINY: Shape = Shape { range_entries: 9, metarange_children: 3 };
const KEYS: u32 = 400;

fn path(number: u32) -> String {
    format!("{}/{:02}", number / 40, number % 40)
}

fn value() -> impl Generator<Value = Option<Entry>> {
    prop_oneof![1 => Just(None), 3 => (0..3u8, 0..2u8).prop_map(|(content, address)| Some(entry(content, address)))]
}

/// Scattered changes, or one to a whole run of keys, which can empty any part of the tree.
fn changes() -> impl Generator<Value = Changes> {
    let run =
        |(a, b, value): (u32, u32, Option<Entry>)| (a.min(b)..a.max(b)).map(|n| (path(n), value.clone())).collect();
    let edge = || prop_oneof![Just(0), Just(KEYS), KEYS - 10..KEYS, 0..KEYS];
    prop_oneof![
        btree_map((0..KEYS).prop_map(path), value(), 0..4),
        btree_map((0..KEYS).prop_map(path), value(), 0..150),
        (edge(), edge(), value()).prop_map(run),
        (edge(), edge(), Just(None)).prop_map(run),
    ]
}

fn changed(listing: &Listing, changes: &Changes) -> Listing {
    let kept = listing.clone().into_iter().filter(|(path, _)| !changes.contains_key(path));
    kept.chain(changes.clone().into_iter().filter_map(|(path, entry)| Some((path, entry?)))).collect()
}

fn listing() -> impl Generator<Value = Listing> {
    vec(changes(), 1..5).prop_map(|steps| steps.iter().fold(Listing::new(), |listing, step| changed(&listing, step)))
}

fn content(listing: &Listing, path: &str) -> Option<u64> {
    listing.get(path).map(|entry| entry.size)
}

fn run(test: impl AsyncFnOnce(Trees)) {
    let forest = Forest::new(TINY);
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test(forest.trees()));
}

/// It must come before the expected tree is built, which would store any file that is missing.
async fn assert_whole(trees: &Trees, tree: TreeId) {
    let mut check = varve_ranges::Check::new(trees.clone());
    check.add(tree, "the result");
    while let Some(file) = check.next().await.unwrap() {
        file.found.unwrap();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_sequence_of_changes_gives_the_tree_that_is_built_at_once(steps in vec(changes(), 1..10)) {
        run(async |trees| {
            let (mut tree, mut listing) = (TreeId::EMPTY, Listing::new());
            for step in steps {
                listing = changed(&listing, &step);
                tree = apply(&trees, tree, step).await;
                assert_eq!(tree, build(&trees, &listing).await);
            }
            assert_eq!(list(&trees, tree, KeyRange::all()).await, Vec::from_iter(listing.clone()));
            for path in (0..=KEYS).map(path) {
                assert_eq!(trees.get(tree, &path).await.unwrap().as_ref(), listing.get(&path));
            }
            let summary = trees.summary(tree).await.unwrap();
            assert_eq!((summary.objects, summary.bytes), (listing.len() as u64, listing.values().map(|e| e.size).sum()));
        });
    }

    #[test]
    fn a_diff_with_bounds_and_seeks_matches_the_maps(
        left in listing(),
        step in changes(),
        (start, end) in (0..KEYS / 4, KEYS / 2..=KEYS),
        jumps in vec(0..12u32, 0..20),
    ) {
        run(async |trees| {
            let right = changed(&left, &step);
            let range = KeyRange { start: path(start).into(), end: if end == KEYS { KeyRange::all().end } else { path(end).into() } };
            let (left_tree, right_tree) = (build(&trees, &left).await, build(&trees, &right).await);
            let mut diff = trees.diff(left_tree, right_tree, range).await.unwrap();
            let (mut from, mut jumps) = (start, jumps.into_iter());
            while let Some(number) = (from..end).find(|&n| content(&left, &path(n)) != content(&right, &path(n))) {
                let at = path(number);
                let expected = Difference { left: left.get(&at).cloned(), right: right.get(&at).cloned(), path: at };
                assert_eq!(diff.next().await.unwrap(), Some(expected));
                from = number + 1;
                if let Some(jump) = jumps.next() {
                    let target = (number + jump).min(KEYS - 1);
                    diff.seek(path(target).as_bytes());
                    from = from.max(target);
                }
            }
            assert_eq!(diff.next().await.unwrap(), None);
        });
    }

    #[test]
    fn without_lookalikes_only_what_the_diff_shows_has_changed(before in listing(), step in changes()) {
        run(async |trees| {
            let after = changed(&before, &step);
            let tree = trees.without_lookalikes(build(&trees, &before).await, build(&trees, &after).await).await.unwrap();
            assert_whole(&trees, tree).await;
            let shown = step.into_iter().filter(|(path, _)| content(&before, path) != content(&after, path));
            assert_eq!(tree, build(&trees, &changed(&before, &shown.collect())).await);
        });
    }

    #[test]
    fn a_graft_gives_the_tree_that_is_built_at_once(
        stock in listing(),
        scion in listing(),
        ranges in vec((0..=KEYS, 0..=KEYS), 0..4),
    ) {
        run(async |trees| {
            let bound = |number| match number {
                0..20 => KeyRange::all().start,
                number if number > KEYS - 20 => KeyRange::all().end,
                number => path(number).into(),
            };
            let ranges: Vec<_> = ranges.into_iter().map(|(a, b)| KeyRange { start: bound(a.min(b)), end: bound(a.max(b)) }).collect();
            let inside = |path: &String| ranges.iter().any(|range| range.contains(path));
            let kept = stock.clone().into_iter().filter(|(path, _)| !inside(path));
            let expected: Listing = kept.chain(scion.clone().into_iter().filter(|(path, _)| inside(path))).collect();
            let grafted = trees.graft(build(&trees, &stock).await, build(&trees, &scion).await, &ranges).await.unwrap();
            assert_whole(&trees, grafted).await;
            assert_eq!(grafted, build(&trees, &expected).await);
            for range in ranges {
                let sizes: Vec<_> = expected.iter().filter(|(path, _)| range.contains(path)).map(|(_, entry)| entry.size).collect();
                let totals = trees.totals(grafted, range).await.unwrap();
                assert_eq!((totals.objects, totals.bytes), (sizes.len() as u64, sizes.iter().sum()));
            }
        });
    }

    #[test]
    fn an_outline_holds_every_change_and_claims_no_other(before in listing(), step in changes()) {
        run(async |trees| {
            let after = changed(&before, &step);
            let outline = trees.outline(build(&trees, &before).await, build(&trees, &after).await).await.unwrap();
            for path in (0..=KEYS).map(path) {
                let differs = content(&before, &path) != content(&after, &path);
                let verdict = outline.touches(&KeyRange::only(&path));
                assert!(verdict == Some(differs) || (verdict.is_none() && step.len() > 1), "{path} in {outline:?}");
            }
        });
    }

    #[test]
    fn a_finder_finds_what_a_lookup_does(listing in listing(), wanted in btree_set((0..KEYS).prop_map(path), 0..100)) {
        run(async |trees| {
            let mut finder = trees.finder(build(&trees, &listing).await);
            let first_from = |key: &[u8]| wanted.iter().map(String::as_bytes).find(|path| *path >= key);
            for path in &wanted {
                assert_eq!(finder.get(path, first_from).await.unwrap().as_ref(), listing.get(path));
            }
        });
    }

    #[test]
    fn a_three_way_comparison_with_bounds_matches_the_maps(
        (base, ours, theirs) in (listing(), changes(), changes()),
        (start, end, is_shared) in (0..KEYS / 2, KEYS / 2..KEYS, proptest::bool::ANY),
        jumps in proptest::collection::btree_map(0..KEYS, 1..KEYS / 8, 0..4),
    ) {
        run(async |trees| {
            let source = changed(&base, &theirs);
            let destination = changed(if is_shared { &source } else { &base }, &ours);
            let ids = (build(&trees, &base).await, build(&trees, &source).await, build(&trees, &destination).await);
            let range = KeyRange { start: path(start).into(), end: path(end).into() };
            let mut comparisons = trees.three_way(ids.0, ids.1, ids.2, range).await.unwrap();
            let mut from = start;
            for key in start..end {
                if let Some(length) = jumps.get(&key) {
                    from = from.max(key + length);
                    comparisons.seek(path(from).as_bytes());
                }
                let path = path(key);
                let [base, source, destination] = [&base, &source, &destination].map(|side| content(side, &path));
                if key >= from && source != base && source != destination {
                    let found = comparisons.next().await.unwrap().unwrap();
                    assert_eq!((found.change.path, found.conflict), (path, destination != base));
                }
            }
            assert_eq!(comparisons.next().await.unwrap(), None);
        });
    }

    #[test]
    fn a_merge_follows_the_three_way_rule(
        (base, ours, theirs) in (listing(), changes(), changes()),
        shared in proptest::option::of(changes()),
    ) {
        run(async |trees| {
            let both = changed(&base, &shared.unwrap_or_default());
            let (destination, source) = (changed(&both, &ours), changed(&both, &theirs));
            let ids = (build(&trees, &base).await, build(&trees, &source).await, build(&trees, &destination).await);
            let paths: BTreeSet<_> = base.keys().chain(source.keys()).chain(destination.keys()).collect();
            for strategy in [Strategy::Refuse, Strategy::SourceWins, Strategy::DestinationWins] {
                let (mut expected, mut conflicts) = (Vec::new(), Vec::new());
                for &path in &paths {
                    let [base, source, destination] = [&base, &source, &destination].map(|side| content(side, path));
                    let conflict = source != base && destination != base && source != destination;
                    let take_source = if conflict { strategy == Strategy::SourceWins } else { source != base };
                    conflicts.extend((conflict && strategy == Strategy::Refuse).then(|| path.clone()));
                    expected.extend(if take_source { source } else { destination }.map(|size| (path.clone(), size)));
                }
                match trees.merge(ids.0, ids.1, ids.2, strategy).await.unwrap() {
                    MergeOutcome::Merged(tree) => {
                        let merged = list(&trees, tree, KeyRange::all()).await;
                        assert_eq!(conflicts, [""; 0]);
                        assert_whole(&trees, tree).await;
                        assert_eq!(tree, build(&trees, &merged.iter().cloned().collect()).await);
                        assert_eq!(merged.into_iter().map(|(path, entry)| (path, entry.size)).collect::<Vec<_>>(), expected);
                    }
                    MergeOutcome::Conflicts { paths, more } => {
                        assert!(!paths.is_empty());
                        assert_eq!((&paths[..], more), (&conflicts[..conflicts.len().min(100)], conflicts.len() > 100));
                    }
                }
            }
        });
    }
}

#[test]
fn changes_out_of_order_are_refused() {
    run(async |trees| {
        let changes = ["b", "a"].map(|path| Ok(Change { path: path.into(), entry: None }));
        assert!(matches!(trees.apply(TreeId::EMPTY, stream::iter(changes)).await, Err(Error::Unordered)));
    });
}

#[tokio::test]
async fn the_id_of_a_tree_is_pinned() {
    let forest = Forest::new(Shape { range_entries: 1024, metarange_children: 256 });
    let listing = (0..5000).map(|number| (format!("table/part-{number:05}"), entry(number as u8, 0))).collect();
    assert_eq!(
        build(&forest.trees(), &listing).await.to_string(),
        "dee40b8d4178340bb3cb2f4a2021a5588c9c631d1b7cdeb50fd721eb64cec251"
    );
}

#[tokio::test]
async fn large_entries_make_files_that_can_be_read_back() {
    let forest = Forest::new(Shape::default());
    // No two are alike, or a block would hold what they share only once.
    let large = |number: u32| {
        let mut large = entry(1, 1);
        large.attributes.metadata.insert("note".into(), format!("{number:04}x").repeat(8000));
        large.attributes.headers.extend(["a", "b", "c", "d", "e"].map(|name| (name.into(), "y".repeat(2048))));
        (format!("{number:04096}"), large)
    };
    let mut listing: Listing = (0..700).map(|number| large(2 * number)).collect();
    let tree = build(&forest.trees(), &listing).await;
    assert!(forest.blockstore.calls().writes() > 700 * 50_000 / (3 << 20), "files are cut by their size");
    assert!(list(&forest.trees(), tree, KeyRange::all()).await.into_iter().eq(listing.clone()));

    let ((added, entry), (removed, _)) = (large(301), large(900));
    let changes = Changes::from([(added, Some(entry)), (removed, None)]);
    listing = changed(&listing, &changes);
    assert_eq!(apply(&forest.trees(), tree, changes).await, build(&forest.trees(), &listing).await);
}

#[tokio::test]
async fn a_damaged_or_missing_file_is_named() {
    let forest = Forest::new(TINY);
    let tree = build(&forest.trees(), &[("a".to_owned(), entry(1, 1))].into()).await;
    let other = build(&forest.trees(), &[("a".to_owned(), entry(2, 1))].into()).await;
    let file = |id: TreeId| forest.directory.path().join(format!("trees/_varve/trees/{:02x}/{id}", id.0[0]));
    std::fs::rename(file(other), file(tree)).unwrap();
    for id in [tree, other] {
        assert!(matches!(forest.trees().get(id, "a").await, Err(Error::Corrupt(named, _)) if named == id));
    }
}
