//! Answers to other nodes.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::BoxStream;
use openraft::raft::{StreamAppendError, StreamAppendResult, TransferLeaderRequest};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status, Streaming};
use varve_proto as pb;
use varve_proto::peer_server::Peer;
use varve_proto::rpc::Address;
use varve_proto::snapshot_message::Kind;
use varve_raft_store::SnapshotWriter;
use varve_raft_store::types::{Config, Snapshot, decode_log_id, decode_vote, encode_vote};

use crate::context::Context;
use crate::{ClusterOptions, addresses, status, verify, wire};

pub struct PeerService {
    context: Arc<Context>,
    peers: Vec<String>,
    address: String,
    /// Each snapshot that is being received takes as much disk as the whole state.
    receiving: Semaphore,
}

fn failed(error: impl std::fmt::Display) -> Status {
    Status::unavailable(error.to_string())
}

/// Unless it is refused for its vote, an append is word from the leader.
fn append_reply(context: &Context, result: StreamAppendResult<Config>) -> pb::AppendReply {
    if !matches!(result, Err(StreamAppendError::HigherVote(_))) {
        *context.heard.lock() = Some(Instant::now());
    }
    wire::encode_append_reply(result)
}

impl PeerService {
    pub fn new(context: Arc<Context>, options: &ClusterOptions) -> Self {
        let peers = options.peers.iter().map(Address::to_string).collect();
        let address = options.advertise.as_ref().map(Address::to_string).unwrap_or_default();
        Self { context, peers, address, receiving: Semaphore::new(1) }
    }

    /// Refuses a call that is meant for another node or cluster. An empty node joins the first cluster that
    /// calls it by its id, which only a cluster that has made it a member knows.
    fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        let data = &self.context.data;
        let (Some(cluster), Some(node)) = wire::addressee(&request) else {
            return Err(Status::invalid_argument("a peer call must name its cluster and node"));
        };
        if node != data.node_id() {
            *self.context.called_by.lock() = Some((cluster.to_owned(), Instant::now()));
            return Err(Status::failed_precondition(format!("this is node {}, not node {node}", data.node_id())));
        }
        if data.join(cluster).map_err(failed)? != cluster {
            return Err(Status::failed_precondition("this node belongs to another cluster"));
        }
        Ok(request.into_inner())
    }

    async fn receive(&self, messages: &mut Streaming<pb::SnapshotMessage>) -> io::Result<Snapshot> {
        let state = self.context.state.clone();
        let mut writer = spawn_blocking(move || SnapshotWriter::new(&state)).await??;
        while let Some(message) = messages.message().await.map_err(io::Error::other)? {
            let Some(Kind::Chunk(chunk)) = message.kind else { return Err(io::Error::other("expected a chunk")) };
            writer = spawn_blocking(move || writer.write(chunk).map(|()| writer)).await??;
        }
        spawn_blocking(move || writer.finish()).await?
    }
}

#[tonic::async_trait]
impl Peer for PeerService {
    type ReplicateStream = BoxStream<'static, Result<pb::AppendReply, Status>>;

    async fn replicate(
        &self,
        request: Request<Streaming<pb::AppendRequest>>,
    ) -> Result<Response<Self::ReplicateStream>, Status> {
        // The stream ends at the first request that is broken, and the leader then opens another.
        let requests = tokio_stream::StreamExt::map_while(self.admit(request)?, |request| {
            wire::decode_append(request.ok()?).inspect_err(|error| tracing::error!("cannot append: {error}")).ok()
        });
        let (results, context) = (self.context.raft.stream_append(requests), self.context.clone());
        Ok(Response::new(results.map(move |result| Ok(append_reply(&context, result.map_err(failed)?))).boxed()))
    }

    async fn heartbeat(&self, request: Request<pb::AppendRequest>) -> Result<Response<pb::AppendReply>, Status> {
        let request = wire::decode_append(self.admit(request)?)?;
        let previous = request.prev_log_id;
        let last = request.entries.last().map(|entry| entry.log_id).or(previous);
        let reply = self.context.raft.append_entries(request).await.map_err(failed)?;
        Ok(Response::new(append_reply(&self.context, reply.into_stream_result(previous, last))))
    }

    async fn request_vote(&self, request: Request<pb::VoteRequest>) -> Result<Response<pb::VoteReply>, Status> {
        let (request, raft) = (self.admit(request)?, &self.context.raft);
        let ballot = wire::decode_vote_request(request)?;
        let reply = if request.pre_vote { raft.pre_vote(ballot).await } else { raft.vote(ballot).await };
        Ok(Response::new(wire::encode_vote_reply(reply.map_err(failed)?)))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<pb::SnapshotMessage>>,
    ) -> Result<Response<pb::Vote>, Status> {
        let mut messages = self.admit(request)?;
        let _only_one = self.receiving.try_acquire().map_err(|_| failed("already receiving a snapshot"))?;
        let Some(Kind::Vote(vote)) = messages.message().await?.and_then(|message| message.kind) else {
            return Err(Status::invalid_argument("a snapshot must start with the leader's vote"));
        };
        tracing::info!("receiving a snapshot");
        let snapshot = self.receive(&mut messages).await;
        let snapshot = snapshot.inspect_err(|error| tracing::warn!("dropped a snapshot: {error}")).map_err(failed)?;
        let index = snapshot.meta.last_log_id.map(|id| id.index);
        tracing::info!(index, "installing a snapshot");
        let reply = self.context.raft.install_full_snapshot(decode_vote(vote), snapshot).await.map_err(failed)?;
        tracing::info!(index, "received a snapshot");
        Ok(Response::new(encode_vote(reply.vote)))
    }

    async fn transfer_leader(&self, request: Request<pb::TransferRequest>) -> Result<Response<pb::Empty>, Status> {
        let request = self.admit(request)?;
        let transfer =
            TransferLeaderRequest::new(wire::vote(request.vote)?, request.to, request.last.map(decode_log_id));
        self.context.raft.handle_transfer_leader(transfer).await.map_err(failed)?.map_err(failed)?;
        Ok(Response::new(pb::Empty {}))
    }

    async fn identify(&self, _: Request<pb::Empty>) -> Result<Response<pb::PeerIdentity>, Status> {
        Ok(Response::new(pb::PeerIdentity {
            level: pb::LEVEL,
            node_id: self.context.data.node_id(),
            cluster_id: self.context.data.cluster_id().unwrap_or_default().to_owned(),
            peers: self.peers.clone(),
            address: self.address.clone(),
            sought_cluster_id: self.context.sought_cluster.lock().clone(),
            version: status::VERSION.to_owned(),
            applied_index: self.context.metrics(|metrics| metrics.last_applied.map(|id| id.index)),
            members: self.context.roster().addresses.into_values().collect(),
        }))
    }

    async fn announce(&self, request: Request<pb::Member>) -> Result<Response<pb::AnnounceReply>, Status> {
        if wire::addressee(&request).0 != self.context.data.cluster_id() {
            return Err(Status::failed_precondition("this node belongs to another cluster"));
        }
        addresses::heard(&self.context, request.into_inner()).await.map(Response::new)
    }

    async fn get_hash(&self, request: Request<pb::HashRequest>) -> Result<Response<pb::HashReply>, Status> {
        let hash = verify::hash_at(&self.context, self.admit(request)?.index).await?;
        Ok(Response::new(pb::HashReply { hash }))
    }
}
