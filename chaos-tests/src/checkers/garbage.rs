//! The garbage: every object that a ref holds can be read, and after a quiet run the store has no other file.

use std::collections::{BTreeSet, HashSet};

use md5::{Digest, Md5};

use super::collections::Run;
use crate::history::{Call, Certainty, Derivation, Outcome, Record, etag};

/// An object's bytes, which prove themselves whole wherever it is copied or moved to.
pub fn content(name: &str) -> String {
    format!("{name}.{}", etag(name))
}

fn is_whole(value: &str) -> bool {
    value.split_once('.').is_some_and(|(name, _)| content(name) == value)
}

/// An object in a branch, a branch's head commit or a tag.
#[derive(Debug, Clone, PartialEq)]
pub struct Held {
    pub reference: String,
    pub path: String,
    /// Relative to the namespace.
    pub address: String,
    pub checksum: String,
    /// The status and body of a read.
    pub read: (u16, String),
}

pub struct Final {
    /// The names of all branches and tags.
    pub refs: Vec<String>,
    pub held: Vec<Held>,
    /// The addresses in the store.
    pub files: BTreeSet<String>,
    /// Those before the quiet one.
    pub runs: Vec<Run>,
}

/// Clients read only main, and branches and tags that they have made and not yet begun to delete.
pub fn check_history(records: &[&Record]) -> Vec<String> {
    let written = records.iter().filter_map(|record| match &record.call {
        Call::Put { value, .. } | Call::PutPart { value, .. } if record.outcome.certainty() != Certainty::Failed => {
            Some(value)
        }
        _ => None,
    });
    let written: HashSet<_> = written.collect();
    let judge = |record: &&Record| {
        let (reference, path) = match &record.call {
            Call::Get { reference, path } | Call::Copy { source: reference, from: path, .. } => (reference, path),
            _ => return None,
        };
        let flaw = match (&record.call, &record.outcome) {
            (_, Outcome::Unexpected(answer)) if answer.starts_with("410") => format!("is gone: {answer}"),
            (Call::Get { .. }, Outcome::Ok(value)) if !written.contains(value) => {
                format!("holds {value:?}, which nobody wrote")
            }
            _ => return None,
        };
        Some(format!("{path} at {reference} ({}) {flaw}", record.when()))
    };
    records.iter().filter_map(judge).collect()
}

/// Whether the bytes are those that the entry was made for, by one request or as one part.
fn matches_checksum(value: &str, checksum: &str) -> bool {
    checksum == etag(value) || checksum == format!("{}-1", hex::encode(Md5::digest(Md5::digest(value))))
}

pub fn check_final(records: &[&Record], end: &Final) -> Vec<String> {
    let mut violations = Vec::new();
    for Held { reference, path, address, checksum, read: (status, value) } in &end.held {
        if !end.files.contains(address) {
            violations.push(format!("{path} at {reference} has lost its file, {address}"));
        } else if *status != 200 || !is_whole(value) || !matches_checksum(value, checksum) {
            violations
                .push(format!("{path} at {reference}, whose checksum is {checksum}, reads as {status}: {value:?}"));
        }
    }
    for record in records.iter().filter(|record| record.outcome == Outcome::Expired) {
        if let Call::Derive { how: Derivation::Branch | Derivation::Tag, name, commit } = &record.call
            && end.refs.contains(name)
        {
            violations.push(format!("{name} was refused ({}) since {commit} had expired, and exists", record.when()));
        }
    }
    let reached: HashSet<_> = end.held.iter().map(|held| &held.address).collect();
    let garbage = end.files.iter().filter(|file| !reached.contains(file));
    violations.extend(garbage.map(|file| format!("no ref holds {file}, and a quiet run has left it")));
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::{Condition, MAIN};

    #[test]
    fn a_read_finds_what_was_written_and_never_that_it_is_gone() {
        let judge = |write: Outcome, call, outcome| {
            check_history(&[&at(0..1, put(MAIN, "a", "v", Condition::Always), write), &at(2..3, call, outcome)])
        };
        let gone = || Outcome::Unexpected("410: the object's data is gone".into());
        let copy = || Call::Copy { source: MAIN.into(), from: "a".into(), to: "b".into() };
        assert_accepts(judge(unknown(), get("t", "b"), ok("v")));
        assert_accepts(judge(done(), get("t", "b"), Outcome::Absent));
        assert_accepts(judge(done(), copy(), done()));
        assert_rejects(judge(done(), get("t", "b"), gone()), "is gone");
        assert_rejects(judge(done(), copy(), gone()), "is gone");
        assert_rejects(judge(done(), get("t", "b"), ok("")), "nobody wrote");
        assert_rejects(judge(Outcome::NotSent, get("t", "b"), ok("v")), "nobody wrote");
    }

    /// Main holds one object and the tag `t` was refused, before `spoil`.
    fn judge(spoil: impl FnOnce(&mut Final)) -> Vec<String> {
        let tag = Call::Derive { how: Derivation::Tag, name: "t".into(), commit: "C".into() };
        let (address, checksum, read) = ("data/1".to_owned(), etag(&content("v")), (200, content("v")));
        let files = [address.clone()].into();
        let held = vec![Held { reference: MAIN.into(), path: "a".into(), address, checksum, read }];
        let mut end = Final { refs: vec![MAIN.into()], held, files, runs: Vec::new() };
        spoil(&mut end);
        check_final(&[&at(0..1, tag, Outcome::Expired)], &end)
    }

    #[test]
    fn the_files_are_exactly_those_that_refs_hold() {
        assert_accepts(judge(|_| {}));
        assert_rejects(judge(|end| end.files.clear()), "has lost its file");
        assert_rejects(judge(|end| _ = end.files.insert("data/2".into())), "no ref holds data/2");
        assert_rejects(judge(|end| end.refs.push("t".into())), "had expired, and exists");
    }

    #[test]
    fn each_has_its_own_bytes() {
        assert_rejects(judge(|end| end.held[0].read.0 = 410), "reads as 410");
        assert_rejects(judge(|end| end.held[0].read.1 = content("w")), "reads as 200");
        let torn = |end: &mut Final| (end.held[0].checksum, end.held[0].read.1) = (etag("v."), "v.".into());
        assert_rejects(judge(torn), "reads as 200");
    }
}
