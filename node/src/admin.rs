//! Answers to operators.

use std::sync::Arc;
use std::time::Duration;

use tonic::{Request, Response, Status, Streaming};
use varve_proto as pb;
use varve_proto::admin_server::Admin;
use varve_proto::rpc::{Address, BackupStream};

use crate::backup::{self, Backups};
use crate::context::Context;
use crate::membership::Changing;
use crate::verify::Verifier;
use crate::{recovery, status};

const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(20);

type Reply<T> = Result<Response<T>, Status>;

pub struct AdminService {
    pub context: Arc<Context>,
    pub verifier: Arc<Verifier>,
    pub backups: Arc<Backups>,
    pub snapshotting: tokio::sync::Mutex<()>,
}

#[tonic::async_trait]
impl Admin for AdminService {
    type BackupStream = BackupStream;

    async fn status(&self, _: Request<pb::StatusRequest>) -> Reply<pb::ClusterStatus> {
        status::status(&self.context).await.map(Response::new)
    }

    async fn add_learner(&self, request: Request<pb::AddLearnerRequest>) -> Reply<pb::Member> {
        let address = request.into_inner().address.parse::<Address>();
        let address = address.map_err(|error| Status::invalid_argument(error.to_string()))?.to_string();
        self.context.lead()?;
        let node = self.context.identify(&address).await?;
        // Otherwise it would announce a move as soon as it had joined.
        let address = if node.address.is_empty() { &address } else { &node.address };
        Changing::begin(&self.context).await?.add_learner(address, &node).await.map(Response::new)
    }

    async fn promote(&self, request: Request<pb::MemberRequest>) -> Reply<pb::Member> {
        Changing::begin(&self.context).await?.promote(&request.get_ref().member, None).await.map(Response::new)
    }

    async fn remove(&self, request: Request<pb::MemberRequest>) -> Reply<pb::Member> {
        Changing::begin(&self.context).await?.remove(&request.get_ref().member).await.map(Response::new)
    }

    async fn transfer_leadership(&self, request: Request<pb::MemberRequest>) -> Reply<pb::Member> {
        Changing::begin(&self.context).await?.transfer_leadership(&request.get_ref().member).await.map(Response::new)
    }

    async fn snapshot(&self, _: Request<pb::SnapshotRequest>) -> Reply<pb::SnapshotReply> {
        let (raft, applied) = (&self.context.raft, self.context.metrics(|metrics| metrics.last_applied));
        applied.ok_or_else(|| Status::failed_precondition("this node has applied nothing yet"))?;
        let done = async {
            let _alone = self.snapshotting.lock().await;
            // Raft ignores a trigger while an earlier snapshot is being taken, and a leader puts off a purge while a
            // member reads those entries. A new snapshot would move such a purge back, which openraft asserts against.
            while self.context.metrics(|metrics| metrics.purged < applied) {
                let wait = raft.wait(Some(Duration::from_millis(500)));
                if self.context.metrics(|metrics| metrics.purged < metrics.snapshot) {
                    // Raft takes this for all that the snapshot holds.
                    raft.trigger().purge_log(u64::MAX).await.ok()?;
                    let _ = wait.metrics(|metrics| metrics.purged >= metrics.snapshot, "purge").await;
                } else {
                    raft.trigger().snapshot().await.ok()?;
                    let _ = wait.metrics(|metrics| metrics.snapshot >= applied, "snapshot").await;
                }
            }
            Some(Response::new(pb::SnapshotReply { index: self.context.metrics(|metrics| metrics.purged)?.index }))
        };
        let late = || Status::unavailable("the log could not be dropped in time: a member may still be reading it");
        tokio::time::timeout(SNAPSHOT_TIMEOUT, done).await.ok().flatten().ok_or_else(late)
    }

    async fn verify(&self, _: Request<pb::VerifyRequest>) -> Reply<pb::Verification> {
        self.verifier.verify(&self.context).await.map(Response::new)
    }

    async fn backup(&self, _: Request<pb::BackupRequest>) -> Reply<BackupStream> {
        self.backups.take(&self.context).await.map(Response::new)
    }

    async fn restore(&self, request: Request<Streaming<pb::BackupPiece>>) -> Reply<pb::BackupInfo> {
        let context = self.context.clone();
        // In a task of its own, so that it cleans up after a caller that goes away.
        let restored = tokio::spawn(async move { backup::restore(&context, request.into_inner()).await }).await;
        restored.map_err(|_| Status::unavailable("the node is stopping"))?.map(Response::new)
    }

    async fn force_new_cluster(&self, request: Request<pb::ForceNewClusterRequest>) -> Reply<pb::ForceNewClusterReply> {
        recovery::force_new_cluster(&self.context, request.get_ref().accept_data_loss).await.map(Response::new)
    }
}
