//! The tables that set servers side by side.

use super::figures::{ABSENT, cores, milliseconds, number, percent, time, verdict, with_spread};
use super::targets::{ROWS, Standing, advantage};
use super::{Setup, table};
use crate::results::{ETCD, MINIO, PEER, Run, Series, VARVE};

const BASELINES: [(&str, &str); 2] = [("health", "GET /_health"), ("etcd-put", "Put to three nodes of etcd")];

fn figure(series: &Series) -> String {
    let failed = series.median(|run| Some(run.failures as f64)).unwrap_or_default();
    match (series.failures(), series.detail("first_pass_s")) {
        (0, _) => with_spread(series),
        (_, Some(pass_s)) if failed > 0.0 => {
            format!("{}; {} failed in a first pass of {}", with_spread(series), number(failed), time(pass_s))
        }
        (all, _) => format!("{}; {all} failed", with_spread(series)),
    }
}

pub(super) fn against_peer(setup: &Setup) -> String {
    let standings = Standing::all(setup);
    if standings.iter().all(|standing| standing.peer.is_none()) {
        let rows = standings.iter().map(|standing| vec![standing.row.title.into(), figure(standing.varve)]);
        return table("Varve", &["Work", "Varve"], rows);
    }
    let apart = |standing: &Standing| standing.peer.is_some_and(|peer| peer.conditions != standing.varve.conditions);
    let row = |standing: &Standing| {
        let met = standing.shortfalls().map(|shortfalls| match shortfalls.as_slice() {
            [] | ["ratio"] => verdict(shortfalls.is_empty()),
            _ => format!("{}: {}", verdict(false), shortfalls.join(", ")),
        });
        let title = format!("{}{}", standing.row.title, if apart(standing) { " †" } else { "" });
        let rest = [standing.peer.map(figure), standing.ratio_text(), standing.target(), met];
        [title, figure(standing.varve)].into_iter().chain(rest.map(|cell| cell.unwrap_or(ABSENT.into()))).collect()
    };
    let header = ["Work", "Varve", "Peer", "Ratio", "Target", "Met"];
    let note = "\n† The two servers were measured in different invocations, and did not take turns.\n";
    table("Against the peer", &header, standings.iter().map(row)) + if standings.iter().any(apart) { note } else { "" }
}

pub(super) fn baselines(setup: &Setup) -> String {
    let row = |title: String, baseline: &Series, compared: &str| {
        let share = setup.find(compared, VARVE).zip(ROWS.iter().find(|row| row.name == compared));
        let share = share.map(|(varve, row)| format!("{}: {}", row.title, percent(advantage(varve, baseline))));
        vec![title, figure(baseline), share.unwrap_or(ABSENT.into())]
    };
    let own = BASELINES.iter().zip([(VARVE, "stat-commit"), (ETCD, "link")]);
    let own = own
        .filter_map(|((name, title), (side, compared))| Some(row((*title).into(), setup.find(name, side)?, compared)));
    let direct = ROWS
        .iter()
        .filter_map(|of| Some(row(format!("{}, from MinIO", of.title), setup.find(of.name, MINIO)?, of.name)));
    table("Baselines", &["Baseline", "Figure", "Varve's speed as a share of it"], own.chain(direct))
}

pub(super) fn costs(setup: &Setup) -> String {
    let row = |title: &str, series: &Series| {
        // The kernel counts in hundredths of a second, so a short run may show none.
        let seconds = |figure: Option<f64>| figure.filter(|seconds| *seconds > 0.0).map_or(ABSENT.into(), time);
        let each = |cpu_s: fn(&Run) -> Option<f64>| {
            seconds(series.median(|run| Some(cpu_s(run)? / run.operations.max(1) as f64)))
        };
        let peak = series.runs.iter().flat_map(|run| run.peak_mib.values().copied()).reduce(f64::max);
        vec![
            title.into(),
            series.side.clone(),
            series.runs.len().to_string(),
            milliseconds(series.median(|run| run.p50_ms)),
            milliseconds(series.median(|run| run.p99_ms)),
            seconds(series.median(|run| run.server_cpu_s)),
            each(|run| run.server_cpu_s),
            each(|run| Some(run.generator_cpu_s)),
            cores(series, |run| run.other_cpu_s),
            peak.map_or(ABSENT.into(), |mib| number(mib.round())),
        ]
    };
    let titles = ROWS.iter().map(|row| (row.name, row.title)).chain(BASELINES);
    let sides = titles.flat_map(|(name, title)| [VARVE, PEER, MINIO, ETCD].map(|side| (title, setup.find(name, side))));
    let header = [
        "Work",
        "Server",
        "Runs",
        "p50",
        "p99",
        "CPU in a run",
        "CPU each",
        "Generator's CPU each",
        "Cores busy otherwise",
        "Largest process, MiB",
    ];
    table("Latency and cost", &header, sides.filter_map(|(title, series)| Some(row(title, series?))))
}
