//! Answers to gateways.

use std::sync::Arc;
use std::time::Duration;

use openraft::ReadPolicy;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tonic::{Request, Response, Status};
use varve_model::now_ms;
use varve_proto::metadata_server::Metadata;
use varve_proto::{self as pb, rpc};
use varve_raft_store::types::Proposal;

use crate::context::Context;
use crate::turns::Turns;

const CALLS_IN_FLIGHT: usize = 512;
/// Entries that may wait in the log to be applied. Their callers may have given up.
const UNAPPLIED_ENTRIES: u64 = 1024;
/// Leaves room under the message limit for whatever else goes to a follower with it.
const BATCH_BYTES: usize = 32 << 20;
const QUERIES: usize = 1024;
/// How long to wait for a quorum. The gateway then tries again, perhaps elsewhere.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

pub struct MetadataService {
    context: Arc<Context>,
    calls: Semaphore,
    turns: Turns,
    storage_error: SetOnce<String>,
}

impl MetadataService {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, calls: Semaphore::new(CALLS_IN_FLIGHT), turns: Turns::default(), storage_error: SetOnce::new() }
    }

    /// Waits until a read has found the state unreadable.
    pub async fn storage_failed(&self) -> &str {
        self.storage_error.wait().await
    }

    fn not_leader(&self) -> Status {
        let other = self.context.leader().filter(|&leader| leader != self.context.data.node_id());
        rpc::not_leader(other.and_then(|leader| self.context.address_of(leader)).as_deref())
    }

    fn lead(&self) -> Result<(), Status> {
        if self.context.is_leading() { Ok(()) } else { Err(self.not_leader()) }
    }

    fn admit(&self) -> Result<SemaphorePermit<'_>, Status> {
        self.lead()?;
        self.calls.try_acquire().map_err(|_| overloaded())
    }

    /// Whatever went wrong, the gateway does the same: it finds the leader and asks again.
    async fn with_quorum<T, E>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T, Status> {
        timeout(QUORUM_TIMEOUT, call).await.ok().and_then(Result::ok).ok_or_else(|| self.not_leader())
    }
}

fn overloaded() -> Status {
    Status::resource_exhausted("the leader has too much work waiting")
}

#[tonic::async_trait]
impl Metadata for MetadataService {
    async fn write(&self, request: Request<pb::Batch>) -> Result<Response<pb::BatchResult>, Status> {
        let batch = request.into_inner();
        // Once in the log, a command that nobody can apply would stop every node.
        if batch.commands.iter().any(|command| command.kind.is_none()) {
            return Err(Status::invalid_argument("the nodes do not know this command: upgrade them first"));
        }
        if batch.encoded_len() > BATCH_BYTES {
            return Err(Status::invalid_argument("the batch is too large"));
        }
        let _call = self.admit()?;
        let (last, applied) = self.context.metrics(|now| (now.last_log_index, now.last_applied.map(|id| id.index)));
        if last.unwrap_or(0).saturating_sub(applied.unwrap_or(0)) > UNAPPLIED_ENTRIES {
            return Err(overloaded());
        }
        let proposal = Proposal(pb::Proposal { time_ms: now_ms(), batch: Some(batch) });
        Ok(Response::new(self.with_quorum(self.context.raft.client_write(proposal)).await?.data))
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        let queries = request.into_inner().queries;
        if queries.len() > QUERIES {
            return Err(Status::invalid_argument("too many queries"));
        }
        let _call = self.admit()?;
        self.with_quorum(self.context.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await?;
        let state = self.context.state.clone();
        let answers = spawn_blocking(move || state.answer(queries, now_ms())).await.map_err(|_| self.not_leader())?;
        let answers = answers.map_err(|error| {
            let _ = self.storage_error.set(error.to_string());
            Status::unavailable("the leader cannot read its disk")
        })?;
        Ok(Response::new(pb::Answers { answers }))
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        self.lead()?;
        let pb::TurnRequest { repository, branch, ticket, release } = request.into_inner();
        let granted = if release {
            self.turns.release(&(repository, branch), ticket);
            false
        } else {
            self.turns.wait((repository, branch), ticket).await.ok_or_else(overloaded)?
        };
        Ok(Response::new(pb::TurnReply { granted }))
    }
}
