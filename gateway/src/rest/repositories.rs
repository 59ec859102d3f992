use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{Contents, NewRepository, RepositoryInfo};
use varve_model::{Invalid, Metadata, RepositoryName};

use super::call::{Asking, Call, Payload, given};
use super::views::{self, List, TextMap};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, delete)).routes(routes!(
        metadata,
        set_metadata,
        delete_metadata
    ))
}

#[derive(Serialize, ToSchema)]
struct Repository {
    id: String,
    creation_date: u64,
    default_branch: String,
    storage_id: &'static str,
    storage_namespace: String,
    read_only: bool,
}

fn view(repository: RepositoryInfo) -> Repository {
    Repository {
        id: repository.name.to_string(),
        creation_date: repository.created_ms / 1000,
        default_branch: repository.default_branch.to_string(),
        storage_id: "",
        storage_namespace: repository.namespace_url,
        read_only: repository.read_only,
    }
}

/// List repositories
#[utoipa::path(get, path = "/repositories",
    operation_id = "listRepositories", tag = "repositories",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("search", Query)),
    responses((status = 200, body = List<Repository>)))]
async fn list(asking: Asking) -> Result<List<Repository>> {
    let call = asking.allow_somewhere(Action::ListRepositories).await?;
    let search = call.text("search").unwrap_or_default();
    let wanted = |name: &RepositoryName| name.as_str().contains(search) && call.visit.may_see(name);
    let page = call.engine.repositories(&call.page()?, wanted).await?;
    Ok(views::list(page, |repository| repository.name.to_string(), view))
}

#[derive(Deserialize, ToSchema)]
struct RepositoryCreation {
    name: String,
    /// Empty, if given.
    storage_id: Option<String>,
    /// A fresh one inside the blockstore, if not given.
    storage_namespace: Option<String>,
    default_branch: Option<String>,
    sample_data: Option<bool>,
    read_only: Option<bool>,
}

/// Create a repository
#[utoipa::path(post, path = "/repositories",
    operation_id = "createRepository", tag = "repositories", request_body = RepositoryCreation,
    params(("bare", Query)),
    responses((status = 201, body = Repository)))]
async fn create(asking: Asking, Payload(body): Payload<RepositoryCreation>) -> Result<(StatusCode, Json<Repository>)> {
    if let Some(id) = given(body.storage_id) {
        return Err(Invalid::value("storage_id", &id, "Varve has one blockstore, which has no id").into());
    }
    let mut new = NewRepository::named(body.name.parse()?);
    new.namespace_url = given(body.storage_namespace);
    let mut needs = vec![Action::CreateRepository.on_repository(&new.name)];
    if let Some(url) = &new.namespace_url {
        varve_blockstore::refuse_secrets("storage namespace", url)?;
        // One who may not create it is not told what is wrong with it.
        let url = asking.blockstore().namespace_url(url).unwrap_or_else(|_| url.clone());
        needs.push(Action::AttachStorageNamespace.on_storage(&url));
        needs.push(Action::AttachStorageNamespace.on_storage(&format!("{url}/")).as_prefix(true).unless_denied());
    }
    let call = asking.allow(needs).await?;
    new.default_branch = given(body.default_branch).map_or(Ok(new.default_branch), |name| name.parse())?;
    new.read_only = body.read_only == Some(true);
    new.contents = match (call.flag("bare", false)?, body.sample_data == Some(true)) {
        (true, true) => Err(Invalid("a bare repository cannot have sample data".into()))?,
        (true, false) => Contents::Bare,
        (false, true) => Contents::Sample,
        (false, false) => Contents::Empty,
    };
    Ok((StatusCode::CREATED, Json(view(call.engine.create_repository(&call.actor(None), new).await?))))
}

/// Get a repository
#[utoipa::path(get, path = "/repositories/{repository}",
    operation_id = "getRepository", tag = "repositories",
    responses((status = 200, body = Repository)))]
async fn get(call: Call) -> Result<Json<Repository>> {
    Ok(Json(view(call.engine.repository(&call.repository()?).await?)))
}

/// Delete a repository. Its files stay unless they are purged, and 202 means that this goes on
#[utoipa::path(delete, path = "/repositories/{repository}",
    operation_id = "deleteRepository", tag = "repositories",
    params(("force", Query), ("purge", Query)),
    responses((status = 202), (status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    let (actor, repository) = (call.forcing_actor()?, call.repository()?);
    if !call.flag("purge", false)? {
        call.engine.delete_repository(&actor, &repository).await?;
    } else if !call.engine.purge_repository(&actor, &repository).await? {
        return Ok(StatusCode::ACCEPTED);
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Get a repository's metadata
#[utoipa::path(get, path = "/repositories/{repository}/metadata",
    operation_id = "getRepositoryMetadata", tag = "repositories",
    responses((status = 200, body = TextMap)))]
async fn metadata(call: Call) -> Result<Json<TextMap>> {
    Ok(Json(TextMap(call.engine.repository_metadata(&call.repository()?).await?)))
}

#[derive(Deserialize, ToSchema)]
struct RepositoryMetadataSet {
    metadata: TextMap,
}

/// Set keys of a repository's metadata
#[utoipa::path(post, path = "/repositories/{repository}/metadata",
    operation_id = "setRepositoryMetadata", tag = "repositories", request_body = RepositoryMetadataSet,
    responses((status = 204)))]
async fn set_metadata(call: Call, Payload(body): Payload<RepositoryMetadataSet>) -> Result<StatusCode> {
    call.engine.change_repository_metadata(&call.actor(None), &call.repository()?, body.metadata.0, Vec::new()).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct RepositoryMetadataKeys {
    keys: Vec<String>,
}

/// Remove keys from a repository's metadata
#[utoipa::path(delete, path = "/repositories/{repository}/metadata",
    operation_id = "deleteRepositoryMetadata", tag = "repositories", request_body = RepositoryMetadataKeys,
    responses((status = 204)))]
async fn delete_metadata(call: Call, Payload(body): Payload<RepositoryMetadataKeys>) -> Result<StatusCode> {
    call.engine.change_repository_metadata(&call.actor(None), &call.repository()?, Metadata::new(), body.keys).await?;
    Ok(StatusCode::NO_CONTENT)
}
