//! uploadObject, whose body is either the object or a form with the object in its part `content`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use futures::{StreamExt, TryStreamExt};
use http::HeaderMap;
use http::StatusCode;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_blockstore::Body;
use varve_engine::Content;
use varve_model::{Attributes, Invalid, Metadata};

use super::call::Call;
use super::views::{Bytes, ObjectStats};
use super::{Failure, Result, Routes};
use crate::headers::text;
use crate::request_body;

/// The form parser would hold any amount while it looks for the content.
const BYTES_BEFORE_CONTENT: usize = 16 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(upload)).routes(routes!(preflight))
}

/// Ask whether the caller may write to a path
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}/objects/stage_allowed",
    operation_id = "uploadObjectPreflight", tag = "objects",
    params(("path", Query)),
    responses((status = 204)))]
async fn preflight(call: Call) -> Result<StatusCode> {
    call.target(&call.actor(None), "path").await.map(|_| StatusCode::NO_CONTENT)
}

/// Only describes the form, which is read as a stream.
#[derive(ToSchema)]
#[expect(dead_code)]
struct UploadForm {
    content: Bytes,
}

/// Write an object
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/objects",
    operation_id = "uploadObject", tag = "objects",
    request_body(content((Bytes = "application/octet-stream"), (UploadForm = "multipart/form-data"))),
    params(("path", Query), ("force", Query), ("storageClass", Query), ("If-Match", Header),
        ("If-None-Match", Header)),
    responses((status = 201, body = ObjectStats)))]
async fn upload(call: Call, body: axum::body::Body) -> Result<(StatusCode, Json<ObjectStats>)> {
    let precondition = call.precondition()?;
    let mut target = call.target(&call.forcing_actor()?, "path").await?;
    if let Some(class) = call.text("storageClass") {
        target = target.in_storage_class(class);
    }
    let content_type = text(&call.headers, "content-type").unwrap_or_default();
    let (content, content_type) = if content_type.to_ascii_lowercase().starts_with("multipart/form-data") {
        content_of_form(request_body::into_stream(body), content_type).await?
    } else {
        (request_body::content(body, &call.headers)?, content_type.to_owned())
    };
    let attributes = Attributes::new(Some(&content_type), metadata(&call.headers));
    let object = call.engine.put(&target, content, attributes, &precondition).await?;
    Ok((StatusCode::CREATED, call.written("path", object)?))
}

fn metadata(headers: &HeaderMap) -> Metadata {
    let mut metadata = Metadata::new();
    for (name, value) in headers {
        let internal = || name.as_str().strip_prefix("x-lakefs-internal-").map(|key| format!("::lakefs::{key}"));
        if let Some(key) = name.as_str().strip_prefix("x-lakefs-meta-").map(str::to_owned).or_else(internal) {
            // Python's HTTP client writes headers in Latin-1, and Go's in UTF-8.
            let latin_1 = |_| value.as_bytes().iter().map(|&byte| char::from(byte)).collect();
            metadata.entry(key).or_insert_with(|| str::from_utf8(value.as_bytes()).map_or_else(latin_1, str::to_owned));
        }
    }
    metadata
}

async fn content_of_form(body: Body, content_type: &str) -> Result<(Content, String)> {
    let malformed = |error| match error {
        multer::Error::StreamReadFailed(cause) => Invalid(format!("cannot read the form: {cause}")),
        other => Invalid(format!("invalid form-data body: {other}")),
    };
    let (found, mut bytes) = (Arc::new(AtomicBool::new(false)), 0);
    let in_content = found.clone();
    let body = body.map(move |chunk| {
        bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
        let allowed = bytes <= BYTES_BEFORE_CONTENT || in_content.load(Ordering::Relaxed);
        let too_much = || format!("more than {BYTES_BEFORE_CONTENT} bytes come before the part \"content\"");
        if allowed { chunk } else { Err(io::Error::other(too_much())) }
    });
    let mut form = multer::Multipart::new(body, multer::parse_boundary(content_type).map_err(malformed)?);
    while let Some(part) = form.next_field().await.map_err(malformed)? {
        if part.name() == Some("content") {
            found.store(true, Ordering::Relaxed);
            let content_type = text(part.headers(), "content-type").unwrap_or_default().to_owned();
            return Ok((Content::new(part.map_err(io::Error::other).boxed(), None), content_type));
        }
    }
    Err(Failure::bad_request("the form has no part named \"content\""))
}
