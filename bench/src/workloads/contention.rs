//! Many merges into one branch at once. Each adds a file of its own to a small lake, so none conflicts.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::Result;

use super::versioning;
use crate::client::answers::ChangeKind;
use crate::client::{Api, Failure};
use crate::fixtures::{self, MAIN};
use crate::lake::{Change, written};
use crate::measure::load::{self, Tally};
use crate::results::Unit;
use crate::sizes::MERGE_CLIENTS;
use crate::trial::{Rows, Trial};

/// Every merge is tried once, and then those that failed are tried again, pass after pass. The figure is the time
/// until all have landed, and the failures are those of the first pass.
pub async fn merges(trial: &Trial<'_>) -> Result<Rows> {
    let scratch = fixtures::scratch(trial).await?;
    let added = |number| Change { kind: ChangeKind::Added, object: written("ingest/", trial.draw, number) };
    let changes: Vec<_> = (0..trial.sizes.contended_merges).map(added).collect();
    let mut clients = trial.server.apis_across_gateways(&scratch.name, MERGE_CLIENTS);
    let prepare = async |api: &mut Api, number: usize| {
        let branch = format!("job-{number}");
        api.create_branch(&branch, MAIN).await?;
        fixtures::write(api, &branch, &changes[number].object).await?;
        api.commit(&branch, "job").await.map(|_| branch)
    };
    let mut waiting = load::each(&mut clients, changes.len(), prepare).await?;
    trial.settle().await?;

    let (tally, attempts) = (RefCell::new(Tally::default()), Cell::new(0));
    let (mut meter, mut first_pass) = (trial.server.meter(), None);
    let started = Instant::now();
    let land_all = async {
        while !waiting.is_empty() && started.elapsed() < trial.server.timeout {
            let merge = async |api: &mut Api, index: usize| {
                if started.elapsed() >= trial.server.timeout {
                    return Ok(Some(waiting[index].clone()));
                }
                attempts.set(attempts.get() + 1);
                let landed = attempt(api, &waiting[index], first_pass.is_some(), &tally).await?;
                Ok((!landed).then(|| waiting[index].clone()))
            };
            waiting = load::each(&mut clients, waiting.len(), merge).await?.into_iter().flatten().collect();
            first_pass.get_or_insert(started.elapsed());
        }
        anyhow::Ok(())
    };
    let (result, elapsed) = meter.span(land_all).await?;
    result?;
    meter.tally = tally.into_inner();
    let mut run = meter
        .finish(elapsed.as_secs_f64(), Unit::Seconds)
        .with("first_pass_s", first_pass.unwrap_or_default().as_secs_f64())
        .with("attempts", attempts.get() as f64)
        .with("never_landed", waiting.len() as f64);
    run.timed_out = !waiting.is_empty();

    let mut api = trial.server.api(&scratch.name);
    if !run.timed_out {
        versioning::verify(trial, &scratch, &api.head(MAIN).await?, changes).await?;
    }
    api.delete_repository().await?;
    Ok(vec![("contended-merges".into(), run)])
}

/// Returns whether the branch has landed. Servers refuse a lost race with various statuses, so any refusal counts.
async fn attempt(api: &mut Api, branch: &str, is_retry: bool, tally: &RefCell<Tally>) -> Result<bool> {
    let started = Instant::now();
    let Err(error) = api.merge(branch, MAIN).await else {
        tally.borrow_mut().latencies.record(started.elapsed());
        return Ok(true);
    };
    match error.downcast_ref::<Failure>() {
        None => Err(error),
        // An earlier attempt landed after all.
        Some(Failure::Refused { text, .. }) if is_retry => Ok(text.contains("no changes")),
        Some(_) if is_retry => Ok(false),
        Some(_) => {
            let mut tally = tally.borrow_mut();
            tally.failures += 1;
            tally.first_failure.get_or_insert(error);
            Ok(false)
        }
    }
}
