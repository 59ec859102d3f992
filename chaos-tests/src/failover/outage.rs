//! With two of three nodes dead, every request must get a 503 in time, and waiting must cost no memory.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use super::{LEDGER, Scorecard, longest_s};
use crate::client::{Client, Clients};
use crate::history::{Call, MAIN, Outcome, Protocol, Record};
use crate::rig::cluster::Cluster;
use crate::rig::network::{GATEWAYS, Host};
use crate::{progress, workloads};

/// The default of `--request-timeout`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const DEADLINE_SLACK: Duration = Duration::from_secs(1);
/// On each gateway, this many clients wait for their answers, and as many give up and ask again.
const CLIENTS: usize = 64;
const IMPATIENCE: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(50);
/// Clients that all connected at once would measure the harness.
const ARRIVAL_INTERVAL: Duration = Duration::from_millis(10);
const SAMPLES: u32 = 12;
/// Memory is flat if its peak in the second half is no more than this above its peak in the first.
const GROWTH_SHARE: f64 = 0.05;
const GROWTH_MIB: f64 = 4.0;

/// Queues are at their fullest only after one request timeout, which must fall in the first half.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration >= 2 * REQUEST_TIMEOUT, "it must be at least {:?}", 2 * REQUEST_TIMEOUT);
    Ok(duration)
}

pub async fn measure(
    cluster: &Cluster,
    clients: &Clients,
    leader_survives: bool,
    duration: Duration,
    card: &mut Scorecard,
) -> Result<()> {
    // Something that a stale read could return.
    let mut client = clients.client(LEDGER, 0);
    let path = client.unique("k");
    ensure!(client.rest(workloads::ledger::entry(&path)).await.ok().is_some(), "a write failed before the outage");

    let (leader, mut dead) = (progress::whole(cluster).await?.leader()?, cluster.members());
    dead.sort_by_key(|&node| (node == leader) != leader_survives);
    let survivor = dead.remove(0);
    cluster.kill(&dead).await?;

    let (history, end) = (&clients.history, Instant::now() + duration);
    let (first, impatient) = (history.inspect(<[_]>::len), Clients::new(history.clone(), IMPATIENCE)?);
    let (mut tasks, mut patient_ids) = (JoinSet::new(), Vec::new());
    for gateway in (0..GATEWAYS).cycle().take(GATEWAYS * CLIENTS) {
        let patient = clients.client(LEDGER, gateway);
        patient_ids.push(patient.id());
        tasks.spawn(ask(patient, path.clone(), end));
        tasks.spawn(ask(impatient.client(LEDGER, gateway), path.clone(), end));
        tokio::time::sleep(ARRIVAL_INTERVAL).await;
    }
    let mut memory: Vec<_> = Host::gateways().chain([survivor]).map(|host| (host, Vec::new())).collect();
    for left in (0..SAMPLES).rev() {
        tokio::time::sleep_until((end - duration / SAMPLES * left).into()).await;
        for (host, samples_mib) in &mut memory {
            samples_mib.push(cluster.process(*host).resident_mib()?);
        }
    }
    tasks.join_all().await;
    let records = history.inspect(|records| records[first..].to_vec());
    dead.into_iter().try_for_each(|node| cluster.start_server(node))?;

    let what = format!("no quorum, {} survives", if leader_survives { "the leader" } else { "a follower" });
    let (waited, abandoned): (Vec<_>, Vec<_>) = records.into_iter().partition(|it| patient_ids.contains(&it.client));
    let is_503 = |record: &&Record| matches!(record.outcome, Outcome::Unavailable(_));
    let answered = abandoned.iter().filter(|record| !matches!(record.outcome, Outcome::NoAnswer(_) | Outcome::NotSent));
    let others: Vec<_> = waited.iter().chain(answered).filter(|record| !is_503(record)).collect();
    let example = others.first().map_or_else(String::new, |it| format!(", first {:?} to {:?}", it.outcome, it.call));
    let figure = format!("{} in {} requests and {} abandoned{example}", others.len(), waited.len(), abandoned.len());
    card.note(others.is_empty(), &format!("{what}, answers other than 503"), figure, "none");
    card.at_most(
        &format!("{what}, slowest answer"),
        longest_s(&waited),
        (REQUEST_TIMEOUT + DEADLINE_SLACK).as_secs_f64(),
    );
    for (host, samples_mib) in memory {
        let figure = samples_mib.iter().map(|mib| format!("{mib:.0} ")).collect::<String>() + "MiB";
        card.note(is_flat(&samples_mib), &format!("{what}, memory of {host}"), figure, "flat");
    }
    progress::recovered(cluster, clients).await.map(drop)
}

async fn ask(mut client: Client, existing_path: String, end: Instant) {
    let mut turn = client.id() / 2;
    while Instant::now() < end {
        turn += 1;
        let call = match turn % 5 {
            0 | 1 => Call::Get { reference: MAIN.into(), path: existing_path.clone() },
            2 => workloads::ledger::entry(&client.unique("k")),
            3 => Call::Commit { branch: MAIN.into(), message: client.unique("c") },
            _ => Call::ReadHead,
        };
        client.call(if turn.is_multiple_of(2) { Protocol::S3 } else { Protocol::Rest }, call).await;
        tokio::time::sleep(PAUSE).await;
    }
}

fn is_flat(samples_mib: &[f64]) -> bool {
    let (early, late) = samples_mib.split_at(samples_mib.len() / 2);
    let peak = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
    peak(late) <= peak(early) * (1.0 + GROWTH_SHARE) + GROWTH_MIB
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_may_fill_up_but_not_keep_growing() {
        assert!(is_flat(&[40.0, 60.0, 70.0, 71.0, 70.0, 72.0]));
        assert!(!is_flat(&[40.0, 45.0, 50.0, 55.0, 60.0, 65.0]));
    }
}
