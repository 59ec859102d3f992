//! Stats, listings and history.

use anyhow::Result;

use crate::check;
use crate::client::{Api, PAGE};
use crate::fixtures::{self, Fixture, MAIN};
use crate::measure::load::Numbers;
use crate::results::Run;
use crate::sizes::{CLIENTS, LIST_CLIENTS};
use crate::trial::{Rows, Trial};

/// The `number`th stat of a random object.
pub async fn stat_one(trial: &Trial<'_>, api: &mut Api, lake: &Fixture, reference: &str, number: usize) -> Result<()> {
    let object = trial.lake.object(trial.pick(number, lake.objects));
    check::stat(&api.stat(reference, &object.path).await?, &object)
}

/// The page of `main` that starts at an object.
pub async fn list_from(trial: &Trial<'_>, api: &mut Api, lake: &Fixture, first: usize) -> Result<()> {
    let after = first.checked_sub(1).map(|before| trial.lake.path(before)).unwrap_or_default();
    check::lake_page(&api.list(MAIN, "", &after).await?, trial.lake, first..lake.objects)
}

/// The `number`th full page from a random place.
pub async fn list_one(trial: &Trial<'_>, api: &mut Api, lake: &Fixture, number: usize) -> Result<()> {
    list_from(trial, api, lake, trial.pick(number, lake.objects.saturating_sub(PAGE) + 1)).await
}

async fn stat(trial: &Trial<'_>, lake: &Fixture, reference: &str) -> Result<Run> {
    let operation = async |api: &mut Api, number| stat_one(trial, api, lake, reference, number).await;
    let mut clients = trial.server.apis(&lake.name, CLIENTS);
    trial.server.meter().rate(&mut clients, &Numbers::plenty(), trial.duration, operation).await
}

pub async fn stat_branch(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    Ok(vec![("stat-branch".into(), stat(trial, &lake, MAIN).await?)])
}

pub async fn stat_commit(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    Ok(vec![("stat-commit".into(), stat(trial, &lake, &lake.head).await?)])
}

pub async fn list(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let operation = async |api: &mut Api, number| list_one(trial, api, &lake, number).await;
    let mut clients = trial.server.apis(&lake.name, LIST_CLIENTS);
    let run = trial.server.meter().rate(&mut clients, &Numbers::plenty(), trial.duration, operation).await?;
    Ok(vec![("list".into(), run)])
}

/// A page is a table's folders, so the server must step over the files in each.
pub async fn list_delimited(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let tables = trial.lake.tables(lake.objects);
    let operation = async |api: &mut Api, number| {
        let (table, folders) = &tables[trial.pick(number, tables.len())];
        check::folders(&api.list_folder(MAIN, table).await?, folders)
    };
    let mut clients = trial.server.apis(&lake.name, LIST_CLIENTS);
    let run = trial.server.meter().rate(&mut clients, &Numbers::plenty(), trial.duration, operation).await?;
    Ok(vec![("list-delimited".into(), run)])
}

/// The first page of a branch whose first half is deleted.
pub async fn list_after_deletes(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let (branch, just_deleted) = fixtures::with_deletes(trial, &lake).await?;
    let mut api = trial.server.api(&lake.name);
    let mut list_for = async |duration| {
        let mut meter = trial.server.meter();
        while let Some(page) = meter.attempt(api.list(&branch, "", "")).await? {
            check::lake_page(&page, trial.lake, trial.sizes.deletes..lake.objects)?;
            if !meter.wants_more(duration) {
                break;
            }
        }
        anyhow::Ok(meter.median_time())
    };
    let mut rows = Rows::new();
    if just_deleted {
        rows.push(("list-right-after-deletes".into(), list_for(std::time::Duration::ZERO).await?));
        trial.settle().await?;
    }
    rows.push(("list-after-deletes".into(), list_for(trial.duration / 2).await?));
    Ok(rows)
}

/// Each request is for another path, and must pass every commit.
pub async fn history(trial: &Trial<'_>) -> Result<Rows> {
    let fixture = fixtures::history(trial).await?;
    let (mut api, mut meter) = (trial.server.api(&fixture.name), trial.server.meter());
    let first = trial.pick(0, fixture.objects);
    for object in (first..fixture.objects).chain(0..first) {
        if let Some(log) = meter.attempt(api.history(MAIN, &trial.lake.path(object))).await? {
            check::log(&log, &fixtures::history_of(trial, object))?;
        }
        if !meter.wants_more(trial.duration) {
            break;
        }
    }
    Ok(vec![("history".into(), meter.median_time())])
}
