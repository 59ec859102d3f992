//! A gateway's connection to the node, with faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock, RwLockWriteGuard};
use tonic::{Request, Response, Status};
use varve_proto::metadata_server::Metadata;
use varve_proto::rpc::{AnyMetadata, BackupStream};
use varve_proto::{self as pb, answer, command, query};

#[derive(Clone, Copy)]
pub enum Call<'a> {
    Command(&'a command::Kind),
    Query(&'a query::Kind),
}

pub struct Link {
    node: Arc<AnyMetadata>,
    /// The gateway dies just before it would send this command.
    pub dies_before: Mutex<fn(&command::Kind) -> bool>,
    pub dead: AtomicBool,
    /// Every other write is applied, and its answer lost.
    pub loses_answers: AtomicBool,
    /// Everybody is given the turn at once, as after an election.
    pub ignores_turns: AtomicBool,
    /// Somebody else always has the turn. Each call for it says so in `held`.
    pub withholds_turns: AtomicBool,
    /// Locked, it holds writes back.
    pub writes_wait: RwLock<()>,
    /// It takes no jobs, since it is told of none.
    pub sees_no_jobs: AtomicBool,
    /// Open uploads seem to be from tomorrow, as after a leader whose clock was ahead.
    pub nodes_are_ahead: AtomicBool,
    /// How many more reads of a sweep's snapshot find it gone.
    pub snapshots_lost: AtomicUsize,
    /// The calls that wait while `gate` is locked. Each says so in `held`.
    holds: Mutex<fn(Call<'_>) -> bool>,
    gate: RwLock<()>,
    held: Notify,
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
            withholds_turns: false.into(),
            writes_wait: RwLock::new(()),
            sees_no_jobs: false.into(),
            nodes_are_ahead: false.into(),
            snapshots_lost: 0.into(),
            holds: Mutex::new(|_| false),
            gate: RwLock::new(()),
            held: Notify::new(),
            writes: 0.into(),
            resolves: 0.into(),
            chained: 0.into(),
        })
    }

    /// Holds such calls back until the result is dropped.
    pub async fn hold(&self, calls: fn(Call<'_>) -> bool) -> RwLockWriteGuard<'_, ()> {
        let gate = self.gate.write().await;
        // A call that was held long enough to be sent again has said so twice.
        self.held.notified().now_or_never();
        *self.holds.lock() = calls;
        gate
    }

    pub async fn until_held(&self) {
        self.held.notified().await;
    }

    /// Runs `slow` until it makes such a call, then all of `meanwhile`, and then the rest of `slow`.
    pub async fn overtaken<S, M>(
        &self,
        call: fn(Call<'_>) -> bool,
        slow: impl Future<Output = S>,
        meanwhile: impl Future<Output = M>,
    ) -> (S, M) {
        let (hold, mut slow) = (self.hold(call).await, std::pin::pin!(slow));
        let overtake = async {
            self.until_held().await;
            meanwhile.await
        };
        let overtaken = tokio::select! {
            _ = &mut slow => panic!("it ended without that call"),
            overtaken = overtake => overtaken,
        };
        *self.holds.lock() = |_| false;
        drop(hold);
        (slow.await, overtaken)
    }

    async fn pass(&self, calls: Vec<Call<'_>>) {
        let holds = *self.holds.lock();
        if calls.into_iter().any(holds) && self.gate.try_read().is_err() {
            self.held.notify_one();
            drop(self.gate.read().await);
        }
    }

    fn node(&self) -> Result<&AnyMetadata, Status> {
        if self.dead.load(SeqCst) { Err(Status::unavailable("dead")) } else { Ok(&*self.node) }
    }
}

#[tonic::async_trait]
impl Metadata for Link {
    type BackupStream = BackupStream;

    async fn status(&self, request: Request<pb::StatusRequest>) -> Result<Response<pb::ClusterStatus>, Status> {
        self.node()?.status(request).await
    }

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
        self.pass(kinds().map(Call::Command).collect()).await;
        drop(self.writes_wait.read().await);
        let answer = self.node()?.write(request).await;
        let odd = self.writes.fetch_add(1, SeqCst) % 2 == 1;
        if odd && self.loses_answers.load(SeqCst) { Err(Status::unavailable("lost")) } else { answer }
    }

    async fn read(&self, request: Request<pb::Queries>) -> Result<Response<pb::Answers>, Status> {
        let resolves =
            request.get_ref().queries.iter().any(|query| matches!(query.kind, Some(pb::query::Kind::Resolve(_))));
        self.resolves.fetch_add(resolves.into(), SeqCst);
        self.pass(request.get_ref().queries.iter().flat_map(|query| &query.kind).map(Call::Query).collect()).await;
        let mut response = self.node()?.read(request).await?;
        for answer in response.get_mut().answers.iter_mut().flat_map(|answer| &mut answer.kind) {
            match answer {
                answer::Kind::Jobs(jobs) if self.sees_no_jobs.load(SeqCst) => jobs.tasks.clear(),
                answer::Kind::Uploads(page) if self.nodes_are_ahead.load(SeqCst) => {
                    page.uploads.iter_mut().for_each(|upload| upload.created_ms += 86_400_000);
                }
                answer::Kind::Roots(_) if self.snapshots_lost.load(SeqCst) > 0 => {
                    self.snapshots_lost.fetch_sub(1, SeqCst);
                    *answer = answer::Kind::Refused(pb::Refusal::new(pb::refusal::Reason::Stale, ""));
                }
                _ => {}
            }
        }
        Ok(response)
    }

    async fn turn(&self, request: Request<pb::TurnRequest>) -> Result<Response<pb::TurnReply>, Status> {
        if self.ignores_turns.load(SeqCst) {
            return Ok(Response::new(pb::TurnReply { granted: true }));
        }
        if self.withholds_turns.load(SeqCst) {
            self.held.notify_one();
            tokio::time::sleep(Duration::from_millis(500)).await;
            return Ok(Response::new(pb::TurnReply { granted: false }));
        }
        self.node()?.turn(request).await
    }
}
