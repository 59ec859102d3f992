use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{NewPullRequest, PullRequestChange, PullRequestStatus};
use varve_model::{Invalid, format_time};

use super::call::{Call, Payload};
use super::views::{self, List, MergeResult};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, update)).routes(routes!(merge))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PullRequestStatus)]
enum Status {
    Open,
    Closed,
    Merged,
}

#[derive(Serialize, ToSchema)]
struct PullRequest {
    id: String,
    status: Status,
    title: String,
    description: String,
    author: String,
    source_branch: String,
    destination_branch: String,
    #[schema(format = DateTime)]
    creation_date: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    closed_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merged_commit_id: Option<String>,
}

fn view(pull: varve_engine::PullRequest) -> PullRequest {
    PullRequest {
        status: match pull.status() {
            PullRequestStatus::Open => Status::Open,
            PullRequestStatus::Closed => Status::Closed,
            PullRequestStatus::Merged => Status::Merged,
        },
        id: pull.id,
        title: pull.title,
        description: pull.description,
        author: pull.author,
        source_branch: pull.source,
        destination_branch: pull.destination,
        creation_date: format_time(pull.created_ms),
        closed_date: (pull.closed_ms > 0).then(|| format_time(pull.closed_ms)),
        merged_commit_id: (!pull.merged_commit.is_empty()).then(|| hex::encode(pull.merged_commit)),
    }
}

/// List pull requests, newest first
#[utoipa::path(get, path = "/repositories/{repository}/pulls",
    operation_id = "listPullRequests", tag = "pulls",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("status", Query)),
    responses((status = 200, body = List<PullRequest>)))]
async fn list(call: Call) -> Result<List<PullRequest>> {
    let open = match call.text("status") {
        None | Some("all") => None,
        Some("open") => Some(true),
        Some("closed") => Some(false),
        Some(other) => Err(Invalid::value("status", other, "it must be open, closed or all"))?,
    };
    let page = call.engine.pull_requests(&call.repository()?, &call.page()?, open).await?;
    Ok(views::list(page, |pull| pull.id.clone(), view))
}

#[derive(Deserialize, ToSchema)]
struct PullRequestCreation {
    title: String,
    description: Option<String>,
    source_branch: String,
    destination_branch: String,
}

#[derive(Serialize, ToSchema)]
struct PullRequestCreationResponse {
    id: String,
}

/// Open a pull request
#[utoipa::path(post, path = "/repositories/{repository}/pulls",
    operation_id = "createPullRequest", tag = "pulls", request_body = PullRequestCreation,
    responses((status = 201, body = PullRequestCreationResponse)))]
async fn create(
    call: Call,
    Payload(body): Payload<PullRequestCreation>,
) -> Result<(StatusCode, Json<PullRequestCreationResponse>)> {
    let (source, destination) = (body.source_branch.parse()?, body.destination_branch.parse()?);
    let new =
        NewPullRequest { title: body.title, description: body.description.unwrap_or_default(), source, destination };
    let id = call.engine.create_pull_request(&call.actor(None), &call.repository()?, new).await?;
    Ok((StatusCode::CREATED, Json(PullRequestCreationResponse { id })))
}

/// Get a pull request
#[utoipa::path(get, path = "/repositories/{repository}/pulls/{pull_request}",
    operation_id = "getPullRequest", tag = "pulls",
    responses((status = 200, body = PullRequest)))]
async fn get(call: Call) -> Result<Json<PullRequest>> {
    Ok(Json(view(call.engine.pull_request(&call.repository()?, call.segment_text("pull_request")).await?)))
}

#[derive(Deserialize, ToSchema)]
struct PullRequestBasic {
    status: Option<Status>,
    title: Option<String>,
    description: Option<String>,
}

/// Edit, close or reopen a pull request
#[utoipa::path(patch, path = "/repositories/{repository}/pulls/{pull_request}",
    operation_id = "updatePullRequest", tag = "pulls", request_body = PullRequestBasic,
    responses((status = 204)))]
async fn update(call: Call, Payload(body): Payload<PullRequestBasic>) -> Result<StatusCode> {
    let status = body.status.map(|status| match status {
        Status::Open => PullRequestStatus::Open,
        Status::Closed => PullRequestStatus::Closed,
        Status::Merged => PullRequestStatus::Merged,
    });
    call.visit.describe(format_args!("pull request {}", call.segment_text("pull_request")));
    let change = PullRequestChange { title: body.title, description: body.description, status };
    call.engine
        .update_pull_request(&call.actor(None), &call.repository()?, call.segment_text("pull_request"), change)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Merge an open pull request
#[utoipa::path(put, path = "/repositories/{repository}/pulls/{pull_request}/merge",
    operation_id = "mergePullRequest", tag = "pulls",
    responses((status = 200, body = MergeResult)))]
async fn merge(call: Call) -> Result<Json<MergeResult>> {
    let id = call.segment_text("pull_request");
    let repository = call.repository()?;
    let pull = call.engine.pull_request(&repository, id).await?;
    call.visit.describe(format_args!("pull request {id}, from {}", pull.source));
    call.visit.allow(Action::CreateCommit.on_branch(&repository, &pull.destination.parse()?)).await?;
    let commit = call.engine.merge_pull_request(&call.actor(None), &repository, id).await?;
    Ok(Json(MergeResult { reference: commit.id.to_string() }))
}
