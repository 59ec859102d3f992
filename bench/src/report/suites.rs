//! The tables that are about Varve alone.

use std::collections::BTreeMap;

use super::figures::{ABSENT, cores, milliseconds, number, percent, time, verdict, with_spread};
use super::{Setup, table, targets};
use crate::results::{Series, VARVE};

fn detail(series: &Series, name: &str) -> f64 {
    series.detail(name).unwrap_or(f64::NAN)
}

pub(super) fn growth(setup: &Setup) -> String {
    let probes = [
        ("stat", "Stat"),
        ("stat-table", "Stat within one table"),
        ("list", "List a page"),
        ("commit", "Commit one file"),
        ("merge", "Merge one file"),
        ("open", "Open their folder in the web UI"),
        ("open-above", "Open the folder above, with its size"),
    ];
    let row = |what: &str, (probe, title): (&str, &str)| {
        let series = setup.find(&format!("growth-{what}-{probe}"), VARVE)?;
        let latencies = |p50_ms, p99_ms| format!("{}, {}", milliseconds(p50_ms), milliseconds(p99_ms));
        Some(vec![
            format!("{} to {} {what}", number(detail(series, "before")), number(detail(series, "after"))),
            title.into(),
            latencies(series.detail("before_p50_ms"), series.detail("before_p99_ms")),
            latencies(series.median(|run| run.p50_ms), series.median(|run| run.p99_ms)),
            with_spread(series),
            verdict(series.value() <= targets::GROWTH && series.failures() == 0),
        ])
    };
    let rows =
        ["objects", "branches", "commits", "files"].into_iter().flat_map(|what| probes.map(|probe| row(what, probe)));
    let met = format!("At most {}×", targets::GROWTH);
    table("Growth", &["From", "Work", "Before: p50, p99", "After: p50, p99", "Ratio of p50", &met], rows.flatten())
}

pub(super) fn command_line(setup: &Setup) -> String {
    let row = |(way, title, target): (&str, &str, Option<f64>)| {
        let (ours, theirs) =
            (setup.find(&format!("cp-{way}-varve"), VARVE)?, setup.find(&format!("cp-{way}-aws"), VARVE)?);
        let ratio = targets::advantage(ours, theirs);
        Some(vec![
            format!("{title} {} files of 4 KiB", number(detail(ours, "files"))),
            with_spread(ours),
            with_spread(theirs),
            format!("{}×", number(ratio)),
            target.map_or(ABSENT.into(), |target| format!("{target}×")),
            target.map_or(ABSENT.into(), |target| verdict(ratio >= target)),
        ])
    };
    let rows = [("up", "Upload", Some(targets::AGAINST_AWS_CLI)), ("down", "Download", None)];
    let header = ["Work", "`varve cp -r`", "`aws s3 cp --recursive`", "Ratio", "Target", "Met"];
    table("The command line", &header, rows.into_iter().filter_map(row))
}

/// A target in words, and whether it is met.
type Judge = fn(&Series) -> Option<(String, bool)>;

fn within_depth(series: &Series) -> Option<(String, bool)> {
    let (depth, more) = (series.detail("depth")?, targets::COLD_COMMIT_CALLS);
    Some((format!("At most the depth, {depth}, and {more} in a row"), series.value() <= depth + more))
}

fn reads_ahead(series: &Series) -> Option<(String, bool)> {
    let met = series.detail("calls")? >= targets::READ_AHEAD * series.value();
    Some((format!("{} calls for each in a row", targets::READ_AHEAD), met))
}

fn reads_no_tree(series: &Series) -> Option<(String, bool)> {
    Some(("No tree is read".into(), series.runs.iter().all(|run| run.details.get("tree_reads") == Some(&0.0))))
}

pub(super) fn slow_blockstore(setup: &Setup) -> String {
    let rows: [(&str, &str, Judge); 8] = [
        ("cold-stat", "Stat", |_| None),
        ("cold-commit", "Commit one file", within_depth),
        ("cold-list", "List 20 pages in order", reads_ahead),
        ("cold-list-delimited", "List 1,000 folders, by delimiter", reads_ahead),
        ("cold-diff", "Diff 1,000 scattered changes", reads_ahead),
        ("cold-merge", "Merge them into 1,000 others", reads_ahead),
        ("disk-cache-empty", "50 stats and 20 pages, with an empty disk cache", |_| None),
        ("disk-cache-restarted", "The same again, after a restart", reads_no_tree),
    ];
    let row = |(name, title, judge): (&str, &str, Judge)| {
        let series = setup.find(name, VARVE)?;
        let (target, met) =
            judge(series).map_or((ABSENT.into(), ABSENT.into()), |(target, met)| (target, verdict(met)));
        let elapsed = milliseconds(series.median(|run| run.p50_ms));
        Some(vec![title.into(), elapsed, number(detail(series, "calls")), number(series.value()), target, met])
    };
    let header = ["Work", "Time", "Calls", "In a row", "Target", "Met"];
    table("A new gateway, with 25 ms added to every blockstore call", &header, rows.into_iter().filter_map(row))
}

pub(super) fn overload(setup: &Setup) -> String {
    let row = |(name, title): (&str, &str)| {
        let series = setup.find(name, VARVE)?;
        let of_capacity = |name: Option<&str>| {
            series.median(|run| {
                Some(name.map_or(Some(&run.value), |name| run.details.get(name))? / run.details.get("capacity")?)
            })
        };
        let (offered, served, afterwards) =
            (of_capacity(Some("offered"))?, of_capacity(None)?, of_capacity(Some("afterwards"))?);
        let recovery_s = series.detail("recovery_s")?;
        let kept = served.min(afterwards) >= targets::KEPT_THROUGHPUT && series.failures() == 0;
        let met = kept && offered >= targets::OVERLOAD && recovery_s <= targets::RECOVERY_S;
        Some(vec![
            title.into(),
            format!("{}/s", number(detail(series, "capacity"))),
            format!("{}×", number(offered)),
            format!("{}, p99 {}", percent(served), milliseconds(series.median(|run| run.p99_ms))),
            format!("{}, p99 {}", percent(detail(series, "shed_share")), milliseconds(series.detail("shed_p99_ms"))),
            series.failures().to_string(),
            time(recovery_s),
            percent(afterwards),
            cores(series, |run| run.generator_cpu_s),
            verdict(met),
        ])
    };
    let rows = [("overload-reads", "List 1,000 folders"), ("overload-writes", "Link and commit one file")];
    let header = [
        "Work",
        "Capacity",
        "Offered",
        "Served, of capacity",
        "503s, of offered",
        "Other failures",
        "Recovery",
        "Afterwards",
        "Generator's cores",
        "Met",
    ];
    table("Overload", &header, rows.into_iter().filter_map(row))
}

pub(super) fn garbage_collection(setup: &Setup) -> String {
    let peak_mib = |name| setup.find(name, VARVE)?.detail("gateway_mib");
    let row = |name| {
        let (series, mib) = (setup.find(name, VARVE)?, peak_mib(name)?);
        let (target, met) = match name {
            "gc-full" => (
                format!("Under {} and {} MiB", time(targets::COLLECTION_S), targets::MEMORY_MIB),
                verdict(series.value() < targets::COLLECTION_S && mib < targets::MEMORY_MIB),
            ),
            "gc-renamed" => (
                format!("At most {}× the memory above", targets::COLLECTION_MEMORY_GROWTH),
                verdict(mib <= targets::COLLECTION_MEMORY_GROWTH * peak_mib("gc-full")?),
            ),
            _ => (ABSENT.into(), ABSENT.into()),
        };
        let counts = ["objects", "commits", "marked", "files", "deleted"].map(|name| number(detail(series, name)));
        let memory = [detail(series, "idle_mib"), mib].map(|mib| number(mib.round()));
        Some(counts.into_iter().chain([with_spread(series)]).chain(memory).chain([target, met]).collect())
    };
    let header =
        ["Objects", "Commits", "Entries marked", "Files", "Deleted", "Time", "MiB before", "Peak MiB", "Target", "Met"];
    table("Garbage collection", &header, ["gc-tenth", "gc-full", "gc-renamed"].into_iter().filter_map(row))
}

/// The highest of all runs, for each kind of process.
pub(super) fn memory(setup: &Setup) -> String {
    let mut highest = BTreeMap::new();
    for series in setup.series.iter().filter(|series| series.side == VARVE) {
        for (process, &mib) in series.runs.iter().flat_map(|run| &run.peak_mib) {
            let peak = highest.entry(process.split('-').next().unwrap_or(process)).or_insert((mib, &series.row));
            if mib > peak.0 {
                *peak = (mib, &series.row);
            }
        }
    }
    let row = |(kind, (mib, row)): (&str, (f64, &String))| {
        vec![format!("`varve {kind}`"), number(mib.round()), row.clone(), verdict(mib < targets::MEMORY_MIB)]
    };
    let met = format!("Under {} MiB", targets::MEMORY_MIB);
    table("Peak memory", &["Process", "MiB", "During", &met], highest.into_iter().map(row))
}
