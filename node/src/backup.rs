//! Backups, on their way out of the leader and into it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::io::AsyncRead;
use tokio::sync::Semaphore;
use tokio_util::io::StreamReader;
use tonic::Status;
use varve_model::now_ms;
use varve_proto::refusal::Reason;
use varve_proto::restore_step::Kind;
use varve_proto::rpc::BackupStream;
use varve_proto::snapshot_chunk::Record;
use varve_proto::{BackupInfo, BackupPiece, RestoreStep, outcome, proposal};
use varve_raft_store::BackupReader;

use crate::context::{Context, unreadable};

/// Each holds a thread, and keeps RocksDB from dropping what it overwrites.
const BACKUPS_AT_ONCE: usize = 4;

pub struct Backups(Arc<Semaphore>);

impl Backups {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BACKUPS_AT_ONCE)))
    }

    pub async fn take(&self, context: &Context) -> Result<BackupStream, Status> {
        context.lead()?;
        let slot = self.0.clone().try_acquire_owned();
        let slot = slot.map_err(|_| Status::resource_exhausted("too many backups are being taken"))?;
        context.read_barrier().await?;
        if context.is_diverged() {
            return Err(Status::unavailable("the leader differs from the other replicas"));
        }
        if context.state.overview().map_err(unreadable)?.restoring {
            return Err(restoring());
        }
        let (index, file) = context.state.backup().await.map_err(unreadable)?;
        let first = BackupPiece { info: Some(BackupInfo { index, time_ms: now_ms() }), data: Vec::new() };
        let rest = file.map(move |data| {
            let _held = &slot;
            data.map(|data| BackupPiece { info: None, data }).map_err(unreadable)
        });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }
}

pub fn restoring() -> Status {
    Status::unavailable("a backup is being restored")
}

fn unusable(error: io::Error) -> Status {
    Status::invalid_argument(format!("the backup cannot be used: {error}"))
}

/// After a failure the cluster is still empty, and the restore can be started again.
pub async fn restore(
    context: &Context,
    pieces: impl Stream<Item = Result<BackupPiece, Status>> + Unpin,
) -> Result<BackupInfo, Status> {
    context.lead()?;
    let file = StreamReader::new(pieces.map_ok(|piece| Bytes::from(piece.data)).map_err(io::Error::other));
    let (mut reader, attempt) = (BackupReader::open(file).await.map_err(unusable)?, rand::random());
    step(context, Kind::Begin, attempt, Vec::new()).await?;
    if let Err(status) = load(context, attempt, &mut reader).await {
        let _ = step(context, Kind::Abandon, attempt, Vec::new()).await;
        return Err(status);
    }
    step(context, Kind::Finish, attempt, Vec::new()).await?;
    tracing::info!(index = reader.info.index, "restored a backup");
    Ok(reader.info)
}

async fn load(
    context: &Context,
    attempt: u64,
    reader: &mut BackupReader<impl AsyncRead + Unpin>,
) -> Result<(), Status> {
    while let Some(records) = reader.next().await.map_err(unusable)? {
        step(context, Kind::Add, attempt, records).await?;
    }
    Ok(())
}

async fn step(context: &Context, kind: Kind, attempt: u64, records: Vec<Record>) -> Result<(), Status> {
    let step = proposal::Kind::Restore(RestoreStep { kind: kind.into(), attempt, records });
    let outcome = context.propose(step).await?.data.outcomes.pop().and_then(|outcome| outcome.kind);
    let Some(outcome::Kind::Refused(refusal)) = outcome else { return Ok(()) };
    Err(match refusal.reason() {
        Reason::ClusterInUse => Status::failed_precondition(
            "this cluster holds data, which a restore would overwrite: restore into nodes with empty data directories",
        ),
        Reason::Stale => Status::aborted("another restore has begun"),
        _ => unusable(io::Error::other(format!("{} in it is malformed", refusal.subject))),
    })
}
