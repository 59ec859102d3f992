//! Answers to gateways.

use std::sync::Arc;

use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};
use varve_proto::metadata_server::Metadata;
use varve_proto::rpc::{self, BackupStream};
use varve_proto::{self as pb, proposal};
use varve_raft_store::Bug;
use varve_raft_store::types::encode_log_id;
use varve_telemetry::{CALLERS_HEADER, Steps};

use crate::backup::{self, Backups};
use crate::context::{Context, unreadable};
use crate::turns::Turns;
use crate::{status, wire};

const CALLS_IN_FLIGHT: usize = 512;
/// Entries that may wait in the log to be applied. Their callers may have given up.
const UNAPPLIED_ENTRIES: u64 = 1024;
/// Leaves room under the message limit for whatever else goes to a follower with it.
const BATCH_BYTES: usize = 32 << 20;
const QUERIES: usize = 1024;

pub struct MetadataService {
    context: Arc<Context>,
    calls: Semaphore,
    turns: Turns,
    backups: Arc<Backups>,
}

/// The gateway goes on trying, since the next leader may be newer.
fn require_level(level: u32) -> Result<(), Status> {
    match level > pb::LEVEL {
        true => Err(Status::unavailable("the leader is older than this gateway: finish upgrading the nodes")),
        false => Ok(()),
    }
}

impl MetadataService {
    pub fn new(context: Arc<Context>, backups: Arc<Backups>) -> Self {
        Self { context, calls: Semaphore::new(CALLS_IN_FLIGHT), turns: Turns::default(), backups }
    }

    fn lead<T>(&self, request: &Request<T>) -> Result<(), Status> {
        let (named, ours) = (wire::addressee(request).0, self.context.data.cluster_id());
        match self.context.is_leading() {
            true if named.is_some() && named != ours => Err(rpc::another_cluster()),
            // Its leader would be of no use to the caller.
            false if named.is_some() && named != ours => Err(rpc::not_leader(None)),
            true if !self.context.is_diverged() => Ok(()),
            _ => Err(self.context.not_leader()),
        }
    }

    fn admit<T>(&self, request: &Request<T>) -> Result<SemaphorePermit<'_>, Status> {
        self.lead(request)?;
        self.calls.try_acquire().map_err(|_| overloaded())
    }

    async fn apply(&self, request: Request<pb::Batch>, steps: &Steps) -> Result<Response<pb::BatchResult>, Status> {
        let _call = self.admit(&request)?;
        let batch = request.into_inner();
        require_level(batch.level)?;
        // Once in the log, a command that nobody can apply would stop every node.
        if batch.commands.iter().any(|command| command.kind.is_none()) {
            return Err(Status::invalid_argument("the nodes do not know this command: upgrade them first"));
        }
        if batch.encoded_len() > BATCH_BYTES {
            return Err(Status::invalid_argument("the batch is too large"));
        }
        let (last, applied) = self.context.metrics(|now| (now.last_log_index, now.last_applied.map(|id| id.index)));
        if last.unwrap_or(0).saturating_sub(applied.unwrap_or(0)) > UNAPPLIED_ENTRIES {
            return Err(overloaded());
        }
        steps.number("varve.batch_size", batch.commands.len() as u64);
        let proposing = steps.part("raft propose");
        let applied = self.context.propose(proposal::Kind::Batch(batch)).await?;
        proposing.number("raft.index", applied.log_id.index);
        proposing.number("raft.term", encode_log_id(applied.log_id).term);
        let result = applied.data;
        if result.restoring { Err(backup::restoring()) } else { self.reply(result) }
    }

    async fn answer(&self, request: Request<pb::Queries>, steps: &Steps) -> Result<Response<pb::Answers>, Status> {
        let _call = self.admit(&request)?;
        let pb::Queries { queries, level } = request.into_inner();
        require_level(level)?;
        if queries.len() > QUERIES {
            return Err(Status::invalid_argument("too many queries"));
        }
        steps.number("varve.batch_size", queries.len() as u64);
        if !Bug::SkipReadBarrier.is_planted() {
            let _confirming = steps.part("raft read index");
            self.context.read_barrier().await?;
        }
        let (state, _reading) = (self.context.state.clone(), steps.part("state read"));
        let answers = spawn_blocking(move || state.answer(queries, state.uptime_ms())).await;
        let answers = answers.map_err(|_| self.context.not_leader())?.map_err(unreadable)?;
        self.reply(pb::Answers { answers: answers.ok_or_else(backup::restoring)? })
    }

    fn reply<T>(&self, message: T) -> Result<Response<T>, Status> {
        let mut response = Response::new(message);
        if let Some(cluster) = self.context.data.cluster_id().and_then(|cluster| cluster.parse().ok()) {
            response.metadata_mut().insert(rpc::CLUSTER_HEADER, cluster);
        }
        Ok(response)
    }
}

fn steps_of<T>(request: &Request<T>, call: &str) -> Steps {
    Steps::of_callers(request.metadata().get(CALLERS_HEADER).and_then(|header| header.to_str().ok()), call)
}

fn overloaded() -> Status {
    Status::resource_exhausted("the leader has too much work waiting")
}

#[tonic::async_trait]
impl Metadata for MetadataService {
    type BackupStream = BackupStream;

    async fn write(&self, request: Request<pb::Batch>) -> Result<Response<pb::BatchResult>, Status> {
        let steps = steps_of(&request, "varve.Metadata/Write");
        self.apply(request, &steps).await.inspect_err(|status| steps.fail(status.message()))
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        let steps = steps_of(&request, "varve.Metadata/Read");
        self.answer(request, &steps).await.inspect_err(|status| steps.fail(status.message()))
    }

    async fn backup(&self, request: Request<pb::BackupRequest>) -> Result<Response<BackupStream>, Status> {
        self.lead(&request)?;
        self.reply(self.backups.take(&self.context).await?)
    }

    async fn status(&self, request: Request<pb::StatusRequest>) -> Result<Response<pb::ClusterStatus>, Status> {
        let _call = self.admit(&request)?;
        self.reply(status::status(&self.context).await?)
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        self.lead(&request)?;
        let pb::TurnRequest { repository, branch, ticket, release } = request.into_inner();
        let granted = if release {
            self.turns.release(&(repository, branch), ticket);
            false
        } else {
            self.turns.wait((repository, branch), ticket).await.ok_or_else(overloaded)?
        };
        self.reply(pb::TurnReply { granted })
    }
}
