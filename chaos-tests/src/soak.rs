//! Many runs in a row, each on a fresh cluster, so that histories stay small and one seed is soon repeated.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::checkers::collections::Totals;
use crate::faults::schedule::Tally;
use crate::rig::cluster::Binaries;
use crate::run;
use crate::summary::Counts;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    /// The time under faults, over all the runs
    #[arg(long, default_value = "45m", value_parser = humantime::parse_duration)]
    total: Duration,
    /// The duration of each run
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    each: Duration,
    /// Fail if fewer operations succeeded in all
    #[arg(long, default_value_t = 500_000)]
    min_operations: u64,
    /// The first run's seed. Each run adds one [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Each run saves its files in a directory here, named by its seed
    #[arg(long, value_name = "DIR", default_value = "target/chaos")]
    out: PathBuf,
}

/// Stops at the first run that fails, and returns whether none did.
pub fn run(options: &Options) -> Result<bool> {
    let first_seed = options.seed.unwrap_or_else(run::random_seed);
    let (mut operations, mut faults) = (Counts::default(), BTreeMap::<_, Tally>::new());
    let (mut under_faults, mut rounds, mut slowest_recovery_s) = (Duration::ZERO, 0, 0.0);
    let (mut passed, mut failed, mut collections) = (0, 0, Totals::default());
    while under_faults < options.total && failed == 0 {
        let seed = first_seed.wrapping_add(passed);
        let summary = run::isolated(&run::Options {
            binaries: options.binaries.clone(),
            seed: Some(seed),
            duration: options.each.min(Duration::from_secs((options.total - under_faults).as_secs() + 1)),
            faults: Vec::new(),
            out: Some(options.out.join(seed.to_string())),
            planted_bug: None,
        })?;
        println!();
        *(if summary.findings.is_empty() { &mut passed } else { &mut failed }) += 1;
        under_faults += Duration::from_secs_f64(summary.under_faults_s);
        rounds += summary.rounds;
        slowest_recovery_s = summary.slowest_recovery_s.max(slowest_recovery_s);
        operations.add(summary.operations);
        collections.add(summary.collections);
        for (fault, tally) in summary.faults {
            let total = faults.entry(fault).or_default();
            *total = Tally { tried: total.tried + tally.tried, fired: total.fired + tally.fired };
        }
    }
    for (fault, Tally { tried, fired }) in faults {
        println!("{fault:18} fired {fired:3} times in {tried:3} tries");
    }
    let minutes = under_faults.as_secs_f64() / 60.0;
    println!("{} runs from seed {first_seed}: {rounds} rounds in {minutes:.1} minutes under faults", passed + failed);
    println!("operations: {operations}");
    println!("garbage: {collections}");
    println!("the slowest recovery took {slowest_recovery_s:.1} s");
    if failed == 0 && operations.ok < options.min_operations {
        println!("FAILED: fewer than {} operations succeeded", options.min_operations);
        failed += 1;
    }
    println!("{passed} passed, {failed} failed");
    Ok(failed == 0)
}
