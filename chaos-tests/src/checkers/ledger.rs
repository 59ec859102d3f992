//! The ledger: keys that are written once and never removed, so each has a position, the commit that added it.

use std::collections::HashMap;

use serde::Deserialize;

use super::log::{self, Frontier, Logged};
use crate::history::{Call, Certainty, Outcome, Record, etag};

/// The position of a key that no commit holds.
const UNCOMMITTED: usize = usize::MAX;

pub struct Final {
    /// Main's first-parent log, oldest first, without the repository's first commit.
    pub commits: Vec<Commit>,
    pub objects: Vec<Object>,
}

pub struct Commit {
    pub logged: Logged,
    /// From the commit before.
    pub changes: Vec<Change>,
}

#[derive(Deserialize)]
pub struct Change {
    path: String,
    r#type: String,
}

#[derive(Deserialize)]
pub struct Object {
    path: String,
    checksum: String,
}

struct Write<'a> {
    path: &'a str,
    value: &'a str,
    record: &'a Record,
}

fn writes<'a>(records: &[&'a Record]) -> impl Iterator<Item = Write<'a>> {
    records.iter().filter_map(|&record| match &record.call {
        Call::Put { path, value, .. } => Some(Write { path, value, record }),
        _ => None,
    })
}

fn by_path<'a>(records: &[&'a Record]) -> HashMap<&'a str, Write<'a>> {
    writes(records).map(|write| (write.path, write)).collect()
}

/// What the history alone can show, even if the cluster never recovers.
pub fn check_history(records: &[&Record]) -> Vec<String> {
    let (writes, mut violations) = (by_path(records), Vec::new());
    for record in records {
        match (&record.call, record.outcome.found()) {
            (Call::Put { path, .. }, _) if record.outcome == Outcome::Refused => {
                violations.push(format!("the only write of {path} ({}) found it there: applied twice", record.when()));
            }
            (Call::Get { path, .. }, Some(found)) => {
                let write = writes.get(path.as_str());
                let is_due =
                    |write: &Write| write.record.outcome.ok().is_some() && write.record.end_us < record.start_us;
                if found.is_none() && write.is_some_and(is_due) {
                    violations.push(format!("{path} was acknowledged, and a later read ({}) missed it", record.when()));
                } else if found.is_some() && found != write.map(|write| write.value) {
                    violations.push(format!("a read of {path} ({}) found a wrong value: {found:?}", record.when()));
                }
            }
            _ => {}
        }
    }
    violations
}

pub fn check_final(records: &[&Record], end: &Final) -> Vec<String> {
    let mut violations = Vec::new();
    check_listing(records, end, &mut violations);
    check_commits(records, end, &mut violations);
    violations
}

fn check_listing(records: &[&Record], end: &Final, violations: &mut Vec<String>) {
    let (attempts, mut listed) = (by_path(records), HashMap::new());
    for Object { path, checksum } in &end.objects {
        if listed.insert(path.as_str(), checksum).is_some() {
            violations.push(format!("{path} is listed twice"));
        }
        match attempts.get(path.as_str()) {
            None => violations.push(format!("{path} is listed, and nobody wrote it")),
            Some(Write { record, .. }) if record.outcome.certainty() == Certainty::Failed => {
                violations.push(format!("the write of {path} ({}) failed for certain, and is listed", record.when()));
            }
            Some(write) if etag(write.value) != *checksum => violations.push(format!("{path} has a wrong checksum")),
            Some(_) => {}
        }
    }
    for Write { path, record, .. } in writes(records) {
        if record.outcome.ok().is_some() && !listed.contains_key(path) {
            violations.push(format!("the write of {path} ({}) was acknowledged, and is lost", record.when()));
        }
    }
    for Change { path, .. } in end.commits.iter().flat_map(|commit| &commit.changes) {
        if !listed.contains_key(path.as_str()) {
            violations.push(format!("{path} was committed, and is not listed"));
        }
    }
}

fn check_commits(records: &[&Record], end: &Final, violations: &mut Vec<String>) {
    let requests = records.iter().filter_map(|&record| match &record.call {
        Call::Commit { message, .. } => Some((message.as_str(), record)),
        _ => None,
    });
    let log: Vec<_> = end.commits.iter().map(|commit| &commit.logged).collect();
    let requests = log::check(&log, &requests.collect::<Vec<_>>(), violations).requests;

    let (attempts, mut positions) = (by_path(records), HashMap::new());
    for (position, (Commit { logged, changes }, request)) in end.commits.iter().zip(&requests).enumerate() {
        let answered_us = request.filter(|request| request.outcome.ok().is_some()).map(|request| request.end_us);
        for Change { path, r#type } in changes {
            if r#type != "added" {
                violations.push(format!("the commit {} has {type} {path}", logged.message));
                continue;
            }
            positions.entry(path.as_str()).or_insert(position);
            let written_us = attempts.get(path.as_str()).map(|write| write.record.start_us);
            if answered_us.zip(written_us).is_some_and(|(answered_us, written_us)| answered_us < written_us) {
                violations.push(format!("the commit {} holds {path}, which was written after it", logged.message));
            }
        }
    }

    let acknowledged = writes(records).filter(|write| write.record.outcome.ok().is_some());
    let position = |path| positions.get(path).copied().unwrap_or(UNCOMMITTED);
    let frontier = Frontier::new(acknowledged.map(|write| (write.record.end_us, position(write.path), write.path)));
    for (position, request) in requests.iter().enumerate() {
        if let Some(request) = request
            && let Some(path) = frontier.past(position, request.start_us)
        {
            let (message, when) = (&log[position].message, request.when());
            violations.push(format!("the commit {message} ({when}) lacks {path}, acknowledged before it began"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::Condition;

    fn write(path: &str) -> Call {
        put("main", path, path, Condition::IfAbsent)
    }

    /// `early` is acknowledged before the commit `c` begins, `during` overlaps it, and `late` begins after it.
    fn history() -> Vec<Record> {
        vec![
            at(1..2, write("early"), done()),
            at(1..2, write("maybe"), unknown()),
            at(1..2, write("unsent"), Outcome::NotSent),
            at(3..6, commit("main", "c"), ok("C")),
            at(2..4, write("during"), done()),
            at(7..8, write("late"), done()),
            at(7..9, commit("main", "d"), unknown()),
        ]
    }

    /// A change is a path, after `-` if it is a removal.
    fn end(commits: &[(&str, &[&str])], listed: &[&str]) -> Final {
        let change = |text: &&str| match text.strip_prefix('-') {
            Some(path) => Change { path: path.into(), r#type: "removed".into() },
            None => Change { path: text.to_string(), r#type: "added".into() },
        };
        let commit = |(message, changes): &(&str, &[&str])| Commit {
            logged: logged(message),
            changes: changes.iter().map(change).collect(),
        };
        let objects = listed.iter().map(|path| Object { path: path.to_string(), checksum: etag(path) }).collect();
        Final { commits: commits.iter().map(commit).collect(), objects }
    }

    fn violations(end: Final) -> Vec<String> {
        check_final(&history().iter().collect::<Vec<_>>(), &end)
    }

    const ALL: &[&str] = &["early", "during", "late"];
    const C: (&str, &[&str]) = ("c", &["early"]);

    #[test]
    fn concurrent_and_unknown_writes_may_fall_on_either_side() {
        assert_accepts(violations(end(&[C], ALL)));
        assert_accepts(violations(end(&[("c", &["early", "during"])], ALL)));
        assert_accepts(violations(end(&[C, ("d", &["during", "maybe"])], &["early", "during", "late", "maybe"])));
    }

    #[test]
    fn the_listing_is_what_was_written() {
        assert_rejects(violations(end(&[C], &["early", "during"])), "late (0.000–0.000 s, gateway-0) was acknowledged");
        assert_rejects(violations(end(&[C], &[ALL, &["unsent"]].concat())), "failed for certain");
        assert_rejects(violations(end(&[C], &[ALL, &["stranger"]].concat())), "nobody wrote it");
        assert_rejects(violations(end(&[C], &[ALL, &["late"]].concat())), "listed twice");
        assert_rejects(violations(end(&[("c", &["early", "maybe"])], ALL)), "committed, and is not listed");
        let mut rotten = end(&[C], ALL);
        rotten.objects[0].checksum = etag("other");
        assert_rejects(violations(rotten), "wrong checksum");
    }

    #[test]
    fn a_commit_holds_what_came_before_it_and_nothing_from_after() {
        assert_rejects(violations(end(&[("c", &[])], ALL)), "lacks early");
        assert_rejects(violations(end(&[("c", &[]), ("d", &["early", "during"])], ALL)), "lacks early");
        assert_rejects(violations(end(&[C, ("d", &[])], ALL)), "lacks during");
        assert_rejects(violations(end(&[("c", &["early", "late"])], ALL)), "written after it");
    }

    #[test]
    fn commits_and_their_keys_stay() {
        assert_rejects(violations(end(&[], ALL)), "acknowledged as C, which is lost");
        assert_rejects(violations(end(&[C, ("d", &["during", "-early"])], ALL)), "has removed early");
    }

    #[test]
    fn the_history_shows_duplicates_and_bad_reads() {
        let with = |record| check_history(&history().iter().chain([&record]).collect::<Vec<_>>());
        assert_accepts(with(at(3..4, get("main", "early"), ok("early"))));
        assert_accepts(with(at(3..5, get("main", "during"), Outcome::Absent)));
        assert_accepts(with(at(3..4, get("main", "maybe"), Outcome::Absent)));
        assert_rejects(with(at(3..4, get("main", "early"), Outcome::Absent)), "missed it");
        assert_rejects(with(at(3..4, get("main", "early"), ok(""))), "wrong value");
        assert_rejects(with(at(3..4, write("new"), Outcome::Refused)), "applied twice");
    }
}
