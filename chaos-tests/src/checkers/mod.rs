//! The checkers: pure functions from one repository's history, and what it held at the end, to a list of violations.
//! They assume nothing about which faults ran.

pub mod bank;
pub mod collections;
pub mod coverage;
pub mod garbage;
pub mod gate;
pub mod ledger;
pub mod log;
pub mod registers;
pub mod replicas;
#[cfg(test)]
pub mod script;

use crate::history::{Outcome, Record};

pub fn unexpected_answers(records: &[Record]) -> Vec<String> {
    let describe = |record: &Record| match &record.outcome {
        Outcome::Unexpected(answer) => {
            Some(format!("{}: {:?} ({}) got {answer}", record.repository, record.call, record.when()))
        }
        _ => None,
    };
    records.iter().filter_map(describe).collect()
}
