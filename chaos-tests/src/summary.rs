//! What a run leaves behind for people and for `soak` and `bugs`.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::checkers::collections::Totals;
use crate::faults::Fault;
use crate::faults::schedule::Tally;
use crate::findings::{Check, Finding};
use crate::history::{Certainty, Record};

pub const SUMMARY_FILE: &str = "summary.json";
const FINDINGS_PRINTED_PER_CHECK: usize = 5;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub ok: u64,
    pub failed: u64,
    pub unknown: u64,
}

impl Counts {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut counts = Self::default();
        for record in records {
            match record.outcome.certainty() {
                Certainty::Succeeded => counts.ok += 1,
                Certainty::Failed => counts.failed += 1,
                Certainty::Unknown => counts.unknown += 1,
            }
        }
        counts
    }

    pub fn add(&mut self, other: Self) {
        *self =
            Self { ok: self.ok + other.ok, failed: self.failed + other.failed, unknown: self.unknown + other.unknown };
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ok, {} refused or not sent, {} unknown", self.ok, self.failed, self.unknown)
    }
}

/// One fault in one round.
#[derive(Debug, Serialize)]
pub struct Injection {
    pub round: usize,
    pub fault: Fault,
    pub start_s: f64,
    pub end_s: f64,
    pub fired: bool,
    pub detail: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub seed: u64,
    /// From the first round's start to the last one's recovery.
    pub under_faults_s: f64,
    pub rounds: usize,
    pub slowest_recovery_s: f64,
    pub operations: Counts,
    pub by_repository: BTreeMap<String, Counts>,
    pub compactions: usize,
    pub collections: Totals,
    pub faults: BTreeMap<Fault, Tally>,
    pub findings: Vec<Finding>,
}

impl Summary {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(SUMMARY_FILE);
        Ok(serde_json::from_slice(
            &std::fs::read(&path).with_context(|| format!("the run left no {}", path.display()))?,
        )?)
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        Ok(std::fs::write(directory.join(SUMMARY_FILE), serde_json::to_string_pretty(self)? + "\n")?)
    }

    pub fn about(&self, check: Check) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.check == check)
    }

    pub fn headline(&self) -> String {
        let Self { rounds, under_faults_s, operations, compactions, collections, slowest_recovery_s, .. } = self;
        format!(
            "{rounds} rounds in {under_faults_s:.0} s: {operations} ({:.0} ok a second); {compactions} compactions; \
             {collections}; the slowest recovery took {slowest_recovery_s:.1} s",
            operations.ok as f64 / under_faults_s.max(1.0)
        )
    }

    pub fn print_checks(&self) {
        let mut failed = 0;
        for check in Check::ALL {
            let passed = self.about(check).next().is_none();
            failed += usize::from(!passed);
            println!("{} {check}: {}", if passed { "ok    " } else { "FAILED" }, check.claim());
            for finding in self.about(check).take(FINDINGS_PRINTED_PER_CHECK) {
                println!("         {}{}", if finding.violation { "" } else { "incomplete: " }, finding.text);
            }
        }
        println!("{} passed, {failed} failed", Check::ALL.len() - failed);
    }
}

pub fn save_json_lines(path: &Path, items: &[impl Serialize]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for item in items {
        serde_json::to_writer(&mut file, item)?;
        file.write_all(b"\n")?;
    }
    Ok(file.flush()?)
}

/// Makes the directory for a run's files, and removes an earlier run's verdict so that it cannot pass for this one's.
pub fn prepare_directory(directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    match std::fs::remove_file(directory.join(SUMMARY_FILE)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
