//! What the ledger and the bank both ask of main's first-parent log: that it holds each commit that was
//! acknowledged exactly once, none that was refused or never asked for, and all in an order that real time allows.

use std::collections::HashMap;

use serde::Deserialize;

use crate::history::{Certainty, Record};

#[derive(Debug, Clone, Deserialize)]
pub struct Logged {
    pub id: String,
    pub message: String,
}

/// Answers "of all that was acknowledged before this time, what lies furthest along the log?".
pub struct Frontier<'a> {
    /// By the time of acknowledgement, with the furthest so far.
    steps: Vec<(u64, usize, &'a str)>,
}

impl<'a> Frontier<'a> {
    /// From the time of each acknowledgement, a position, and a name for messages.
    pub fn new(acknowledged: impl Iterator<Item = (u64, usize, &'a str)>) -> Self {
        let mut steps: Vec<_> = acknowledged.collect();
        steps.sort_unstable();
        for index in 1..steps.len() {
            let (_, position, name) = steps[index - 1];
            if position > steps[index].1 {
                (steps[index].1, steps[index].2) = (position, name);
            }
        }
        Self { steps }
    }

    /// Something that was acknowledged before `time_us`, and yet lies past `position`.
    pub fn past(&self, position: usize, time_us: u64) -> Option<&'a str> {
        self.at_or_past(position + 1, time_us)
    }

    pub fn at_or_past(&self, position: usize, time_us: u64) -> Option<&'a str> {
        let before = self.steps.partition_point(|&(end_us, ..)| end_us < time_us);
        self.steps[..before].last().filter(|&&(_, furthest, _)| furthest >= position).map(|&(.., name)| name)
    }
}

/// The request that made each commit, where there is one.
pub struct Matched<'a> {
    pub requests: Vec<Option<&'a Record>>,
    pub acknowledged: Frontier<'a>,
}

/// `requests` are the calls that add a commit to main, by their unique messages.
pub fn check<'a>(log: &[&'a Logged], requests: &[(&'a str, &'a Record)], violations: &mut Vec<String>) -> Matched<'a> {
    let by_message: HashMap<_, _> = requests.iter().copied().collect();
    let mut positions = HashMap::new();
    for (position, Logged { id, message }) in log.iter().enumerate() {
        if positions.insert(message.as_str(), position).is_some() {
            violations.push(format!("{message} is in the log twice"));
        }
        match by_message.get(message.as_str()) {
            None => violations.push(format!("{message} ({id}) is in the log, and nobody asked for it")),
            Some(request) if request.outcome.certainty() == Certainty::Failed => {
                violations.push(format!("{message} ({}) failed for certain, and is in the log", request.when()));
            }
            Some(_) => {}
        }
    }
    let mut acknowledged = Vec::new();
    for &(message, request) in requests {
        let Some(id) = request.outcome.ok() else { continue };
        match positions.get(message) {
            Some(&position) if log[position].id == id => acknowledged.push((request.end_us, position, message)),
            _ => violations.push(format!("{message} ({}) was acknowledged as {id}, which is lost", request.when())),
        }
    }
    let acknowledged = Frontier::new(acknowledged.into_iter());
    let requests: Vec<_> = log.iter().map(|commit| by_message.get(commit.message.as_str()).copied()).collect();
    for (position, request) in requests.iter().enumerate() {
        if let Some(earlier) = request.and_then(|request| acknowledged.past(position, request.start_us)) {
            let message = &log[position].message;
            violations.push(format!("{earlier} was acknowledged before {message} began, and follows it in the log"));
        }
    }
    Matched { requests, acknowledged }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::Outcome;

    /// Of the commits `a` and `b`, one after the other, and `c`, which overlaps both and ends so.
    fn violations(log: &[&str], c: Outcome) -> Vec<String> {
        let requests = [("a", 1..2, ok("A")), ("b", 3..4, ok("B")), ("c", 0..5, c)]
            .map(|(message, time, outcome)| (message, at(time, commit("main", message), outcome)));
        let log: Vec<_> = log.iter().map(|message| logged(message)).collect();
        let mut violations = Vec::new();
        check(
            &log.iter().collect::<Vec<_>>(),
            &requests.each_ref().map(|(name, record)| (*name, record)),
            &mut violations,
        );
        violations
    }

    #[test]
    fn an_unknown_commit_may_be_anywhere_or_nowhere() {
        for log in [&["a", "b"][..], &["c", "a", "b"], &["a", "b", "c"]] {
            assert_accepts(violations(log, unknown()));
        }
    }

    #[test]
    fn an_acknowledged_commit_is_there_once_under_its_id() {
        assert_rejects(violations(&["a", "b"], ok("C")), "is lost");
        assert_rejects(violations(&["a", "b", "c"], ok("another id")), "is lost");
        assert_rejects(violations(&["a", "c", "b", "c"], unknown()), "twice");
    }

    #[test]
    fn nothing_else_is_there() {
        assert_rejects(violations(&["a", "b", "c"], Outcome::Refused), "failed for certain");
        assert_rejects(violations(&["a", "b", "x"], unknown()), "nobody asked");
    }

    #[test]
    fn the_order_follows_real_time() {
        assert_rejects(violations(&["b", "a"], unknown()), "a was acknowledged before b began");
    }

    #[test]
    fn the_frontier_is_the_furthest_and_not_the_latest() {
        let frontier = Frontier::new([(1, 9, "far"), (2, 3, "near")].into_iter());
        assert_eq!(frontier.past(5, 3), Some("far"));
        assert_eq!(frontier.past(9, 3), None);
        assert_eq!(frontier.past(0, 1), None);
    }
}
