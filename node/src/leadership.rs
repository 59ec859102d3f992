//! Handing leadership over, which spares the cluster an election timeout.

use std::time::Duration;

use openraft::Instant;
use tonic::Status;

use crate::context::{Context, unreadable};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
/// A few heartbeats.
const LATELY: Duration = Duration::from_millis(500);

/// The voter that is furthest along, among those that have answered lately and have not diverged.
pub fn successor(context: &Context) -> Result<u64, Status> {
    let diverged = context.state.overview().map_err(unreadable)?.verification.unwrap_or_default().diverged;
    let best = context.metrics(|metrics| {
        let (matched, heard) = (metrics.replication.as_ref()?, metrics.heartbeat.as_ref()?);
        let heard = |id: &u64| heard.get(id).copied().flatten().filter(|heard| heard.elapsed() < LATELY);
        let others = metrics.membership_config.voter_ids().filter(|id| *id != metrics.id && !diverged.contains(id));
        others.filter(|id| heard(id).is_some()).max_by_key(|id| (matched.get(id).copied(), heard(id)))
    });
    best.ok_or_else(|| Status::failed_precondition("no other voter is able to lead"))
}

/// Writes pause from this call until another node leads. That is almost always `to`.
pub async fn transfer(context: &Context, to: u64) -> Result<u64, Status> {
    context.raft.trigger().transfer_leader(to).await.map_err(|_| context.not_leader())?;
    let wait = context.raft.wait(Some(HANDOVER_TIMEOUT));
    let after = wait.metrics(|now| now.current_leader.is_some_and(|leader| leader != now.id), "handover").await;
    after.ok().and_then(|after| after.current_leader).ok_or_else(|| context.not_leader())
}

/// Does nothing unless this node leads, and another can.
pub async fn hand_over(context: &Context) {
    if let Ok(successor) = context.lead().and_then(|()| successor(context)) {
        let _ = transfer(context, successor).await;
    }
}
