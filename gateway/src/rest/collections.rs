//! Garbage collection: lakeFS's retention rules, and Varve's own runs.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{Collected, CollectionPhase, CollectionRun, Error, NewCollection, Retention};
use varve_model::{BranchName, Invalid, format_time};

use super::call::{Call, Payload};
use super::views::{self, Bytes, List};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(rules, set_rules, delete_rules))
        .routes(routes!(older_rules, older_set_rules, older_delete_rules))
        .routes(routes!(preflight))
        .routes(routes!(config))
        .routes(routes!(start, list))
        .routes(routes!(get, cancel))
        .routes(routes!(report))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct GarbageCollectionRules {
    default_retention_days: u32,
    /// lakeFS sends null for none.
    branches: Option<Vec<GarbageCollectionRule>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct GarbageCollectionRule {
    branch_id: String,
    retention_days: u32,
}

/// Get the retention rules
#[utoipa::path(get, path = "/repositories/{repository}/settings/gc_rules",
    operation_id = "getGCRules", tag = "retention",
    responses((status = 200, body = GarbageCollectionRules)))]
async fn rules(call: Call) -> Result<Json<GarbageCollectionRules>> {
    let rules = call.engine.retention(&call.repository()?).await?;
    let Retention { default_days, branch_days } = rules.ok_or_else(|| Error::NotFound("retention rules".into()))?;
    let branches =
        branch_days.into_iter().map(|(branch_id, retention_days)| GarbageCollectionRule { branch_id, retention_days });
    Ok(Json(GarbageCollectionRules { default_retention_days: default_days, branches: Some(branches.collect()) }))
}

/// Replace the retention rules
#[utoipa::path(put, path = "/repositories/{repository}/settings/gc_rules",
    operation_id = "setGCRules", tag = "retention", request_body = GarbageCollectionRules,
    params(("force", Query)),
    responses((status = 204)))]
async fn set_rules(call: Call, Payload(body): Payload<GarbageCollectionRules>) -> Result<StatusCode> {
    call.visit.describe(serde_json::json!(body));
    let mut branch_days = BTreeMap::new();
    for GarbageCollectionRule { branch_id, retention_days } in body.branches.unwrap_or_default() {
        let earlier = branch_days.insert(branch_id.parse::<BranchName>()?.to_string(), retention_days);
        if earlier.is_some_and(|days| days != retention_days) {
            return Err(Invalid::value("branch", &branch_id, "it has two retentions").into());
        }
    }
    let rules = Retention { default_days: body.default_retention_days, branch_days };
    call.engine.set_retention(&call.forcing_actor()?, &call.repository()?, Some(rules)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove the retention rules, so that no more commits expire
#[utoipa::path(delete, path = "/repositories/{repository}/settings/gc_rules",
    operation_id = "deleteGCRules", tag = "retention",
    params(("force", Query)),
    responses((status = 204)))]
async fn delete_rules(call: Call) -> Result<StatusCode> {
    call.engine.set_retention(&call.forcing_actor()?, &call.repository()?, None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the retention rules, by the older route
#[utoipa::path(get, path = "/repositories/{repository}/gc/rules",
    operation_id = "internalGetGarbageCollectionRules", tag = "retention",
    responses((status = 200, body = GarbageCollectionRules)))]
async fn older_rules(call: Call) -> Result<Json<GarbageCollectionRules>> {
    rules(call).await
}

/// Replace the retention rules, by the older route
#[utoipa::path(post, path = "/repositories/{repository}/gc/rules",
    operation_id = "internalSetGarbageCollectionRules", tag = "retention", request_body = GarbageCollectionRules,
    params(("force", Query)),
    responses((status = 204)))]
async fn older_set_rules(call: Call, body: Payload<GarbageCollectionRules>) -> Result<StatusCode> {
    set_rules(call, body).await
}

/// Remove the retention rules, by the older route
#[utoipa::path(delete, path = "/repositories/{repository}/gc/rules",
    operation_id = "internalDeleteGarbageCollectionRules", tag = "retention",
    params(("force", Query)),
    responses((status = 204)))]
async fn older_delete_rules(call: Call) -> Result<StatusCode> {
    delete_rules(call).await
}

/// Ask whether the caller may set retention rules
#[utoipa::path(get, path = "/repositories/{repository}/gc/rules/set_allowed",
    operation_id = "setGarbageCollectionRulesPreflight", tag = "retention",
    responses((status = 204)))]
async fn preflight(call: Call) -> Result<StatusCode> {
    call.engine.repository(&call.repository()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct GarbageCollectionConfig {
    /// The minimum age of a run that names none, in seconds.
    grace_period: u64,
}

/// Get the settings of garbage collection
#[utoipa::path(get, path = "/config/garbage-collection",
    operation_id = "getGarbageCollectionConfig", tag = "retention",
    responses((status = 200, body = GarbageCollectionConfig)))]
async fn config(call: Call) -> Result<Json<GarbageCollectionConfig>> {
    Ok(Json(GarbageCollectionConfig { grace_period: call.engine.default_min_age_ms().await? / 1000 }))
}

/// A mistyped `dry_run` must not start a run that deletes.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct GarbageCollectionRunCreation {
    /// Only counts, and changes nothing.
    dry_run: Option<bool>,
    /// Younger files and uploads stay. The server's `--gc-min-age`, if not given.
    min_age_ms: Option<u64>,
    force: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RunStatus {
    Running,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RunPhase {
    Waiting,
    Planning,
    Marking,
    Sweeping,
    Done,
}

/// A dry run counts what another would have expired, deleted and aborted.
#[derive(Serialize, ToSchema)]
struct GarbageCollectionRun {
    id: String,
    dry_run: bool,
    min_age_ms: u64,
    /// Empty if the schedule began it.
    user: String,
    status: RunStatus,
    phase: RunPhase,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[schema(format = DateTime)]
    start_time: String,
    #[schema(format = DateTime)]
    update_time: String,
    /// The folder of its report's Parquet files.
    #[serde(skip_serializing_if = "Option::is_none")]
    report_location: Option<String>,
    /// No commit could expire, because a migration is under way.
    awaits_migration: bool,
    commits_kept: u64,
    commits_expired: u64,
    tree_files_read: u64,
    entries_marked: u64,
    files_listed: u64,
    files_deleted: u64,
    bytes_deleted: u64,
    uploads_aborted: u64,
}

fn view(run: CollectionRun) -> GarbageCollectionRun {
    let Collected { commits_kept, commits_expired, tree_files_read, entries_marked, .. } = run.totals;
    let Collected { files_listed, files_deleted, bytes_deleted, uploads_aborted, .. } = run.totals;
    GarbageCollectionRun {
        status: match run {
            CollectionRun { done: false, .. } => RunStatus::Running,
            CollectionRun { is_cancelled: true, .. } => RunStatus::Cancelled,
            CollectionRun { error: Some(_), .. } => RunStatus::Failed,
            _ => RunStatus::Completed,
        },
        phase: match run.totals.phase() {
            _ if run.done => RunPhase::Done,
            CollectionPhase::Waiting => RunPhase::Waiting,
            CollectionPhase::Planning => RunPhase::Planning,
            CollectionPhase::Marking => RunPhase::Marking,
            CollectionPhase::Sweeping => RunPhase::Sweeping,
        },
        id: run.id,
        dry_run: run.dry_run,
        min_age_ms: run.min_age_ms,
        user: run.user,
        error: run.error,
        start_time: format_time(run.begun_ms),
        update_time: format_time(run.updated_ms),
        report_location: run.report,
        awaits_migration: run.totals.awaits_migration,
        commits_kept,
        commits_expired,
        tree_files_read,
        entries_marked,
        files_listed,
        files_deleted,
        bytes_deleted,
        uploads_aborted,
    }
}

/// Start to collect garbage
#[utoipa::path(post, path = "/repositories/{repository}/gc/runs",
    operation_id = "startGarbageCollection", tag = "retention", request_body = GarbageCollectionRunCreation,
    responses((status = 202, body = GarbageCollectionRun)))]
async fn start(
    call: Call,
    Payload(body): Payload<GarbageCollectionRunCreation>,
) -> Result<(StatusCode, Json<GarbageCollectionRun>)> {
    call.visit.describe(serde_json::json!(body));
    let (repository, new) =
        (call.repository()?, NewCollection { dry_run: body.dry_run == Some(true), min_age_ms: body.min_age_ms });
    let id = call.engine.begin_collection(&call.actor(body.force), &repository, new).await?;
    Ok((StatusCode::ACCEPTED, Json(view(call.engine.collection(&repository, &id).await?))))
}

/// List the runs of garbage collection, newest first
#[utoipa::path(get, path = "/repositories/{repository}/gc/runs",
    operation_id = "listGarbageCollectionRuns", tag = "retention",
    params(("after", Query), ("amount", Query)),
    responses((status = 200, body = List<GarbageCollectionRun>)))]
async fn list(call: Call) -> Result<List<GarbageCollectionRun>> {
    let page =
        call.engine.collections(&call.repository()?, call.text("after").unwrap_or_default(), call.amount()?).await?;
    Ok(views::list(page, |run| run.id.clone(), view))
}

/// Ask how a run of garbage collection is going
#[utoipa::path(get, path = "/repositories/{repository}/gc/runs/{run_id}",
    operation_id = "getGarbageCollectionRun", tag = "retention",
    responses((status = 200, body = GarbageCollectionRun)))]
async fn get(call: Call) -> Result<Json<GarbageCollectionRun>> {
    Ok(Json(view(call.engine.collection(&call.repository()?, call.segment_text("run_id")).await?)))
}

/// Cancel a run of garbage collection
#[utoipa::path(delete, path = "/repositories/{repository}/gc/runs/{run_id}",
    operation_id = "cancelGarbageCollection", tag = "retention",
    responses((status = 204)))]
async fn cancel(call: Call) -> Result<StatusCode> {
    call.engine.cancel_collection(&call.actor(None), &call.repository()?, call.segment_text("run_id")).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get what a run has deleted, as one Parquet file
#[utoipa::path(get, path = "/repositories/{repository}/gc/runs/{run_id}/report",
    operation_id = "getGarbageCollectionReport", tag = "retention",
    responses((status = 200, body = Bytes, content_type = "application/vnd.apache.parquet")))]
async fn report(call: Call) -> Result<Response> {
    let mut report = call.engine.collection_report(&call.repository()?, call.segment_text("run_id")).await?;
    let file = async_stream::try_stream! {
        while let Some(bytes) = report.next().await? {
            yield bytes;
        }
    };
    Ok(views::parquet("deleted.parquet", file))
}
