//! Reaching the nodes, and their leader.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::{Code, Response, Status};
use varve_blockstore::Blockstore;
use varve_engine::{Engine, Nodes};
use varve_node::{DataDir, Node};
use varve_proto::admin_client::AdminClient;
use varve_proto::rpc::{self, Address, ClusterCredentials, Connection};
use varve_proto::{ClusterStatus, StatusRequest};

use crate::args::Operator;
use crate::exit::Exit;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the other nodes have to answer once a leader has.
const GRACE: Duration = Duration::from_millis(300);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A command that opens a data directory leaves its log as it is.
const LOCAL_NODE: varve_node::Options = varve_node::Options { raft_log_entries: 1_000_000_000, verify_interval: None };

pub type Admin = AdminClient<Connection>;

pub struct Cluster {
    nodes: Vec<Address>,
    secret: ClusterCredentials,
    timeout: Duration,
    /// With `--data-dir` the node runs in this process, on loopback and with a secret that nobody else has.
    local: Option<Node>,
}

/// Whether the node said no, as against not being reached or not being the leader.
pub fn is_refusal(status: &Status) -> bool {
    let code = status.code();
    ![Code::Unavailable, Code::Unknown, Code::Cancelled, Code::Internal, Code::DeadlineExceeded].contains(&code)
}

/// With the exit code for its kind.
pub fn failure(status: &Status) -> anyhow::Error {
    let exit = match status.code() {
        Code::Unauthenticated => Exit::Denied,
        Code::NotFound => Exit::NotFound,
        _ if is_refusal(status) => Exit::Failed,
        _ => Exit::Unavailable,
    };
    exit.error(status.message(), "")
}

/// After a recovery, members of the old cluster may return, and a command must not pick one by chance.
fn require_one_cluster(answers: &[(Address, ClusterStatus)]) -> Result<(), Status> {
    let members = answers.iter().filter(|(_, status)| !status.cluster_id.is_empty());
    if members.clone().map(|(_, status)| &status.cluster_id).collect::<HashSet<_>>().len() <= 1 {
        return Ok(());
    }
    let found: Vec<_> = members.map(|(node, status)| format!("{node} is in {}", status.cluster_id)).collect();
    Err(Status::failed_precondition(format!("--nodes names nodes of different clusters: {}", found.join(", "))))
}

/// tonic's own words for a port that does not speak gRPC name no cause.
fn explain(status: &Status) -> &str {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    if status.code() != tonic::Code::Unavailable
        && causes.last().is_some_and(|cause| !cause.is::<tonic::TimeoutExpired>())
    {
        "the connection broke: is that a node's address, and not a gateway's, and do the --grpc-tls settings fit it?"
    } else {
        status.message()
    }
}

impl Operator {
    /// One config file may have both settings, and the nodes then win.
    pub fn local_data_dir(&self) -> Option<&Path> {
        self.data_dir.as_deref().filter(|_| self.nodes.is_empty())
    }
}

impl Cluster {
    pub fn remote(nodes: Vec<Address>, secret: ClusterCredentials, timeout: Duration) -> Self {
        Self { nodes, secret, timeout, local: None }
    }

    pub async fn open(operator: &Operator) -> anyhow::Result<Self> {
        if let Some(path) = operator.local_data_dir().filter(|path| !DataDir::exists(path)) {
            bail!("{path:?} is not a Varve data directory");
        }
        Self::connect(operator, Node::resume_alone).await
    }

    pub async fn open_or_create(operator: &Operator) -> anyhow::Result<Self> {
        Self::connect(operator, Node::start_alone).await
    }

    async fn connect(
        operator: &Operator,
        start: impl AsyncFnOnce(Arc<DataDir>, varve_node::Options) -> Result<Node, varve_node::Error>,
    ) -> anyhow::Result<Self> {
        let timeout = operator.patience.timeout;
        let Some(path) = operator.local_data_dir() else {
            if operator.nodes.is_empty() {
                bail!("no cluster is named: give --nodes, or the --data-dir of a `varve serve` that is not running");
            }
            return Ok(Self::remote(operator.nodes.clone(), operator.access.credentials()?, timeout));
        };
        let mut node = start(Arc::new(DataDir::open(path)?), LOCAL_NODE).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let nodes = vec![listener.local_addr()?.to_string().parse()?];
        let secret = ClusterCredentials::new(&hex::encode(rand::random::<[u8; 32]>()));
        node.listen_for_operators(listener, secret.clone());
        let cluster = Self { nodes, secret, timeout, local: Some(node) };
        cluster.leader_status().await?;
        Ok(cluster)
    }

    /// One that is not started, and so takes no jobs and no ownership of the blockstore.
    pub async fn engine(&self, blockstore: Blockstore) -> anyhow::Result<Arc<Engine>> {
        self.leader_status().await?;
        let nodes = Nodes::Remote { seeds: self.nodes.clone(), secret: self.secret.clone() };
        let options = varve_engine::Options { request_timeout: self.timeout, ..Default::default() };
        Ok(Engine::new(nodes, blockstore, &options))
    }

    pub fn admin(&self, node: &Address) -> Admin {
        AdminClient::new(self.secret.connect(node)).max_decoding_message_size(rpc::MESSAGE_BYTES)
    }

    /// A member's recorded address. The node of `varve serve` has none, and is the one that was named.
    pub fn address_of(&self, recorded: &str) -> Address {
        recorded.parse().ok().filter(|_| self.local.is_none()).unwrap_or_else(|| self.nodes[0].clone())
    }

    async fn ask(&self, node: &Address) -> Result<(Address, ClusterStatus), Status> {
        let answer = timeout(ANSWER_TIMEOUT, self.admin(node).status(StatusRequest {})).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("timed out")));
        let named = |status: Status| Status::new(status.code(), format!("{node}: {}", explain(&status)));
        Ok((node.clone(), answer.map_err(named)?.into_inner()))
    }

    /// The leader's status, or else that of the node in the latest term. It does not wait for an election.
    pub async fn best_status(&self) -> Result<(Address, ClusterStatus), Status> {
        let mut asking: FuturesUnordered<_> = self.nodes.iter().map(|node| self.ask(node)).collect();
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        let mut deadline = Instant::now() + 2 * ANSWER_TIMEOUT;
        while let Ok(Some(answer)) = timeout_at(deadline, asking.next()).await {
            if answer.as_ref().is_ok_and(|(_, status)| status.is_from_leader()) {
                deadline = Instant::now() + GRACE;
            }
            match answer {
                Ok(answer) => answers.push(answer),
                Err(failure) => failures.push(failure),
            }
        }
        require_one_cluster(&answers)?;
        let Some(best) =
            answers.into_iter().max_by_key(|(_, status)| (status.term, status.is_from_leader(), status.leader_id))
        else {
            let code = failures.iter().find(|failure| is_refusal(failure)).map_or(Code::Unavailable, Status::code);
            let causes: Vec<_> = failures.iter().map(Status::message).collect();
            return Err(Status::new(code, format!("no node answered: {}", causes.join("; "))));
        };
        // The leader need not be among the nodes that were named.
        let leader = best.1.members.iter().find(|member| Some(member.id) == best.1.leader_id);
        match leader.filter(|_| !best.1.is_from_leader()).and_then(|leader| leader.address.parse().ok()) {
            Some(leader) => Ok(self.ask(&leader).await.unwrap_or(best)),
            None => Ok(best),
        }
    }

    pub async fn leader_status(&self) -> anyhow::Result<ClusterStatus> {
        self.on_leader(async |_, status| Ok(Response::new(status))).await
    }

    /// Repeats a call until a leader has done it or refused it. An attempt may outlast the timeout.
    pub async fn on_leader<T>(
        &self,
        mut call: impl AsyncFnMut(Admin, ClusterStatus) -> Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let attempt = match self.best_status().await {
                Ok((node, status)) if status.is_from_leader() => call(self.admin(&node), status).await,
                Ok(_) => Err(rpc::not_leader(None)),
                Err(failure) => Err(failure),
            };
            match attempt {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) if is_refusal(&status) => return Err(failure(&status)),
                Err(status) if Instant::now() >= deadline => {
                    let waited = humantime::format_duration(self.timeout);
                    return Err(failure(&status)).with_context(|| format!("gave up after {waited}"));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
