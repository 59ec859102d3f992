//! Snapshots: streams of the state's records, with a running checksum.

use std::io;
use std::thread;

use rocksdb::WriteBatch;
use tokio::sync::{mpsc, oneshot};
use varve_proto::snapshot_chunk::Record;
use varve_proto::{Applied, SnapshotChunk};

use crate::records::{Records, View};
use crate::state::Database;
use crate::types::{Snapshot, SnapshotMeta, decode_applied};
use crate::{FORMAT_VERSION, State, keys};

const CHUNK_BYTES: usize = 1 << 20;

pub enum SnapshotData {
    /// This node's state, read from disk as fast as the chunks are taken.
    Outgoing(mpsc::Receiver<io::Result<SnapshotChunk>>),
    /// Another node's, received whole and ready to be switched to.
    Received(Box<Database>),
}

pub(crate) fn position(records: &impl Records) -> io::Result<SnapshotMeta> {
    decode_applied(records.get::<Applied>(keys::APPLIED)?.unwrap_or_default())
}

/// Takes a snapshot of the state as it is now. What it holds is durable when this returns.
pub(crate) async fn take(state: &State) -> io::Result<Snapshot> {
    read(state).await.map(|(meta, chunks)| Snapshot { meta, snapshot: SnapshotData::Outgoing(chunks) })
}

pub(crate) async fn read(state: &State) -> io::Result<(SnapshotMeta, mpsc::Receiver<io::Result<SnapshotChunk>>)> {
    let (state, database) = (state.clone(), state.current());
    let (report, meta) = oneshot::channel();
    let (chunks, outgoing) = mpsc::channel(1);
    // A RocksDB snapshot borrows its database, so it lives on the stack of a thread.
    thread::Builder::new().name("snapshot".into()).spawn(move || {
        let view = View::new(&database.db);
        if report.send(state.stop_on_error(database.sync().and_then(|()| position(&view)))).is_ok()
            && let Err(error) = state.stop_on_error(send_chunks(&view, &chunks))
        {
            let _ = chunks.blocking_send(Err(error));
        }
    })?;
    Ok((meta.await.map_err(io::Error::other)??, outgoing))
}

fn send_chunks(view: &View<'_>, chunks: &mpsc::Sender<io::Result<SnapshotChunk>>) -> io::Result<()> {
    let mut checksum = Checksum::default();
    let mut scan = view.scan(keys::everything().all()).peekable();
    loop {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(record) = scan.next_if(|_| bytes < CHUNK_BYTES) {
            let (key, value) = record?;
            bytes += key.len() + value.len();
            checksum.add(&key, &value);
            records.push(Record { key: key.into(), value: value.into() });
        }
        let last = scan.peek().is_none();
        let chunk = SnapshotChunk { format_version: FORMAT_VERSION, records, checksum: checksum.value(last), last };
        if chunks.blocking_send(Ok(chunk)).is_err() || last {
            return Ok(());
        }
    }
}

/// The running hash of a stream of records.
#[derive(Default)]
pub(crate) struct Checksum(blake3::Hasher);

impl Checksum {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        for bytes in [key, value] {
            self.0.update(&(bytes.len() as u64).to_be_bytes()).update(bytes);
        }
    }

    pub fn value(&self, last: bool) -> Vec<u8> {
        self.0.clone().update(&[last.into()]).finalize().as_bytes().to_vec()
    }

    /// Accepts a chunk only if it is whole, and the next of its stream.
    pub fn check(&mut self, chunk: &SnapshotChunk) -> io::Result<()> {
        if chunk.format_version > FORMAT_VERSION {
            return Err(io::Error::other(format!("it has the newer format {}: upgrade Varve", chunk.format_version)));
        }
        chunk.records.iter().for_each(|record| self.add(&record.key, &record.value));
        if self.value(chunk.last) == chunk.checksum { Ok(()) } else { Err(io::Error::other("its checksum is wrong")) }
    }
}

/// Writes a snapshot into a new database, beside the current one. Its methods block on the disk.
pub struct SnapshotWriter {
    database: Database,
    checksum: Checksum,
    complete: bool,
}

impl SnapshotWriter {
    pub fn new(state: &State) -> io::Result<Self> {
        Ok(Self { database: state.new_database()?, checksum: Checksum::default(), complete: false })
    }

    pub fn write(&mut self, chunk: SnapshotChunk) -> io::Result<()> {
        self.checksum.check(&chunk)?;
        let mut batch = WriteBatch::default();
        chunk.records.iter().for_each(|record| batch.put(&record.key, &record.value));
        self.complete = chunk.last;
        self.database.db.write_without_wal(batch).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<Snapshot> {
        if !self.complete {
            return Err(io::Error::other("it ended early"));
        }
        // No write-ahead log holds them: damage cuts one short, and the first chunks would pass for the whole state.
        self.database.db.flush().map_err(io::Error::other)?;
        let meta = position(&View::new(&self.database.db))?;
        Ok(Snapshot { meta, snapshot: SnapshotData::Received(Box::new(self.database)) })
    }
}

/// Replaces the state with the snapshot. This blocks on the disk.
pub(crate) fn install(state: &State, snapshot: SnapshotData) -> io::Result<()> {
    match snapshot {
        SnapshotData::Received(database) => state.switch_to(*database),
        SnapshotData::Outgoing(mut chunks) => {
            let mut writer = SnapshotWriter::new(state)?;
            while let Some(chunk) = chunks.blocking_recv() {
                writer.write(chunk?)?;
            }
            install(state, writer.finish()?.snapshot)
        }
    }
}
