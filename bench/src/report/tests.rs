use super::*;
use crate::results::{MINIO, PEER, Run, Unit, VARVE};

fn series(row: &str, side: &str, runs: impl IntoIterator<Item = Run>) -> Series {
    let (setup, runs) = ("cluster on minio".into(), runs.into_iter().collect());
    Series { setup, row: row.into(), side: side.into(), runs, ..Series::default() }
}

fn rate(value: f64) -> Run {
    Run { value, unit: Unit::PerSecond, p99_ms: Some(10.0), ..Run::default() }
}

fn seconds(value: f64) -> Run {
    Run { value, unit: Unit::Seconds, ..Run::default() }
}

/// The first row of any table that starts so.
fn line(series: impl IntoIterator<Item = Series>, start: &str) -> String {
    let text = markdown(&Results { series: series.into_iter().collect() });
    text.lines().find(|line| line.starts_with(&format!("| {start}"))).unwrap_or_else(|| panic!("{text}")).into()
}

#[test]
fn rates_are_compared_by_their_medians_and_their_p99() {
    let peer = || series("link", PEER, [rate(1000.0)]);
    let judge = |runs: Vec<Run>| line([series("link", VARVE, runs), peer()], "Link");
    assert_eq!(
        judge(vec![rate(6600.0), rate(4500.0), rate(6000.0)]),
        "| Link an object | 6,000/s ±25% | 1,000/s | 6× | 5×, p99 no higher | yes |"
    );
    assert!(judge(vec![rate(4900.0)]).ends_with("| **no** |"));
    assert!(judge(vec![Run { p99_ms: Some(11.0), ..rate(9000.0) }]).ends_with("| **no**: p99 |"));
    assert!(judge(vec![Run { failures: 1, ..rate(9000.0) }]).ends_with("| **no**: failures |"));
}

#[test]
fn a_peer_that_timed_out_gives_a_lower_bound() {
    let peer = series("history", PEER, [Run { timed_out: true, ..seconds(60.0) }]);
    assert_eq!(
        line([series("history", VARVE, [seconds(0.5)]), peer], "History"),
        "| History under 10,000 commits | 500 ms | more than 60 s | more than 120× | 20× | yes |"
    );
}

#[test]
fn beating_the_peer_is_not_enough_far_below_minio() {
    let sides = |minio| {
        [(VARVE, 500.0), (PEER, 100.0), (MINIO, minio)].map(|(side, value)| series("get-small", side, [rate(value)]))
    };
    assert!(line(sides(800.0), "S3 GET").ends_with("| yes |"));
    assert!(line(sides(900.0), "S3 GET").ends_with("| **no**: share of MinIO |"));
}

#[test]
fn figures_from_other_invocations_are_marked_and_other_scales_not_compared() {
    let (varve, mut peer) = (series("import", VARVE, [seconds(1.0)]), series("import", PEER, [seconds(4.0)]));
    peer.conditions.started = "earlier".into();
    assert_eq!(
        line([varve.clone(), peer.clone()], "Import"),
        "| Import 200,000 objects † | 1 s | 4 s | 4× | 3× | yes |"
    );
    peer.conditions.scale = 0.5;
    assert!(line([varve, peer], "Import").ends_with("| – | 3× | – |"));
}

#[test]
fn varves_own_targets_can_be_missed() {
    let met = |row, run, start| line([series(row, VARVE, [run])], start).ends_with("| yes |");
    let grown = |value| Run { value, unit: Unit::Ratio, ..Run::default() }.with("before", 1.0).with("after", 2.0);
    assert!(met("growth-objects-stat", grown(1.5), "1 to 2") && !met("growth-objects-stat", grown(1.6), "1 to 2"));

    let chain = |value| Run { value, unit: Unit::Calls, ..Run::default() }.with("depth", 3.0).with("calls", 30.0);
    assert!(met("cold-commit", chain(5.0), "Commit") && !met("cold-commit", chain(6.0), "Commit"));
    assert!(met("cold-diff", chain(10.0), "Diff") && !met("cold-diff", chain(11.0), "Diff"));
    let cached = |reads| met("disk-cache-restarted", chain(0.0).with("tree_reads", reads), "The same");
    assert!(cached(0.0) && !cached(1.0));

    let flood = |served, offered| {
        let run = rate(served).with("capacity", 100.0).with("offered", offered).with("afterwards", 100.0);
        met("overload-reads", run.with("recovery_s", 0.1), "List")
    };
    assert!(flood(90.0, 1000.0) && !flood(50.0, 1000.0) && !flood(90.0, 300.0));

    let peak = |mib| Run { peak_mib: [("node-1".into(), 9.0), ("node-2".into(), mib)].into(), ..rate(1.0) };
    assert!(met("link", peak(511.0), "`varve node`") && !met("link", peak(513.0), "`varve node`"));
}

#[test]
fn a_collection_is_judged_by_its_time_and_memory_and_a_larger_one_against_it() {
    let verdicts = |time_s, full_mib, renamed_mib| {
        let run = |objects, mib| [seconds(time_s).with("objects", objects).with("gateway_mib", mib)];
        let both = [series("gc-full", VARVE, run(1.0, full_mib)), series("gc-renamed", VARVE, run(2.0, renamed_mib))];
        ["1 |", "2 |"].map(|start| line(both.clone(), start).ends_with("| yes |"))
    };
    assert_eq!(verdicts(119.0, 200.0, 219.0), [true, true]);
    assert_eq!(verdicts(121.0, 200.0, 221.0), [false, false]);
    assert_eq!(verdicts(119.0, 513.0, 200.0), [false, true]);
}

#[test]
fn the_chart_has_a_bar_from_one_to_the_ratio_and_needs_a_peer() {
    let mut results = Results { series: vec![series("commit-one", VARVE, [seconds(1.0)])] };
    assert!(chart(&results).is_none());
    results.merge([series("commit-one", PEER, [seconds(100.0)])]);
    let svg = chart(&results).unwrap();
    assert!(svg.contains(r#"<rect class="met" x="240.0" y="80.0" width="490.0""#), "{svg}");
    assert!(svg.contains(r#"<path class="target" d="M485.0 "#), "{svg}");
}
