//! Answers to operators.

use std::sync::Arc;

use openraft::Instant;
use tonic::{Request, Response, Status};
use varve_proto::admin_server::Admin;
use varve_proto::cluster_status::Member;
use varve_proto::{ClusterStatus, Empty};

use crate::context::Context;

pub struct AdminService(pub Arc<Context>);

#[tonic::async_trait]
impl Admin for AdminService {
    async fn status(&self, _: Request<Empty>) -> Result<Response<ClusterStatus>, Status> {
        let (context, metrics) = (&self.0, self.0.metrics(Clone::clone));
        let membership = &metrics.membership_config;
        let members = membership.nodes().map(|(&id, node)| Member {
            id,
            address: context.addresses.current(id, &node.addr),
            voter: membership.voter_ids().any(|voter| voter == id),
            matched_index: metrics.replication.as_ref().and_then(|all| Some(all.get(&id)?.as_ref()?.index)),
            silent_ms: match metrics.heartbeat.as_ref().and_then(|all| all.get(&id)?.as_ref()) {
                _ if id == metrics.id => Some(0),
                heard => heard.map(|heard| heard.elapsed().as_millis() as u64),
            },
        });
        Ok(Response::new(ClusterStatus {
            cluster_id: context.data.cluster_id().unwrap_or_default().to_owned(),
            node_id: metrics.id,
            leader_id: context.leader(),
            term: metrics.current_term,
            last_log_index: metrics.last_log_index,
            applied_index: metrics.last_applied.map(|id| id.index),
            purged_index: metrics.purged.map(|id| id.index),
            members: members.collect(),
        }))
    }
}
