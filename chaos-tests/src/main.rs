//! Chaos tests, after Jepsen: real `varve` processes, real faults, and checkers over what the clients saw.
//!
//! ```text
//!  workloads ──► 3 gateways ──► 3 nodes (and a spare), each on its own ext4 image
//!      │             ├──► a directory blockstore, on another image
//!      ▼             └──► a fault proxy ──► MinIO
//!   history ──► checkers ──► summary.json, report.html
//! ```
//!
//! Varve is a black box here: this crate uses none of its code, only its commands, its HTTP APIs and its log.
//!
//! - `rig` builds the cluster, with each server in a network namespace of its own. All of it lives inside namespaces
//!   that end with the run, and nothing touches a link or a mount without proof of that.
//! - `workloads` never retry. Each request succeeded, failed for certain, or has an unknown outcome, and is recorded.
//! - `faults` come in rounds of up to three. After each round the cluster must recover by itself (`progress`).
//! - `checkers` are pure functions of the history and of the final contents. `verdict` gives them both.
//!
//! A run that proves nothing fails: one in which a fault never fired, too little succeeded, or a search timed out.
//! `bugs` shows that the checkers catch real bugs, `soak` runs for long, and `failover` measures pauses.
//!
//! A seed fixes the faults, their targets and the clients' choices, but not the timing, so it makes a failure likely
//! to repeat and not certain to. Left out: disks that tear a sector or lie about a sync, network delay and
//! reordering, monotonic clocks that drift, and multipart uploads of more than one part.

mod answers;
mod bugs;
mod checkers;
mod client;
mod failover;
mod faults;
mod findings;
mod history;
mod progress;
mod report;
mod rig;
mod run;
mod soak;
mod summary;
mod time;
mod verdict;
mod workloads;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::rig::isolation::{self, Isolated};

/// Runs Varve under faults, and checks what its clients saw. Needs root on Linux: see scripts/with-chaos-tools
#[derive(Parser)]
#[command(name = "varve-chaos")]
enum Command {
    /// One run of every workload, under rounds of faults
    Run(run::Options),
    /// Runs with every fault, one after another, until they add up to a total
    Soak(soak::Options),
    /// Checks that each bug planted in a special build is caught
    Bugs(bugs::Options),
    /// Measures how long clients wait when nodes are killed, restarted or wiped, and with no quorum
    Failover(failover::Options),
}

/// Returns whether everything passed.
async fn execute(command: Command) -> Result<bool> {
    match (command, Isolated::enter().await?) {
        (Command::Run(options), Some(isolated)) => run::inside(&isolated, &options).await,
        (Command::Run(options), None) => Ok(run::isolated(&options)?.findings.is_empty()),
        (Command::Failover(options), Some(isolated)) => failover::inside(&isolated, &options).await,
        (Command::Failover(_), None) => Ok(isolation::run_inside(std::env::args_os().skip(1))?.success()),
        (Command::Soak(options), _) => soak::run(&options),
        (Command::Bugs(options), _) => bugs::run(&options),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match execute(Command::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
