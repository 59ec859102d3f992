use axum::Json;
use axum::response::Html;
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::{Action, Need};
use varve_model::{KeyRange, ObjectPath};

use super::call::{Asking, Call, Payload};
use super::views::{List, Ref};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, delete, reset)).routes(routes!(hard_reset))
}

/// List branches
#[utoipa::path(get, path = "/repositories/{repository}/branches",
    operation_id = "listBranches", tag = "branches",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("show_hidden", Query)),
    responses((status = 200, body = List<Ref>)))]
async fn list(call: Call) -> Result<List<Ref>> {
    Ok(Ref::list(call.engine.branches(&call.repository()?, &call.page()?, call.flag("show_hidden", false)?).await?))
}

#[derive(Deserialize, ToSchema)]
struct BranchCreation {
    name: String,
    source: String,
    /// Left out of listings, unless they ask for it.
    hidden: Option<bool>,
    force: Option<bool>,
}

// The content type is the one that lakeFS's specification gives the bare id.
/// Create a branch, and get its commit's id
#[utoipa::path(post, path = "/repositories/{repository}/branches",
    operation_id = "createBranch", tag = "branches", request_body = BranchCreation,
    responses((status = 201, body = String, content_type = "text/html")))]
async fn create(asking: Asking, Payload(body): Payload<BranchCreation>) -> Result<(StatusCode, Html<String>)> {
    let (name, source) = (body.name.parse()?, body.source.parse()?);
    let repository = asking.repository()?;
    let needs = vec![Action::CreateBranch.on_branch(&repository, &name), Need::to_set_head(&repository, &name)];
    let call = asking.allow(needs).await?;
    let actor = call.actor(body.force);
    let commit = call.engine.create_branch(&actor, &repository, &name, &source, body.hidden == Some(true)).await?;
    Ok((StatusCode::CREATED, Html(commit.to_string())))
}

/// Get a branch
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}",
    operation_id = "getBranch", tag = "branches",
    responses((status = 200, body = Ref)))]
async fn get(call: Call) -> Result<Json<Ref>> {
    let name = call.branch()?;
    Ok(Json(Ref::new(&name, call.engine.branch(&call.repository()?, &name).await?)))
}

/// Delete a branch, and its uncommitted changes
#[utoipa::path(delete, path = "/repositories/{repository}/branches/{branch}",
    operation_id = "deleteBranch", tag = "branches",
    params(("force", Query)),
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete_branch(&call.forcing_actor()?, &call.repository()?, &call.branch()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct ResetCreation {
    r#type: ResetType,
    path: Option<String>,
    force: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ResetType {
    Object,
    CommonPrefix,
    Reset,
}

/// Discard uncommitted changes
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}",
    operation_id = "resetBranch", tag = "branches", request_body = ResetCreation,
    responses((status = 204)))]
async fn reset(call: Call, Payload(body): Payload<ResetCreation>) -> Result<StatusCode> {
    let path = body.path.unwrap_or_default();
    call.visit.describe(&path);
    let paths = match body.r#type {
        ResetType::Object => KeyRange::only(path.parse::<ObjectPath>()?.as_str()),
        ResetType::CommonPrefix if !path.is_empty() => KeyRange::prefix(path.parse::<ObjectPath>()?.as_str()),
        ResetType::CommonPrefix | ResetType::Reset => KeyRange::all(),
    };
    call.engine.reset(&call.actor(body.force), &call.repository()?, &call.branch()?, paths).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Point a clean branch at any commit
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/hard_reset",
    operation_id = "hardResetBranch", tag = "branches",
    params(("ref", Query), ("force", Query)),
    responses((status = 204)))]
async fn hard_reset(call: Call) -> Result<StatusCode> {
    call.engine
        .hard_reset(&call.forcing_actor()?, &call.repository()?, &call.branch()?, &call.required("ref")?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
