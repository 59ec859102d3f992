//! The rates of small writes to the metadata.

use anyhow::Result;

use crate::check;
use crate::client::Api;
use crate::fixtures::{self, MAIN};
use crate::lake::written;
use crate::measure::load::{self, Numbers};
use crate::results::Run;
use crate::sizes::CLIENTS;
use crate::trial::{Rows, Trial};

/// How many of a run's writes are read back.
const READ_BACK: usize = 200;
const MAX_LINKS: usize = 1_000_000;

/// Addresses are issued beforehand. A warm-up shows how many will last for the run.
pub async fn link(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let mut clients = trial.server.apis(&lake.name, CLIENTS);
    let branch = lake.branch(&mut clients[0], "link").await?;
    let warm_up = link_up_to(trial, &mut clients, &branch, "warm-up/", 2 * trial.sizes.small_objects).await?;
    let count = ((warm_up.value * trial.duration.as_secs_f64() * 1.2) as usize).clamp(CLIENTS, MAX_LINKS);
    let run = link_up_to(trial, &mut clients, &branch, "ingest/", count).await?;
    clients[0].delete_branch(&branch).await?;
    Ok(vec![("link".into(), run)])
}

async fn link_up_to(trial: &Trial<'_>, clients: &mut [Api], branch: &str, prefix: &str, count: usize) -> Result<Run> {
    let issue = async |api: &mut Api, number| {
        let object = written(prefix, trial.draw, number);
        Ok((api.issue_address(branch, &object.path).await?, object))
    };
    let links = load::each(clients, count, issue).await?;
    let link = async |api: &mut Api, number: usize| {
        let (address, object) = &links[number];
        check::stat(&api.link(branch, object, address).await?, object)
    };
    let (numbers, mut meter) = (Numbers::below(count), trial.server.meter());
    meter.repeat(clients, &numbers, trial.duration, &link).await?;
    let run = meter.per_second()?;
    let read = async |api: &mut Api, number: usize| {
        let object = &links[number].1;
        check::stat(&api.stat(branch, &object.path).await?, object)
    };
    read_back(trial, clients, &run, &numbers, read).await?;
    Ok(run)
}

pub async fn create_branch(trial: &Trial<'_>) -> Result<Rows> {
    let scratch = fixtures::scratch(trial).await?;
    let mut clients = trial.server.apis(&scratch.name, CLIENTS);
    let name = |number| format!("job-{:016x}", trial.version(number));
    let create = async |api: &mut Api, number| {
        check::same("a new branch's commit", &api.create_branch(&name(number), MAIN).await?, &scratch.head)
    };
    let numbers = Numbers::plenty();
    let run = trial.server.meter().rate(&mut clients, &numbers, trial.duration, create).await?;
    let read =
        async |api: &mut Api, number| check::same("a branch's head", &api.head(&name(number)).await?, &scratch.head);
    read_back(trial, &mut clients, &run, &numbers, read).await?;
    clients[0].delete_repository().await?;
    Ok(vec![("create-branch".into(), run)])
}

/// Reads a sample of what a run wrote, unless some of its writes failed and may be missing.
pub async fn read_back<C>(
    trial: &Trial<'_>,
    clients: &mut [C],
    run: &Run,
    written: &Numbers,
    read: impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<()> {
    let count = if run.failures == 0 { READ_BACK.min(run.operations) } else { 0 };
    // The warm-up's writes come first.
    let number = |index| written.taken() - 1 - trial.pick(index, run.operations);
    load::each(clients, count, async |client: &mut C, index| read(client, number(index)).await).await.map(drop)
}
