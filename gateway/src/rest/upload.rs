//! uploadObject, whose body is either the object or a form with the object in its part `content`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode};
use varve_blockstore::Body;
use varve_engine::Content;
use varve_model::{Attributes, Invalid, Metadata};

use super::call::Call;
use super::views::ObjectStats;
use super::{Failure, Result};
use crate::conditions;
use crate::download::DEFAULT_CONTENT_TYPE;
use crate::headers::{self, text};
use crate::request_body;

/// The form parser would hold any amount while it looks for the content.
const BYTES_BEFORE_CONTENT: usize = 16 << 20;

pub async fn preflight(call: Call) -> Result<StatusCode> {
    call.target("path").await.map(|_| StatusCode::NO_CONTENT)
}

pub async fn upload(call: Call, headers: HeaderMap, body: axum::body::Body) -> Result<(StatusCode, Json<ObjectStats>)> {
    let (precondition, metadata) = (conditions::for_write(&headers)?, metadata(&headers));
    let target = call.target("path").await?;
    let (body, content_type) = (request_body::into_stream(body), text(&headers, "content-type").unwrap_or_default());
    let (content, content_type) = if content_type.to_ascii_lowercase().starts_with("multipart/form-data") {
        content_of_form(body, content_type).await?
    } else {
        let length = text(&headers, "content-length").and_then(|length| length.parse().ok());
        (Content { body, length, md5: headers::content_md5(&headers)? }, content_type.to_owned())
    };
    let content_type = if content_type.is_empty() { DEFAULT_CONTENT_TYPE.to_owned() } else { content_type };
    let attributes = Attributes { content_type, metadata, headers: Metadata::new() };
    let object = call.engine.put(&target, content, attributes, &precondition).await?;
    Ok((StatusCode::CREATED, call.stats("path", object)?))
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
    let malformed = |error: multer::Error| Invalid(format!("invalid form-data body: {error}"));
    let (found, mut bytes) = (Arc::new(AtomicBool::new(false)), 0);
    let in_content = found.clone();
    let body = body.map(move |chunk| {
        bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
        let allowed = bytes <= BYTES_BEFORE_CONTENT || in_content.load(Ordering::Relaxed);
        if allowed { chunk } else { Err(io::Error::other("too much comes before the part \"content\"")) }
    });
    let mut form = multer::Multipart::new(body, multer::parse_boundary(content_type).map_err(malformed)?);
    while let Some(part) = form.next_field().await.map_err(malformed)? {
        if part.name() == Some("content") {
            found.store(true, Ordering::Relaxed);
            let content_type = text(part.headers(), "content-type").unwrap_or_default().to_owned();
            return Ok((
                Content { body: part.map_err(io::Error::other).boxed(), length: None, md5: None },
                content_type,
            ));
        }
    }
    Err(Failure::bad_request("the form has no part named \"content\""))
}
