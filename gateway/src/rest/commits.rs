//! Making a commit: of a branch's changes, or of an earlier commit's contents.

use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{CommitContents, NewCommit, Rollback};
use varve_model::{Invalid, KeyRange, ObjectPath, time_from_seconds};

use super::call::{Call, Payload, given};
use super::views::{Commit, TextMap};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(commit)).routes(routes!(roll_back))
}

#[derive(Deserialize, ToSchema)]
pub struct CommitDescription {
    pub message: String,
    pub metadata: Option<TextMap>,
    /// In seconds since 1970. Now, if not given.
    date: Option<i64>,
    pub force: Option<bool>,
}

impl CommitDescription {
    pub fn time_ms(&self) -> Result<Option<i64>> {
        Ok(self.date.map(|date| time_from_seconds("date", date)).transpose()?.map(|time_ms| time_ms as i64))
    }
}

#[derive(Deserialize, ToSchema)]
struct CommitCreation {
    #[serde(flatten)]
    description: CommitDescription,
    allow_empty: Option<bool>,
    /// With this or `prefixes`, only the changes that they name are committed.
    paths: Option<Vec<String>>,
    prefixes: Option<Vec<String>>,
}

/// Commit a branch's changes
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/commits",
    operation_id = "commit", tag = "commits", request_body = CommitCreation,
    params(("source_metarange", Query)),
    responses((status = 201, body = Commit)))]
async fn commit(call: Call, Payload(body): Payload<CommitCreation>) -> Result<(StatusCode, Json<Commit>)> {
    let CommitCreation { description, allow_empty, paths, prefixes } = body;
    let contents = match (call.optional("source_metarange")?, paths.is_some() || prefixes.is_some()) {
        (None, false) => CommitContents::Everything,
        (None, true) => {
            paths.iter().chain(&prefixes).flatten().try_for_each(|path| path.parse::<ObjectPath>().map(drop))?;
            let paths = paths.iter().flatten().map(|path| KeyRange::only(path));
            CommitContents::Paths(
                paths.chain(prefixes.iter().flatten().map(|prefix| KeyRange::prefix(prefix))).collect(),
            )
        }
        (Some(tree), false) => CommitContents::Tree(tree),
        (Some(_), true) => Err(Invalid("a commit cannot have both source_metarange and chosen paths".into()))?,
    };
    let (actor, time_ms) = (call.actor(description.force), description.time_ms()?);
    let (message, metadata) = (description.message, description.metadata.unwrap_or_default().0);
    let new = NewCommit { message, metadata, time_ms, allow_empty: allow_empty == Some(true), contents };
    Ok(Commit::created(&*call.engine.commit(&actor, &call.repository()?, &call.branch()?, new).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RollbackCreation {
    r#ref: String,
    message: Option<String>,
    metadata: Option<TextMap>,
    allow_empty: Option<bool>,
    force: Option<bool>,
}

/// Give a clean branch the contents of any commit, in one new commit
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/rollback",
    operation_id = "rollbackBranch", tag = "commits", request_body = RollbackCreation,
    responses((status = 201, body = Commit)))]
async fn roll_back(call: Call, Payload(body): Payload<RollbackCreation>) -> Result<(StatusCode, Json<Commit>)> {
    let (actor, to, metadata) = (call.actor(body.force), body.r#ref.parse()?, body.metadata.unwrap_or_default().0);
    let rollback = Rollback { message: given(body.message), metadata, allow_empty: body.allow_empty == Some(true) };
    Ok(Commit::created(&*call.engine.roll_back(&actor, &call.repository()?, &call.branch()?, &to, rollback).await?))
}
