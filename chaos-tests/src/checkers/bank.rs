//! The bank: main is a chain of transfers, each of which began from exactly the commit before it.

use std::collections::HashMap;
use std::fmt;

use super::log::{self, Logged};
use crate::history::{Call, Record};

pub const ACCOUNTS: [&str; 2] = ["checking", "savings"];
pub const TOTAL: i64 = 1000;
/// The transfer that the accounts begin with, and the message of its commit.
pub const OPENING: &str = "opening";

/// The content of a file.
pub struct Account<'a> {
    pub balance: i64,
    /// The name of the transfer that wrote it, which is also its branch and its merge's message.
    pub transfer: &'a str,
}

impl<'a> Account<'a> {
    pub fn parse(file: &'a str) -> Option<Self> {
        let (balance, transfer) = file.split_once(' ')?;
        Some(Self { balance: balance.parse().ok()?, transfer })
    }
}

impl fmt::Display for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.balance, self.transfer)
    }
}

pub struct Commit {
    pub logged: Logged,
    pub files: [String; 2],
}

type Files<'a> = [Option<&'a str>; 2];

fn is_balanced(files: [&str; 2]) -> bool {
    matches!(files.map(Account::parse), [Some(a), Some(b)] if a.balance + b.balance == TOTAL && a.transfer == b.transfer)
}

fn account(path: &str) -> usize {
    usize::from(path == ACCOUNTS[1])
}

/// What the history alone can show: whoever read both files at a commit, or on a new branch, saw a balance.
pub fn check_history(records: &[&Record]) -> Vec<String> {
    let (mut seen, mut violations) = (HashMap::<&str, Files>::new(), Vec::new());
    for record in records {
        let (Call::Get { reference, path }, Some(found)) = (&record.call, record.outcome.found()) else { continue };
        let (files, when) = (seen.entry(reference).or_default(), record.when());
        let before = std::mem::replace(&mut files[account(path)], found);
        match *files {
            _ if found.and_then(Account::parse).is_none() => {
                violations.push(format!("a read of {path} at {reference} ({when}) found no account: {found:?}"));
            }
            _ if before.is_some() && before != found => {
                violations.push(format!("{path} at {reference} changed from {before:?} to {found:?} ({when})"));
            }
            [Some(a), Some(b)] if !is_balanced([a, b]) => {
                violations.push(format!("a reader of {reference} ({when}) saw no balance: {a:?} and {b:?}"));
            }
            _ => {}
        }
    }
    violations
}

/// `commits` is main's first-parent log, oldest first, from the opening on.
pub fn check_final(records: &[&Record], commits: &[Commit]) -> Vec<String> {
    let mut violations = Vec::new();
    for Commit { logged, files: [a, b] } in commits {
        if !is_balanced([a, b]) {
            violations.push(format!("the commit {} ({}) is not balanced: {a:?} and {b:?}", logged.message, logged.id));
        }
    }
    // The opening is repeated until it is acknowledged, so there may be several.
    let openings = commits.iter().take_while(|commit| commit.logged.message == OPENING).count();
    let Some(opening) = openings.checked_sub(1) else {
        violations.push("the log does not begin with the opening".to_owned());
        return violations;
    };
    let chain = &commits[opening..];

    let (mut read, mut written) = (HashMap::<&str, Files>::new(), HashMap::<&str, Files>::new());
    let mut merges = Vec::new();
    for &record in records {
        match (&record.call, record.outcome.ok()) {
            (Call::Get { reference, path }, Some(file)) => {
                read.entry(reference).or_default()[account(path)] = Some(file)
            }
            (Call::Put { branch, path, value, .. }, _) => {
                written.entry(branch).or_default()[account(path)] = Some(value)
            }
            (Call::Merge { branch }, _) => merges.push((branch.as_str(), record)),
            _ => {}
        }
    }
    let log: Vec<_> = chain[1..].iter().map(|commit| &commit.logged).collect();
    let merged = log::check(&log, &merges, &mut violations).acknowledged;

    let holds =
        |commit: &Commit, files: Option<&Files>| files == Some(&commit.files.each_ref().map(|file| Some(&**file)));
    for (parent, commit) in chain.iter().zip(&chain[1..]) {
        let transfer = commit.logged.message.as_str();
        if !holds(commit, written.get(transfer)) {
            violations.push(format!("the commit {transfer} holds {:?}, not what its teller wrote", commit.files));
        }
        if !holds(parent, read.get(transfer)) {
            let (seen, files) = (read.get(transfer), &parent.files);
            violations.push(format!("{transfer} was made from {seen:?}, and merged over {files:?}: a lost update"));
        }
    }

    // A new branch and a read of the head each name a commit that was main's head meanwhile.
    let merges_in: HashMap<_, _> = commits
        .iter()
        .enumerate()
        .map(|(index, commit)| (&*commit.logged.id, (index.saturating_sub(opening), commit)))
        .collect();
    let heads = records.iter().filter(|record| matches!(record.call, Call::ReadHead | Call::CreateBranch { .. }));
    let mut seen = Vec::new();
    for (record, head) in heads.filter_map(|record| Some((record, record.outcome.ok()?))) {
        let Some(&(count, commit)) = merges_in.get(head) else {
            violations.push(format!("main was at {head} ({}), which is not in its log", record.when()));
            continue;
        };
        seen.push((record, count, head));
        if let Some(merge) = merged.at_or_past(count, record.start_us) {
            violations.push(format!("a stale head ({}) lacks {merge}, acknowledged before the read", record.when()));
        }
        let reference = if let Call::CreateBranch { branch } = &record.call { branch } else { head };
        let mut files = read.get(reference).into_iter().flatten().zip(&commit.files);
        if files.any(|(seen, file)| seen.is_some_and(|seen| seen != file)) {
            violations.push(format!("{reference} was read as {:?}, and holds {:?}", read[reference], commit.files));
        }
    }
    let earlier = log::Frontier::new(seen.iter().map(|&(record, count, head)| (record.end_us, count, head)));
    for &(record, count, head) in &seen {
        if let Some(newer) = earlier.past(count, record.start_us) {
            violations.push(format!("main went back from {newer} to {head} ({})", record.when()));
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::{Condition, Outcome};

    const OPENED: [&str; 2] = ["500 opening", "500 opening"];
    const AFTER_T: [&str; 2] = ["490 t", "510 t"];
    const AFTER_U: [&str; 2] = ["495 u", "505 u"];

    fn transfer(start: u64, name: &str, from: (&str, [&str; 2]), to: [&str; 2], merge: Outcome) -> Vec<Record> {
        let time = start..start + 1;
        let mut records = vec![at(time.clone(), Call::CreateBranch { branch: name.into() }, ok(from.0))];
        for (index, path) in ACCOUNTS.into_iter().enumerate() {
            records.push(at(time.clone(), get(name, path), ok(from.1[index])));
            records.push(at(time.clone(), put(name, path, to[index], Condition::Always), done()));
        }
        records.push(at(start + 2..start + 3, Call::Merge { branch: name.into() }, merge));
        records
    }

    fn t(merge: Outcome) -> Vec<Record> {
        transfer(0, "t", ("OPENING", OPENED), AFTER_T, merge)
    }

    /// It races with `t`.
    fn u(merge: Outcome) -> Vec<Record> {
        transfer(0, "u", ("OPENING", OPENED), AFTER_U, merge)
    }

    fn violations(records: &[Vec<Record>], log: &[(&str, [&str; 2])]) -> Vec<String> {
        let commit =
            |(message, files): &(&str, [&str; 2])| Commit { logged: logged(message), files: files.map(Into::into) };
        let commits: Vec<_> = [(OPENING, OPENED)].iter().chain(log).map(commit).collect();
        let records: Vec<_> = records.iter().flatten().collect();
        [check_history(&records), check_final(&records, &commits)].concat()
    }

    fn head(time: std::ops::Range<u64>, id: &str) -> Vec<Record> {
        vec![at(time, Call::ReadHead, ok(id))]
    }

    #[test]
    fn a_chain_of_transfers_is_accepted() {
        let next = transfer(10, "u", ("T", AFTER_T), AFTER_U, ok("U"));
        assert_accepts(violations(&[t(ok("T")), next, head(2..9, "OPENING")], &[("t", AFTER_T), ("u", AFTER_U)]));
        assert_accepts(violations(&[t(ok("T")), u(Outcome::Refused)], &[("t", AFTER_T)]));
        assert_accepts(violations(&[t(unknown()), u(unknown())], &[("u", AFTER_U)]));
    }

    #[test]
    fn two_transfers_from_one_commit_cannot_both_land() {
        assert_rejects(violations(&[t(ok("T")), u(ok("U"))], &[("t", AFTER_T), ("u", AFTER_U)]), "lost update");
        assert_rejects(violations(&[t(ok("T")), u(ok("U"))], &[("u", AFTER_U)]), "is lost");
        assert_rejects(violations(&[u(Outcome::Refused)], &[("u", AFTER_U)]), "failed for certain");
    }

    #[test]
    fn a_commit_is_all_of_its_transfer() {
        assert_rejects(violations(&[t(ok("T"))], &[("t", [AFTER_T[0], OPENED[1]])]), "not balanced");
        assert_rejects(violations(&[t(ok("T"))], &[("t", OPENED)]), "not what its teller wrote");
    }

    #[test]
    fn the_head_is_never_stale_or_off_the_log() {
        let log = [("t", AFTER_T)];
        assert_rejects(violations(&[t(ok("T")), head(4..5, "OPENING")], &log), "stale head");
        assert_rejects(violations(&[t(unknown()), head(4..5, "T"), head(6..7, "OPENING")], &log), "went back");
        assert_rejects(violations(&[t(unknown()), head(4..5, "T")], &[]), "not in its log");
    }

    #[test]
    fn readers_see_what_a_commit_holds() {
        let reading = |outcomes: Vec<Outcome>| {
            let reads = outcomes.into_iter().zip(ACCOUNTS.iter().cycle());
            let reads = reads.map(|(outcome, path)| at(6..7, get("T", path), outcome)).collect();
            violations(&[t(ok("T")), head(4..5, "T"), reads], &[("t", AFTER_T)])
        };
        assert_accepts(reading(vec![ok("490 t"), unknown(), unknown(), ok("510 t")]));
        assert_rejects(reading(vec![ok("490 t"), ok("500 opening")]), "saw no balance");
        assert_rejects(reading(vec![Outcome::Absent]), "found no account");
        assert_rejects(reading(vec![ok("1 x"), unknown(), ok("490 t")]), "changed from");
        assert_rejects(reading(OPENED.map(ok).into()), "was read as");
    }
}
