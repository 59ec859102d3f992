//! A gateway's connection to the node, with faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::RwLock;
use tonic::{Request, Response, Status};
use varve_proto::metadata_server::Metadata;
use varve_proto::rpc::{AnyMetadata, BackupStream};
use varve_proto::{self as pb, command};

pub struct Link {
    node: Arc<AnyMetadata>,
    /// The gateway dies just before it would send this command.
    pub dies_before: Mutex<fn(&command::Kind) -> bool>,
    pub dead: AtomicBool,
    /// Every other write is applied, and its answer lost.
    pub loses_answers: AtomicBool,
    /// Everybody is given the turn at once, as after an election.
    pub ignores_turns: AtomicBool,
    /// Locked, it holds writes back.
    pub writes_wait: RwLock<()>,
    pub writes: AtomicUsize,
    /// Batches that read a ref.
    pub resolves: AtomicUsize,
    /// Commands to land as part of a chain.
    pub chained: AtomicUsize,
}

impl Link {
    pub fn new(node: Arc<AnyMetadata>) -> Arc<Self> {
        Arc::new(Self {
            node,
            dies_before: Mutex::new(|_| false),
            dead: false.into(),
            loses_answers: false.into(),
            ignores_turns: false.into(),
            writes_wait: RwLock::new(()),
            writes: 0.into(),
            resolves: 0.into(),
            chained: 0.into(),
        })
    }

    fn node(&self) -> Result<&AnyMetadata, Status> {
        if self.dead.load(SeqCst) { Err(Status::unavailable("dead")) } else { Ok(&*self.node) }
    }
}

#[tonic::async_trait]
impl Metadata for Link {
    type BackupStream = BackupStream;

    async fn backup(&self, request: Request<pb::BackupRequest>) -> Result<Response<BackupStream>, Status> {
        self.node()?.backup(request).await
    }

    async fn write(&self, request: Request<pb::Batch>) -> Result<Response<pb::BatchResult>, Status> {
        let kinds = || request.get_ref().commands.iter().flat_map(|command| &command.kind);
        if kinds().any(*self.dies_before.lock()) {
            self.dead.store(true, SeqCst);
        }
        let chained = kinds().filter(|kind| matches!(kind, command::Kind::Land(land) if !land.onto.is_empty()));
        self.chained.fetch_add(chained.count(), SeqCst);
        drop(self.writes_wait.read().await);
        let answer = self.node()?.write(request).await;
        let odd = self.writes.fetch_add(1, SeqCst) % 2 == 1;
        if odd && self.loses_answers.load(SeqCst) { Err(Status::unavailable("lost")) } else { answer }
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        let resolves =
            request.get_ref().queries.iter().any(|query| matches!(query.kind, Some(pb::query::Kind::Resolve(_))));
        self.resolves.fetch_add(resolves.into(), SeqCst);
        self.node()?.read(request).await
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        if self.ignores_turns.load(SeqCst) {
            return Ok(Response::new(pb::TurnReply { granted: true }));
        }
        self.node()?.turn(request).await
    }
}
