//! How much longer one client waits in a repository that has many more objects, branches or commits.
//!
//! Each probe takes turns between the two repositories, a slice of time each, so a drifting machine slows both.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::client::Api;
use crate::fixtures::{self, Fixture, MAIN};
use crate::measure::Meter;
use crate::measure::load::{self, Numbers};
use crate::results::{Run, Unit};
use crate::sizes::FOLDER_PAGE;
use crate::trial::{Rows, Trial};
use crate::workloads::reads;
use crate::workloads::versioning::Pair;

const SLICES: u32 = 2;

pub async fn objects(trial: &Trial<'_>) -> Result<Rows> {
    let counts = [trial.sizes.lake_objects, trial.sizes.grown_lake_objects];
    let both = [fixtures::lake_of(trial, counts[0]).await?, fixtures::lake_of(trial, counts[1]).await?];
    let mut rows = compare(trial, "objects", counts, &both).await?;
    // The whole of only the smaller lake fits in the default cache. One table fits in both cases.
    let tables = both.map(|lake| Fixture { objects: trial.sizes.source_files / 2, ..lake });
    let stat = async |api: &mut Api, lake: &Fixture, number| reads::stat_one(trial, api, lake, MAIN, number).await;
    rows.push(("growth-objects-stat-table".into(), ratio(read(trial, &tables, stat).await?, counts)?));
    Ok(rows)
}

pub async fn branches(trial: &Trial<'_>) -> Result<Rows> {
    let counts = [trial.sizes.refs, trial.sizes.grown_refs];
    let both = [fixtures::with_branches(trial, counts[0]).await?, fixtures::with_branches(trial, counts[1]).await?];
    compare(trial, "branches", counts, &both).await
}

pub async fn commits(trial: &Trial<'_>) -> Result<Rows> {
    let counts = [trial.sizes.refs, trial.sizes.grown_refs];
    let both = [fixtures::with_commits(trial, counts[0]).await?, fixtures::with_commits(trial, counts[1]).await?];
    compare(trial, "commits", counts, &both).await
}

/// The web UI's page for a folder, and that for the folder above, which shows its size.
pub async fn folder(trial: &Trial<'_>) -> Result<Rows> {
    let counts = [FOLDER_PAGE, trial.sizes.folder_objects];
    let both = [fixtures::with_folder(trial, counts[0]).await?, fixtures::with_folder(trial, counts[1]).await?];
    let (cookie, mut rows) = (trial.server.api("").log_in(&trial.server.keys).await?, Vec::new());
    let last_shown = fixtures::in_one_folder(trial, FOLDER_PAGE - 1).path.replace("folder/", "");
    for (probe, folder, shown) in [("open", "folder/", last_shown.as_str()), ("open-above", "", "folder")] {
        let open = async |api: &mut Api, lake: &Fixture, _| {
            let page = api.browse(&cookie, folder).await?.replace(',', "");
            ensure!(page.contains(shown) && page.contains(&format!(">{} objects", lake.objects)), "a wrong page came");
            Ok(())
        };
        rows.push((format!("growth-files-{probe}"), ratio(read(trial, &both, open).await?, counts)?));
    }
    Ok(rows)
}

async fn compare(trial: &Trial<'_>, what: &str, counts: [usize; 2], both: &[Fixture; 2]) -> Result<Rows> {
    let stat = async |api: &mut Api, lake: &Fixture, number| reads::stat_one(trial, api, lake, MAIN, number).await;
    let list = async |api: &mut Api, lake: &Fixture, number| reads::list_one(trial, api, lake, number).await;
    let mut probes = vec![("stat", read(trial, both, stat).await?), ("list", read(trial, both, list).await?)];

    let mut pairs = [Pair::start(trial, &both[0]).await?, Pair::start(trial, &both[1]).await?];
    let (started, mut round) = (Instant::now(), 0);
    while round == 0 || started.elapsed() < trial.duration {
        for pair in &mut pairs {
            pair.round(trial, round).await?;
        }
        round += 1;
    }
    for pair in &mut pairs {
        pair.delete().await?;
    }
    let [before, after] = pairs;
    probes.extend([("commit", [before.commits, after.commits]), ("merge", [before.merges, after.merges])]);
    probes.into_iter().map(|(probe, meters)| Ok((format!("growth-{what}-{probe}"), ratio(meters, counts)?))).collect()
}

/// Each slice follows a warm-up, because the other repository's may have emptied the cache.
async fn read<'a>(
    trial: &Trial<'a>,
    both: &[Fixture; 2],
    probe: impl AsyncFn(&mut Api, &Fixture, usize) -> Result<()>,
) -> Result<[Meter<'a>; 2]> {
    let (mut meters, numbers) = ([trial.server.meter(), trial.server.meter()], Numbers::plenty());
    let slice = trial.duration / (2 * SLICES);
    for _ in 0..SLICES {
        for (lake, meter) in both.iter().zip(&mut meters) {
            let operation = async |api: &mut Api, number| probe(api, lake, number).await;
            let mut client = [trial.server.api(&lake.name)];
            load::repeat(&mut client, &numbers, slice, &operation).await?;
            meter.repeat(&mut client, &numbers, slice, &operation).await?;
        }
    }
    Ok(meters)
}

/// The larger repository's run, with the ratio of the two medians as its figure.
fn ratio([mut before, mut after]: [Meter; 2], counts: [usize; 2]) -> Result<Run> {
    let percentile =
        |meter: &mut Meter, percent| meter.tally.latencies.percentile_ms(percent).context("none succeeded");
    let (p50_ms, p99_ms) = (percentile(&mut before, 50)?, percentile(&mut before, 99)?);
    let ratio = percentile(&mut after, 50)? / p50_ms;
    after.tally.failures += before.tally.failures;
    let run = after.finish(ratio, Unit::Ratio).with("before_p50_ms", p50_ms).with("before_p99_ms", p99_ms);
    Ok(run.with("before", counts[0] as f64).with("after", counts[1] as f64))
}
