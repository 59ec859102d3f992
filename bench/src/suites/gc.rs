//! The time and memory of a garbage collection, and how they grow with the objects and with the entries to mark.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::landfill::Landfill;
use crate::measure::usage;
use crate::results::Run;
use crate::rig::{GatewaySettings, Varve};
use crate::trial::{Rows, Trial};

/// With the first tree, that makes ten times the entries.
const MOVES: usize = 9;

pub async fn collect(trial: &Trial<'_>, varve: &mut Varve) -> Result<Rows> {
    let mut tenth = make(trial, varve, trial.sizes.collected_objects / 10).await?;
    let mut rows = vec![("gc-tenth".into(), measure(trial, varve, &mut tenth).await?)];
    tenth.remove().await?;

    let mut full = make(trial, varve, trial.sizes.collected_objects).await?;
    rows.push(("gc-full".into(), measure(trial, varve, &mut full).await?));
    full.move_and_commit(MOVES).await?;
    rows.push(("gc-renamed".into(), measure(trial, varve, &mut full).await?));
    full.remove().await?;
    Ok(rows)
}

async fn make(trial: &Trial<'_>, varve: &Varve, objects: usize) -> Result<Landfill> {
    eprintln!("writing and linking {objects} objects, and their garbage");
    let started = Instant::now();
    let landfill = Landfill::make(varve, trial.draw, objects, trial.sizes.collected_commits).await?;
    eprintln!("made them in {:.1?}", started.elapsed());
    Ok(landfill)
}

/// One run, by gateways that have just started, so that no cache or peak of the preparation counts.
async fn measure(trial: &Trial<'_>, varve: &mut Varve, landfill: &mut Landfill) -> Result<Run> {
    Trial { server: &varve.server(), ..*trial }.settle().await?;
    varve.restart_gateways(&GatewaySettings::default()).await?;
    let server = varve.server();
    Trial { server: &server, ..*trial }.settle().await?;
    // Any gateway may take the job.
    let gateways = &server.processes[..server.addresses.len()];
    let highest = |peaks: &BTreeMap<String, f64>| {
        gateways.iter().map(|gateway| peaks[&gateway.name]).reduce(f64::max).context("there is no gateway")
    };
    usage::take_peaks_mib(&server.processes)?;
    let idle_mib = highest(&usage::take_peaks_mib(&server.processes)?)?;

    let mut meter = server.meter();
    let collection = meter.time(landfill.api().collect_garbage()).await?;
    let peak_mib = usage::take_peaks_mib(&server.processes)?;
    landfill.check(&collection)?;
    let counts = [
        ("objects", landfill.objects),
        ("commits", landfill.commits),
        ("marked", collection.entries_marked),
        ("files", collection.files_listed),
        ("deleted", collection.files_deleted),
    ];
    let run = meter.median_time().with("idle_mib", idle_mib).with("gateway_mib", highest(&peak_mib)?);
    Ok(counts.into_iter().fold(Run { peak_mib, ..run }, |run, (name, count)| run.with(name, count as f64)))
}
