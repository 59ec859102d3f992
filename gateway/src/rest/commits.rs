//! Making commits, and reading history.

use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use varve_engine::{LogFilter, Merge, NewCommit, Replay, Strategy};
use varve_model::{Invalid, KeyRange, Metadata};

use super::Result;
use super::call::{Call, Payload};
use super::failure::refuse_if;
use super::views::{self, CommitView, List};

/// The end of the year 9999. Clients cannot represent a later date.
const LATEST_DATE: i64 = 253_402_300_799;

#[derive(Deserialize)]
pub struct CommitRequest {
    message: String,
    metadata: Option<Metadata>,
    date: Option<i64>,
    allow_empty: Option<bool>,
}

pub async fn commit(call: Call, Payload(body): Payload<CommitRequest>) -> Result<(StatusCode, Json<CommitView>)> {
    refuse_if(call.text("source_metarange").is_some(), "source_metarange")?;
    if let Some(date) = body.date.filter(|date| !(0..=LATEST_DATE).contains(date)) {
        return Err(
            Invalid(format!("invalid date {date}: it must be in seconds since 1970, before the year 10000")).into()
        );
    }
    let new = NewCommit {
        committer: call.user.name.clone(),
        message: body.message,
        metadata: body.metadata.unwrap_or_default(),
        time_ms: body.date.map(|date| date * 1000),
        allow_empty: body.allow_empty == Some(true),
    };
    let commit = call.engine.commit(&call.repository()?, &call.branch()?, new).await?;
    Ok((StatusCode::CREATED, Json(commit.as_ref().into())))
}

pub async fn get(call: Call) -> Result<Json<CommitView>> {
    Ok(Json(call.engine.get_commit(&call.repository()?, &call.reference()?).await?.as_ref().into()))
}

pub async fn log(call: Call) -> Result<Json<List<CommitView>>> {
    let since = call.text("since").map(|text| {
        let time = chrono::DateTime::parse_from_rfc3339(text);
        time.map_err(|_| Invalid::value("since", text, "it must be a time such as 2026-12-01T10:00:00Z"))
    });
    let given = |name| call.query.all(name).filter(|path| !path.is_empty());
    let filter = LogFilter {
        after: call.optional("after")?,
        stop_at: call.optional("stop_at")?,
        first_parent: call.flag("first_parent", false)?,
        since_ms: since.transpose()?.map(|time| time.timestamp_millis()),
        paths: given("objects").map(KeyRange::only).chain(given("prefixes").map(KeyRange::prefix)).collect(),
    };
    let mut page = call.engine.log(&call.repository()?, &call.reference()?, &filter, call.amount()?).await?;
    page.more &= !call.flag("limit", false)?;
    Ok(views::list(page, |commit| commit.id.to_string(), |commit| commit.as_ref().into()))
}

#[derive(Deserialize)]
pub struct MergeRequest {
    message: Option<String>,
    metadata: Option<Metadata>,
    strategy: Option<String>,
    force: Option<bool>,
    allow_empty: Option<bool>,
    squash_merge: Option<bool>,
}

pub async fn merge(call: Call, Payload(body): Payload<MergeRequest>) -> Result<Json<Value>> {
    let strategy = match body.strategy.as_deref().unwrap_or_default() {
        "" => Strategy::Refuse,
        "source-wins" => Strategy::SourceWins,
        "dest-wins" => Strategy::DestinationWins,
        other => Err(Invalid::value("merge strategy", other, "it must be source-wins or dest-wins"))?,
    };
    let merge = Merge {
        committer: call.user.name.clone(),
        message: body.message.filter(|message| !message.is_empty()),
        metadata: body.metadata.unwrap_or_default(),
        strategy,
        squash: body.squash_merge == Some(true),
        allow_empty: body.allow_empty == Some(true) || body.force == Some(true),
    };
    let commit = call.engine.merge(&call.repository()?, &call.reference()?, &call.branch()?, merge).await?;
    Ok(Json(json!({ "reference": commit.id.to_string() })))
}

pub async fn merge_base(call: Call) -> Result<Json<Value>> {
    let found = call.engine.merge_base(&call.repository()?, &call.reference()?, &call.segment("branch")?).await?;
    Ok(Json(json!({
        "source_commit_id": found.source.id.to_string(),
        "destination_commit_id": found.destination.id.to_string(),
        "base_commit_id": found.base.id.to_string(),
    })))
}

#[derive(Deserialize)]
pub struct ReplayRequest {
    r#ref: String,
    parent_number: Option<u32>,
    commit_overrides: Option<Overrides>,
    allow_empty: Option<bool>,
}

#[derive(Deserialize, Default)]
struct Overrides {
    message: Option<String>,
    metadata: Option<Metadata>,
}

impl ReplayRequest {
    fn replay(self, call: &Call) -> Replay {
        let overrides = self.commit_overrides.unwrap_or_default();
        Replay {
            committer: call.user.name.clone(),
            // Clients send 0 for none.
            parent_number: self.parent_number.filter(|&number| number > 0),
            message: overrides.message.filter(|message| !message.is_empty()),
            metadata: overrides.metadata.filter(|metadata| !metadata.is_empty()),
            allow_empty: self.allow_empty == Some(true),
        }
    }
}

pub async fn revert(call: Call, Payload(body): Payload<ReplayRequest>) -> Result<StatusCode> {
    call.engine.revert(&call.repository()?, &call.branch()?, &body.r#ref.parse()?, body.replay(&call)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn cherry_pick(call: Call, Payload(body): Payload<ReplayRequest>) -> Result<(StatusCode, Json<CommitView>)> {
    let commit =
        call.engine.cherry_pick(&call.repository()?, &call.branch()?, &body.r#ref.parse()?, body.replay(&call)).await?;
    Ok((StatusCode::CREATED, Json(commit.as_ref().into())))
}
