//! A few dozen neighbouring entries, each written as its difference from the one before.
//!
//! ```text
//! block:  count of records | sum of their sizes | records
//! record: key's head | key's tail | key's middle | common part | own part
//! ```
//!
//! Head and tail are how many bytes a key shares with the start and the end of the key before it. Before the first
//! comes the block's last key, under which its range holds it. A common part starts with one more than its length,
//! or is a lone 0 if it is the previous record's.
//!
//! Blocks end where their keys say so, as files do. So two versions of a range share nearly all of their blocks, and
//! a diff compares those, and an edit copies them, without decoding.

use std::ops::Range;

use crate::encoding::{Reader, common_head, common_tail, put_bytes, put_number};
use crate::record::Record;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Block<'a> {
    pub last: &'a [u8],
    pub bytes: &'a [u8],
}

/// One record, with its parts as places in the block.
struct Step<'a> {
    head: usize,
    tail: usize,
    middle: &'a [u8],
    common: Option<Range<usize>>,
    own: Range<usize>,
}

impl<'a> Block<'a> {
    /// Its count of entries, their size, and where the first record starts.
    fn header(self) -> Option<(u64, u64, usize)> {
        let mut rest = Reader(self.bytes);
        Some((rest.number()?, rest.number()?, self.bytes.len() - rest.0.len()))
    }

    pub fn totals(self) -> (u64, u64) {
        self.header().map_or((0, 0), |(objects, bytes, _)| (objects, bytes))
    }

    #[inline]
    fn step(self, at: usize) -> Option<Step<'a>> {
        let mut rest = Reader(self.bytes.get(at..)?);
        let part = |rest: &mut Reader<'_>, length| {
            let start = self.bytes.len() - rest.0.len();
            rest.take(length).map(|_| start..start + length)
        };
        let (head, tail, middle) = (rest.length()?, rest.length()?, rest.bytes()?);
        let common = match rest.length()?.checked_sub(1) {
            Some(length) => Some(part(&mut rest, length)?),
            None => None,
        };
        let length = rest.length()?;
        Some(Step { head, tail, middle, common, own: part(&mut rest, length)? })
    }

    /// Whether a [`Position`] can walk it from end to end.
    pub fn is_well_formed(self) -> bool {
        let walk = || {
            let ((count, _, mut at), mut key_bytes) = (self.header()?, self.last.len());
            for _ in 0..count {
                let step = self.step(at)?;
                let shared = step.head.checked_add(step.tail).filter(|&shared| shared <= key_bytes)?;
                (key_bytes, at) = (shared + step.middle.len(), step.own.end);
            }
            Some(count > 0 && at == self.bytes.len())
        };
        walk() == Some(true)
    }
}

/// A record in a well-formed block, which every method must be given.
#[derive(Default)]
pub struct Position {
    key: Vec<u8>,
    common: Range<usize>,
    own: Range<usize>,
    is_first: bool,
}

impl Position {
    pub fn start(&mut self, block: Block<'_>) {
        let at = block.header().map_or(0, |(_, _, at)| at);
        block.last.clone_into(&mut self.key);
        (self.common, self.own) = (0..0, at..at);
        self.advance(block);
        self.is_first = true;
    }

    /// Returns false at the last record, where it stays.
    #[inline]
    pub fn advance(&mut self, block: Block<'_>) -> bool {
        let Some(Step { head, tail, middle, common, own }) = block.step(self.own.end) else { return false };
        let (old, new) = (self.key.len(), head + middle.len() + tail);
        if new != old {
            self.key.resize(new.max(old), 0);
            self.key.copy_within(old - tail..old, new - tail);
            self.key.truncate(new);
        }
        self.key[head..new - tail].copy_from_slice(middle);
        if let Some(common) = common {
            self.common = common;
        }
        (self.own, self.is_first) = (own, false);
        true
    }

    /// Passes the records below `key`, and returns false if that is all of them.
    pub fn seek(&mut self, block: Block<'_>, key: &[u8]) -> bool {
        while self.key.as_slice() < key {
            if !self.advance(block) {
                return false;
            }
        }
        true
    }

    pub fn is_first(&self) -> bool {
        self.is_first
    }

    #[inline]
    pub fn record<'a>(&'a self, block: Block<'a>) -> Record<'a> {
        Record { key: &self.key, common: &block.bytes[self.common.clone()], own: &block.bytes[self.own.clone()] }
    }
}

/// A block that is still taking records, in order.
#[derive(Default)]
pub struct BlockDraft {
    count: usize,
    sizes: u64,
    /// It can be written only once the last key is known.
    first: Vec<u8>,
    last: Vec<u8>,
    common: Vec<u8>,
    /// All that follows the first key.
    rest: Vec<u8>,
    finished: Vec<u8>,
}

fn put_key(out: &mut Vec<u8>, before: &[u8], key: &[u8]) {
    let head = common_head(before, key);
    let tail = common_tail(&before[head..], &key[head..]);
    put_number(out, head as u64);
    put_number(out, tail as u64);
    put_bytes(out, &key[head..key.len() - tail]);
}

impl BlockDraft {
    pub fn push(&mut self, record: Record<'_>) {
        match self.count {
            0 => record.key.clone_into(&mut self.first),
            _ => put_key(&mut self.rest, &self.last, record.key),
        }
        record.key.clone_into(&mut self.last);
        if self.count > 0 && self.common == record.common {
            put_number(&mut self.rest, 0);
        } else {
            put_number(&mut self.rest, record.common.len() as u64 + 1);
            self.rest.extend_from_slice(record.common);
            record.common.clone_into(&mut self.common);
        }
        put_bytes(&mut self.rest, record.own);
        self.count += 1;
        self.sizes = self.sizes.saturating_add(record.size().unwrap_or(0));
    }

    pub fn items(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.rest.len()
    }

    /// Leaves the draft empty.
    pub fn finish(&mut self) -> Block<'_> {
        self.finished.clear();
        put_number(&mut self.finished, std::mem::take(&mut self.count) as u64);
        put_number(&mut self.finished, std::mem::take(&mut self.sizes));
        put_key(&mut self.finished, &self.last, &self.first);
        self.finished.append(&mut self.rest);
        Block { last: &self.last, bytes: &self.finished }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn records_are_read_back_however_their_keys_overlap(items in btree_map("[ab]{0,12}", ("c?", "[de]{1,3}"), 1..40)) {
            let records: Vec<_> = items
                .iter()
                .map(|(key, (common, own))| Record { key: key.as_bytes(), common: common.as_bytes(), own: own.as_bytes() })
                .collect();
            let (mut draft, mut position) = (BlockDraft::default(), Position::default());
            // The second time round, nothing of the first may remain.
            for _ in 0..2 {
                records.iter().for_each(|record| draft.push(*record));
                let block = draft.finish();
                prop_assert!(block.is_well_formed());
                prop_assert_eq!(block.totals(), (records.len() as u64, records.iter().filter_map(|r| r.size()).sum()));
                position.start(block);
                for (index, record) in records.iter().enumerate() {
                    prop_assert_eq!((position.record(block), position.is_first()), (*record, index == 0));
                    prop_assert_eq!(position.advance(block), index + 1 < records.len());
                }
            }
        }
    }
}
