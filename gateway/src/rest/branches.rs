use axum::Json;
use axum::response::Html;
use http::StatusCode;
use serde::Deserialize;
use varve_model::{KeyRange, ObjectPath};

use super::Result;
use super::call::{Call, Payload};
use super::views::{List, RefView};

pub async fn list(call: Call) -> Result<Json<List<RefView>>> {
    Ok(RefView::list(call.engine.branches(&call.repository()?, &call.page()?, call.flag("show_hidden", false)?).await?))
}

#[derive(Deserialize)]
pub struct Creation {
    name: String,
    source: String,
    hidden: Option<bool>,
}

/// The answer is the bare commit id, under the content type that lakeFS's specification gives it.
pub async fn create(call: Call, Payload(body): Payload<Creation>) -> Result<(StatusCode, Html<String>)> {
    let (name, source) = (body.name.parse()?, body.source.parse()?);
    let commit = call.engine.create_branch(&call.repository()?, &name, &source, body.hidden == Some(true)).await?;
    Ok((StatusCode::CREATED, Html(commit.to_string())))
}

pub async fn get(call: Call) -> Result<Json<RefView>> {
    let name = call.branch()?;
    Ok(Json(RefView::new(&name, call.engine.branch(&call.repository()?, &name).await?)))
}

pub async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete_branch(&call.repository()?, &call.branch()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Reset {
    r#type: Scope,
    path: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Object,
    CommonPrefix,
    Reset,
}

pub async fn reset(call: Call, Payload(body): Payload<Reset>) -> Result<StatusCode> {
    let path = body.path.unwrap_or_default();
    let paths = match body.r#type {
        Scope::Object => KeyRange::only(path.parse::<ObjectPath>()?.as_str()),
        Scope::CommonPrefix if !path.is_empty() => KeyRange::prefix(path.parse::<ObjectPath>()?.as_str()),
        Scope::CommonPrefix | Scope::Reset => KeyRange::all(),
    };
    call.engine.reset(&call.repository()?, &call.branch()?, paths).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn hard_reset(call: Call) -> Result<StatusCode> {
    call.engine.hard_reset(&call.repository()?, &call.branch()?, &call.required("ref")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
