//! Whether this node may leave its cluster behind. The data directory does the rest, at the next start.

use std::collections::BTreeSet;

use futures::future::join_all;
use openraft::async_runtime::WatchReceiver;
use tonic::Status;
use varve_proto::ForceNewClusterReply;

use crate::context::Context;

pub async fn force_new_cluster(context: &Context, accept_data_loss: bool) -> Result<ForceNewClusterReply, Status> {
    let refuse = |reason: &str| Err(Status::failed_precondition(reason));
    let last = context.raft.data_metrics().borrow_watched().last_log;
    let (Some(cluster_id), Some(last)) = (context.data.cluster_id(), last) else {
        return refuse("this node holds nothing to make a cluster from");
    };
    if context.is_diverged() {
        return refuse("this node was found to differ from the other replicas: use another, or restore a backup");
    }
    let alive = join_all(context.roster().members().map(async |member| {
        let node = context.identify(&member.address).await.ok()?;
        (node.node_id == member.id && node.cluster_id == cluster_id).then_some(member.id)
    }))
    .await;
    let voters = context.metrics(|metrics| metrics.membership_config.membership().get_joint_config().clone());
    if has_quorum(&voters, &alive.into_iter().flatten().collect()) {
        return refuse(
            "this node's cluster has a quorum, so nothing needs forcing: a node with an empty disk replaces itself",
        );
    }
    if context.leader().is_some() {
        return refuse("this node had a leader a moment ago: try again in a few seconds");
    }
    if accept_data_loss {
        context.data.force_new_cluster_at_next_start().map_err(|error| Status::internal(error.to_string()))?;
        tracing::warn!(last_log_index = last.index, "restarting as the only member of a new cluster");
        context.restart.notify_one();
    }
    let (last_log_term, last_log_index) = (last.leader_id.term, last.index);
    Ok(ForceNewClusterReply { cluster_id: cluster_id.to_owned(), last_log_term, last_log_index })
}

/// While the voters are changing there are two sets, and each needs a majority.
fn has_quorum(voters: &[BTreeSet<u64>], alive: &BTreeSet<u64>) -> bool {
    !voters.is_empty() && voters.iter().all(|set| set.intersection(alive).count() * 2 > set.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_voters_needs_both_majorities() {
        let (old, new) = (BTreeSet::from([1, 2]), BTreeSet::from([1, 2, 3]));
        assert!(has_quorum(std::slice::from_ref(&new), &[1, 3].into()));
        assert!(!has_quorum(&[old, new], &[1, 3].into()));
    }
}
