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
    let database = state.current();
    let (report, meta) = oneshot::channel();
    let (chunks, outgoing) = mpsc::channel(1);
    // A RocksDB snapshot borrows its database, so it lives on the stack of a thread.
    thread::Builder::new().name("snapshot".into()).spawn(move || {
        let view = View::new(&database.db);
        if report.send(database.sync().and_then(|()| position(&view))).is_ok()
            && let Err(error) = send_chunks(&view, &chunks)
        {
            let _ = chunks.blocking_send(Err(error));
        }
    })?;
    Ok(Snapshot { meta: meta.await.map_err(io::Error::other)??, snapshot: SnapshotData::Outgoing(outgoing) })
}

fn send_chunks(view: &View<'_>, chunks: &mpsc::Sender<io::Result<SnapshotChunk>>) -> io::Result<()> {
    let mut hash = blake3::Hasher::new();
    let mut scan = view.scan(keys::everything().all()).peekable();
    loop {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(record) = scan.next_if(|_| bytes < CHUNK_BYTES) {
            let (key, value) = record?;
            bytes += key.len() + value.len();
            records.push(Record { key: key.into(), value: value.into() });
        }
        let last = scan.peek().is_none();
        let checksum = extend_checksum(&mut hash, &records, last);
        let chunk = SnapshotChunk { format_version: FORMAT_VERSION, records, checksum, last };
        if chunks.blocking_send(Ok(chunk)).is_err() || last {
            return Ok(());
        }
    }
}

fn extend_checksum(hash: &mut blake3::Hasher, records: &[Record], last: bool) -> Vec<u8> {
    for bytes in records.iter().flat_map(|record| [&record.key, &record.value]) {
        hash.update(&(bytes.len() as u64).to_be_bytes()).update(bytes);
    }
    hash.clone().update(&[last.into()]).finalize().as_bytes().to_vec()
}

/// Writes a snapshot into a new database, beside the current one. Its methods block on the disk.
pub struct SnapshotWriter {
    database: Database,
    hash: blake3::Hasher,
    complete: bool,
}

impl SnapshotWriter {
    pub fn new(state: &State) -> io::Result<Self> {
        Ok(Self { database: state.new_database()?, hash: blake3::Hasher::new(), complete: false })
    }

    pub fn write(&mut self, chunk: SnapshotChunk) -> io::Result<()> {
        if chunk.format_version > FORMAT_VERSION {
            return Err(io::Error::other(format!("the snapshot has the newer format {}", chunk.format_version)));
        }
        if extend_checksum(&mut self.hash, &chunk.records, chunk.last) != chunk.checksum {
            return Err(io::Error::other("the snapshot's checksum is wrong"));
        }
        let mut batch = WriteBatch::default();
        chunk.records.iter().for_each(|record| batch.put(&record.key, &record.value));
        self.complete = chunk.last;
        self.database.db.write(batch).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<Snapshot> {
        if !self.complete {
            return Err(io::Error::other("the snapshot ended early"));
        }
        self.database.sync()?;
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
