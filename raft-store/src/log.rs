//! The Raft log and the vote.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread::{self, JoinHandle};

use futures::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use prost::Message;
use rocksdb::{DB, IteratorMode, WriteBatch};
use varve_proto as pb;
use varve_telemetry::metrics::{Histogram, histogram};

use crate::database;
use crate::high_water::HighWater;
use crate::planted::Bug;
use crate::records::{bounded, decode};
use crate::types::{self, Config, Entry, LogId, Vote};

/// A read for replication or for apply stops once it has this much.
const READ_BYTES: usize = 1 << 20;

static SYNC_SECONDS: LazyLock<Histogram> =
    LazyLock::new(|| histogram("varve_raft_fsync_duration_seconds", "How long syncs of the log took"));

const VOTE: &[u8] = b"vote";
const PURGED: &[u8] = b"purged";

fn entry_key(index: u64) -> Vec<u8> {
    [b"e".as_slice(), &index.to_be_bytes()].concat()
}

fn entry_keys(indexes: Range<u64>) -> Range<Vec<u8>> {
    entry_key(indexes.start)..entry_key(indexes.end)
}

type OnSynced = Box<dyn FnOnce(io::Result<()>) + Send>;

pub struct LogStore {
    reader: LogReader,
    /// Bounded by the appends that Raft has in flight. Both are taken on drop.
    syncs: Option<mpsc::Sender<OnSynced>>,
    syncer: Option<JoinHandle<()>>,
}

#[derive(Clone)]
pub struct LogReader {
    db: Arc<DB>,
}

impl LogStore {
    pub(crate) fn open(path: &Path, create: bool) -> io::Result<Self> {
        let db = Arc::new(database::open(path, create, |options| options.set_manual_wal_flush(true))?);
        let (high_water, (syncs, waiting)) = (HighWater::open(path, &db)?, mpsc::channel());
        let reader = LogReader { db: db.clone() };
        let syncer = thread::Builder::new().name("log-sync".into());
        let syncer = syncer.spawn(move || sync_in_groups(&db, &high_water, &waiting))?;
        Ok(Self { reader, syncs: Some(syncs), syncer: Some(syncer) })
    }

    /// The log no longer holds the entries up to this one.
    pub(crate) fn purged(&self) -> io::Result<Option<pb::LogId>> {
        self.reader.get(PURGED)
    }

    /// A bounded number of the entries from `index` on.
    pub(crate) fn entries_from(&self, index: u64) -> io::Result<Vec<Entry>> {
        self.reader.read(index..u64::MAX, IteratorMode::Start, READ_BYTES)
    }

    /// Blocks until the purge is durable.
    pub(crate) fn purge_now(&self, last: pb::LogId) -> io::Result<()> {
        let (done, synced) = mpsc::channel();
        self.write(purging(last), Box::new(move |result| drop(done.send(result))))?;
        synced.recv().map_err(io::Error::other)?
    }

    /// The batch is readable at once, and durable when `on_synced` is called.
    fn write(&self, batch: WriteBatch, on_synced: OnSynced) -> io::Result<()> {
        self.reader.db.write(batch).map_err(io::Error::other)?;
        let sent = self.syncs.as_ref().and_then(|syncs| syncs.send(on_synced).ok());
        sent.ok_or_else(|| io::Error::other("the log's sync thread has stopped"))
    }

    async fn write_durably(&self, batch: WriteBatch) -> io::Result<()> {
        let (done, synced) = tokio::sync::oneshot::channel();
        self.write(batch, Box::new(move |result| drop(done.send(result))))?;
        synced.await.map_err(io::Error::other)?
    }
}

/// One fsync serves everything that was written while the previous one ran.
fn sync_in_groups(db: &DB, high_water: &HighWater, waiting: &mpsc::Receiver<OnSynced>) {
    while let Ok(first) = waiting.recv() {
        let group: Vec<_> = std::iter::once(first).chain(waiting.try_iter()).collect();
        let result = match Bug::SkipLogFsync.is_planted() {
            false => SYNC_SECONDS.observe_closure_duration(|| high_water.sync(db)).map_err(|error| error.to_string()),
            true => db.flush_wal(false).map_err(String::from),
        };
        for on_synced in group {
            on_synced(result.clone().map_err(io::Error::other));
        }
        // A later fsync could succeed without the pages that this one lost.
        if result.is_err() {
            return;
        }
    }
}

impl Drop for LogStore {
    fn drop(&mut self) {
        self.syncs.take();
        if let Some(syncer) = self.syncer.take() {
            let _ = syncer.join();
        }
    }
}

impl LogReader {
    fn get<M: Message + Default>(&self, key: &[u8]) -> io::Result<Option<M>> {
        self.db.get_pinned(key).map_err(io::Error::other)?.map(|value| decode(&value)).transpose()
    }

    fn read(&self, indexes: Range<u64>, mode: IteratorMode<'_>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        if indexes.is_empty() {
            return Ok(entries);
        }
        for record in self.db.iterator_opt(mode, bounded(entry_keys(indexes))) {
            let (_, value) = record.map_err(io::Error::other)?;
            entries.push(types::decode_entry(decode(&value)?)?);
            bytes += value.len();
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogReader<Config> for LogReader {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(half_open(range), IteratorMode::Start, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, IteratorMode::Start, READ_BYTES)
    }

    /// The default would load the whole range, which after a restart can be most of the log.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let pages = stream::try_unfold((self.clone(), half_open(range)), |(reader, indexes)| async move {
            let entries = reader.read(indexes.clone(), IteratorMode::Start, READ_BYTES)?;
            let rest = entries.last().map(|last| last.log_id.index + 1..indexes.end);
            io::Result::Ok(rest.map(|rest| (stream::iter(entries.into_iter().map(Ok)), (reader, rest))))
        });
        pages.try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.get(VOTE)?.map(types::decode_vote))
    }
}

impl RaftLogStorage<Config> for LogStore {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Config>> {
        let last_purged_log_id = self.purged()?.map(types::decode_log_id);
        let last = self.reader.read(0..u64::MAX, IteratorMode::End, 0)?.pop();
        Ok(LogState { last_purged_log_id, last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(VOTE, types::encode_vote(*vote).encode_to_vec());
        self.write_durably(batch).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Config>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let mut batch = WriteBatch::default();
        for entry in entries {
            batch.put(entry_key(entry.log_id.index), types::encode_entry(entry).encode_to_vec());
        }
        self.write(batch, Box::new(move |result| callback.io_completed(result)))
    }

    /// Synced, or a power cut could bring dropped entries back beneath a state that has moved past them.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let keys = entry_keys(last.map_or(0, |id| id.index + 1)..u64::MAX);
        let mut batch = WriteBatch::default();
        batch.delete_range(keys.start, keys.end);
        self.write_durably(batch).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.write(purging(types::encode_log_id(last)), Box::new(drop))
    }
}

fn purging(last: pb::LogId) -> WriteBatch {
    let keys = entry_keys(0..last.index + 1);
    let mut batch = WriteBatch::default();
    batch.put(PURGED, last.encode_to_vec());
    batch.delete_range(keys.start, keys.end);
    batch
}
