//! Dump and restore of refs. Each is a task, which one route starts and another both starts and waits for.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{ActivityKind, ActivityStatus};
use varve_model::format_time;

use super::call::{Call, Payload};
use super::views::TaskInfo;
use super::{Failure, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(dump))
        .routes(routes!(restore))
        .routes(routes!(submit_dump, dump_status))
        .routes(routes!(submit_restore, restore_status))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct RefsDump {
    commits_meta_range_id: String,
    tags_meta_range_id: String,
    branches_meta_range_id: String,
}

#[derive(Deserialize, ToSchema)]
struct RefsRestore {
    #[serde(flatten)]
    dump: RefsDump,
    force: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct TaskStatus {
    id: String,
    done: bool,
    #[schema(format = DateTime)]
    update_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// What a dump wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    refs: Option<RefsDump>,
}

fn view(id: &str, status: ActivityStatus) -> TaskStatus {
    let refs = status.dumped.map(|dump| RefsDump {
        commits_meta_range_id: dump.commits.to_string(),
        tags_meta_range_id: dump.tags.to_string(),
        branches_meta_range_id: dump.branches.to_string(),
    });
    TaskStatus {
        id: id.to_owned(),
        done: status.done,
        update_time: format_time(status.updated_ms),
        error: status.error,
        refs,
    }
}

async fn status(call: &Call, kind: ActivityKind) -> Result<Json<TaskStatus>> {
    let id = call.required_text("task_id")?;
    Ok(Json(view(id, call.engine.activity(&call.repository()?, kind, id).await?)))
}

async fn outcome(call: &Call, kind: ActivityKind, id: &str) -> Result<Option<RefsDump>> {
    let status = view(id, call.engine.finished_activity(&call.repository()?, kind, id).await?);
    let code = if kind == ActivityKind::Dump { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
    status.error.map_or(Ok(status.refs), |error| Err(Failure::new(code, error)))
}

async fn begin_restore(call: &Call, RefsRestore { dump, force }: RefsRestore) -> Result<String> {
    let dump = varve_engine::RefsDump {
        commits: dump.commits_meta_range_id.parse()?,
        branches: dump.branches_meta_range_id.parse()?,
        tags: dump.tags_meta_range_id.parse()?,
    };
    Ok(call.engine.begin_restore(&call.actor(force), &call.repository()?, dump).await?)
}

/// Dump the commits, branches and tags into the namespace
#[utoipa::path(put, path = "/repositories/{repository}/refs/dump",
    operation_id = "dumpRefs", tag = "repositories",
    responses((status = 201, body = RefsDump)))]
async fn dump(call: Call) -> Result<(StatusCode, Json<Option<RefsDump>>)> {
    let id = call.engine.begin_dump(&call.actor(None), &call.repository()?).await?;
    Ok((StatusCode::CREATED, Json(outcome(&call, ActivityKind::Dump, &id).await?)))
}

/// Restore a dump into a bare repository
#[utoipa::path(put, path = "/repositories/{repository}/refs/restore",
    operation_id = "restoreRefs", tag = "repositories", request_body = RefsRestore,
    responses((status = 200)))]
async fn restore(call: Call, Payload(body): Payload<RefsRestore>) -> Result<StatusCode> {
    outcome(&call, ActivityKind::Restore, &begin_restore(&call, body).await?).await.map(|_| StatusCode::OK)
}

/// Start a dump
#[utoipa::path(post, path = "/repositories/{repository}/dump",
    operation_id = "dumpSubmit", tag = "repositories",
    responses((status = 202, body = TaskInfo)))]
async fn submit_dump(call: Call) -> Result<(StatusCode, Json<TaskInfo>)> {
    Ok(TaskInfo::accepted(call.engine.begin_dump(&call.actor(None), &call.repository()?).await?))
}

/// Ask how a dump is going
#[utoipa::path(get, path = "/repositories/{repository}/dump",
    operation_id = "dumpStatus", tag = "repositories",
    params(("task_id", Query)),
    responses((status = 200, body = TaskStatus)))]
async fn dump_status(call: Call) -> Result<Json<TaskStatus>> {
    status(&call, ActivityKind::Dump).await
}

/// Start a restore
#[utoipa::path(post, path = "/repositories/{repository}/restore",
    operation_id = "restoreSubmit", tag = "repositories", request_body = RefsRestore,
    responses((status = 202, body = TaskInfo)))]
async fn submit_restore(call: Call, Payload(body): Payload<RefsRestore>) -> Result<(StatusCode, Json<TaskInfo>)> {
    begin_restore(&call, body).await.map(TaskInfo::accepted)
}

/// Ask how a restore is going
#[utoipa::path(get, path = "/repositories/{repository}/restore",
    operation_id = "restoreStatus", tag = "repositories",
    params(("task_id", Query)),
    responses((status = 200, body = TaskStatus)))]
async fn restore_status(call: Call) -> Result<Json<TaskStatus>> {
    status(&call, ActivityKind::Restore).await
}
