//! The collector's runs: whether they ended well, and did enough for the garbage's checks to mean something.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::history::{Call, Certainty, Record};
use crate::time::seconds;

pub const COMPLETED: &str = "completed";
/// Only five attempts that each meet an outage may fail a run, and all but the last wait for a lease to end.
const SHORTEST_FAILURE_S: f64 = 20.0;
/// By then, a command that a gateway sent as it died would have ended its run.
const LAST_WORD_S: f64 = 1.0;
/// A run can wait through several faults, and through a lease for each gateway that dies with it.
const RUNS_PER_MINUTE: f64 = 0.5;
const FILES_PER_MINUTE: f64 = 20.0;
const COMMITS_PER_MINUTE: f64 = 2.0;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Run {
    pub id: String,
    pub status: String,
    pub error: Option<String>,
    pub commits_expired: u64,
    pub files_deleted: u64,
    pub uploads_aborted: u64,
}

/// A gateway was killed, and had last logged a step of a run in this repository.
#[derive(Debug, PartialEq)]
pub struct Death {
    pub repository: String,
    pub step_s: f64,
    pub died_s: f64,
}

fn is_read(record: &Record) -> bool {
    matches!(record.call, Call::ReadCollection)
}

/// The runs that ended badly with no cause. `records` are in the order that they began.
pub fn failures(records: &[&Record], runs: &[Run]) -> Vec<String> {
    let describe = |Run { id, status, error, .. }: &Run| {
        let mut sightings = records.iter().filter(|record| record.outcome.ok() == Some(id));
        let span = sightings.next().zip(sightings.next_back());
        let lasted_s = span.map_or(0.0, |(first, last)| seconds(last.end_us - first.start_us));
        let is_explained = status == "failed" && lasted_s >= SHORTEST_FAILURE_S;
        (!is_explained).then(|| format!("the run {id} is {status} after {lasted_s:.1} s: {error:?}"))
    };
    runs.iter().filter(|run| run.status != COMPLETED).filter_map(describe).collect()
}

/// The run that outlived its gateway: it was under way after the death, and none can have begun since the step.
fn orphan<'a>(records: &[&'a Record], death: &Death) -> Option<&'a str> {
    let read = records.iter().find(|record| {
        is_read(record) && record.outcome.found().is_some() && seconds(record.start_us) > death.died_s + LAST_WORD_S
    })?;
    let may_have_begun = |record: &&Record| {
        matches!(record.call, Call::Collect { .. })
            && record.outcome.certainty() != Certainty::Failed
            && seconds(record.start_us) > death.step_s
            && record.start_us < read.end_us
    };
    let is_same = read.repository.to_string() == death.repository && !records.iter().any(may_have_begun);
    read.outcome.ok().filter(|_| is_same)
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub completed: u64,
    /// Those of them whose gateway was killed on the way.
    pub resumed: u64,
    pub commits_expired: u64,
    pub files_deleted: u64,
    pub uploads_aborted: u64,
}

impl Totals {
    /// Of one repository.
    pub fn of(records: &[&Record], runs: &[Run], deaths: &[Death]) -> Self {
        let orphans: Vec<_> = deaths.iter().filter_map(|death| orphan(records, death)).collect();
        let mut totals = Self::default();
        for run in runs.iter().filter(|run| run.status == COMPLETED) {
            let Run { commits_expired, files_deleted, uploads_aborted, .. } = *run;
            let resumed = orphans.contains(&run.id.as_str()).into();
            totals.add(Self { completed: 1, resumed, commits_expired, files_deleted, uploads_aborted });
        }
        totals
    }

    pub fn add(&mut self, other: Self) {
        self.completed += other.completed;
        self.resumed += other.resumed;
        self.commits_expired += other.commits_expired;
        self.files_deleted += other.files_deleted;
        self.uploads_aborted += other.uploads_aborted;
    }

    pub fn shortfalls(&self, duration_s: f64) -> Vec<String> {
        let quotas = [
            ("collections completed", self.completed, RUNS_PER_MINUTE),
            ("files were deleted", self.files_deleted, FILES_PER_MINUTE),
            ("commits expired", self.commits_expired, COMMITS_PER_MINUTE),
        ];
        let shortfall = |(name, count, per_minute): (&str, u64, f64)| {
            let needed = (per_minute * duration_s / 60.0).ceil() as u64;
            (count < needed).then(|| format!("only {count} {name}, of the {needed} needed"))
        };
        quotas.into_iter().filter_map(shortfall).collect()
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { completed, resumed, commits_expired, files_deleted, uploads_aborted } = self;
        write!(
            f,
            "{completed} collections ({resumed} resumed after a kill) expired {commits_expired} commits, \
             aborted {uploads_aborted} uploads and deleted {files_deleted} files"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::Outcome;

    fn second(time_s: u64, call: Call, outcome: Outcome) -> Record {
        at(time_s * 1_000_000..time_s * 1_000_000 + 1, call, outcome)
    }

    fn start(time_s: u64, outcome: Outcome) -> Record {
        second(time_s, Call::Collect { min_age_ms: 0 }, outcome)
    }

    fn read(time_s: u64, outcome: Outcome) -> Record {
        second(time_s, Call::ReadCollection, outcome)
    }

    fn run(status: &str) -> Run {
        Run { id: "R".into(), status: status.into(), commits_expired: 2, files_deleted: 20, ..Run::default() }
    }

    #[test]
    fn a_run_is_resumed_if_it_spans_the_death_and_then_completes() {
        let resumed = |records: &[Record], status| {
            let death = Death { repository: records[0].repository.to_string(), step_s: 2.0, died_s: 2.5 };
            Totals::of(&Vec::from_iter(records), &[run(status)], &[death]).resumed
        };
        let orphaned = [start(1, ok("R")), start(3, Outcome::Refused), read(4, unknown()), read(5, ok("R"))];
        assert_eq!(resumed(&orphaned, COMPLETED), 1);
        assert_eq!(resumed(&orphaned, "failed"), 0);
        assert_eq!(resumed(&[start(1, ok("R")), read(3, ok("R")), read(4, Outcome::Absent)], COMPLETED), 0);
        assert_eq!(resumed(&[start(3, unknown()), read(5, ok("R"))], COMPLETED), 0);
    }

    #[test]
    fn only_a_long_outage_explains_a_failure() {
        let judge = |last_s, status| failures(&[&start(1, ok("R")), &read(last_s, ok("R"))], &[run(status)]);
        assert_accepts(judge(2, COMPLETED));
        assert_accepts(judge(40, "failed"));
        assert_rejects(judge(2, "failed"), "is failed after 1.0 s");
        assert_rejects(judge(40, "cancelled"), "is cancelled");
    }

    #[test]
    fn runs_that_did_nothing_are_not_enough() {
        let minute_with = |run| Totals::of(&[], &[run], &[]).shortfalls(60.0);
        assert_accepts(minute_with(run(COMPLETED)));
        assert_rejects(minute_with(run("failed")), "only 0 collections");
        assert_rejects(minute_with(Run { files_deleted: 19, ..run(COMPLETED) }), "only 19 files");
        assert_rejects(minute_with(Run { commits_expired: 0, ..run(COMPLETED) }), "only 0 commits");
    }
}
