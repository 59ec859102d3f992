use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::SnapshotPolicy;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use varve_proto::rpc::{Address, AnyMetadata, ClusterCredentials};
use varve_raft_store::{DataDir, OpenError, StateMachine};
use varve_telemetry::Watched;

use crate::addresses::{self, AddressBook};
use crate::admin::AdminService;
use crate::backup::Backups;
use crate::context::{Context, Raft};
use crate::health::Health;
use crate::metadata::MetadataService;
use crate::network::Dialer;
use crate::peer::PeerService;
use crate::server::{self, Services};
use crate::verify::{self, Verifier};
use crate::{bootstrap, leadership, repair};

const HEARTBEAT_MS: u64 = 120;
/// A follower stands for election when the leader's lease (the maximum) and a timeout in this range have passed.
const ELECTION_MS: (u64, u64) = (400, 800);
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("this data directory belongs to a cluster of {0} nodes: start it with `varve node`")]
    NotAlone(usize),
    #[error("this data directory holds no cluster yet")]
    Empty,
    #[error("{0}")]
    Peers(String),
    #[error("this node was removed from its cluster: empty its data directory before you use it again")]
    Removed,
    /// No fault: the process must start again, to finish `ForceNewCluster` or a reset.
    #[error("the node must be started again")]
    Restart,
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

#[derive(Clone, Copy)]
pub struct Options {
    /// How many applied entries the log keeps, for members that are behind.
    pub raft_log_entries: u64,
    /// How often the leader compares the replicas, if at all.
    pub verify_interval: Option<Duration>,
}

#[derive(Clone)]
pub struct ClusterOptions {
    /// Where the others can reach this node, if it knows.
    pub advertise: Option<Address>,
    pub peers: Vec<Address>,
    pub secret: ClusterCredentials,
}

pub struct Node {
    context: Arc<Context>,
    metadata: Arc<MetadataService>,
    verifier: Arc<Verifier>,
    backups: Arc<Backups>,
    tasks: JoinSet<Result<(), Error>>,
    stopping: CancellationToken,
}

impl Node {
    /// Starts a node that is its cluster's only member, and listens on nothing.
    pub async fn start_alone(data: Arc<DataDir>, options: Options) -> Result<Self, Error> {
        Self::alone(data, options, true).await
    }

    /// The same, but it never founds a cluster: the directory may be that of a node which is waiting to join one.
    pub async fn resume_alone(data: Arc<DataDir>, options: Options) -> Result<Self, Error> {
        Self::alone(data, options, false).await
    }

    async fn alone(data: Arc<DataDir>, options: Options, may_found: bool) -> Result<Self, Error> {
        let node = Self::start(data, None, options).await?;
        let context = &node.context;
        let members = context.raft.with_raft_state(|state| state.membership_state.effective().nodes().count());
        match members.await.map_err(Error::stopped)? {
            0 if may_found => bootstrap::create(context, BTreeMap::from([(context.id(), String::new())])).await?,
            1 => context.raft.trigger().elect(false).await.map_err(Error::stopped)?,
            members => {
                node.stop().await;
                return Err(if members == 0 { Error::Empty } else { Error::NotAlone(members) });
            }
        }
        Ok(node)
    }

    /// Lets operators call a node that runs alone.
    pub fn listen_for_operators(&mut self, listener: TcpListener, secret: ClusterCredentials) {
        self.serve(listener, secret, None);
    }

    /// Starts a node that serves gRPC on `listener`, and forms a cluster with its peers if it has none.
    pub async fn start_in_cluster(
        data: Arc<DataDir>,
        listener: TcpListener,
        cluster: ClusterOptions,
        options: Options,
    ) -> Result<Self, Error> {
        let mut node = Self::start(data, Some(cluster.secret.clone()), options).await?;
        node.serve(listener, cluster.secret.clone(), Some(PeerService::new(node.context.clone(), &cluster)));
        node.spawn(async move |context| {
            bootstrap::run(&context, &cluster).await?;
            tokio::select! {
                removed = addresses::keep_announcing(&context, &cluster) => Err(removed),
                () = repair::keep_repairing(&context) => Ok(()),
            }
        });
        Ok(node)
    }

    async fn start(data: Arc<DataDir>, secret: Option<ClusterCredentials>, options: Options) -> Result<Self, Error> {
        let (log, state) = data.stores()?;
        let config = openraft::Config {
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS.0,
            election_timeout_max: ELECTION_MS.1,
            enable_pre_vote: Some(true),
            // A restarted leader that resumed its term could reuse a log id.
            enable_leader_restore: Some(false),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(options.raft_log_entries),
            max_in_snapshot_log_to_keep: options.raft_log_entries,
            ..openraft::Config::default()
        };
        let config = Arc::new(config.validate().map_err(Error::stopped)?);
        let addresses = Arc::new(AddressBook::default());
        let dialer = Dialer { data: data.clone(), addresses: addresses.clone(), secret: secret.clone() };
        let raft = Raft::new(data.node_id(), config, dialer, log, StateMachine(state.clone()));
        let context = Arc::new(Context {
            raft: raft.await.map_err(Error::stopped)?,
            state,
            data,
            addresses,
            secret,
            sought_cluster: Default::default(),
            called_by: Default::default(),
            is_spare: Default::default(),
            heard: Default::default(),
            diverged: Default::default(),
            own_changes: Default::default(),
            restart: Default::default(),
        });
        look_at_state(&context)?;
        let (verifier, backups) = (Arc::new(Verifier::default()), Arc::new(Backups::new()));
        let metadata = Arc::new(MetadataService::new(context.clone(), backups.clone()));
        let (tasks, stopping) = Default::default();
        let mut node = Self { context, metadata, verifier: verifier.clone(), backups, tasks, stopping };
        node.spawn(async |context| watch(&context).await);
        if let Some(interval) = options.verify_interval {
            node.spawn(async move |context| {
                verifier.keep_verifying(&context, interval).await;
                Ok(())
            });
        }
        Ok(node)
    }

    fn serve(&mut self, listener: TcpListener, secret: ClusterCredentials, peer: Option<PeerService>) {
        let (context, verifier, backups) = (self.context.clone(), self.verifier.clone(), self.backups.clone());
        let services = Services {
            metadata: self.metadata.clone(),
            admin: AdminService { context, verifier, backups, snapshotting: Default::default() },
            peer,
        };
        self.tasks.spawn(server::serve(services, listener, secret, self.stopping.clone()));
    }

    fn spawn<F: Future<Output = Result<(), Error>> + Send + 'static>(&mut self, task: impl FnOnce(Arc<Context>) -> F) {
        let task = self.stopping.clone().run_until_cancelled_owned(task(self.context.clone()));
        self.tasks.spawn(async { task.await.unwrap_or(Ok(())) });
    }

    /// The service that gateways use, to be called in process.
    pub fn metadata(&self) -> Arc<AnyMetadata> {
        self.metadata.clone()
    }

    pub fn health(&self) -> Arc<dyn Watched> {
        Arc::new(Health::new(self.context.clone()))
    }

    /// Waits until the node cannot go on, as after a storage error.
    pub async fn failed(&mut self) -> Error {
        tokio::select! {
            error = self.context.state.unreadable() => Error::stopped(error),
            () = self.context.restart.notified() => Error::Restart,
            error = first_failure(&mut self.tasks) => error,
        }
    }

    /// Hands leadership over, lets calls in flight finish, and stops.
    pub async fn stop(mut self) {
        leadership::hand_over(&self.context).await;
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

/// Acts on what the replicated state says about this node.
fn look_at_state(context: &Context) -> Result<(), Error> {
    verify::heed(context, context.state.overview()?.verification.as_ref());
    if context.state.was_removed(context.id())? { Err(Error::Removed) } else { Ok(()) }
}

/// Logs each change of leader, and returns when the node must stop.
async fn watch(context: &Context) -> Result<(), Error> {
    let mut known = None;
    loop {
        let (running, leader, term) =
            context.metrics(|now| (now.running_state.clone(), now.current_leader, now.current_term));
        running.map_err(Error::stopped)?;
        look_at_state(context)?;
        if let Some(leader) = leader.filter(|&leader| known.replace((leader, term)) != Some((leader, term))) {
            match context.roster().addresses.get(&leader) {
                _ if leader == context.id() => tracing::info!(term, "leading"),
                Some(address) => tracing::info!(term, leader = address, "following"),
                None => known = None,
            }
        }
        // Raft ends without a word in its metrics if it panics.
        context.raft.is_initialized().await.map_err(Error::stopped)?;
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
