//! One run: rounds of faults against a fresh cluster under load, and then every check.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::bugs::Bug;
use crate::client::Clients;
use crate::faults::schedule::Schedule;
use crate::faults::{Effect, Fault, Scene};
use crate::findings::{Check, Findings};
use crate::history::History;
use crate::rig::admin::Status;
use crate::rig::cluster::{Binaries, Cluster, Settings};
use crate::rig::isolation::{self, Isolated};
use crate::summary::{self, Counts, Injection, Summary};
use crate::time::Stopwatch;
use crate::workloads::{self, Workloads};
use crate::{progress, report, verdict};

/// Small, so that snapshots, backups and verification all happen during the faults.
const NODE_FLAGS: &[&str] = &["--raft-log-entries", "500", "--verify-interval", "5s"];
const GATEWAY_FLAGS: &[&str] = &["--request-timeout", "5s", "--backup-interval", "10s", "--backup-keep", "3"];
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// Undisturbed time before the first round, in which the first branch is compacted.
const WARM_UP: Duration = Duration::from_secs(3);
/// Undisturbed time before each round, so that it finds every client at work.
const CALM: Duration = Duration::from_millis(500);
/// The faults of a round begin at different moments, up to this far apart.
const STAGGER_MS: u64 = 600;

#[derive(clap::Args, Clone)]
pub struct Options {
    #[command(flatten)]
    pub binaries: Binaries,
    /// Decides the faults, their targets and the clients' choices, though not the timing [default: random]
    #[arg(long)]
    pub seed: Option<u64>,
    /// How long to go on starting rounds. The run is longer if a fault has yet to fire
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    pub duration: Duration,
    /// The faults to use, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    pub faults: Vec<Fault>,
    /// Where to save the history, logs and report [default: target/chaos/<seed>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The bug to switch on, in a binary that was built with them
    #[arg(long)]
    pub planted_bug: Option<Bug>,
}

pub fn random_seed() -> u64 {
    rand::random::<u32>().into()
}

impl Options {
    /// The command line that asks for this run.
    fn arguments(&self, seed: u64, out: &Path) -> Vec<OsString> {
        let mut arguments = vec!["run".into()];
        let mut flag = |name: &str, value: OsString| arguments.extend([name.into(), value]);
        flag("--varve", self.binaries.varve.clone().into());
        flag("--minio", self.binaries.minio.clone().into());
        flag("--seed", seed.to_string().into());
        flag("--duration", humantime::format_duration(self.duration).to_string().into());
        flag("--out", out.into());
        self.faults.iter().for_each(|fault| flag("--faults", fault.to_string().into()));
        self.planted_bug.iter().for_each(|bug| flag("--planted-bug", bug.name().into()));
        arguments
    }

    fn seed_and_directory(&self) -> (u64, PathBuf) {
        let seed = self.seed.unwrap_or_else(random_seed);
        (seed, self.out.clone().unwrap_or_else(|| format!("target/chaos/{seed}").into()))
    }
}

/// Does the run in namespaces of its own, and returns what it found.
pub fn isolated(options: &Options) -> Result<Summary> {
    let (seed, out) = options.seed_and_directory();
    let arguments = options.arguments(seed, &out);
    println!("seed {seed}, saving to {}", out.display());
    summary::prepare_directory(&out)?;
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    std::fs::write(out.join("arguments.txt"), words.join(" ") + "\n")?;
    let status = isolation::run_inside(arguments)?;
    Summary::load(&out).with_context(|| format!("the harness ended with {status}"))
}

/// Returns whether every check passed.
pub async fn inside(isolated: &Isolated, options: &Options) -> Result<bool> {
    let (seed, out) = options.seed_and_directory();
    let faults = if options.faults.is_empty() { Fault::all() } else { &options.faults };
    let (stopwatch, findings) = (Stopwatch::start(), Findings::default());
    let settings = Settings {
        node_flags: NODE_FLAGS,
        gateway_flags: GATEWAY_FLAGS,
        planted_bug: options.planted_bug.map(Bug::name),
        skewable_clocks: faults.contains(&Fault::ClockSkew),
    };
    let cluster = Cluster::start(isolated, &options.binaries, settings, &out, stopwatch, &findings).await?;
    let clients = Clients::new(History::new(stopwatch), CLIENT_TIMEOUT)?;
    workloads::prepare(&clients).await.context("the cluster did not start")?;
    progress::recovered(&cluster, &clients).await.context("the cluster did not start")?;
    if options.planted_bug.is_some() {
        // A cluster that forgets its own creation never answers again, which leaves the checkers nothing to judge.
        cluster.members().into_iter().try_for_each(|node| cluster.disk(node).sync())?;
    }

    let mut rng = StdRng::seed_from_u64(seed);
    let workloads = Workloads::start(&clients, StdRng::from_rng(&mut rng));
    let mut rounds = Rounds {
        cluster: &cluster,
        clients: &clients,
        findings: &findings,
        schedule: Schedule::new(faults, StdRng::from_rng(&mut rng)),
        rng,
        injections: Vec::new(),
        summary: Summary { seed, ..Summary::default() },
    };
    tokio::time::sleep(WARM_UP).await;
    let began = Instant::now();
    if let Err((check, error)) = rounds.play(options.duration).await {
        findings.violation(check, format!("round {}: {error:#}", rounds.summary.rounds));
    }
    let Rounds { schedule, injections, mut summary, .. } = rounds;
    summary.under_faults_s = began.elapsed().as_secs_f64();
    summary.faults = schedule.tallies;
    workloads.stop().await?;

    let records = clients.history.take();
    summary::save_json_lines(&out.join("history.jsonl"), &records)?;
    summary::save_json_lines(&out.join("faults.jsonl"), &injections)?;
    let runs = verdict::check_cluster(&cluster, &clients, &records, &findings).await;
    cluster.stop().await?;
    verdict::check_history(&records, &out, &findings)?;
    verdict::check_coverage(&records, &runs, &out, &mut summary, &findings)?;

    summary.findings = findings.all();
    std::fs::write(out.join("report.html"), report::page(&summary, &records, &injections))?;
    summary.save(&out)?;
    println!("{}", summary.headline());
    summary.print_checks();
    Ok(summary.findings.is_empty())
}

struct Rounds<'a> {
    cluster: &'a Cluster,
    clients: &'a Clients,
    findings: &'a Findings,
    schedule: Schedule,
    rng: StdRng,
    injections: Vec<Injection>,
    summary: Summary,
}

impl Rounds<'_> {
    /// Ends early if the cluster may not be whole, since the next fault could then destroy data for good.
    async fn play(&mut self, duration: Duration) -> Result<(), (Check, anyhow::Error)> {
        let (history, end) = (&self.clients.history, Instant::now() + duration);
        let mut status = progress::whole(self.cluster).await.map_err(|error| (Check::Progress, error))?;
        while Instant::now() < end || self.schedule.owes_a_fault() {
            self.summary.rounds += 1;
            let (first_injection, first_record) = (self.injections.len(), history.inspect(<[_]>::len));
            let start_s = history.stopwatch.now_s();
            tokio::time::sleep(CALM).await;
            self.inject(&status).await.map_err(|error| (Check::Faults, error))?;

            let healed = Instant::now();
            status = progress::recovered(self.cluster, self.clients).await.map_err(|error| (Check::Progress, error))?;
            let recovery_s = healed.elapsed().as_secs_f64();
            self.summary.slowest_recovery_s = self.summary.slowest_recovery_s.max(recovery_s);

            let name = |it: &Injection| format!("{}{}", it.fault, if it.fired { "" } else { " (missed)" });
            let names: Vec<_> = self.injections[first_injection..].iter().map(name).collect();
            let counts = history.inspect(|records| Counts::of(&records[first_record..]));
            let (round, names) = (self.summary.rounds, names.join(" + "));
            println!("round {round:2} at {start_s:3.0} s: {names}; recovered in {recovery_s:.1} s; {counts}");
        }
        Ok(())
    }

    async fn inject(&mut self, status: &Status) -> Result<()> {
        let (stopwatch, mut started) = (self.clients.history.stopwatch, Vec::new());
        for fault in self.schedule.next_round() {
            let delay = Duration::from_millis(self.rng.random_range(0..STAGGER_MS));
            let scene = Scene::new(self.cluster, self.findings, status, StdRng::from_rng(&mut self.rng))?;
            started.push(async move {
                tokio::time::sleep(delay).await;
                (fault, stopwatch.now_s(), fault.inject(scene).await, stopwatch.now_s())
            });
        }
        let mut result = Ok(());
        for (fault, start_s, effect, end_s) in join_all(started).await {
            let Effect { fired, detail } = effect.unwrap_or_else(|error| {
                let detail = format!("{error:#}");
                result = Err(error.context(format!("{fault} did not finish")));
                Effect { fired: false, detail }
            });
            self.schedule.record(fault, fired);
            self.injections.push(Injection { round: self.summary.rounds, fault, start_s, end_s, fired, detail });
        }
        result
    }
}
