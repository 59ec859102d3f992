//! The cluster as this node sees it.

use futures::future::join_all;
use openraft::Instant;
use tonic::Status;
use varve_proto::{ClusterStatus, Member, cluster_status};
use varve_raft_store::Overview;

use crate::context::{Context, Roster, unreadable};
use crate::{membership, verify};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn alarms(overview: &Overview, roster: &Roster) -> Vec<String> {
    let mut alarms = overview.verification.as_ref().map(|latest| verify::alarms(latest, roster)).unwrap_or_default();
    if overview.restoring {
        alarms.push("a restore is unfinished: if it has stopped, run `varve cluster restore` again".to_owned());
    }
    alarms
}

pub async fn status(context: &Context) -> Result<ClusterStatus, Status> {
    let (roster, changing, leader_id) = (context.roster(), membership::is_joint(context), context.leader());
    let metrics = context.metrics(Clone::clone);
    let applied_index = metrics.last_applied.map(|id| id.index);
    let members = roster.members().map(async |Member { id, address }| {
        let heard = metrics.heartbeat.as_ref().and_then(|all| all.get(&id)?.as_ref());
        let silent_ms = if id == metrics.id { Some(0) } else { heard.map(|heard| heard.elapsed().as_millis() as u64) };
        // Only the leader asks the others, so that one member that hangs does not slow every answer.
        let (version, applied_index) = if id == metrics.id {
            (Some(VERSION.to_owned()), applied_index)
        } else if leader_id == Some(metrics.id) {
            let node = context.identify(&address).await.ok().filter(|node| node.node_id == id);
            node.map_or((None, None), |node| (Some(node.version), node.applied_index))
        } else {
            (None, None)
        };
        let matched_index = metrics.replication.as_ref().and_then(|all| Some(all.get(&id)?.as_ref()?.index));
        let voter = roster.voters.contains(&id);
        cluster_status::Member { id, address, voter, matched_index, silent_ms, version, applied_index }
    });
    let members = join_all(members).await;
    let overview = context.state.overview().map_err(unreadable)?;
    Ok(ClusterStatus {
        cluster_id: context.data.cluster_id().unwrap_or_default().to_owned(),
        node_id: metrics.id,
        leader_id,
        term: metrics.current_term,
        last_log_index: metrics.last_log_index,
        applied_index,
        purged_index: metrics.purged.map(|id| id.index),
        members,
        changing,
        alarms: alarms(&overview, &roster),
        last_verification: overview.verification,
        last_backup: overview.installation.last_backup,
    })
}
