//! The gateway's side of the `Metadata` service.
//!
//! Throughput comes from batching with no timers: whatever queued while the last call was in flight goes in
//! the next one. Callers see a pause during an election, and an error only at their deadline.

mod queue;
mod reader;
mod transport;
mod turn;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tonic::Request;
use varve_model::CommitId;
use varve_proto::rpc::BackupStream;
use varve_proto::{self as pb, answer, command, outcome, query};
use varve_telemetry::Step;

use self::queue::Queue;
pub use self::transport::Nodes;
use self::transport::{REPLACED, Transport};
pub use self::turn::Turn;
use crate::{Actor, Error, Result, Trail, Warrant};

pub struct Client {
    transport: Arc<Transport>,
    commands: Queue<pb::Command, pb::Outcome>,
    queries: Queue<pb::Query, pb::Answer>,
    timeout: Duration,
    tasks: TaskTracker,
    /// Has a token for each operation that is waiting for its branch, or for hooks.
    pub waiting: TaskTracker,
}

impl Client {
    /// Its tasks end when it is dropped.
    pub fn start(nodes: Nodes, timeout: Duration, tasks: TaskTracker) -> Self {
        let transport = Arc::new(Transport::new(nodes));
        let (commands, waiting_commands) = queue::new(&queue::WRITE);
        let (queries, waiting_queries) = queue::new(&queue::READ);
        tokio::spawn(writer::run(transport.clone(), waiting_commands));
        tokio::spawn(reader::run(transport.clone(), waiting_queries));
        Self { transport, commands, queries, timeout, tasks, waiting: TaskTracker::new() }
    }

    /// For a gateway's own work.
    pub async fn execute<T: FromReply<outcome::Kind>>(&self, kind: command::Kind) -> Result<T> {
        self.submit(pb::Command { kind: Some(kind), ..pb::Command::default() }).await
    }

    /// The actor's audit records go in the same log entry, unless this is only a write to an object.
    pub async fn execute_as<T: FromReply<outcome::Kind>>(&self, actor: &Actor, kind: command::Kind) -> Result<T> {
        actor.confirm().await?;
        let is_batched = matches!(kind, command::Kind::Stage(_) | command::Kind::OpenUpload(_));
        let trail = actor.open_warrant().map(Warrant::trail).inspect(|trail| trail.note_sent()).filter(|_| !is_batched);
        let audit = trail.map(Trail::for_change);
        let (actor, clearance) = (Some(actor.record.clone()), actor.clearance.clone());
        let reply = self.submit(pb::Command { kind: Some(kind), actor, audit, clearance }).await?;
        trail.inspect(|trail| trail.settle());
        Ok(reply)
    }

    /// Applies a command exactly once, unless the error says that its outcome is unknown.
    async fn submit<T: FromReply<outcome::Kind>>(&self, command: pb::Command) -> Result<T> {
        let bytes = command.encoded_len();
        match self.commands.submit(command, bytes, bytes, self.timeout).await?.kind {
            Some(outcome::Kind::Refused(refusal)) => Err(refusal.into()),
            kind => kind.and_then(T::from_reply).ok_or_else(|| Error::bad_answer("an outcome of another kind")),
        }
    }

    /// A linearizable read.
    pub async fn query<T: FromReply<answer::Kind>>(&self, kind: query::Kind) -> Result<T> {
        let (bytes, answer_bytes) = (kind.encoded_len(), reader::answer_bytes(&kind));
        match self.queries.submit(pb::Query { kind: Some(kind) }, bytes, answer_bytes, self.timeout).await?.kind {
            Some(answer::Kind::Refused(refusal)) => Err(refusal.into()),
            kind => kind.and_then(T::from_reply).ok_or_else(|| Error::bad_answer("an answer of another kind")),
        }
    }

    pub async fn backup(&self) -> Result<BackupStream> {
        let deadline = Instant::now() + self.timeout;
        Ok(self.transport.call(deadline, |node| node.backup(Request::new(pb::BackupRequest {}))).await?)
    }

    pub async fn status(&self) -> Result<pb::ClusterStatus> {
        let deadline = Instant::now() + self.timeout;
        Ok(self.transport.call(deadline, |node| node.status(Request::new(pb::StatusRequest {}))).await?)
    }

    /// Known once any call has been answered.
    pub fn cluster_id(&self) -> Result<&str> {
        self.transport.cluster_id().ok_or_else(|| Error::bad_answer("it names no cluster"))
    }

    /// Waits until the nodes have turned out to be another cluster's.
    pub async fn replaced(&self) -> Error {
        self.transport.replaced().await;
        Error::Misconfigured(REPLACED.to_owned())
    }

    /// Waits until the branch is this caller's, for as long as it holds the result.
    pub async fn turn(&self, repository: u64, branch: &str) -> Result<Turn> {
        let _waiting = (self.waiting.token(), Step::part("wait for the branch"));
        turn::take(self.transport.clone(), &self.tasks, repository, branch, self.timeout).await
    }
}

pub trait FromReply<Kind>: Sized {
    fn from_reply(kind: Kind) -> Option<Self>;
}

impl FromReply<outcome::Kind> for () {
    fn from_reply(kind: outcome::Kind) -> Option<()> {
        matches!(kind, outcome::Kind::Done(_)).then_some(())
    }
}

impl FromReply<outcome::Kind> for CommitId {
    fn from_reply(kind: outcome::Kind) -> Option<Self> {
        if let outcome::Kind::Commit(id) = kind { id[..].try_into().ok() } else { None }
    }
}

impl FromReply<outcome::Kind> for u64 {
    fn from_reply(kind: outcome::Kind) -> Option<Self> {
        if let outcome::Kind::Count(count) = kind { Some(count) } else { None }
    }
}

macro_rules! replies {
    ($module:ident: $($variant:ident($message:ident)),+) => {$(
        impl FromReply<$module::Kind> for pb::$message {
            fn from_reply(kind: $module::Kind) -> Option<Self> {
                if let $module::Kind::$variant(message) = kind { Some(message) } else { None }
            }
        }
    )+};
}

replies!(outcome: Installation(Installation), Repository(Repository), Branch(Branch), Job(Job),
    Identity(Identity), AuditSegment(AuditSegment), Planning(Planning), Sweep(Sweep));
replies!(answer: Installation(Installation), Principal(Principal), Repository(Repository),
    Repositories(Repositories), Resolved(Resolved), Refs(Refs), Staged(Staged), Commits(Commits),
    Upload(UploadParts), Uploads(Uploads), Jobs(Jobs), RepositoryMetadata(RepositoryMetadata), Reflog(Reflog),
    PullRequests(PullRequests), Activity(Activity), Identity(Identity), Identities(Identities), Audit(AuditPieces),
    Run(Run), RunOrder(RunOrder), Runs(Runs), Retention(Retention), Branches(Branches), Activities(Activities),
    Roots(Roots), Draft(Draft));
