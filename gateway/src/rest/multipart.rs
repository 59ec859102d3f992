//! Multipart uploads whose parts go to presigned URLs or to the API itself.

use axum::Json;
use http::HeaderName;
use http::StatusCode;
use http::header::ETAG;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{Chosen, Completion, Content, NewUpload, Object, PART_NUMBERS, Place, Upload};
use varve_model::{Attributes, Invalid, ObjectPath};

use super::call::{Asking, Call, Payload, given};
use super::views::{Bytes, ObjectStats, TextMap};
use super::{Failure, Result, Routes};
use crate::headers::unquoted;
use crate::{download, request_body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create))
        .routes(routes!(complete, abort))
        .routes(routes!(part_url, put_part))
        .routes(routes!(copy_part))
}

async fn named(call: &Call) -> Result<Upload> {
    let key = format!("{}/{}", call.branch()?, call.required::<ObjectPath>("path")?);
    Ok(call.engine.upload(&call.repository()?, &key, call.segment_text("upload")).await?)
}

async fn find(call: &Call, physical_address: &str) -> Result<Upload> {
    let refuse = || Failure::from(Invalid::value("physical address", physical_address, "it is not this upload's"));
    let repository = call.engine.open_repository(&call.repository()?).await?;
    let address = physical_address.strip_prefix(&call.engine.physical_address(&repository, "")).ok_or_else(refuse)?;
    let upload = named(call).await?;
    if address != upload.record.address {
        return Err(refuse());
    }
    Ok(upload)
}

/// One that is no number is refused with those that are out of range.
fn part_number(call: &Call) -> u32 {
    call.segment_text("part").parse().unwrap_or(0)
}

#[derive(Serialize, ToSchema)]
struct PresignMultipartUpload {
    upload_id: String,
    physical_address: String,
    /// For the parts from 1 on.
    #[serde(skip_serializing_if = "Option::is_none")]
    presigned_urls: Option<Vec<String>>,
}

/// Open a multipart upload
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/staging/pmpu",
    operation_id = "createPresignMultipartUpload", tag = "staging",
    params(("path", Query), ("parts", Query), ("presign", Query)),
    responses((status = 201, body = PresignMultipartUpload)))]
async fn create(call: Call) -> Result<(StatusCode, Json<PresignMultipartUpload>)> {
    let parts = u32::try_from(call.number("parts")?.unwrap_or(0)).ok().filter(|&parts| parts <= PART_NUMBERS);
    let parts = parts.ok_or_else(|| Failure::bad_request(format!("parts can be between 0 and {PART_NUMBERS}")))?;
    let presigned = call.flag("presign", true)?;
    if parts > 0 && !presigned {
        return Err(Failure::bad_request("parts asks for presigned URLs, so presign cannot be false"));
    }
    let target = call.target(&call.actor(None), "path").await?;
    let attributes = Attributes::new(None, Default::default());
    let upload = call.engine.open_upload(&target, NewUpload { attributes, presigned, ..NewUpload::default() }).await?;
    let mut urls = Vec::new();
    for number in 1..=parts {
        urls.push(call.url(call.engine.presign_part(&upload, &call.holder()?, number).await?)?.0);
    }
    let physical_address = call.engine.physical_address(&upload.repository, &upload.record.address);
    let presigned_urls = (parts > 0).then_some(urls);
    Ok((
        StatusCode::CREATED,
        Json(PresignMultipartUpload { upload_id: upload.record.id, physical_address, presigned_urls }),
    ))
}

#[derive(Deserialize, ToSchema)]
struct UploadAddress {
    physical_address: String,
}

#[derive(Serialize, ToSchema)]
struct UploadTo {
    presigned_url: String,
}

/// Get a URL to put a part to
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/staging/pmpu/{upload}/parts/{part}",
    operation_id = "uploadPart", tag = "staging", request_body = UploadAddress,
    params(("path", Query)),
    responses((status = 200, body = UploadTo)))]
async fn part_url(call: Call, Payload(body): Payload<UploadAddress>) -> Result<Json<UploadTo>> {
    let upload = find(&call, &body.physical_address).await?.still_open()?;
    Ok(Json(UploadTo {
        presigned_url: call.url(call.engine.presign_part(&upload, &call.holder()?, part_number(&call)).await?)?.0,
    }))
}

/// Write a part, and get its ETag header
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/staging/pmpu/{upload}/parts/{part}",
    operation_id = "uploadPartContent", tag = "staging",
    request_body(content = Bytes, content_type = "application/octet-stream"),
    params(("path", Query)),
    responses((status = 204)))]
async fn put_part(call: Call, body: axum::body::Body) -> Result<Stored> {
    let upload = named(&call).await?.still_open()?;
    store(&call, &upload, request_body::content(body, &call.headers)?.confirmed_for(call.actor(None))).await
}

type Stored = (StatusCode, [(HeaderName, String); 1]);

async fn store(call: &Call, upload: &Upload, content: Content) -> Result<Stored> {
    let etag = call.engine.put_part(upload, part_number(call), content).await?;
    Ok((StatusCode::NO_CONTENT, [(ETAG, format!("\"{etag}\""))]))
}

#[derive(Deserialize, ToSchema)]
struct UploadPartCopyFrom {
    physical_address: String,
    copy_source: CopyPartSource,
}

#[derive(Deserialize, ToSchema)]
struct CopyPartSource {
    repository: String,
    r#ref: String,
    path: String,
    /// As `bytes=0-99`. The whole object, if not given.
    range: Option<String>,
}

/// Copy a part from an object, and get its ETag header
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/staging/pmpu/{upload}/parts/{part}/copy",
    operation_id = "uploadPartCopy", tag = "staging", request_body = UploadPartCopyFrom,
    params(("path", Query)),
    responses((status = 204)))]
async fn copy_part(asking: Asking, Payload(body): Payload<UploadPartCopyFrom>) -> Result<Stored> {
    let CopyPartSource { repository, r#ref, path, range } = body.copy_source;
    let (repository, reference, path) = (repository.parse()?, r#ref.parse()?, path.parse::<ObjectPath>()?);
    let read = Action::ReadObject.on_object(&repository, path.as_str()).at(&reference);
    let needs = vec![read, asking.on_path(Action::WriteObject, "path")?];
    let call = asking.allow(needs).await?;
    let upload = find(&call, &body.physical_address).await?.still_open()?;
    let source = call.engine.stat(&repository, &Place::Path(reference, path)).await?;
    let range = given(range);
    let (_, content) =
        call.engine.open_source(source, |entry| Ok(download::copy_range(range.as_deref(), entry.size)?)).await?;
    store(&call, &upload, content).await
}

#[derive(Deserialize, ToSchema)]
struct CompletePresignMultipartUpload {
    physical_address: String,
    parts: Vec<UploadPart>,
    user_metadata: Option<TextMap>,
    content_type: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct UploadPart {
    part_number: u32,
    etag: String,
}

/// Join the parts, and link the object to its path
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/staging/pmpu/{upload}",
    operation_id = "completePresignMultipartUpload", tag = "staging", request_body = CompletePresignMultipartUpload,
    params(("path", Query), ("If-Match", Header), ("If-None-Match", Header)),
    responses((status = 200, body = ObjectStats)))]
async fn complete(call: Call, Payload(body): Payload<CompletePresignMultipartUpload>) -> Result<Json<ObjectStats>> {
    if body.parts.is_empty() {
        return Err(Failure::bad_request("parts are required"));
    }
    let upload = find(&call, &body.physical_address).await?;
    let mut listed: Vec<_> =
        body.parts.iter().map(|part| (part.part_number, unquoted(&part.etag).to_owned())).collect();
    listed.sort();
    let repository = upload.repository.clone();
    let entry = match call.engine.choose_parts(&upload, &listed).await? {
        Chosen::Repeat(entry) => *entry,
        Chosen::Parts(parts) => {
            let attributes =
                Some(Attributes::new(body.content_type.as_deref(), body.user_metadata.unwrap_or_default().0));
            let completion = Completion { parts, precondition: call.precondition()?, attributes, checksum: None };
            call.engine.clone().complete_upload(call.actor(None), upload, completion).await?
        }
    };
    call.written("path", Object::new(repository, entry))
}

/// Abort a multipart upload
#[utoipa::path(delete, path = "/repositories/{repository}/branches/{branch}/staging/pmpu/{upload}",
    operation_id = "abortPresignMultipartUpload", tag = "staging", request_body = UploadAddress,
    params(("path", Query)),
    responses((status = 204)))]
async fn abort(call: Call, Payload(body): Payload<UploadAddress>) -> Result<StatusCode> {
    call.engine.abort_upload(&find(&call, &body.physical_address).await?.still_open()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
