use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use varve_engine::{NewRepository, RepositoryInfo};

use super::Result;
use super::call::{Call, Payload};
use super::failure::refuse_if;
use super::views::{self, List};

#[derive(Serialize)]
pub struct RepositoryView {
    id: String,
    creation_date: u64,
    default_branch: String,
    storage_id: &'static str,
    storage_namespace: String,
    read_only: bool,
}

fn view(repository: RepositoryInfo) -> RepositoryView {
    RepositoryView {
        id: repository.name.to_string(),
        creation_date: repository.created_ms / 1000,
        default_branch: repository.default_branch.to_string(),
        storage_id: "",
        storage_namespace: repository.namespace_url,
        read_only: false,
    }
}

pub async fn list(call: Call) -> Result<Json<List<RepositoryView>>> {
    let page = call.engine.repositories(&call.page()?, call.text("search").unwrap_or_default()).await?;
    Ok(views::list(page, |repository| repository.name.to_string(), view))
}

#[derive(Deserialize)]
pub struct Creation {
    name: String,
    storage_id: Option<String>,
    storage_namespace: Option<String>,
    default_branch: Option<String>,
    sample_data: Option<bool>,
    read_only: Option<bool>,
}

pub async fn create(call: Call, Payload(body): Payload<Creation>) -> Result<(StatusCode, Json<RepositoryView>)> {
    refuse_if(call.flag("bare", false)?, "bare repositories")?;
    refuse_if(body.read_only == Some(true), "read-only repositories")?;
    refuse_if(body.sample_data == Some(true), "sample data")?;
    refuse_if(body.storage_id.is_some_and(|id| !id.is_empty()), "a storage_id: it has one blockstore")?;
    let new = NewRepository {
        name: body.name.parse()?,
        namespace_url: body.storage_namespace.filter(|url| !url.is_empty()),
        default_branch: body.default_branch.as_deref().filter(|name| !name.is_empty()).unwrap_or("main").parse()?,
    };
    Ok((StatusCode::CREATED, Json(view(call.engine.create_repository(new).await?))))
}

pub async fn get(call: Call) -> Result<Json<RepositoryView>> {
    Ok(Json(view(call.engine.repository(&call.repository()?).await?)))
}

pub async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete_repository(&call.repository()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
