//! Merge, revert and cherry-pick.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{Replay, Strategy};
use varve_model::Invalid;

use super::call::{Call, Payload, given};
use super::views::{Commit, MergeResult, TextMap};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(merge, merge_base)).routes(routes!(revert)).routes(routes!(cherry_pick))
}

#[derive(Deserialize, ToSchema)]
struct Merge {
    message: Option<String>,
    metadata: Option<TextMap>,
    /// `source-wins` or `dest-wins`. Without one, a conflict is refused.
    strategy: Option<String>,
    /// Also allows an empty merge.
    force: Option<bool>,
    allow_empty: Option<bool>,
    squash_merge: Option<bool>,
}

/// Merge a ref into a clean branch
#[utoipa::path(post, path = "/repositories/{repository}/refs/{ref}/merge/{branch}",
    operation_id = "mergeIntoBranch", tag = "commits", request_body = Option<Merge>,
    responses((status = 200, body = MergeResult)))]
async fn merge(call: Call, Payload(body): Payload<Merge>) -> Result<Json<MergeResult>> {
    let strategy = match body.strategy.as_deref().unwrap_or_default() {
        "" => Strategy::Refuse,
        "source-wins" => Strategy::SourceWins,
        "dest-wins" => Strategy::DestinationWins,
        other => Err(Invalid::value("merge strategy", other, "it must be source-wins or dest-wins"))?,
    };
    let merge = varve_engine::Merge {
        message: given(body.message),
        metadata: body.metadata.unwrap_or_default().0,
        strategy,
        squash: body.squash_merge == Some(true),
        allow_empty: body.allow_empty == Some(true) || body.force == Some(true),
        ..Default::default()
    };
    let (actor, source) = (call.actor(body.force), call.reference()?);
    call.visit.describe(format_args!("from {source}"));
    let commit = call.engine.merge(&actor, &call.repository()?, &source, &call.branch()?, merge).await?;
    Ok(Json(MergeResult { reference: commit.id.to_string() }))
}

#[derive(Serialize, ToSchema)]
struct FindMergeBaseResult {
    source_commit_id: String,
    destination_commit_id: String,
    base_commit_id: String,
}

/// Find the merge base of two refs
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/merge/{branch}",
    operation_id = "findMergeBase", tag = "commits",
    responses((status = 200, body = FindMergeBaseResult)))]
async fn merge_base(call: Call) -> Result<Json<FindMergeBaseResult>> {
    let found = call.engine.merge_base(&call.repository()?, &call.reference()?, &call.segment("branch")?).await?;
    Ok(Json(FindMergeBaseResult {
        source_commit_id: found.source.id.to_string(),
        destination_commit_id: found.destination.id.to_string(),
        base_commit_id: found.base.id.to_string(),
    }))
}

#[derive(Deserialize, ToSchema)]
struct ReplayCreation {
    r#ref: String,
    /// The parent to compare the commit with, from 1. A merge commit needs one.
    parent_number: Option<u32>,
    commit_overrides: Option<CommitOverrides>,
    allow_empty: Option<bool>,
    force: Option<bool>,
}

#[derive(Deserialize, ToSchema, Default)]
struct CommitOverrides {
    message: Option<String>,
    metadata: Option<TextMap>,
}

impl From<ReplayCreation> for Replay {
    fn from(body: ReplayCreation) -> Self {
        let overrides = body.commit_overrides.unwrap_or_default();
        Self {
            // Clients send 0 for none.
            parent_number: body.parent_number.filter(|&number| number > 0),
            message: given(overrides.message),
            metadata: overrides.metadata.map(|metadata| metadata.0).filter(|metadata| !metadata.is_empty()),
            allow_empty: body.allow_empty == Some(true),
        }
    }
}

/// Undo what a commit changed, in a new commit
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/revert",
    operation_id = "revertBranch", tag = "commits", request_body = ReplayCreation,
    responses((status = 204)))]
async fn revert(call: Call, Payload(body): Payload<ReplayCreation>) -> Result<StatusCode> {
    let (actor, commit) = (call.actor(body.force), body.r#ref.parse()?);
    call.engine.revert(&actor, &call.repository()?, &call.branch()?, &commit, body.into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Repeat what a commit changed, in a new commit
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/cherry-pick",
    operation_id = "cherryPick", tag = "commits", request_body = ReplayCreation,
    responses((status = 201, body = Commit)))]
async fn cherry_pick(call: Call, Payload(body): Payload<ReplayCreation>) -> Result<(StatusCode, Json<Commit>)> {
    let (actor, commit) = (call.actor(body.force), body.r#ref.parse()?);
    Ok(Commit::created(
        &*call.engine.cherry_pick(&actor, &call.repository()?, &call.branch()?, &commit, body.into()).await?,
    ))
}
