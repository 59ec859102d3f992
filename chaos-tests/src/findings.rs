//! What a run checks, and what it finds wrong.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// One bug tends to show many times, and the first few tell the story.
const FINDINGS_PER_CHECK: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Registers,
    Ledger,
    Bank,
    Hooks,
    Garbage,
    Replicas,
    Fsck,
    Answers,
    Processes,
    Progress,
    Faults,
    Coverage,
}

impl Check {
    pub const ALL: [Self; 12] = [
        Self::Registers,
        Self::Ledger,
        Self::Bank,
        Self::Hooks,
        Self::Garbage,
        Self::Replicas,
        Self::Fsck,
        Self::Answers,
        Self::Processes,
        Self::Progress,
        Self::Faults,
        Self::Coverage,
    ];

    pub fn claim(self) -> &'static str {
        match self {
            Self::Registers => "every key is linearizable, through commits, resets and compaction",
            Self::Ledger => "no write or commit is lost, invented or applied twice",
            Self::Bank => "every commit of main is balanced, and is exactly one transfer",
            Self::Hooks => "every commit that landed passed its pre-hook, and its post-hook ran",
            Self::Garbage => "the collector deletes no object that a ref holds, and in the end all others",
            Self::Replicas => "the replicas have equal hashes",
            Self::Fsck => "every ref, commit, tree file and object is intact",
            Self::Answers => "no answer has an unexpected status",
            Self::Processes => "no server panics, or exits or logs an error without cause",
            Self::Progress => "the cluster is whole and serves again after each round",
            Self::Faults => "every fault fired",
            Self::Coverage => "enough operations of each kind succeeded",
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub check: Check,
    /// False if the check could not be finished. That fails the run too, but proves nothing about Varve.
    pub violation: bool,
    pub text: String,
}

impl Finding {
    /// Whether it shows wrong data, as opposed to a crash, a stall or a failure of the harness.
    pub fn breaks_safety(&self) -> bool {
        self.violation
            && matches!(
                self.check,
                Check::Registers
                    | Check::Ledger
                    | Check::Bank
                    | Check::Hooks
                    | Check::Garbage
                    | Check::Replicas
                    | Check::Fsck
            )
    }
}

#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Findings {
    pub fn violation(&self, check: Check, text: String) {
        self.add(Finding { check, violation: true, text });
    }

    pub fn violations(&self, check: Check, texts: Vec<String>) {
        texts.into_iter().for_each(|text| self.violation(check, text));
    }

    pub fn incomplete(&self, check: Check, text: String) {
        self.add(Finding { check, violation: false, text });
    }

    fn add(&self, finding: Finding) {
        let mut all = self.0.lock();
        let alike = all.iter().filter(|other| (other.check, other.violation) == (finding.check, finding.violation));
        if alike.count() < FINDINGS_PER_CHECK {
            all.push(finding);
        }
    }

    pub fn all(&self) -> Vec<Finding> {
        self.0.lock().clone()
    }
}
