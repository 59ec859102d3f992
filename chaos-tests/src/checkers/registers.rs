//! Linearizability of each key on each branch, by porcupine's search.
//!
//! A key is a pair of values, current and committed. A commit copies the current one at some instant of its request
//! (its `Seal`), and reading the key at the commit's id tells which value that must have been. A reset copies the
//! other way. Compaction is not in the model, because nobody may be able to tell that it happened.
//!
//! A call with an unknown outcome never returns. The search may put it anywhere after its start, and putting it
//! after everything else is the same as its never happening.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation};

use crate::history::{Call, Certainty, Condition, Outcome, Record};
use crate::time::seconds;

type Value = Option<Arc<str>>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct State {
    current: Value,
    committed: Value,
}

#[derive(Debug, Clone)]
pub enum Step {
    Read(Value),
    /// A put, or a delete. `accepted` is `None` if the outcome is unknown.
    Write {
        value: Value,
        condition: Condition,
        accepted: Option<bool>,
    },
    /// `holds` is `None` if the commit could not be read.
    Commit {
        holds: Option<Value>,
    },
    Reset,
}

#[derive(Debug, Clone)]
pub struct Register;

impl Model for Register {
    type State = State;
    type Op = Step;
    type Metadata = String;

    fn init() -> State {
        State::default()
    }

    fn step(state: &State, step: &Step) -> (bool, State) {
        let State { current, committed } = state.clone();
        match step {
            Step::Read(value) => (*value == current, State { current, committed }),
            Step::Write { value, condition, accepted } => {
                let holds = match condition {
                    Condition::Always => true,
                    Condition::IfAbsent => current.is_none(),
                    Condition::IfValue(expected) => current.as_deref() == Some(expected),
                };
                let current = if holds { value.clone() } else { current };
                (accepted.is_none_or(|accepted| accepted == holds), State { current, committed })
            }
            Step::Commit { holds } => {
                (holds.as_ref().is_none_or(|holds| *holds == current), State { committed: current.clone(), current })
            }
            Step::Reset => (true, State { current: committed.clone(), committed }),
        }
    }
}

/// All that happened to one key on one branch.
pub struct KeyHistory {
    pub branch: String,
    pub path: String,
    operations: Vec<Operation<Register>>,
}

impl KeyHistory {
    pub fn check(&self, timeout: Duration) -> CheckResult {
        // Not the variant that also explains itself: that one reports a timeout as a violation.
        porcupine_rs::check_operations_timeout(&self.operations, timeout)
    }

    /// A page that shows how far a linearization gets.
    pub fn visualize(&self, timeout: Duration) -> std::io::Result<Vec<u8>> {
        let (_, explanation) = porcupine_rs::check_operations_info_timeout(&self.operations, timeout);
        let mut page = Vec::new();
        porcupine_rs::visualize(&explanation, &mut page)?;
        Ok(page)
    }

    pub fn describe(&self) -> String {
        let starts = self.operations.iter().map(|operation| operation.call_time as u64);
        let (first, last) = (seconds(starts.clone().min().unwrap_or(0)), seconds(starts.max().unwrap_or(0)));
        format!("{}/{} ({} operations, {first:.1}–{last:.1} s)", self.branch, self.path, self.operations.len())
    }
}

/// Splits a repository's history by branch and key. Every branch begins empty.
pub fn split(records: &[&Record]) -> Vec<KeyHistory> {
    let commits = records.iter().filter(|record| matches!(record.call, Call::Commit { .. }));
    let mut contents: HashMap<&str, HashMap<&str, Value>> =
        commits.filter_map(|record| Some((record.outcome.ok()?, HashMap::new()))).collect();
    let mut branches = BTreeMap::<&str, Vec<&Record>>::new();
    let mut paths = BTreeSet::new();
    for &record in records {
        let (branch, path) = match &record.call {
            Call::Get { reference, path } => (reference, Some(path)),
            Call::Put { branch, path, .. } | Call::Delete { branch, path, .. } => (branch, Some(path)),
            Call::Commit { branch, .. } | Call::Reset { branch, .. } => (branch, None),
            _ => continue,
        };
        paths.extend(path.map(String::as_str));
        match (contents.get_mut(branch.as_str()), path) {
            (Some(content), Some(path)) => {
                content.extend(record.outcome.found().map(|found| (path.as_str(), found.map(Into::into))));
            }
            _ => branches.entry(branch).or_default().push(record),
        }
    }
    let never_us = records.iter().map(|record| record.end_us).max().unwrap_or(0) + 1;
    let mut histories = Vec::new();
    for (branch, records) in branches {
        for &path in &paths {
            // The visualization has a row for each number up to the highest.
            let mut rows = HashMap::new();
            let operation = |record: &&Record| {
                let (op, next_row) = (step(record, path, &contents)?, rows.len() as u32);
                let is_unknown = record.outcome.certainty() == Certainty::Unknown;
                Some(Operation {
                    client_id: Some(
                        *rows.entry((record.client, is_unknown.then_some(record.start_us))).or_insert(next_row),
                    ),
                    call_time: record.start_us as i64,
                    return_time: if is_unknown { never_us } else { record.end_us } as i64,
                    op,
                    metadata: Some(record.when()),
                })
            };
            let operations = records.iter().filter_map(operation).collect();
            histories.push(KeyHistory { branch: branch.into(), path: path.into(), operations });
        }
    }
    histories
}

/// What a call means for one key, if anything.
fn step(record: &Record, key: &str, contents: &HashMap<&str, HashMap<&str, Value>>) -> Option<Step> {
    let accepted = match record.outcome.certainty() {
        _ if record.outcome == Outcome::NotSent => return None,
        Certainty::Succeeded => Some(true),
        Certainty::Failed => Some(false),
        Certainty::Unknown => None,
    };
    match &record.call {
        Call::Get { path, .. } if path == key => Some(Step::Read(record.outcome.found()?.map(Into::into))),
        Call::Put { path, value, condition, .. } if path == key => {
            Some(Step::Write { value: Some(value.as_str().into()), condition: condition.clone(), accepted })
        }
        Call::Delete { path, condition, .. } if path == key => {
            Some(Step::Write { value: None, condition: condition.clone(), accepted })
        }
        Call::Commit { .. } => {
            Some(Step::Commit { holds: record.outcome.ok().and_then(|id| contents.get(id)?.get(key).cloned()) })
        }
        Call::Reset { path, .. } if path.as_deref().is_none_or(|path| path == key) => Some(Step::Reset),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::Outcome::{Absent, NotSent, Refused};

    fn is_linearizable(records: &[Record]) -> bool {
        let histories = split(&records.iter().collect::<Vec<_>>());
        histories.iter().all(|history| history.check(Duration::from_secs(60)) == CheckResult::Ok)
    }

    /// One call after another.
    fn in_turn<const N: usize>(calls: [(Call, Outcome); N]) -> bool {
        let records = (0..).step_by(2).zip(calls).map(|(time, (call, outcome))| at(time..time + 1, call, outcome));
        is_linearizable(&records.collect::<Vec<_>>())
    }

    fn set(value: &str) -> Call {
        put("b", "k", value, Condition::Always)
    }

    fn swap(expected: &str, value: &str) -> Call {
        put("b", "k", value, Condition::IfValue(expected.into()))
    }

    fn create(value: &str) -> Call {
        put("b", "k", value, Condition::IfAbsent)
    }

    fn delete(condition: Condition) -> Call {
        Call::Delete { branch: "b".into(), path: "k".into(), condition }
    }

    fn reset(path: Option<&str>) -> Call {
        Call::Reset { branch: "b".into(), path: path.map(Into::into) }
    }

    fn read(value: &str) -> (Call, Outcome) {
        (get("b", "k"), ok(value))
    }

    fn read_nothing() -> (Call, Outcome) {
        (get("b", "k"), Absent)
    }

    #[test]
    fn a_read_sees_the_last_write() {
        assert!(in_turn([
            read_nothing(),
            (set("1"), done()),
            read("1"),
            (delete(Condition::Always), done()),
            read_nothing()
        ]));
        assert!(!in_turn([(set("1"), done()), (set("2"), done()), read("1")]));
        assert!(!in_turn([(set("1"), done()), read_nothing()]));
        assert!(!in_turn([(set("1"), NotSent), read("1")]));
    }

    #[test]
    fn a_concurrent_write_takes_effect_at_one_instant() {
        let history = |first, second| {
            [at(0..9, set("1"), done()), at(1..2, get("b", "k"), first), at(3..4, get("b", "k"), second)]
        };
        assert!(is_linearizable(&history(Absent, ok("1"))));
        assert!(!is_linearizable(&history(ok("1"), Absent)));
    }

    #[test]
    fn conditions_are_judged_truly() {
        assert!(in_turn([
            (create("1"), done()),
            (create("2"), Refused),
            (swap("2", "3"), Refused),
            (swap("1", "4"), done())
        ]));
        assert!(!in_turn([(create("1"), Refused)]));
        assert!(!in_turn([(set("1"), done()), (swap("1", "2"), Refused)]));
        assert!(!in_turn([(set("1"), done()), (delete(Condition::IfValue("2".into())), done())]));
        assert!(!is_linearizable(&[at(0..5, create("1"), done()), at(0..5, create("2"), done())]));
    }

    #[test]
    fn an_unknown_write_applies_late_or_never_and_at_most_once() {
        assert!(in_turn([(set("1"), unknown()), read_nothing()]));
        assert!(in_turn([(set("1"), unknown()), (set("2"), done()), read("2"), read("1")]));
        assert!(!in_turn([(set("1"), unknown()), read("1"), (set("2"), done()), read("1")]));
        assert!(!in_turn([read("1"), (set("1"), unknown())]));
        assert!(!in_turn([(set("1"), done()), (swap("0", "2"), unknown()), read("2")]));
    }

    #[test]
    fn a_commit_holds_a_value_that_was_current_during_it() {
        let committing = |holds| {
            is_linearizable(&[
                at(0..1, set("old"), done()),
                at(2..3, set("before"), done()),
                at(4..7, commit("b", "c"), ok("C")),
                at(5..6, set("during"), done()),
                at(8..9, set("after"), done()),
                at(10..11, get("C", "k"), holds),
            ])
        };
        assert!(committing(ok("before")) && committing(ok("during")) && committing(unknown()));
        assert!(!committing(ok("old")) && !committing(ok("after")) && !committing(Absent));
    }

    #[test]
    fn a_reset_restores_what_was_committed() {
        let after = |commits, resets, read| {
            in_turn([(set("1"), done()), (commit("b", "c"), commits), (set("2"), done()), (resets, done()), read])
        };
        assert!(after(ok("C"), reset(None), read("1")) && after(ok("C"), reset(Some("k")), read("1")));
        assert!(!after(ok("C"), reset(None), read("2")) && !after(ok("C"), reset(None), read_nothing()));
        assert!(after(ok("C"), reset(Some("other")), read("2")) && !after(ok("C"), reset(Some("other")), read("1")));
        assert!([read_nothing(), read("1"), read("2")].into_iter().all(|read| after(unknown(), reset(None), read)));
        assert!(!after(NotSent, reset(None), read("1")));
    }

    #[test]
    fn keys_and_branches_are_apart() {
        assert!(in_turn([(set("1"), done()), (get("b", "other"), Absent), (get("other", "k"), Absent)]));
        assert!(!in_turn([(set("1"), done()), (get("other", "k"), ok("1"))]));
    }

    #[test]
    fn a_search_that_is_cut_short_proves_nothing() {
        let mut records: Vec<_> = (0..40).map(|value| at(0..1, set(&value.to_string()), unknown())).collect();
        records.push(at(2..3, get("b", "k"), ok("never written")));
        let histories = split(&records.iter().collect::<Vec<_>>());
        assert_eq!(histories[0].check(Duration::from_millis(20)), CheckResult::Unknown);
    }
}
