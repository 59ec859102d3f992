//! Gathers the evidence at the end of a run, and puts it to the checkers.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use porcupine_rs::CheckResult;

use crate::checkers::{self, bank, collections, coverage, garbage, gate, ledger, registers, replicas};
use crate::client::Clients;
use crate::faults::steps::Step;
use crate::faults::{Fault, collector};
use crate::findings::{Check, Findings};
use crate::history::{Record, Repository, Workload};
use crate::rig::cluster::Cluster;
use crate::rig::network::{GATEWAYS, Host};
use crate::summary::{Counts, Summary};
use crate::time::eventually;
use crate::workloads;

const VERIFY_TIMEOUT: Duration = Duration::from_secs(30);
/// For one key on one branch, which usually takes milliseconds.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);
/// A repository's other keys are not searched after this many have failed.
const FAILING_KEYS: usize = 3;

pub fn records_of(repository: Repository, records: &[Record]) -> Vec<&Record> {
    records.iter().filter(|record| record.repository == repository).collect()
}

fn report(findings: &Findings, check: Check, repository: Repository, violations: Result<Vec<String>>) {
    match violations {
        Ok(texts) => findings.violations(check, texts.iter().map(|text| format!("{repository}: {text}")).collect()),
        Err(error) => findings.incomplete(check, format!("{repository}: {error:#}")),
    }
}

/// The collector's runs in each repository that has them, up to the quiet one.
type Runs = BTreeMap<Repository, Vec<collections::Run>>;

/// The checks that need the cluster to answer.
pub async fn check_cluster(cluster: &Cluster, clients: &Clients, records: &[Record], findings: &Findings) -> Runs {
    let repositories = Repository::all().zip((0..GATEWAYS).cycle()).map(async |(repository, gateway)| {
        let (client, records) = (clients.client(repository, gateway), records_of(repository, records));
        match repository.workload {
            Workload::Registers => {}
            Workload::Ledger => {
                let end = workloads::ledger::read_final(&client).await;
                report(findings, Check::Ledger, repository, end.map(|end| ledger::check_final(&records, &end)));
            }
            Workload::Bank => {
                let log = workloads::bank::read_final(&client).await;
                report(findings, Check::Bank, repository, log.map(|log| bank::check_final(&records, &log)));
            }
            Workload::Gate => {
                let end = workloads::gate::read_final(&client, repository, &cluster.witness).await;
                report(findings, Check::Hooks, repository, end.map(|end| gate::check_final(&records, &end)));
            }
            Workload::Garbage => match workloads::collector::read_final(&client, repository, cluster).await {
                Ok(end) => {
                    report(findings, Check::Garbage, repository, Ok(garbage::check_final(&records, &end)));
                    return Some((repository, end.runs));
                }
                Err(error) => report(findings, Check::Garbage, repository, Err(error)),
            },
        }
        None
    });
    let runs = futures::future::join_all(repositories).await.into_iter().flatten().collect();
    if let Err(error) = verify(cluster, findings).await {
        findings.incomplete(Check::Replicas, format!("{error:#}"));
    }
    if let Err(error) = fsck(cluster, findings).await {
        findings.incomplete(Check::Fsck, format!("{error:#}"));
    }
    runs
}

async fn verify(cluster: &Cluster, findings: &Findings) -> Result<()> {
    let compare = async || {
        let verification = cluster.admin.verify(VERIFY_TIMEOUT).await?;
        match replicas::divergence(&verification) {
            Some(text) => findings.violation(Check::Replicas, text),
            None => replicas::require_every_hash(&verification)?,
        }
        Ok(())
    };
    eventually(VERIFY_TIMEOUT, compare).await
}

async fn fsck(cluster: &Cluster, findings: &Findings) -> Result<()> {
    let fsck = cluster.admin.fsck().await?;
    findings.violations(Check::Fsck, fsck.problems.iter().map(ToString::to_string).collect());
    let saw_all = fsck.repositories == Repository::all().count() as u64 && fsck.commits > 0 && fsck.objects > 0;
    ensure!(saw_all, "it did not look at everything: {fsck:?}");
    Ok(())
}

/// The checks that need only the history.
pub fn check_history(records: &[Record], out: &Path, findings: &Findings) -> Result<()> {
    findings.violations(Check::Answers, checkers::unexpected_answers(records));
    for repository in Repository::all() {
        let records = records_of(repository, records);
        match repository.workload {
            Workload::Registers => check_registers(repository, &records, out, findings)?,
            Workload::Ledger => report(findings, Check::Ledger, repository, Ok(ledger::check_history(&records))),
            Workload::Bank => report(findings, Check::Bank, repository, Ok(bank::check_history(&records))),
            Workload::Gate => {}
            Workload::Garbage => report(findings, Check::Garbage, repository, Ok(garbage::check_history(&records))),
        }
    }
    Ok(())
}

fn check_registers(repository: Repository, records: &[&Record], out: &Path, findings: &Findings) -> Result<()> {
    let results = registers::split(records).into_iter().map(|key| (key.check(SEARCH_TIMEOUT), key));
    for (result, key) in results.filter(|(result, _)| *result != CheckResult::Ok).take(FAILING_KEYS) {
        let name = format!("{repository}: {}", key.describe());
        if result == CheckResult::Illegal {
            let file = format!("{repository}-{}-{}.html", key.branch, key.path);
            std::fs::write(out.join(&file), key.visualize(SEARCH_TIMEOUT)?)?;
            findings.violation(Check::Registers, format!("{name} is not linearizable: see {file}"));
        } else {
            findings.incomplete(Check::Registers, format!("{name}: the search timed out after {SEARCH_TIMEOUT:?}"));
        }
    }
    Ok(())
}

/// Counts what the run did, and checks that it was enough to mean something.
pub fn check_coverage(
    records: &[Record],
    runs: &Runs,
    out: &Path,
    summary: &mut Summary,
    findings: &Findings,
) -> Result<()> {
    summary.operations = Counts::of(records);
    for repository in Repository::all() {
        let records = records_of(repository, records);
        let shortfalls = coverage::check(repository.workload, &records, summary.under_faults_s);
        report(findings, Check::Coverage, repository, Ok(shortfalls));
        summary.by_repository.insert(repository.to_string(), Counts::of(records));
    }
    let mut deaths = Vec::new();
    for gateway in Host::gateways() {
        let log = std::fs::read_to_string(out.join(format!("{gateway}.log")))?;
        // The collector compacts too, but not under the registers' checker.
        let steps = log.lines().filter_map(Step::parse).filter(|at| !at.repository.starts_with("garbage"));
        summary.compactions += steps.filter(|at| (at.operation, at.step) == ("compaction", "landed")).count();
        deaths.extend(collector::deaths(&log));
    }
    for (&repository, runs) in runs {
        let records = records_of(repository, records);
        report(findings, Check::Garbage, repository, Ok(collections::failures(&records, runs)));
        let totals = collections::Totals::of(&records, runs, &deaths);
        report(findings, Check::Coverage, repository, Ok(totals.shortfalls(summary.under_faults_s)));
        summary.collections.add(totals);
    }
    if summary.collections.resumed == 0 && summary.faults.contains_key(&Fault::KillCollector) {
        findings.violation(Check::Coverage, "no collection was resumed after its gateway was killed".into());
    }
    if summary.compactions == 0 {
        findings.violation(Check::Coverage, "no compaction landed".into());
    }
    for (fault, tally) in summary.faults.iter().filter(|(_, tally)| tally.fired == 0) {
        findings.violation(Check::Faults, format!("{fault} never fired, in {} tries", tally.tried));
    }
    Ok(())
}
