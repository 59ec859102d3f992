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
    #[schema(format = DateTime)]
    last_backup_time: Option<String>,
    /// When the replicas were last compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    last_verification_time: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ClusterMember {
    /// In decimal. It is too large for some readers of JSON numbers.
    id: String,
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
        id: member.id.to_string(),
        address: member.address.clone(),
        role: status.role_of(member),
        reachable: member.is_reachable(),
        lag: status.lag_of(member),
        version: member.version.clone(),
    }));
    members.sort_by(|a, b| a.address.cmp(&b.address));
    Ok(Json(ClusterStatus {
        cluster_id: status.cluster_id,
        term: status.term,
        last_log_index: status.last_log_index.unwrap_or(0),
        changing: status.changing,
        members,
        alarms: status.alarms,
        last_backup_time: status.last_backup.and_then(|backup| backup.info).map(|info| format_time(info.time_ms)),
        last_verification_time: status.last_verification.map(|verification| format_time(verification.time_ms)),
    }))
}
