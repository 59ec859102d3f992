//! Testing the tests: each bug that is planted in a special build must be caught by a safety checker. A crash, a
//! stall or a failure of the harness does not count, since those would fail a run whatever the checkers did.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use crate::faults::Fault;
use crate::findings::Finding;
use crate::rig::cluster::Binaries;
use crate::run;

const RUN_DURATION: Duration = Duration::from_secs(20);
const RUNS_PER_BUG: u64 = 4;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Bug {
    SkipReadBarrier,
    SkipLogFsync,
    NoDuplicateCheck,
    NoVersionCheck,
    HooksAtMostOnce,
    NoExpiryCheck,
}

impl Bug {
    /// Its value of `VARVE_PLANTED_BUG`.
    pub fn name(self) -> &'static str {
        match self {
            Self::SkipReadBarrier => "skip-read-barrier",
            Self::SkipLogFsync => "skip-log-fsync",
            Self::NoDuplicateCheck => "no-duplicate-check",
            Self::NoVersionCheck => "no-version-check",
            Self::HooksAtMostOnce => "hooks-at-most-once",
            Self::NoExpiryCheck => "no-expiry-check",
        }
    }

    /// Each is one of an ordinary run's faults.
    fn exposed_by(self) -> Fault {
        match self {
            Self::SkipReadBarrier => Fault::IsolateLeader,
            Self::SkipLogFsync => Fault::PowerLoss,
            Self::NoDuplicateCheck => Fault::LostAnswers,
            Self::NoVersionCheck => Fault::PauseAtBuilt,
            Self::HooksAtMostOnce => Fault::KillAtLanded,
            Self::NoExpiryCheck => Fault::BlockstoreDelays,
        }
    }
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    /// The bugs to look for, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    bugs: Vec<Bug>,
    /// The first seed for each bug. Each further run adds one [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Each run saves its files in a directory here, named by its bug and seed
    #[arg(long, value_name = "DIR", default_value = "target/chaos")]
    out: PathBuf,
}

/// Returns whether every bug was caught.
pub fn run(options: &Options) -> Result<bool> {
    let first_seed = options.seed.unwrap_or_else(run::random_seed);
    let bugs = if options.bugs.is_empty() { Bug::value_variants() } else { &options.bugs };
    let hunts = bugs.iter().map(|&bug| hunt(options, bug, first_seed)).collect::<Result<Vec<_>>>()?;
    for (bug, hunt) in bugs.iter().zip(&hunts) {
        let Some((runs, findings)) = hunt else {
            println!("MISSED {}: no safety violation in {RUNS_PER_BUG} runs of {}", bug.name(), bug.exposed_by());
            continue;
        };
        println!("caught {} in run {runs} of {}", bug.name(), bug.exposed_by());
        for (index, Finding { check, text, .. }) in findings.iter().enumerate() {
            if findings[..index].iter().all(|earlier| earlier.check != *check) {
                println!("         by {check}: {text}");
            }
        }
    }
    let caught = hunts.iter().flatten().count();
    println!("{caught} passed, {} failed", bugs.len() - caught);
    Ok(caught == bugs.len())
}

/// How many runs it took to catch the bug, and what the last one found.
fn hunt(options: &Options, bug: Bug, first_seed: u64) -> Result<Option<(u64, Vec<Finding>)>> {
    for runs in 1..=RUNS_PER_BUG {
        let seed = first_seed.wrapping_add(runs - 1);
        println!("With {} planted, this run should fail.", bug.name());
        let summary = run::isolated(&run::Options {
            binaries: options.binaries.clone(),
            seed: Some(seed),
            duration: RUN_DURATION,
            faults: vec![bug.exposed_by()],
            out: Some(options.out.join(format!("{}-{seed}", bug.name()))),
            planted_bug: Some(bug),
        })?;
        println!();
        let findings: Vec<_> = summary.findings.into_iter().filter(Finding::breaks_safety).collect();
        if !findings.is_empty() {
            return Ok(Some((runs, findings)));
        }
    }
    Ok(None)
}
