//! One large commit, and one large import. Each goes into a new repository, and is listed in full afterwards.

use std::time::Instant;

use anyhow::Result;

use crate::check;
use crate::client::{Api, PAGE};
use crate::fixtures::MAIN;
use crate::lake::{Object, written};
use crate::measure::load;
use crate::server::unique;
use crate::sizes::{CLIENTS, LIST_CLIENTS};
use crate::trial::{Rows, Trial};

/// The commit follows the last link at once. A server may have done part of its work during the links, so their time
/// is a row too.
pub async fn commit_staged(trial: &Trial<'_>) -> Result<Rows> {
    let (name, count) = (unique("staged"), trial.sizes.staged_entries);
    trial.server.create_repository(&name).await?;
    let object = |number| written("ingest/", trial.draw, number);
    // An address outside the namespace need not be issued first, which halves the calls.
    let outside = trial.blockstore.source_url();
    let link = async |api: &mut Api, number| {
        let (object, started) = (object(number), Instant::now());
        check::stat(&api.link(MAIN, &object, &format!("{outside}{}", object.path)).await?, &object)?;
        Ok(started.elapsed())
    };
    let (mut clients, mut staging) = (trial.server.apis(&name, CLIENTS), trial.server.meter());
    let latencies = staging.span(load::each(&mut clients, count, link)).await?.0?;
    let mut meter = trial.server.meter();
    if let Some(commit) = meter.attempt(clients[0].commit(MAIN, "ingest")).await? {
        verify(trial, &name, &commit.id, count, object).await?;
    }
    trial.server.api(&name).delete_repository().await?;
    latencies.into_iter().for_each(|latency| staging.tally.latencies.record(latency));
    Ok(vec![("stage-many".into(), staging.per_second()?), ("commit-staged".into(), meter.median_time())])
}

pub async fn import(trial: &Trial<'_>) -> Result<Rows> {
    let (name, count) = (unique("import"), trial.sizes.source_files);
    let source = trial.blockstore.source(trial.lake).await?;
    let mut api = trial.server.create_repository(&name).await?;
    trial.settle().await?;
    let mut meter = trial.server.meter();
    if let Some(commit) = meter.attempt(api.import(MAIN, &source, trial.lake.zones(count))).await? {
        verify(trial, &name, &commit.id, count, |number| trial.lake.object(number)).await?;
    }
    api.delete_repository().await?;
    Ok(vec![("import".into(), meter.median_time())])
}

/// That a commit has these objects and no others.
async fn verify(
    trial: &Trial<'_>,
    repository: &str,
    commit: &str,
    count: usize,
    object: impl Fn(usize) -> Object,
) -> Result<()> {
    let list = async |api: &mut Api, page: usize| {
        let after = (page * PAGE).checked_sub(1).map(|before| object(before).path).unwrap_or_default();
        check::page(&api.list(commit, "", &after).await?, page * PAGE..count, &object)
    };
    load::each(&mut trial.server.apis(repository, LIST_CLIENTS), count.div_ceil(PAGE), list).await.map(drop)
}
