use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use prost::Message;
use rocksdb::WriteBatch;
use varve_proto::{Actor, AuditEvent};

use crate::records::{Failure, Records, Result, Scan, View};

/// A range delete slows every later read until RocksDB compacts it away, so small ranges go key by key.
const POINT_DELETES: usize = 2_000;

/// A value, or `None` for a delete.
type Write = Option<Vec<u8>>;

/// The writes of some log entries, which each later command reads, and which become one write batch.
pub struct Transaction<'a> {
    base: View<'a>,
    /// These lie over `cleared`, which lies over `base`.
    writes: BTreeMap<Vec<u8>, Write>,
    cleared: Vec<Range<Vec<u8>>>,
    /// What `writes` held before each change that the current command made.
    undo: Vec<(Vec<u8>, Option<Write>)>,
    /// The state machine's time of day, for showing to people.
    pub now_ms: u64,
    /// Its time for leases and expiry.
    pub uptime_ms: u64,
    /// Whose the current command is.
    pub actor: Actor,
    /// What is to be recorded if the current command succeeds.
    pub audit: Option<AuditEvent>,
    /// The commit that the current command's clearance names, if it has one.
    pub judged: Vec<u8>,
    /// The repository and the number of each sweep that has begun.
    pub sweeps_begun: Vec<(u64, u64)>,
}

impl<'a> Transaction<'a> {
    pub fn new(base: View<'a>) -> Self {
        let (writes, cleared, undo, actor, judged, sweeps_begun) = Default::default();
        Self { base, writes, cleared, undo, now_ms: 0, uptime_ms: 0, actor, audit: None, judged, sweeps_begun }
    }

    /// Has the current command's audit record name the commit that it concerns.
    pub fn audit_commit(&mut self, commit: &[u8]) {
        if let Some(event) = &mut self.audit {
            event.commit = commit.to_vec();
        }
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: &impl Message) {
        self.put_bytes(key.into(), value.encode_to_vec());
    }

    pub fn put_bytes(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.write(key, Some(value));
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.write(key, None);
    }

    fn write(&mut self, key: Vec<u8>, write: Write) {
        let before = self.writes.insert(key.clone(), write);
        self.undo.push((key, before));
    }

    pub fn clear(&mut self, keys: Range<Vec<u8>>) -> io::Result<()> {
        let found = self.scan(keys.clone()).take(POINT_DELETES).map(|record| Ok(record?.0.into_vec()));
        let mut doomed = found.collect::<io::Result<Vec<_>>>()?;
        if doomed.len() == POINT_DELETES {
            doomed = self.writes.range(keys.clone()).map(|(key, _)| key.clone()).collect();
            self.cleared.push(keys);
        }
        doomed.into_iter().for_each(|key| self.delete(key));
        Ok(())
    }

    /// Raises the counter at `key`, and returns its new value. The first is 1.
    pub fn next_number(&mut self, key: &[u8]) -> io::Result<u64> {
        let number = self.get::<u64>(key)?.unwrap_or(0) + 1;
        self.put(key, &number);
        Ok(number)
    }

    /// Raises the number at `key` to `least`, unless it is higher, and returns it.
    pub fn raise(&mut self, key: &[u8], least: u64) -> io::Result<u64> {
        let number = least.max(self.get(key)?.unwrap_or(0));
        self.put(key, &number);
        Ok(number)
    }

    /// Runs a command. If it is refused, none of its writes remain.
    pub fn atomically<T>(&mut self, command: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.undo.clear();
        let cleared = self.cleared.len();
        let result = command(self);
        if let Err(Failure::Refused(_)) = result {
            self.cleared.truncate(cleared);
            while let Some((key, before)) = self.undo.pop() {
                match before {
                    Some(write) => self.writes.insert(key, write),
                    None => self.writes.remove(&key),
                };
            }
        }
        result
    }

    pub fn into_batch(self) -> WriteBatch {
        let mut batch = WriteBatch::default();
        for keys in self.cleared {
            batch.delete_range(keys.start, keys.end);
        }
        for (key, write) in self.writes {
            match write {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        batch
    }

    fn is_cleared(&self, key: &[u8]) -> bool {
        self.cleared.iter().any(|keys| (keys.start.as_slice()..keys.end.as_slice()).contains(&key))
    }
}

impl Records for Transaction<'_> {
    fn get_bytes(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match self.writes.get(key) {
            Some(write) => Ok(write.clone()),
            None if self.is_cleared(key) => Ok(None),
            None => self.base.get_bytes(key),
        }
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Scan<'_> {
        if keys.is_empty() {
            return Box::new(std::iter::empty());
        }
        let hidden = |key: &[u8]| self.writes.contains_key(key) || self.is_cleared(key);
        let stored = self.base.scan(keys.clone());
        let mut stored = stored.filter(move |record| !record.as_ref().is_ok_and(|(key, _)| hidden(key))).peekable();
        let mut written = self.writes.range(keys).filter_map(|(key, write)| Some((key, write.as_ref()?))).peekable();
        Box::new(std::iter::from_fn(move || {
            let mut comes_first = |key: &[u8]| match stored.peek() {
                Some(Ok((stored, _))) => key < stored.as_ref(),
                Some(Err(_)) => false,
                None => true,
            };
            match written.next_if(|(key, _)| comes_first(key)) {
                Some((key, value)) => Some(Ok((key.as_slice().into(), value.as_slice().into()))),
                None => stored.next(),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rocksdb::DB;
    use varve_proto::refusal::Reason;

    use super::*;
    use crate::records::{decode, refusal};

    fn contents(records: &impl Records) -> BTreeMap<Vec<u8>, u64> {
        let found: Vec<_> = records.scan(vec![]..vec![0xFF]).map(io::Result::unwrap).collect();
        assert!(found.is_sorted_by(|a, b| a.0 < b.0));
        found.into_iter().map(|(key, value)| (key.into_vec(), decode(&value).unwrap())).collect()
    }

    #[test]
    fn writes_clears_and_refusals_match_a_map() {
        let dir = tempfile::tempdir().unwrap();
        let db = DB::open_default(dir.path()).unwrap();
        let mut random = StdRng::seed_from_u64(1);
        let key = |number: u16| number.to_be_bytes().to_vec();
        let mut model = BTreeMap::new();
        let mut range_deletes = 0;
        for _ in 0..15 {
            let mut txn = Transaction::new(View::new(&db));
            for _ in 0..4 {
                let (mut changed, refuse) = (model.clone(), random.random_bool(0.3));
                let _ = txn.atomically(|txn| {
                    for _ in 0..3 {
                        let start = random.random_range(0..3000);
                        let (end, value) = (start + random.random_range(0..4000), random.random::<u64>());
                        if random.random_bool(0.6) {
                            (start..end).for_each(|number| txn.put(key(number), &value));
                            changed.extend((start..end).map(|number| (key(number), value)));
                        } else {
                            txn.clear(key(start)..key(end))?;
                            changed.retain(|found, _| !(key(start)..key(end)).contains(found));
                        }
                    }
                    if refuse { Err(refusal(Reason::Stale, "")) } else { Ok(()) }
                });
                if !refuse {
                    model = changed;
                }
                assert!(contents(&txn) == model);
                let probe = key(random.random_range(0..7000));
                assert_eq!(txn.get::<u64>(&probe).unwrap().as_ref(), model.get(&probe));
            }
            range_deletes += txn.cleared.len();
            db.write(txn.into_batch()).unwrap();
            assert!(contents(&View::new(&db)) == model);
        }
        assert!(range_deletes > 0);
    }
}
