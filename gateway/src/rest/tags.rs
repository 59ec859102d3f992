use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_model::TagName;

use super::call::{Asking, Call, Payload};
use super::views::{List, Ref};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, delete))
}

/// List tags
#[utoipa::path(get, path = "/repositories/{repository}/tags",
    operation_id = "listTags", tag = "tags",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Ref>)))]
async fn list(call: Call) -> Result<List<Ref>> {
    Ok(Ref::list(call.engine.tags(&call.repository()?, &call.page()?).await?))
}

#[derive(Deserialize, ToSchema)]
struct TagCreation {
    id: String,
    r#ref: String,
    force: Option<bool>,
}

/// Create a tag
#[utoipa::path(post, path = "/repositories/{repository}/tags",
    operation_id = "createTag", tag = "tags", request_body = TagCreation,
    responses((status = 201, body = Ref)))]
async fn create(asking: Asking, Payload(body): Payload<TagCreation>) -> Result<(StatusCode, Json<Ref>)> {
    let name: TagName = body.id.parse()?;
    let needs = vec![Action::CreateTag.on_tag(&asking.repository()?, &name)];
    let call = asking.allow(needs).await?;
    let commit =
        call.engine.create_tag(&call.actor(body.force), &call.repository()?, &name, &body.r#ref.parse()?).await?;
    Ok((StatusCode::CREATED, Json(Ref::new(name, commit))))
}

/// Get a tag
#[utoipa::path(get, path = "/repositories/{repository}/tags/{tag}",
    operation_id = "getTag", tag = "tags",
    responses((status = 200, body = Ref)))]
async fn get(call: Call) -> Result<Json<Ref>> {
    let name: TagName = call.segment("tag")?;
    Ok(Json(Ref::new(&name, call.engine.tag(&call.repository()?, &name).await?)))
}

/// Delete a tag
#[utoipa::path(delete, path = "/repositories/{repository}/tags/{tag}",
    operation_id = "deleteTag", tag = "tags",
    params(("force", Query)),
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete_tag(&call.forcing_actor()?, &call.repository()?, &call.segment("tag")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
