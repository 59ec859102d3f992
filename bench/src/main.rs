//! A load generator for any server that speaks the lakeFS API and S3.
//!
//! - `runner` starts Varve from `rig`, and has it and a peer take turns at each workload of the `catalog`.
//! - `workloads` are the same calls for every server. `suites` are about Varve alone, or are baselines.
//! - `lake` derives the data from a seed, so `check` knows every answer. A wrong one fails its workload; a request
//!   that load can explain the failure of is counted instead.
//! - `measure` times only what a row names. Fixtures, preparation and reading back are outside it.
//! - `results` keeps every run, and `report` alone knows the targets. Missing one is not an error.
//!
//! It runs on one thread, to leave the other cores to the servers, and reports its own processor time. The binary uses
//! none of Varve's crates, never starts a peer, and needs Linux's `/proc`.

mod catalog;
mod check;
mod client;
mod fixtures;
mod lake;
mod landfill;
mod measure;
mod options;
mod report;
mod results;
mod rig;
mod runner;
mod server;
mod sizes;
mod suites;
mod trial;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::options::Options;
use crate::results::Results;

/// Measures Varve, alone or beside another server that speaks the lakeFS API and S3
#[derive(Parser)]
#[command(version, args_override_self = true)]
enum Command {
    /// Run workloads, and print their results as Markdown
    Run(Box<Options>),
    /// Print results files as Markdown. A later file's figures replace an earlier one's
    Report {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Also draw the comparison with the peer, as SVG
        #[arg(long, value_name = "FILE")]
        chart: Option<PathBuf>,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(options) if options.list => {
            catalog::WORKLOADS.iter().for_each(|workload| println!("{:<10} {}", workload.group, workload.name));
            Ok(())
        }
        Command::Run(options) => run(&options).await,
        Command::Report { files, chart } => {
            let mut results = Results::default();
            for file in files {
                results.merge(Results::read(&file)?.series);
            }
            print!("{}", report::markdown(&results));
            let Some(file) = chart else { return Ok(()) };
            let svg = report::chart(&results).context("there is no comparison with a peer to draw")?;
            std::fs::write(&file, svg).with_context(|| format!("cannot write {}", file.display()))
        }
    }
}

/// A signal drops the run, which ends the servers that it started.
async fn run(options: &Options) -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stopper = tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
    tokio::select! {
        result = Box::pin(runner::run(options)) => result,
        _ = stopper => bail!("interrupted"),
    }
}
