use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::raft::ClientWriteResponse;
use openraft::{Instant as _, RaftMetrics, ReadPolicy, ServerState};
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock};
use tokio::time::timeout;
use tonic::Status;
use varve_model::now_ms;
use varve_proto::peer_client::PeerClient;
use varve_proto::rpc::{self, ClusterCredentials, Connection};
use varve_proto::{self as pb, Member, PeerIdentity, proposal};
use varve_raft_store::types::{Config, Proposal};
use varve_raft_store::{DataDir, State, StateMachine};

use crate::addresses::AddressBook;

pub type Raft = openraft::Raft<Config, StateMachine>;

/// A leader that no quorum has answered for this long stops taking work, and a follower that its leader has not
/// called for this long stops naming it. openraft would go on calling it the leader.
pub const SILENCE: Duration = Duration::from_secs(2);
/// How long to wait for a quorum. The caller then tries again, perhaps elsewhere.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(1);

/// What the node's services and background tasks share.
pub struct Context {
    pub raft: Raft,
    pub state: State,
    pub data: Arc<DataDir>,
    pub addresses: Arc<AddressBook>,
    /// A node that runs alone has no secret, and nobody to call.
    pub secret: Option<ClusterCredentials>,
    /// While the node is empty, the cluster that it has found among its peers.
    pub sought_cluster: Mutex<String>,
    /// While the node is empty, the last cluster to call its address in search of another node, and when.
    pub called_by: Mutex<Option<(String, Instant)>>,
    /// The node is empty, and its cluster does not count on it: no member has its address.
    pub is_spare: AtomicBool,
    /// When a leader last called.
    pub heard: Mutex<Option<Instant>>,
    /// This replica differs from the majority, so it must answer no gateway.
    pub diverged: AtomicBool,
    /// Shared by the changes of members that this node is making.
    pub own_changes: RwLock<()>,
    pub restart: Notify,
}

/// The members, by the latest membership in this node's log.
#[derive(Debug, Default)]
pub struct Roster {
    /// Where each can be reached.
    pub addresses: BTreeMap<u64, String>,
    /// While the voters are changing, both the old and the new.
    pub voters: BTreeSet<u64>,
}

impl Roster {
    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.addresses.iter().map(|(&id, address)| Member { id, address: address.clone() })
    }
}

/// The answer to a call that met a storage error, which also stops the node.
pub fn unreadable(_: std::io::Error) -> Status {
    Status::unavailable("the node cannot read its disk")
}

impl Context {
    pub fn id(&self) -> u64 {
        self.data.node_id()
    }

    pub fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Config>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The node that is leading, as far as this one can tell.
    pub fn leader(&self) -> Option<u64> {
        let called = self.heard.lock().is_some_and(|heard| heard.elapsed() < SILENCE);
        self.metrics(|metrics| {
            if metrics.state != ServerState::Leader {
                return metrics.current_leader.filter(|&leader| leader != metrics.id && called);
            }
            let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
            let in_touch = metrics.last_quorum_acked.as_ref().is_some_and(|acked| acked.elapsed() < SILENCE);
            (alone || in_touch).then_some(metrics.id)
        })
    }

    pub fn is_leading(&self) -> bool {
        self.leader() == Some(self.id())
    }

    pub fn is_diverged(&self) -> bool {
        self.diverged.load(Ordering::Relaxed)
    }

    pub fn roster(&self) -> Roster {
        let membership = self.metrics(|metrics| metrics.membership_config.clone());
        Roster {
            addresses: membership.nodes().map(|(&id, node)| (id, self.addresses.current(id, &node.addr))).collect(),
            voters: membership.voter_ids().collect(),
        }
    }

    pub fn not_leader(&self) -> Status {
        let other = self.leader().filter(|&leader| leader != self.id());
        rpc::not_leader(other.and_then(|leader| self.roster().addresses.remove(&leader)).as_deref())
    }

    pub fn lead(&self) -> Result<(), Status> {
        if self.is_leading() { Ok(()) } else { Err(self.not_leader()) }
    }

    /// Whatever went wrong, the caller does the same: it finds the leader and asks again.
    pub async fn with_quorum<T, E>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T, Status> {
        timeout(QUORUM_TIMEOUT, call).await.ok().and_then(Result::ok).ok_or_else(|| self.not_leader())
    }

    /// Returns once this node, as the leader, has applied everything that was committed before the call.
    pub async fn read_barrier(&self) -> Result<(), Status> {
        self.with_quorum(self.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await.map(drop)
    }

    /// Returns once the entry is applied here. After an error, it may yet be.
    pub async fn propose(&self, kind: proposal::Kind) -> Result<ClientWriteResponse<Config>, Status> {
        let proposal =
            pb::Proposal { time_ms: now_ms(), uptime_ms: self.state.uptime_ms(), kind: Some(kind), level: 0 };
        self.with_quorum(self.raft.client_write(Proposal(proposal))).await
    }

    pub fn peer(&self, address: &str) -> Result<PeerClient<Connection>, Status> {
        let alone = "this node runs alone: start its data directory with `varve node` to give it peers";
        let secret = self.secret.as_ref().ok_or_else(|| Status::failed_precondition(alone))?;
        let address = address.parse().map_err(|error| Status::invalid_argument(format!("{error}")))?;
        Ok(PeerClient::new(secret.connect(&address)))
    }

    /// Asks who is at an address.
    pub async fn identify(&self, address: &str) -> Result<PeerIdentity, Status> {
        let answer = timeout(IDENTIFY_TIMEOUT, self.peer(address)?.identify(pb::Empty {})).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("timed out")));
        let silent = |status: Status| format!("{address} does not answer: {}", status.message());
        Ok(answer.map_err(|status| Status::failed_precondition(silent(status)))?.into_inner())
    }
}
