//! Measures what clients notice when a node goes away, with Varve's default settings, against the targets.

mod outage;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::Semaphore;
use tokio::time::{MissedTickBehavior, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::checkers::ledger;
use crate::client::Clients;
use crate::findings::Findings;
use crate::history::{History, Record, Repository, Store, Workload};
use crate::rig::cluster::{Binaries, Cluster, Settings};
use crate::rig::isolation::Isolated;
use crate::rig::network::GATEWAYS;
use crate::time::{Stopwatch, seconds, within};
use crate::{progress, summary, verdict, workloads};

const MEDIAN_RESUME_TARGET_S: f64 = 2.0;
const WORST_RESUME_TARGET_S: f64 = 3.0;
const RESTART_PAUSE_TARGET_S: f64 = 0.3;
const REPLACEMENT_TARGET_S: f64 = 10.0;

const LEDGER: Repository = Repository { workload: Workload::Ledger, store: Store::Directory };
/// Longer than any answer should take, so that a slow one is measured and not cut short.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(45);
/// Each gateway is sent a write this often, whether or not the last has been answered.
const WRITE_INTERVAL: Duration = Duration::from_millis(40);
const WRITES_IN_FLIGHT: usize = 1024;
/// Time for the writes that queued up to drain, before the next disturbance.
const SETTLE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    /// How many times to kill the leader
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    kills: u32,
    /// How many times to restart, and then to wipe, every node in turn
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    cycles: u32,
    /// How long to go without a quorum, each way
    #[arg(long, default_value = "60s", value_parser = outage::parse_duration)]
    outage: Duration,
    /// Where to save the history and logs
    #[arg(long, value_name = "DIR", default_value = "target/chaos/failover")]
    out: PathBuf,
}

/// Prints each figure beside its target, and counts the misses.
#[derive(Default)]
struct Scorecard {
    passed: usize,
    failed: usize,
}

impl Scorecard {
    fn note(&mut self, met: bool, what: &str, figure: String, target: &str) {
        *(if met { &mut self.passed } else { &mut self.failed }) += 1;
        println!("{} {what}: {figure} (target: {target})", if met { "ok    " } else { "MISSED" });
    }

    fn at_most(&mut self, what: &str, figure_s: f64, target_s: f64) {
        self.note(figure_s <= target_s, what, format!("{figure_s:.3} s"), &format!("{target_s} s"));
    }

    fn no_errors(&mut self, what: &str, records: &[Record]) {
        let errors: Vec<_> = records.iter().filter(|record| record.outcome.ok().is_none()).collect();
        let first = errors.first().map_or_else(String::new, |record| format!(", first {:?}", record.outcome));
        self.note(errors.is_empty(), what, format!("{} in {} writes{first}", errors.len(), records.len()), "none");
    }
}

/// Returns whether every target was met.
pub async fn inside(isolated: &Isolated, options: &Options) -> Result<bool> {
    summary::prepare_directory(&options.out)?;
    let (stopwatch, findings) = (Stopwatch::start(), Findings::default());
    let cluster =
        Cluster::start(isolated, &options.binaries, Settings::default(), &options.out, stopwatch, &findings).await?;
    let clients = Clients::new(History::new(stopwatch), CLIENT_TIMEOUT)?;
    workloads::prepare(&clients).await.context("the cluster did not start")?;
    progress::recovered(&cluster, &clients).await?;
    let (cluster, clients, mut card) = (&cluster, &clients, Scorecard::default());

    let (mut resumes_s, writes) = while_writing(clients, kill_leaders(cluster, clients, options.kills)).await?;
    resumes_s.sort_by(f64::total_cmp);
    let (count, what) = (resumes_s.len(), format!("{} kills of the leader", options.kills));
    let median_s = (resumes_s[(count - 1) / 2] + resumes_s[count / 2]) / 2.0;
    card.at_most(&format!("{what}, median time until writes resume"), median_s, MEDIAN_RESUME_TARGET_S);
    card.at_most(&format!("{what}, worst time until writes resume"), resumes_s[count - 1], WORST_RESUME_TARGET_S);
    card.no_errors(&format!("{what}, client errors"), &writes);
    println!("       {what}, longest request: {:.3} s", longest_s(&writes));

    let ((), writes) = while_writing(clients, restart_in_turn(cluster, options.cycles)).await?;
    let what = format!("{} restarts of every node in turn", options.cycles);
    card.at_most(&format!("{what}, longest request"), longest_s(&writes), RESTART_PAUSE_TARGET_S);
    card.no_errors(&format!("{what}, client errors"), &writes);

    let (slowest_s, writes) = while_writing(clients, wipe_in_turn(cluster, options.cycles)).await?;
    let what = format!("{} wipes of every node in turn", options.cycles);
    card.at_most(&format!("{what}, worst time until it votes"), slowest_s, REPLACEMENT_TARGET_S);
    card.no_errors(&format!("{what}, client errors"), &writes);

    for leader_survives in [true, false] {
        outage::measure(cluster, clients, leader_survives, options.outage, &mut card).await?;
    }

    // A figure means nothing if it was reached by losing writes.
    let records = clients.history.take();
    summary::save_json_lines(&options.out.join("history.jsonl"), &records)?;
    let (records, end) =
        (verdict::records_of(LEDGER, &records), workloads::ledger::read_final(&clients.client(LEDGER, 0)).await?);
    cluster.stop().await?;
    let others = findings.all().into_iter().map(|finding| finding.text).collect();
    let wrong = [ledger::check_history(&records), ledger::check_final(&records, &end), others].concat();
    let first = wrong.first().map_or_else(String::new, |text| format!(", first: {text}"));
    card.note(wrong.is_empty(), "lost writes, crashes and errors logged", format!("{}{first}", wrong.len()), "none");
    println!("{} passed, {} failed", card.passed, card.failed);
    Ok(card.failed == 0)
}

fn longest_s(records: &[Record]) -> f64 {
    records.iter().map(Record::latency_s).fold(0.0, f64::max)
}

/// Does `work` while every gateway gets steady writes, and returns those too.
async fn while_writing<T>(clients: &Clients, work: impl Future<Output = Result<T>>) -> Result<(T, Vec<Record>)> {
    let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
    let first = clients.history.inspect(<[_]>::len);
    for gateway in 0..GATEWAYS {
        let (clients, stop, writes) = (clients.clone(), stop.clone(), tasks.clone());
        tasks.spawn(async move {
            let (mut ticks, room) = (tokio::time::interval(WRITE_INTERVAL), Arc::new(Semaphore::new(WRITES_IN_FLIGHT)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while stop.run_until_cancelled(ticks.tick()).await.is_some()
                && let Ok(permit) = room.clone().acquire_owned().await
            {
                let mut client = clients.client(LEDGER, gateway);
                writes.spawn(async move {
                    let path = client.unique("k");
                    client.rest(workloads::ledger::entry(&path)).await;
                    drop(permit);
                });
            }
        });
    }
    sleep(SETTLE).await;
    let result = work.await;
    stop.cancel();
    tasks.close();
    tasks.wait().await;
    Ok((result?, clients.history.inspect(|records| records[first..].to_vec())))
}

/// For each kill, the time from the signal to the first acknowledgement of a write that began with the leader dead.
async fn kill_leaders(cluster: &Cluster, clients: &Clients, kills: u32) -> Result<Vec<f64>> {
    let (history, mut resumes_s) = (&clients.history, Vec::new());
    for _ in 0..kills {
        let leader = progress::whole(cluster).await?.leader()?;
        let (first, killed_us) = (history.inspect(<[_]>::len), history.stopwatch.now_us());
        cluster.process(leader).kill().await?;
        let dead_us = history.stopwatch.now_us();
        let resumed_us = || {
            let counts = |record: &&Record| record.start_us > dead_us && record.outcome.ok().is_some();
            history.inspect(|records| records[first..].iter().filter(counts).map(|record| record.end_us).min())
        };
        within(CLIENT_TIMEOUT, || resumed_us().is_some()).await;
        resumes_s.push(seconds(resumed_us().context("writes did not resume")? - killed_us));
        cluster.start_server(leader)?;
        progress::whole(cluster).await?;
        sleep(SETTLE).await;
    }
    Ok(resumes_s)
}

async fn restart_in_turn(cluster: &Cluster, cycles: u32) -> Result<()> {
    let mut leaders = 0;
    for node in (0..cycles).flat_map(|_| cluster.members()) {
        leaders += usize::from(progress::whole(cluster).await?.leader()? == node);
        cluster.process(node).terminate().await?;
        cluster.start_server(node)?;
        progress::whole(cluster).await?;
        sleep(SETTLE).await;
    }
    ensure!(leaders > 0, "no leader was restarted");
    Ok(())
}

/// The longest time from a wiped node's start until it votes.
async fn wipe_in_turn(cluster: &Cluster, cycles: u32) -> Result<f64> {
    let mut slowest = Duration::ZERO;
    for node in (0..cycles).flat_map(|_| cluster.members()) {
        let before = progress::whole(cluster).await?;
        cluster.process(node).kill().await?;
        cluster.disk(node).wipe()?;
        let started = Instant::now();
        cluster.start_server(node)?;
        progress::replaced(cluster, node, &before).await?;
        slowest = slowest.max(started.elapsed());
    }
    Ok(slowest.as_secs_f64())
}
