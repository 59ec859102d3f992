//! Finds the leader, and repeats a call until it answers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Request, Response, Status};
use varve_proto as pb;
use varve_proto::metadata_client::MetadataClient;
use varve_proto::metadata_server::Metadata;
use varve_proto::rpc::{self, Address, AnyMetadata, BackupStream, ClusterCredentials, Connection};

use crate::Error;
use crate::metrics::METRICS;

/// Longer than a leader waits for its quorum, so that one that can answer does.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Leaders that were not among the seeds are remembered up to this many addresses in all.
const KNOWN_NODES: usize = 64;

pub const REPLACED: &str = "the nodes now belong to another cluster, as after a restore: start this gateway again";

pub enum Nodes {
    InProcess(Arc<AnyMetadata>),
    /// Any of the addresses can point to a leader that is not among them.
    Remote {
        seeds: Vec<Address>,
        secret: ClusterCredentials,
    },
}

#[derive(Debug, Clone)]
pub enum Failure {
    /// The deadline passed. This was the last cause.
    Late(String),
    /// The deadline passed, and the only leader to be found was another cluster's.
    Replaced,
    Overloaded,
    Unauthenticated(String),
    Rejected(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Late(cause) => Self::Unavailable(format!("the nodes did not answer in time: {cause}")),
            Failure::Replaced => Self::Unavailable(REPLACED.to_owned()),
            Failure::Overloaded => Self::Overloaded,
            Failure::Unauthenticated(message) => Self::Misconfigured(message),
            Failure::Rejected(message) => Self::Internal(message),
        }
    }
}

/// The cluster that answered first. Sessions, versions and caches mean nothing in any other.
type Cluster = Arc<OnceLock<AsciiMetadataValue>>;

pub struct Transport {
    secret: Option<ClusterCredentials>,
    cluster: Cluster,
    known: Mutex<Known>,
    replaced: SetOnce<()>,
}

struct Known {
    nodes: Vec<(Option<Address>, Arc<AnyMetadata>)>,
    leader: usize,
    /// The place in a round of all the nodes. Only that node's hint is followed, so that nodes which point at
    /// each other, or at a dead one, cannot keep the leader from being tried.
    round: usize,
}

impl Transport {
    pub fn new(nodes: Nodes) -> Self {
        let cluster = Cluster::default();
        let (nodes, secret) = match nodes {
            Nodes::InProcess(node) => (vec![(None, node)], None),
            Nodes::Remote { seeds, secret } => {
                (seeds.into_iter().map(|seed| remote(&secret, &cluster, seed)).collect(), Some(secret))
            }
        };
        Self { secret, cluster, known: Mutex::new(Known { nodes, leader: 0, round: 0 }), replaced: SetOnce::new() }
    }

    /// Known once any call has been answered.
    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster.get()?.to_str().ok()
    }

    /// Waits until a call has ended in [`Failure::Replaced`].
    pub async fn replaced(&self) {
        self.replaced.wait().await;
    }

    /// `attempt` must be safe to repeat.
    pub async fn call<T>(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut(&AnyMetadata) -> BoxFuture<'_, Result<Response<T>, Status>>,
    ) -> Result<T, Failure> {
        let (mut pause, mut met_another) = (FIRST_PAUSE, false);
        loop {
            let (index, node) = self.presumed_leader()?;
            let status = match timeout_at(deadline.min(Instant::now() + ATTEMPT_TIMEOUT), attempt(&*node)).await {
                Ok(Ok(reply)) => return Ok(self.answered(index, reply)),
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded("timed out"),
            };
            let message = status.message().to_owned();
            match status.code() {
                Code::ResourceExhausted => return Err(Failure::Overloaded),
                Code::Unauthenticated => return Err(Failure::Unauthenticated(message)),
                Code::InvalidArgument | Code::OutOfRange => return Err(Failure::Rejected(message)),
                code => met_another |= code == Code::FailedPrecondition,
            }
            METRICS.retries.inc();
            self.move_on(index, rpc::leader_hint(&status));
            if Instant::now() + pause >= deadline {
                return Err(if met_another { Failure::Replaced } else { Failure::Late(message) });
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// For a call that had the whole of `--request-timeout`, which a mere stale address would not outlast.
    pub fn give_up_if_replaced<T>(&self, result: &Result<T, Failure>) {
        if let Err(Failure::Replaced) = result {
            let _ = self.replaced.set(());
        }
    }

    fn presumed_leader(&self) -> Result<(usize, Arc<AnyMetadata>), Failure> {
        let known = self.known.lock();
        let (_, node) = known.nodes.get(known.leader).ok_or_else(|| Failure::Rejected("no nodes were given".into()))?;
        Ok((known.leader, node.clone()))
    }

    fn answered<T>(&self, index: usize, reply: Response<T>) -> T {
        if let Some(cluster) = reply.metadata().get(rpc::CLUSTER_HEADER) {
            self.cluster.get_or_init(|| cluster.clone());
        }
        let mut known = self.known.lock();
        if known.leader == index {
            known.round = index;
        }
        reply.into_inner()
    }

    fn move_on(&self, failed: usize, hint: Option<Address>) {
        let mut known = self.known.lock();
        // Another call has moved on already, and may have found the leader.
        if known.leader != failed {
            return;
        }
        let hinted = hint.zip(self.secret.as_ref()).filter(|_| failed == known.round).map(|(hint, secret)| {
            known.nodes.iter().position(|(address, _)| address.as_ref() == Some(&hint)).unwrap_or_else(|| {
                known.nodes.truncate(KNOWN_NODES - 1);
                known.nodes.push(remote(secret, &self.cluster, hint));
                known.nodes.len() - 1
            })
        });
        known.leader = hinted.filter(|&hinted| hinted != failed).unwrap_or_else(|| {
            known.round = (known.round + 1) % known.nodes.len();
            known.round
        });
    }
}

fn remote(secret: &ClusterCredentials, cluster: &Cluster, address: Address) -> (Option<Address>, Arc<AnyMetadata>) {
    let client = MetadataClient::new(secret.connect(&address)).max_decoding_message_size(rpc::MESSAGE_BYTES);
    (Some(address), Arc::new(Remote { client, cluster: cluster.clone() }))
}

/// A node across the network, with the same face as one in this process.
struct Remote {
    client: MetadataClient<Connection>,
    cluster: Cluster,
}

impl Remote {
    fn addressed<T>(&self, mut request: Request<T>) -> Request<T> {
        if let Some(cluster) = self.cluster.get() {
            request.metadata_mut().insert(rpc::CLUSTER_HEADER, cluster.clone());
        }
        request
    }
}

#[tonic::async_trait]
impl Metadata for Remote {
    type BackupStream = BackupStream;

    async fn write(&self, request: Request<pb::Batch>) -> Result<Response<pb::BatchResult>, Status> {
        self.client.clone().write(self.addressed(request)).await
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        self.client.clone().read(self.addressed(request)).await
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        self.client.clone().turn(self.addressed(request)).await
    }

    async fn status(&self, request: Request<pb::StatusRequest>) -> Result<Response<pb::ClusterStatus>, Status> {
        self.client.clone().status(self.addressed(request)).await
    }

    async fn backup(&self, request: Request<pb::BackupRequest>) -> Result<Response<BackupStream>, Status> {
        Ok(self.client.clone().backup(self.addressed(request)).await?.map(StreamExt::boxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn nodes_that_point_at_each_other_do_not_hide_the_leader() {
        let address = |index: usize| format!("127.0.0.1:{}", index + 1).parse::<Address>().unwrap();
        let transport =
            Transport::new(Nodes::Remote { seeds: (0..3).map(address).collect(), secret: ClusterCredentials::new("") });
        let mut tried = Vec::new();
        while let Ok((index @ (0 | 1), _)) = transport.presumed_leader()
            && tried.len() < 10
        {
            tried.push(index);
            transport.move_on(index, Some(address(1 - index)));
        }
        assert_eq!((tried, transport.presumed_leader().unwrap().0), (vec![0, 1, 1, 0], 2));
    }
}
