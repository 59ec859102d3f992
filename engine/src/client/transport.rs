//! Finds the leader, and repeats a call until it answers.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Request, Response, Status};
use varve_proto as pb;
use varve_proto::metadata_client::MetadataClient;
use varve_proto::metadata_server::Metadata;
use varve_proto::rpc::{self, Address, ClusterSecret, Connection};

use crate::Error;

/// Longer than a leader waits for its quorum, so that one that can answer does.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Leaders that were not among the seeds are remembered up to this many addresses in all.
const KNOWN_NODES: usize = 64;

pub enum Nodes {
    InProcess(Arc<dyn Metadata>),
    /// Any of the addresses can point to a leader that is not among them.
    Remote {
        seeds: Vec<Address>,
        secret: ClusterSecret,
    },
}

#[derive(Debug, Clone)]
pub enum Failure {
    /// The deadline passed. This was the last cause.
    Late(String),
    Overloaded,
    Unauthenticated(String),
    Rejected(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Late(cause) => Self::Unavailable(format!("the nodes did not answer in time: {cause}")),
            Failure::Overloaded => Self::Overloaded,
            Failure::Unauthenticated(message) => Self::Misconfigured(message),
            Failure::Rejected(message) => Self::Internal(message),
        }
    }
}

pub struct Transport {
    secret: Option<ClusterSecret>,
    known: Mutex<Known>,
}

struct Known {
    nodes: Vec<(Option<Address>, Arc<dyn Metadata>)>,
    leader: usize,
}

impl Transport {
    pub fn new(nodes: Nodes) -> Self {
        let (nodes, secret) = match nodes {
            Nodes::InProcess(node) => (vec![(None, node)], None),
            Nodes::Remote { seeds, secret } => {
                (seeds.into_iter().map(|seed| remote(&secret, seed)).collect(), Some(secret))
            }
        };
        Self { secret, known: Mutex::new(Known { nodes, leader: 0 }) }
    }

    /// `attempt` must be safe to repeat.
    pub async fn call<T>(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut(&dyn Metadata) -> BoxFuture<'_, Result<Response<T>, Status>>,
    ) -> Result<T, Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            let (index, node) = self.presumed_leader()?;
            let status = match timeout_at(deadline.min(Instant::now() + ATTEMPT_TIMEOUT), attempt(&*node)).await {
                Ok(Ok(reply)) => return Ok(reply.into_inner()),
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded("timed out"),
            };
            let message = status.message().to_owned();
            match status.code() {
                Code::ResourceExhausted => return Err(Failure::Overloaded),
                Code::Unauthenticated => return Err(Failure::Unauthenticated(message)),
                Code::InvalidArgument | Code::OutOfRange => return Err(Failure::Rejected(message)),
                _ => self.move_on(index, rpc::leader_hint(&status)),
            }
            if Instant::now() + pause >= deadline {
                return Err(Failure::Late(message));
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn presumed_leader(&self) -> Result<(usize, Arc<dyn Metadata>), Failure> {
        let known = self.known.lock();
        let (_, node) = known.nodes.get(known.leader).ok_or_else(|| Failure::Rejected("no nodes were given".into()))?;
        Ok((known.leader, node.clone()))
    }

    fn move_on(&self, failed: usize, hint: Option<Address>) {
        let mut known = self.known.lock();
        // Another call has moved on already, and may have found the leader.
        if known.leader != failed {
            return;
        }
        known.leader = (failed + 1) % known.nodes.len();
        let (Some(hint), Some(secret)) = (hint, &self.secret) else { return };
        known.leader =
            known.nodes.iter().position(|(address, _)| address.as_ref() == Some(&hint)).unwrap_or_else(|| {
                known.nodes.truncate(KNOWN_NODES - 1);
                known.nodes.push(remote(secret, hint));
                known.nodes.len() - 1
            });
    }
}

fn remote(secret: &ClusterSecret, address: Address) -> (Option<Address>, Arc<dyn Metadata>) {
    let client = MetadataClient::new(secret.connect(&address)).max_decoding_message_size(rpc::MESSAGE_BYTES);
    (Some(address), Arc::new(Remote(client)))
}

/// A node across the network, with the same face as one in this process.
struct Remote(MetadataClient<Connection>);

#[tonic::async_trait]
impl Metadata for Remote {
    async fn write(&self, request: Request<pb::Batch>) -> Result<Response<pb::BatchResult>, Status> {
        self.0.clone().write(request).await
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        self.0.clone().read(request).await
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        self.0.clone().turn(request).await
    }
}
