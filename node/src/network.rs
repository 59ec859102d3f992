//! Calls to other nodes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::impls::BasicNode;
use openraft::network::{Backoff, RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status};
use varve_proto as pb;
use varve_proto::peer_client::PeerClient;
use varve_proto::rpc::{ClusterCredentials, Connection};
use varve_proto::snapshot_message::Kind;
use varve_raft_store::types::{Config, Snapshot, Vote, decode_vote, encode_log_id, encode_vote};
use varve_raft_store::{DataDir, SnapshotData};

use crate::addresses::AddressBook;
use crate::wire;

/// Append requests in flight to one follower. The log bounds the size of each.
const PIPELINE_DEPTH: usize = 32;
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A follower that answers pings and nothing else for this long gets a new stream.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

type RpcResult<T> = Result<T, RPCError<Config>>;
type Replies<'a> = BoxStream<'a, RpcResult<StreamAppendResult<Config>>>;

#[derive(Clone)]
pub struct Dialer {
    pub data: Arc<DataDir>,
    pub addresses: Arc<AddressBook>,
    /// A node that runs alone has no secret, and nobody to call.
    pub secret: Option<ClusterCredentials>,
}

impl RaftNetworkFactory<Config> for Dialer {
    type Network = Link;

    async fn new_client(&mut self, target: u64, node: &BasicNode) -> Link {
        let recorded = node.addr.clone();
        Link { dialer: self.clone(), target, recorded, connection: None, heartbeats: false, failing: false }
    }

    async fn new_heartbeat_client(&mut self, target: u64, node: &BasicNode) -> Link {
        Link { heartbeats: true, ..self.new_client(target, node).await }
    }
}

/// One connection to one member.
pub struct Link {
    dialer: Dialer,
    target: u64,
    recorded: String,
    connection: Option<(String, PeerClient<Connection>)>,
    heartbeats: bool,
    failing: bool,
}

fn unreachable(cause: impl std::fmt::Display) -> RPCError<Config> {
    RPCError::Unreachable(Unreachable::new(&std::io::Error::other(cause.to_string())))
}

async fn within_timeout<T>(call: impl Future<Output = Result<tonic::Response<T>, Status>>) -> RpcResult<T> {
    let reply = timeout(CALL_TIMEOUT, call).await.map_err(unreachable)?;
    reply.map(tonic::Response::into_inner).map_err(|status| unreachable(status.message()))
}

impl Link {
    fn client(&mut self) -> RpcResult<PeerClient<Connection>> {
        let address = self.dialer.addresses.current(self.target, &self.recorded);
        if let Some((_, client)) = self.connection.as_ref().filter(|(connected, _)| *connected == address) {
            return Ok(client.clone());
        }
        let secret = self.dialer.secret.as_ref().ok_or_else(|| unreachable("this node runs alone"))?;
        let client = PeerClient::new(secret.connect(&address.parse().map_err(unreachable)?));
        self.connection = Some((address, client.clone()));
        Ok(client)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        wire::addressed(message, self.dialer.data.cluster_id(), Some(self.target))
    }

    /// Logs only the change from reachable to unreachable, and back.
    fn report<T>(&mut self, result: &RpcResult<T>) {
        match result {
            Err(error) if !self.failing => tracing::warn!(peer = self.recorded, "cannot replicate: {error}"),
            Ok(_) if self.failing => tracing::info!(peer = self.recorded, "replicating again"),
            _ => {}
        }
        self.failing = result.is_err();
    }

    async fn heartbeat(&mut self, request: AppendEntriesRequest<Config>) -> RpcResult<StreamAppendResult<Config>> {
        let (mut client, request) = (self.client()?, self.request(wire::encode_append(request)));
        // openraft drops a late heartbeat. Resetting many streams would make the peer close the connection,
        // so the call runs to its end in a task of its own.
        let call = tokio::spawn(async move { within_timeout(client.heartbeat(request)).await });
        call.await.map_err(unreachable)?.map(wire::decode_append_reply)
    }

    async fn replicate<S>(&mut self, mut requests: S) -> RpcResult<Replies<'static>>
    where
        S: Stream<Item = AppendEntriesRequest<Config>> + Send + Unpin + 'static,
    {
        let (send, outgoing) = mpsc::channel(PIPELINE_DEPTH);
        let opened = within_timeout(self.client()?.replicate(self.request(ReceiverStream::new(outgoing)))).await;
        self.report(&opened);
        let mut replies = opened?;
        Ok(Box::pin(async_stream::stream! {
            let (mut send, mut window) = (Some(send), Window::default());
            let mut progress = Instant::now();
            loop {
                tokio::select! {
                    request = requests.next(), if send.is_some() && window.has_room() => match (request, &send) {
                        (Some(request), Some(send)) => {
                            if window.is_empty() {
                                progress = Instant::now();
                            }
                            window.sent(!request.entries.is_empty());
                            // There is room, and a closed stream shows in the replies.
                            let _ = send.try_send(wire::encode_append(request));
                        }
                        _ => send = None,
                    },
                    reply = replies.message() => match reply {
                        Ok(Some(reply)) => {
                            progress = Instant::now();
                            let result = wire::decode_append_reply(reply);
                            if window.answered() || result.is_err() {
                                yield Ok(result);
                            }
                        }
                        Ok(None) if send.is_none() && window.is_empty() => return,
                        Ok(None) | Err(_) => break,
                    },
                    () = tokio::time::sleep_until(progress + STALL_TIMEOUT), if !window.is_empty() => break,
                }
            }
            yield Err(unreachable("the replication stream broke"));
        }))
    }

    async fn request_vote(&mut self, request: VoteRequest<Config>, pre_vote: bool) -> RpcResult<VoteResponse<Config>> {
        let request = self.request(wire::encode_vote_request(request, pre_vote));
        wire::decode_vote_reply(within_timeout(self.client()?.request_vote(request)).await?).map_err(unreachable)
    }

    async fn send_snapshot(&mut self, vote: Vote, snapshot: SnapshotData) -> RpcResult<Vote> {
        let SnapshotData::Outgoing(chunks) = snapshot else { return Err(unreachable("not a snapshot of this node")) };
        // After a read error the stream ends early, which the receiver refuses.
        let chunks =
            tokio_stream::StreamExt::map_while(ReceiverStream::new(chunks), |chunk| chunk.ok().map(Kind::Chunk));
        let messages = stream::iter([Kind::Vote(encode_vote(vote))]).chain(chunks);
        let request = self.request(messages.map(|kind| pb::SnapshotMessage { kind: Some(kind) }));
        self.client()?
            .install_snapshot(request)
            .await
            .map(|vote| decode_vote(vote.into_inner()))
            .map_err(|status| unreachable(status.message()))
    }
}

/// The append requests in flight: for each, whether it carries entries.
#[derive(Default)]
struct Window(VecDeque<bool>);

impl Window {
    fn has_room(&self) -> bool {
        self.0.len() < PIPELINE_DEPTH
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn sent(&mut self, has_entries: bool) {
        self.0.push_back(has_entries);
    }

    /// Whether Raft may see this reply. It matches replies to requests by log position, so it would take
    /// this one to answer a later request with no entries as well, and an old reply could then confirm a
    /// newer read. The reply to that later request says all that this one does.
    fn answered(&mut self) -> bool {
        self.0.pop_front();
        self.0.front().copied().unwrap_or(true)
    }
}

impl RaftNetworkV2<Config> for Link {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Config>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<Config>> {
        self.heartbeat(request).await.map(Into::into)
    }

    fn stream_append<'s, S>(&'s mut self, requests: S, option: RPCOption) -> BoxFuture<'s, RpcResult<Replies<'s>>>
    where
        S: Stream<Item = AppendEntriesRequest<Config>> + Send + Unpin + 'static,
    {
        if self.heartbeats {
            return openraft::network::stream_append_sequential(self, requests, option);
        }
        Box::pin(async move { Ok(self.replicate(requests).await? as Replies<'s>) })
    }

    async fn vote(&mut self, request: VoteRequest<Config>, _: RPCOption) -> RpcResult<VoteResponse<Config>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Config>, _: RPCOption) -> RpcResult<VoteResponse<Config>> {
        self.request_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Config>, StreamingError<Config>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            vote = self.send_snapshot(vote, snapshot.snapshot) => Ok(SnapshotResponse::new(vote?)),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Config>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<Config>> {
        let request = self.request(pb::TransferRequest {
            vote: Some(encode_vote(*request.from_leader())),
            to: *request.to_node_id(),
            last: request.last_log_id().copied().map(encode_log_id),
        });
        within_timeout(self.client()?.transfer_leader(request)).await.map(|_| Ok(()))
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_INTERVAL)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_withheld_while_it_could_pass_for_a_later_one() {
        let mut window = Window::default();
        [true, false, false, true, true].into_iter().for_each(|has_entries| window.sent(has_entries));
        assert_eq!([(); 5].map(|()| window.answered()), [false, false, true, true, true]);
    }
}
