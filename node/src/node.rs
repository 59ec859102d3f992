use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::SnapshotPolicy;
use openraft::async_runtime::WatchReceiver;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::service::InterceptorLayer;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use varve_proto::admin_server::AdminServer;
use varve_proto::metadata_server::{Metadata, MetadataServer};
use varve_proto::peer_server::PeerServer;
use varve_proto::rpc::{Address, ClusterSecret, MESSAGE_BYTES};
use varve_raft_store::{DataDir, OpenError, StateMachine};

use crate::addresses::{self, AddressBook};
use crate::admin::AdminService;
use crate::bootstrap;
use crate::context::{Context, Raft};
use crate::metadata::MetadataService;
use crate::network::Dialer;
use crate::peer::PeerService;

/// How many applied entries the log keeps, for members that are behind.
pub const DEFAULT_LOG_RETENTION: u64 = 10_000;

const HEARTBEAT_MS: u64 = 120;
/// A follower stands for election when the leader's lease (the maximum) and a timeout in this range have passed.
const ELECTION_MS: (u64, u64) = (400, 800);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const PING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("this data directory belongs to a cluster of {0} nodes: start it with `varve node`")]
    NotAlone(usize),
    #[error("{0}")]
    Peers(String),
    #[error("the node has stopped: {0}")]
    Stopped(String),
}

impl Error {
    pub(crate) fn stopped(cause: impl std::fmt::Display) -> Self {
        Self::Stopped(cause.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::stopped(error)
    }
}

#[derive(Clone)]
pub struct ClusterOptions {
    /// Where the others can reach this node, if it knows.
    pub advertise: Option<Address>,
    pub peers: Vec<Address>,
    pub secret: ClusterSecret,
}

pub struct Node {
    context: Arc<Context>,
    metadata: Arc<MetadataService>,
    tasks: JoinSet<Result<(), Error>>,
    stopping: CancellationToken,
}

impl Node {
    /// Starts a node that is its cluster's only member, and listens on nothing.
    pub async fn start_alone(data: Arc<DataDir>, log_retention: u64) -> Result<Self, Error> {
        let node = Self::start(data, None, log_retention).await?;
        let context = &node.context;
        let members = context.raft.with_raft_state(|state| state.membership_state.effective().nodes().count());
        match members.await.map_err(Error::stopped)? {
            0 => bootstrap::create(context, BTreeMap::from([(context.data.node_id(), String::new())])).await?,
            1 => context.raft.trigger().elect(false).await.map_err(Error::stopped)?,
            members => {
                node.stop().await;
                return Err(Error::NotAlone(members));
            }
        }
        Ok(node)
    }

    /// Starts a node that serves gRPC on `listener`, and forms a cluster with its peers if it has none.
    pub async fn start_in_cluster(
        data: Arc<DataDir>,
        listener: TcpListener,
        options: ClusterOptions,
        log_retention: u64,
    ) -> Result<Self, Error> {
        let mut node = Self::start(data, Some(options.secret.clone()), log_retention).await?;
        let (context, secret) = (node.context.clone(), options.secret.clone());
        let peer = PeerServer::new(PeerService::new(context.clone(), &options));
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .layer(InterceptorLayer::new(move |request| secret.check(request)))
            .add_service(peer.max_decoding_message_size(MESSAGE_BYTES))
            .add_service(MetadataServer::from_arc(node.metadata.clone()).max_decoding_message_size(MESSAGE_BYTES))
            .add_service(AdminServer::new(AdminService(context.clone())));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let serving = server.serve_with_incoming_shutdown(incoming, node.stopping.clone().cancelled_owned());
        node.tasks.spawn(async { serving.await.map_err(Error::stopped) });
        node.spawn(async move {
            bootstrap::run(&context, &options).await?;
            addresses::keep_announcing(&context, &options).await;
            Ok(())
        });
        Ok(node)
    }

    async fn start(data: Arc<DataDir>, secret: Option<ClusterSecret>, log_retention: u64) -> Result<Self, Error> {
        let (log, state) = data.stores()?;
        let config = openraft::Config {
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS.0,
            election_timeout_max: ELECTION_MS.1,
            enable_pre_vote: Some(true),
            // A restarted leader that resumed its term could reuse a log id.
            enable_leader_restore: Some(false),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(log_retention),
            max_in_snapshot_log_to_keep: log_retention,
            ..openraft::Config::default()
        };
        let config = Arc::new(config.validate().map_err(Error::stopped)?);
        let addresses = Arc::new(AddressBook::default());
        let dialer = Dialer { data: data.clone(), addresses: addresses.clone(), secret };
        let raft = Raft::new(data.node_id(), config, dialer, log, StateMachine(state.clone()));
        let context = Arc::new(Context { raft: raft.await.map_err(Error::stopped)?, state, data, addresses });
        let metadata = Arc::new(MetadataService::new(context.clone()));
        let mut node = Self { context: context.clone(), metadata, tasks: JoinSet::new(), stopping: Default::default() };
        node.spawn(async move { watch(&context).await });
        Ok(node)
    }

    fn spawn(&mut self, task: impl Future<Output = Result<(), Error>> + Send + 'static) {
        let task = self.stopping.clone().run_until_cancelled_owned(task);
        self.tasks.spawn(async { task.await.unwrap_or(Ok(())) });
    }

    /// The service that gateways use, to be called in process.
    pub fn metadata(&self) -> Arc<dyn Metadata> {
        self.metadata.clone()
    }

    /// Waits until the node cannot go on, as after a storage error.
    pub async fn failed(&mut self) -> Error {
        tokio::select! {
            error = self.metadata.storage_failed() => Error::stopped(error),
            error = first_failure(&mut self.tasks) => error,
        }
    }

    /// Hands leadership over, lets calls in flight finish, and stops.
    pub async fn stop(mut self) {
        hand_over(&self.context).await;
        self.stopping.cancel();
        let _ = self.context.raft.shutdown().await;
        // A leader keeps its replication stream open, so the server may never be idle.
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
    }
}

async fn first_failure(tasks: &mut JoinSet<Result<(), Error>>) -> Error {
    while let Some(ended) = tasks.join_next().await {
        if let Err(error) = ended.map_err(Error::stopped).and_then(|result| result) {
            return error;
        }
    }
    Error::stopped("it has nothing left to do")
}

/// Logs each change of leader, and returns when Raft stops.
async fn watch(context: &Context) -> Result<(), Error> {
    let (mut metrics, mut known) = (context.raft.metrics(), None);
    loop {
        let (running, leader, term) =
            context.metrics(|now| (now.running_state.clone(), now.current_leader, now.current_term));
        running.map_err(Error::stopped)?;
        if let Some(leader) = leader.filter(|&leader| known.replace((leader, term)) != Some((leader, term))) {
            match context.address_of(leader).filter(|_| leader != context.data.node_id()) {
                Some(address) => tracing::info!(term, leader = address, "following"),
                None if leader == context.data.node_id() => tracing::info!(term, "leading"),
                None => known = None,
            }
        }
        metrics.changed().await.map_err(|_| Error::stopped("Raft has ended"))?;
    }
}

/// Spares the cluster an election timeout, by choosing the voter that is furthest along.
async fn hand_over(context: &Context) {
    let me = context.data.node_id();
    let successor = context.metrics(|metrics| {
        let (matched, heard) = (metrics.replication.as_ref()?, metrics.heartbeat.as_ref()?);
        let others = metrics.membership_config.voter_ids().filter(|&id| id != me);
        others.max_by_key(|id| (matched.get(id).copied(), heard.get(id).copied()))
    });
    if let Some(successor) = successor.filter(|_| context.is_leading())
        && context.raft.trigger().transfer_leader(successor).await.is_ok()
    {
        let wait = context.raft.wait(Some(HANDOVER_TIMEOUT));
        let _ = wait.metrics(|metrics| metrics.current_leader.is_some_and(|leader| leader != me), "handover").await;
    }
}
