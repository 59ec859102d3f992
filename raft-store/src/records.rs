//! Typed, bounded reads of the replicated state, the same for a query's snapshot and for a transaction.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use prost::Message;
use rocksdb::{DB, IteratorMode, ReadOptions};
use varve_proto::refusal::Reason;
use varve_proto::{Activity, Branch, Commit, Refusal, Repository, Tag, Upload, repository};

use crate::keys::{self, Keys};

/// The most records, and roughly the most bytes, in one answer.
const PAGE_RECORDS: usize = 10_000;
const PAGE_BYTES: usize = 1 << 20;
const RECENT_RECORDS: usize = 16;
const RECENT_RECORD_BYTES: usize = 4096;

pub type Record = (Box<[u8]>, Box<[u8]>);
pub type Scan<'a> = Box<dyn Iterator<Item = io::Result<Record>> + 'a>;

pub enum Failure {
    Refused(Refusal),
    Storage(io::Error),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Storage(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub fn refusal(reason: Reason, subject: impl Into<String>) -> Failure {
    Failure::Refused(Refusal::new(reason, subject))
}

/// Unwraps a field that every well-formed request has.
pub fn required<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| refusal(Reason::Malformed, name))
}

pub fn decode<M: Message + Default>(bytes: &[u8]) -> io::Result<M> {
    M::decode(bytes).map_err(|error| io::Error::other(format!("a stored record is corrupt: {error}")))
}

/// The name or path at the end of a key.
pub fn text(bytes: &[u8]) -> io::Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|error| io::Error::other(format!("a stored key is corrupt: {error}")))
}

pub fn bounded(keys: Range<Vec<u8>>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_range(keys);
    options
}

/// Counts what has gone into an answer.
pub struct Budget {
    records: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: u32) -> Self {
        Self { records: (limit as usize).clamp(1, PAGE_RECORDS), bytes: PAGE_BYTES }
    }

    /// Whether one more record may go in. The first always may.
    pub fn admit(&mut self, bytes: usize) -> bool {
        let room = self.records > 0 && self.bytes > 0;
        self.records = self.records.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes);
        room
    }
}

/// Records, each with its key less the table's prefix, and the first key that did not fit.
pub struct Page<M> {
    pub records: Vec<(Vec<u8>, M)>,
    pub resume: Option<Vec<u8>>,
}

impl<M> Page<M> {
    pub fn values(self) -> Vec<M> {
        self.records.into_iter().map(|(_, value)| value).collect()
    }
}

pub trait Records {
    fn get_bytes(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;

    fn scan(&self, keys: Range<Vec<u8>>) -> Scan<'_>;

    fn get<M: Message + Default>(&self, key: &[u8]) -> io::Result<Option<M>> {
        self.get_bytes(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    fn has(&self, key: &[u8]) -> io::Result<bool> {
        Ok(self.get_bytes(key)?.is_some())
    }

    fn first<M: Message + Default>(&self, keys: Range<Vec<u8>>) -> io::Result<Option<M>> {
        self.scan(keys).next().map(|record| decode(&record?.1)).transpose()
    }

    fn page<M: Message + Default>(&self, table: &Keys, keys: Range<Vec<u8>>, limit: u32) -> io::Result<Page<M>> {
        let (mut records, mut budget) = (Vec::new(), Budget::new(limit));
        for record in self.scan(keys) {
            let (key, value) = record?;
            let name = table.suffix(&key).to_vec();
            if !budget.admit(key.len() + value.len()) {
                return Ok(Page { records, resume: Some(name) });
            }
            records.push((name, decode(&value)?));
        }
        Ok(Page { records, resume: None })
    }

    fn repository_in(&self, id: u64, state: repository::State) -> Result<Repository> {
        let found = self.get::<Repository>(&keys::repository(id))?;
        found.filter(|found| found.state() == state).ok_or_else(|| refusal(Reason::RepositoryNotFound, ""))
    }

    fn repository(&self, id: u64) -> Result<Repository> {
        self.repository_in(id, repository::State::Active)
    }

    fn repository_named(&self, name: &str) -> Result<Repository> {
        let id = self.get::<u64>(&keys::repository_names().key(name))?;
        let found = id.map(|id| self.get::<Repository>(&keys::repository(id))).transpose()?.flatten();
        let active = found.filter(|found| found.state() == repository::State::Active);
        active.ok_or_else(|| refusal(Reason::RepositoryNotFound, name))
    }

    /// A branch of an active repository.
    fn branch(&self, repository: u64, name: &str) -> Result<Branch> {
        self.branch_of(&self.repository(repository)?, name)
    }

    fn branch_of(&self, repository: &Repository, name: &str) -> Result<Branch> {
        self.get(&keys::branches(repository.id).key(name))?.ok_or_else(|| refusal(Reason::BranchNotFound, name))
    }

    fn tag(&self, repository: u64, name: &str) -> Result<Tag> {
        self.get(&keys::tags(repository).key(name))?.ok_or_else(|| refusal(Reason::TagNotFound, name))
    }

    fn activity(&self, repository: u64, id: &str) -> Result<Activity> {
        self.repository(repository)?;
        self.get(&keys::activities(repository).key(id))?.ok_or_else(|| refusal(Reason::ActivityNotFound, id))
    }

    fn commit(&self, repository: u64, id: &[u8]) -> Result<Commit> {
        let id = hex::encode(id);
        self.get(&keys::commits(repository).key(&id))?.ok_or_else(|| refusal(Reason::CommitNotFound, id))
    }

    /// For reading only: it may be a candidate.
    fn readable_commit(&self, repository: u64, id: &[u8]) -> io::Result<Option<Commit>> {
        match self.get(&keys::commits(repository).key(hex::encode(id)))? {
            None => self.first(keys::candidates(repository, id).all()),
            landed => Ok(landed),
        }
    }

    fn upload(&self, repository: u64, id: &str) -> Result<Upload> {
        self.get(&keys::uploads(repository).key(id))?.ok_or_else(|| refusal(Reason::UploadNotFound, id))
    }
}

/// The state at one moment.
pub struct View<'a> {
    snapshot: rocksdb::Snapshot<'a>,
    /// The last few small records that were read, newest last. The commands or queries of one batch mostly begin with
    /// the same repository and branch.
    recent: RefCell<VecDeque<Recent>>,
}

struct Recent {
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> View<'a> {
    pub fn new(db: &'a DB) -> Self {
        Self { snapshot: db.snapshot(), recent: RefCell::default() }
    }
}

impl Records for View<'_> {
    fn get_bytes(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut recent = self.recent.borrow_mut();
        if let Some(found) = recent.iter().rfind(|found| found.key == key) {
            return Ok(Some(found.value.clone()));
        }
        let value = self.snapshot.get(key).map_err(io::Error::other)?;
        if let Some(value) = value.as_ref().filter(|value| value.len() <= RECENT_RECORD_BYTES) {
            if recent.len() == RECENT_RECORDS {
                recent.pop_front();
            }
            recent.push_back(Recent { key: key.to_vec(), value: value.clone() });
        }
        Ok(value)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Scan<'_> {
        if keys.is_empty() {
            return Box::new(std::iter::empty());
        }
        Box::new(
            self.snapshot
                .iterator_opt(IteratorMode::Start, bounded(keys))
                .map(|record| record.map_err(io::Error::other)),
        )
    }
}
