//! For clients that store an object's file themselves: an address to put it at, and linking it to a path.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::Claim;
use varve_model::{Attributes, time_from_seconds};

use super::call::{Asking, Call, Payload};
use super::views::{ObjectStats, TextMap};
use super::{Result, Routes};
use crate::headers::unquoted;

/// The year 1, which Go's clients send for a time that they do not know.
const UNSET_TIME: i64 = -62_135_596_800;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(address, link)).routes(routes!(stage))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct StagingLocation {
    physical_address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    presigned_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    presigned_url_expiry: Option<u64>,
}

/// Get an address to store an object's file at
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}/staging/backing",
    operation_id = "getPhysicalAddress", tag = "staging",
    params(("path", Query), ("presign", Query)),
    responses((status = 200, body = StagingLocation)))]
async fn address(call: Call) -> Result<Json<StagingLocation>> {
    let (branch, path) = (call.branch()?, call.required("path")?);
    let repository = call.engine.open_repository(&call.repository()?).await?;
    let (address, mut signed) = (call.engine.issue_address(&repository, &branch, &path), None);
    if call.flag("presign", false)? {
        signed =
            Some(call.url(call.engine.presign_write(&repository, (&call.holder()?, path.as_str()), &address).await?)?);
    }
    let (presigned_url, presigned_url_expiry) = signed.unzip();
    let physical_address = call.engine.physical_address(&repository, &address);
    Ok(Json(StagingLocation { physical_address, presigned_url, presigned_url_expiry }))
}

/// What the client says about its file.
#[derive(Deserialize, ToSchema)]
struct FileDescription {
    checksum: String,
    size_bytes: u64,
    content_type: Option<String>,
    /// In seconds since 1970. Now, if not given.
    mtime: Option<i64>,
    force: Option<bool>,
}

async fn link_file(
    asking: Asking,
    url: String,
    file: FileDescription,
    metadata: Option<TextMap>,
) -> Result<Json<ObjectStats>> {
    let claim = Claim {
        url,
        may_be_foreign: false,
        size: file.size_bytes,
        etag: unquoted(&file.checksum).to_owned(),
        modified_ms: file
            .mtime
            .filter(|&seconds| seconds != UNSET_TIME)
            .map(|seconds| time_from_seconds("mtime", seconds))
            .transpose()?,
        attributes: Attributes::new(file.content_type.as_deref(), metadata.unwrap_or_default().0),
    };
    let (branch, path, repository) = (asking.branch()?, asking.required("path")?, asking.repository()?);
    let needs = vec![asking.on_path(Action::WriteObject, "path")?];
    let call = asking.allow(needs).await?;
    // A file that was not stored for this path is imported, and the engine links no other.
    let foreign = call.engine.foreign_file(&repository, &claim.url).await?;
    if let Some(url) = &foreign {
        call.visit.allow(Action::ImportFromStorage.on_storage(url)).await?;
    }
    let claim = Claim { may_be_foreign: foreign.is_some(), ..claim };
    let (actor, precondition) = (call.actor(file.force), call.precondition()?);
    call.written("path", call.engine.link(&actor, &repository, (&branch, &path), &claim, &precondition).await?)
}

#[derive(Deserialize, ToSchema)]
struct StagingMetadata {
    staging: StagingLocation,
    user_metadata: Option<TextMap>,
    #[serde(flatten)]
    file: FileDescription,
}

/// Link a stored file to a path
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/staging/backing",
    operation_id = "linkPhysicalAddress", tag = "staging", request_body = StagingMetadata,
    params(("path", Query), ("If-Match", Header), ("If-None-Match", Header)),
    responses((status = 200, body = ObjectStats)))]
async fn link(asking: Asking, Payload(body): Payload<StagingMetadata>) -> Result<Json<ObjectStats>> {
    link_file(asking, body.staging.physical_address, body.file, body.user_metadata).await
}

#[derive(Deserialize, ToSchema)]
struct ObjectStageCreation {
    physical_address: String,
    metadata: Option<TextMap>,
    #[serde(flatten)]
    file: FileDescription,
}

/// Link a stored file to a path, by the older route
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/objects",
    operation_id = "stageObject", tag = "staging", request_body = ObjectStageCreation,
    params(("path", Query)),
    responses((status = 201, body = ObjectStats)))]
async fn stage(asking: Asking, Payload(body): Payload<ObjectStageCreation>) -> Result<(StatusCode, Json<ObjectStats>)> {
    Ok((StatusCode::CREATED, link_file(asking, body.physical_address, body.file, body.metadata).await?))
}
