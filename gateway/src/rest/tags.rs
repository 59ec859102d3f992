use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use varve_model::TagName;

use super::Result;
use super::call::{Call, Payload};
use super::views::{List, RefView};

pub async fn list(call: Call) -> Result<Json<List<RefView>>> {
    Ok(RefView::list(call.engine.tags(&call.repository()?, &call.page()?).await?))
}

#[derive(Deserialize)]
pub struct Creation {
    id: String,
    r#ref: String,
}

pub async fn create(call: Call, Payload(body): Payload<Creation>) -> Result<(StatusCode, Json<RefView>)> {
    let name: TagName = body.id.parse()?;
    let commit = call.engine.create_tag(&call.repository()?, &name, &body.r#ref.parse()?).await?;
    Ok((StatusCode::CREATED, Json(RefView::new(name, commit))))
}

pub async fn get(call: Call) -> Result<Json<RefView>> {
    let name: TagName = call.segment("tag")?;
    Ok(Json(RefView::new(&name, call.engine.tag(&call.repository()?, &name).await?)))
}

pub async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete_tag(&call.repository()?, &call.segment("tag")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
