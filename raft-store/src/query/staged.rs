//! Reads through a branch's generations, where the newest change to a path wins.

use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{Branch, Change, Generation, KeyRange, ReadSealed, Staged};

use crate::keys;
use crate::records::{Budget, Records, Result, decode, refusal, required, text};

pub fn newest(records: &impl Records, repository: u64, branch: &Branch, path: &str) -> io::Result<Option<Change>> {
    for generation in branch.generations().filter(|generation| generation.writes > 0) {
        if let Some(change) = records.get::<Change>(&keys::staged(repository, generation.number).key(path))? {
            return Ok(Some(Change { path: path.to_owned(), entry: change.entry }));
        }
    }
    Ok(None)
}

pub fn sealed(records: &impl Records, query: ReadSealed) -> Result<Staged> {
    let branch = records.branch(query.repository, &query.branch)?;
    // A Land may have dropped these generations, which would then read as empty.
    if branch.version != query.version {
        return Err(refusal(Reason::Stale, branch.name));
    }
    let generations = branch.sealed.iter().rev().filter(|generation| generation.number <= query.through);
    Ok(merged(records, query.repository, generations, &required(query.range, "range")?, query.limit)?)
}

pub fn merged<'a>(
    records: &impl Records,
    repository: u64,
    newest_first: impl Iterator<Item = &'a Generation>,
    paths: &KeyRange,
    limit: u32,
) -> io::Result<Staged> {
    let mut layers = Vec::new();
    for generation in newest_first.filter(|generation| generation.writes > 0) {
        let table = keys::staged(repository, generation.number);
        let scan = records.scan(table.range(paths));
        let mut rest = scan.map(move |record| record.and_then(|(key, value)| Ok((text(table.suffix(&key))?, value))));
        layers.push((rest.next().transpose()?, rest));
    }
    let (mut changes, mut budget) = (Vec::new(), Budget::new(limit));
    // Of equal paths, `min_by_key` gives the first, which is the newest.
    while let Some((path, value)) = layers.iter().filter_map(|(next, _)| next.as_ref()).min_by_key(|(path, _)| path) {
        let path = path.clone();
        if !budget.admit(path.len() + value.len()) {
            return Ok(Staged { changes, resume: Some(path.into()) });
        }
        let entry = decode::<Change>(value)?.entry;
        for (next, rest) in &mut layers {
            if next.as_ref().is_some_and(|(other, _)| *other == path) {
                *next = rest.next().transpose()?;
            }
        }
        changes.push(Change { path, entry });
    }
    Ok(Staged { changes, resume: None })
}
