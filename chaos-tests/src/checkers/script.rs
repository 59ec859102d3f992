//! Shorthand for the histories in the checkers' tests.

use std::ops::Range;

use super::log::Logged;
use crate::history::{Call, Condition, Outcome, Protocol, Record, Repository, Store, Workload};

pub fn at(time: Range<u64>, call: Call, outcome: Outcome) -> Record {
    let repository = Repository { workload: Workload::Ledger, store: Store::Directory };
    let (start_us, end_us) = (time.start, time.end);
    Record { start_us, end_us, repository, client: 0, gateway: 0, protocol: Protocol::Rest, call, outcome }
}

pub fn ok(text: &str) -> Outcome {
    Outcome::Ok(text.into())
}

pub fn done() -> Outcome {
    ok("")
}

pub fn unknown() -> Outcome {
    Outcome::NoAnswer("timed out".into())
}

pub fn get(reference: &str, path: &str) -> Call {
    Call::Get { reference: reference.into(), path: path.into() }
}

pub fn put(branch: &str, path: &str, value: &str, condition: Condition) -> Call {
    Call::Put { branch: branch.into(), path: path.into(), value: value.into(), condition }
}

pub fn commit(branch: &str, message: &str) -> Call {
    Call::Commit { branch: branch.into(), message: message.into() }
}

/// A commit whose id is its message in capitals.
pub fn logged(message: &str) -> Logged {
    Logged { id: message.to_uppercase(), message: message.into() }
}

#[track_caller]
pub fn assert_accepts(violations: Vec<String>) {
    assert!(violations.is_empty(), "{violations:#?}");
}

#[track_caller]
pub fn assert_rejects(violations: Vec<String>, reason: &str) {
    assert!(violations.iter().any(|text| text.contains(reason)), "no {reason:?} in {violations:#?}");
}
