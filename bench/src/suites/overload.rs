//! Ten times the load that Varve can serve, in an open loop: requests arrive on time, whatever became of the last.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::StatusCode;
use tokio::time::MissedTickBehavior;

use crate::check;
use crate::client::{Api, Failure};
use crate::fixtures::{self, MAIN};
use crate::measure::Latencies;
use crate::measure::load::{self, Numbers, Tally};
use crate::results::Run;
use crate::server::unique;
use crate::sizes::CLIENTS;
use crate::trial::{Rows, Trial};

const FACTOR: f64 = 10.0;
const TICK: Duration = Duration::from_millis(1);
/// It has recovered when it begins to serve this many requests in a row.
const RECOVERED_AFTER: usize = 10;

/// Pages of a table's folders, which are much more work for the server than for the generator.
pub async fn reads(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let tables = trial.lake.tables(lake.objects);
    let list = async |api: &mut Api, number| {
        let (table, folders) = &tables[trial.pick(number, tables.len())];
        check::folders(&api.list_folder(MAIN, table).await?, folders)
    };
    let mut clients = trial.server.apis(&lake.name, trial.sizes.overload_clients);
    Ok(vec![("overload-reads".into(), overload(trial, &mut clients, list).await?)])
}

/// A link and a commit, each client on a branch of its own. Refusing either call refuses the operation. A client whose
/// link was taken does not link again until it has committed, so every commit is of one file.
pub async fn writes(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let stem = unique("overload");
    let branches: Vec<_> = (0..trial.sizes.overload_clients).map(|number| format!("{stem}-{number}")).collect();
    let mut workers = trial.server.apis(&lake.name, CLIENTS);
    load::each(&mut workers, branches.len(), async |api: &mut Api, n| api.create_branch(&branches[n], MAIN).await)
        .await?;
    let outside = trial.blockstore.source_url();
    let commit = async |(api, branch, has_linked): &mut (Api, &str, bool), number| {
        let object = trial.lake.rewritten(trial.pick(number, lake.objects), trial.version(number));
        if !*has_linked {
            check::stat(&api.link(branch, &object, &format!("{outside}{}", object.path)).await?, &object)?;
            *has_linked = true;
        }
        let commit = api.commit(branch, &object.checksum).await?;
        *has_linked = false;
        check::same("a commit's message", &commit.message, &object.checksum)
    };
    let mut clients: Vec<_> = branches.iter().map(|branch| (trial.server.api(&lake.name), &**branch, false)).collect();
    let run = overload(trial, &mut clients, commit).await?;
    load::each(&mut workers, branches.len(), async |api: &mut Api, n| api.delete_branch(&branches[n]).await).await?;
    Ok(vec![("overload-writes".into(), run)])
}

/// The figure is the rate of successes under the load. Only failures other than 503 count as the run's.
async fn overload<C>(
    trial: &Trial<'_>,
    clients: &mut [C],
    operation: impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Run> {
    let numbers = Numbers::plenty();
    let capacity = trial.server.meter().rate(&mut clients[..CLIENTS], &numbers, trial.duration, &operation).await?;
    trial.settle().await?;

    // Twice as long as other loops, so that its onset, before anything is shed, is a small part of it.
    let (mut meter, duration) = (trial.server.meter(), 2 * trial.duration);
    let flood = offer(clients, &numbers, FACTOR * capacity.value, duration, &operation);
    let Flood { tally, mut shed, sent, ended } = meter.span(flood).await?.0?;
    let recovered = recover(&mut clients[0], &numbers, trial.server.timeout, &operation).await?;
    let mut afterwards = trial.server.meter();
    afterwards.repeat(&mut clients[..CLIENTS], &numbers, trial.duration / 2, &operation).await?;

    meter.tally = tally;
    let run = meter
        .per_second()?
        .with("capacity", capacity.value)
        .with("offered", sent as f64 / duration.as_secs_f64())
        .with("shed_share", shed.count() as f64 / sent as f64)
        .with("recovery_s", recovered.saturating_duration_since(ended).as_secs_f64())
        .with("afterwards", afterwards.per_second()?.value);
    Ok(match shed.percentile_ms(50).zip(shed.percentile_ms(99)) {
        Some((p50_ms, p99_ms)) => run.with("shed_p50_ms", p50_ms).with("shed_p99_ms", p99_ms),
        None => run,
    })
}

struct Flood {
    tally: Tally,
    /// Of the 503s.
    shed: Latencies,
    /// Fewer than were due, if every client was ever waiting.
    sent: usize,
    /// When requests stopped arriving.
    ended: Instant,
}

/// Returns when the last request has been answered.
async fn offer<C>(
    clients: &mut [C],
    numbers: &Numbers,
    per_second: f64,
    duration: Duration,
    operation: &impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Flood> {
    let started = Instant::now();
    let mut flood = Flood { tally: Tally::default(), shed: Latencies::default(), sent: 0, ended: started + duration };
    let (mut idle, mut busy) = (clients.iter_mut().rev().collect::<Vec<_>>(), FuturesUnordered::new());
    let (mut ticks, mut arrived) = (tokio::time::interval(TICK), 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut arriving = true;
    while arriving || !busy.is_empty() {
        tokio::select! {
            _ = ticks.tick(), if arriving => {
                let elapsed = started.elapsed().min(duration);
                arriving = elapsed < duration;
                let due = (elapsed.as_secs_f64() * per_second).ceil() as usize;
                for _ in std::mem::replace(&mut arrived, due)..due {
                    let Some((client, number)) = idle.pop().zip(numbers.take()) else { break };
                    flood.sent += 1;
                    let sent = Instant::now();
                    busy.push(async move { (operation(client, number).await, sent.elapsed(), client) });
                }
            }
            Some((result, latency, client)) = busy.next() => {
                idle.push(client);
                match result {
                    Err(error) if Failure::status_of(&error) == Some(StatusCode::SERVICE_UNAVAILABLE) => {
                        flood.shed.record(latency);
                    }
                    result => flood.tally.record(result, latency)?,
                }
            }
        }
    }
    Ok(flood)
}

/// When the first of enough successes in a row was sent.
async fn recover<C>(
    client: &mut C,
    numbers: &Numbers,
    timeout: Duration,
    operation: &impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Instant> {
    let (mut since, mut served) = (Instant::now(), 0);
    let deadline = since + timeout;
    while let Some(number) = numbers.take().filter(|_| Instant::now() < deadline) {
        match operation(client, number).await {
            Ok(()) => served += 1,
            Err(error) if Failure::is_from_load(&error) => (since, served) = (Instant::now(), 0),
            Err(error) => return Err(error),
        }
        if served == RECOVERED_AFTER {
            return Ok(since);
        }
    }
    bail!("it had not recovered after {timeout:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn requests_arrive_whether_or_not_earlier_ones_were_answered() {
        let operation = async |(): &mut (), number: usize| {
            tokio::time::sleep(Duration::from_millis(300)).await;
            match number % 4 {
                0 => Ok(()),
                1 => Err(Failure::refused(StatusCode::INTERNAL_SERVER_ERROR, b"").into()),
                _ => Err(Failure::refused(StatusCode::SERVICE_UNAVAILABLE, b"").into()),
            }
        };
        let flood =
            offer(&mut [(); 200], &Numbers::plenty(), 800.0, Duration::from_millis(125), &operation).await.unwrap();
        assert_eq!((flood.sent, flood.shed.count()), (100, 50));
        assert_eq!((flood.tally.latencies.count(), flood.tally.failures), (25, 25));
    }
}
