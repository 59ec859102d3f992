use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_model::format_time;

use super::call::Call;
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(status))
}

#[derive(Serialize, ToSchema)]
struct ClusterStatus {
    cluster_id: String,
    term: u64,
    last_log_index: u64,
    /// The voters are being changed.
    changing: bool,
    members: Vec<ClusterMember>,
    /// What needs an operator, in words.
    alarms: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_backup: Option<ClusterEvent>,
    /// When the replicas were last compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_verification: Option<ClusterEvent>,
}

#[derive(Serialize, ToSchema)]
struct ClusterEvent {
    #[schema(format = DateTime)]
    time: String,
}

#[derive(Serialize, ToSchema)]
struct ClusterMember {
    /// Below 2^53.
    id: u64,
    /// Empty for `varve serve`.
    address: String,
    /// One of leader, follower and learner.
    role: &'static str,
    reachable: bool,
    /// How many log entries it is behind the leader, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    lag: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
}

/// Get the members of the Raft group, as its leader sees them
#[utoipa::path(get, path = "/cluster",
    operation_id = "getClusterStatus", tag = "config",
    responses((status = 200, body = ClusterStatus)))]
async fn status(call: Call) -> Result<Json<ClusterStatus>> {
    let status = call.engine.cluster_status().await?;
    let mut members = Vec::from_iter(status.members.iter().map(|member| ClusterMember {
        id: member.id,
        address: member.address.clone(),
        role: status.role_of(member),
        reachable: member.is_reachable(),
        lag: status.lag_of(member),
        version: member.version.clone(),
    }));
    members.sort_by(|a, b| a.address.cmp(&b.address));
    let at = |time_ms| ClusterEvent { time: format_time(time_ms) };
    Ok(Json(ClusterStatus {
        cluster_id: status.cluster_id,
        term: status.term,
        last_log_index: status.last_log_index.unwrap_or(0),
        changing: status.changing,
        members,
        alarms: status.alarms,
        last_backup: status.last_backup.and_then(|backup| backup.info).map(|info| at(info.time_ms)),
        last_verification: status.last_verification.map(|verification| at(verification.time_ms)),
    }))
}
