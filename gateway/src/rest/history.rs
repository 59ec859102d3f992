use axum::Json;
use http::StatusCode;
use utoipa_axum::routes;
use varve_engine::{Error, LogFilter};
use varve_model::{Invalid, KeyRange};

use super::call::Call;
use super::views::{self, Commit, List};
use super::{Failure, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get)).routes(routes!(log))
}

/// Get a commit
#[utoipa::path(get, path = "/repositories/{repository}/commits/{ref}",
    operation_id = "getCommit", tag = "commits",
    responses((status = 200, body = Commit)))]
async fn get(call: Call) -> Result<Json<Commit>> {
    match call.engine.get_commit(&call.repository()?, &call.reference()?).await {
        Err(Error::CommitNotFound(name)) => Err(Failure::new(StatusCode::NOT_FOUND, "commit not found").because(name)),
        other => Ok(Json(other?.as_ref().into())),
    }
}

/// List commits, newest first
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/commits",
    operation_id = "logCommits", tag = "commits",
    params(("after", Query), ("amount", Query), ("objects", Query), ("prefixes", Query), ("limit", Query),
        ("first_parent", Query), ("since", Query), ("stop_at", Query)),
    responses((status = 200, body = List<Commit>)))]
async fn log(call: Call) -> Result<List<Commit>> {
    let since = call.text("since").map(|text| {
        let time = chrono::DateTime::parse_from_rfc3339(text);
        time.map_err(|_| Invalid::value("since", text, "it must be a time such as 2026-12-01T10:00:00Z"))
    });
    let filter = LogFilter {
        after: call.optional("after")?,
        stop_at: call.optional("stop_at")?,
        first_parent: call.flag("first_parent", false)?,
        since_ms: since.transpose()?.map(|time| time.timestamp_millis()),
        paths: call.texts("objects").map(KeyRange::only).chain(call.texts("prefixes").map(KeyRange::prefix)).collect(),
    };
    let mut page = call.engine.log(&call.repository()?, &call.reference()?, &filter, call.amount()?).await?;
    page.more &= !call.flag("limit", false)?;
    Ok(views::list(page, |commit| commit.id.to_string(), |commit| commit.as_ref().into()))
}
