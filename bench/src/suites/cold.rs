//! What a gateway that has just started asks of a slow blockstore, and how many of those calls it waits for in a row.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::check;
use crate::client::{Api, PAGE};
use crate::fixtures::{self, Fixture, MAIN};
use crate::measure::usage;
use crate::results::{Run, Unit};
use crate::rig::{DelayProxy, GatewaySettings, Varve, longest_chain};
use crate::trial::{Rows, Trial};
use crate::workloads::reads;
use crate::workloads::versioning::{self, Line};

const DELAY: Duration = Duration::from_millis(25);
/// Long enough for any call that was begun to end.
const QUIET: Duration = Duration::from_millis(150);
const PAGES: usize = 20;
const CACHED_STATS: usize = 50;
const DISK_CACHE_MIB: usize = 1024;

struct Cold<'a> {
    varve: &'a mut Varve,
    proxy: DelayProxy,
    settings: GatewaySettings,
    lake: &'a Fixture,
}

impl<'a> Cold<'a> {
    async fn new(trial: &Trial<'_>, varve: &'a mut Varve, lake: &'a Fixture) -> Result<Self> {
        let minio = trial.blockstore.minio().context("this needs --blockstore minio")?;
        let proxy = DelayProxy::start(&minio.addresses[0], DELAY).await?;
        // A backup's calls would be counted.
        let settings = GatewaySettings { s3_address: Some(proxy.address.clone()), no_backups: true, tree_cache: None };
        Ok(Self { varve, proxy, settings, lake })
    }

    /// Restarts the gateways, and makes `work` their first request. The figure is the calls in a row.
    async fn measure<T>(&mut self, work: impl AsyncFnOnce(&mut Api) -> Result<T>) -> Result<(T, Run)> {
        self.varve.restart_gateways(&self.settings).await?;
        tokio::time::sleep(QUIET).await;
        self.proxy.take_calls();
        let server = self.varve.server();
        let mut meter = server.meter();
        let output = meter.time(work(&mut server.api(&self.lake.name))).await?;
        let mut calls = self.proxy.take_calls();
        let in_a_row = longest_chain(&calls);
        // What was read ahead in vain is a cost too, but nobody waited for it.
        tokio::time::sleep(QUIET).await;
        calls.extend(self.proxy.take_calls());
        let tree_reads = calls.iter().filter(|call| call.reads_tree).count();
        let mut run = meter.finish(in_a_row as f64, Unit::Calls);
        run.peak_mib = usage::take_peaks_mib(&server.processes)?;
        Ok((output, run.with("calls", calls.len() as f64).with("tree_reads", tree_reads as f64)))
    }

    /// Whatever happened, the next workload gets ordinary gateways.
    async fn finish(self, rows: Result<Rows>) -> Result<Rows> {
        let restarted = self.varve.restart_gateways(&GatewaySettings::default()).await;
        rows.and_then(|rows| restarted.map(|()| rows))
    }
}

async fn list_pages(trial: &Trial<'_>, api: &mut Api, lake: &Fixture) -> Result<()> {
    let start = trial.pick(0, lake.objects.saturating_sub(PAGES * PAGE) + 1);
    for first in (start..lake.objects).step_by(PAGE).take(PAGES) {
        reads::list_from(trial, api, lake, first).await?;
    }
    Ok(())
}

pub async fn slow_blockstore(trial: &Trial<'_>, varve: &mut Varve) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let count = trial.sizes.scattered_changes;
    let changes =
        [(0, count), (1, count), (2, 1)].map(|(side, n)| trial.lake.scattered(lake.objects, n, side, trial.draw));
    let mut source = Line::with_staged(trial, &lake, &changes[0]).await?;
    let mut target = Line::with_staged(trial, &lake, &changes[1]).await?;
    let mut single = Line::with_staged(trial, &lake, &changes[2]).await?;
    source.commit(&mut trial.server.api(&lake.name)).await?;
    target.commit(&mut trial.server.api(&lake.name)).await?;
    let (table, folders) = trial.lake.tables(lake.objects).swap_remove(0);

    let mut cold = Cold::new(trial, varve, &lake).await?;
    let measure = async {
        let ((), stat) = cold.measure(async |api| reads::stat_one(trial, api, &lake, MAIN, 0).await).await?;
        // A lookup needs each level to find the next, and any reading ahead overlaps that.
        let depth = stat.value.min(stat.details["tree_reads"]);
        let ((), commit) = cold.measure(async |api| single.commit(api).await).await?;
        let ((), list) = cold.measure(async |api| list_pages(trial, api, &lake).await).await?;
        let (page, delimited) = cold.measure(async |api| api.list_folder(MAIN, &table).await).await?;
        check::folders(&page, &folders)?;
        let (found, diff) = cold.measure(async |api| api.diff(&lake.head, &source.branch).await).await?;
        check::diff(&found, &changes[0])?;
        let (merged, merge) = cold.measure(async |api| api.merge(&source.branch, &target.branch).await).await?;
        target.follow_merge(&mut trial.server.api(&lake.name), &source, merged).await?;
        let commit = commit.with("depth", depth);
        let rows = [("stat", stat), ("commit", commit), ("list", list), ("list-delimited", delimited)];
        let rows = rows.into_iter().chain([("diff", diff), ("merge", merge)]);
        Ok(rows.map(|(name, run)| (format!("cold-{name}"), run)).collect())
    };
    let rows = measure.await;
    let rows = cold.finish(rows).await?;
    versioning::verify(trial, &lake, &target.head, changes[..2].concat()).await?;
    versioning::verify(trial, &lake, &single.head, changes[2].clone()).await?;
    for line in [source, target, single] {
        trial.server.api(&lake.name).delete_branch(&line.branch).await?;
    }
    Ok(rows)
}

/// The same reads with an empty disk cache, and again after a restart.
pub async fn disk_cache(trial: &Trial<'_>, varve: &mut Varve) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let directory = tempfile::Builder::new().prefix("tree-cache-").tempdir_in(varve.home())?;
    let mut cold = Cold::new(trial, varve, &lake).await?;
    cold.settings.tree_cache = Some((directory.path().into(), DISK_CACHE_MIB));
    let read = async |api: &mut Api| {
        for number in 0..CACHED_STATS {
            reads::stat_one(trial, api, &lake, MAIN, number).await?;
        }
        list_pages(trial, api, &lake).await
    };
    let measure = async {
        let ((), empty) = cold.measure(&read).await?;
        ensure!(empty.details["tree_reads"] > 0.0, "the proxy saw no tree being read, so it cannot show a cache");
        let ((), filled) = cold.measure(&read).await?;
        Ok(vec![("disk-cache-empty".into(), empty), ("disk-cache-restarted".into(), filled)])
    };
    let rows = measure.await;
    cold.finish(rows).await
}
