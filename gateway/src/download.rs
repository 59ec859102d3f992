//! GET and HEAD of an object, which are the same over S3 and REST but for how a refusal is written.

use std::ops::Range;

use axum::body::Body;
use axum::response::Response;
use http::header::{
    ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use varve_engine::Object;
use varve_model::{Entry, Invalid};

use crate::conditions::{self, Verdict};
use crate::headers::{set_header, text, unquoted};

pub enum Refusal {
    PreconditionFailed,
    /// With the `Content-Range` header that the error must carry.
    Unsatisfiable(HeaderMap),
    Engine(varve_engine::Error),
}

/// The bytes that a `Range` header asks for, which may be none. A malformed one asks for nothing in particular.
pub fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    let number = |digits: &str| {
        (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match (first, last) {
        ("", suffix) => Some(size.saturating_sub(number(suffix)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

/// Unlike a read's, the range of a part that is copied must give both ends, and lie inside the object.
pub fn copy_range(header: Option<&str>, size: u64) -> Result<Range<u64>, Invalid> {
    let Some(header) = header else { return Ok(0..size) };
    let range = parse_range(header, u64::MAX).filter(|range| !range.is_empty() && range.end <= size);
    range.ok_or_else(|| Invalid::value("range", header, format_args!("it is not a range of a source of {size} bytes")))
}

fn last_modified(entry: &Entry) -> String {
    let time = chrono::DateTime::from_timestamp_millis(entry.modified_ms as i64).unwrap_or_default();
    time.format("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

pub async fn respond(object: &Object, method: &Method, request: &HeaderMap) -> Result<Response, Refusal> {
    let (entry, mut response) = (&object.entry, Response::default());
    let modified = last_modified(entry);
    set_header(response.headers_mut(), ETAG, &format!("\"{}\"", entry.etag));
    set_header(response.headers_mut(), LAST_MODIFIED, &modified);
    let (for_caches, of_content): (Vec<_>, Vec<_>) =
        entry.attributes.headers.iter().partition(|(name, _)| ["cache-control", "expires"].contains(&name.as_str()));
    for (name, value) in for_caches {
        set_header(response.headers_mut(), name, value);
    }
    match conditions::judge_read(request, "", entry) {
        Verdict::Proceed => {}
        Verdict::Failed => return Err(Refusal::PreconditionFailed),
        Verdict::NotModified => {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return Ok(response);
        }
    }
    let unchanged = text(request, "if-range").is_none_or(|seen| unquoted(seen) == entry.etag || seen == modified);
    let range = match text(request, "range").filter(|_| unchanged).and_then(|header| parse_range(header, entry.size)) {
        Some(range) if range.is_empty() => {
            let mut headers = HeaderMap::new();
            set_header(&mut headers, CONTENT_RANGE, &format!("bytes */{}", entry.size));
            return Err(Refusal::Unsatisfiable(headers));
        }
        Some(range) => {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            set_header(
                response.headers_mut(),
                CONTENT_RANGE,
                &format!("bytes {}-{}/{}", range.start, range.end - 1, entry.size),
            );
            range
        }
        None => 0..entry.size,
    };
    let headers = response.headers_mut();
    for (name, value) in of_content {
        set_header(headers, name, value);
    }
    set_header(headers, CONTENT_TYPE, &entry.attributes.content_type);
    headers.insert(CONTENT_LENGTH, (range.end - range.start).into());
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    // A stored page must not run as this origin.
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    if method != Method::HEAD {
        *response.body_mut() = Body::from_stream(object.read(range).await.map_err(Refusal::Engine)?);
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_ten_bytes() {
        let parse = |range: &str| parse_range(&format!("bytes={range}"), 10);
        let served = ["2-4", "5-999", "-3", "-99", "0-", "9-99999999999999999999999"].map(parse);
        assert_eq!(served, [2..5, 5..10, 7..10, 0..10, 0..10, 9..10].map(Some));
        for unsatisfiable in ["10-", "10-12", "-0", "99999999999999999999999-"] {
            assert!(parse(unsatisfiable).unwrap().is_empty(), "{unsatisfiable}");
        }
        for malformed in ["", "-", "a-b", "4-2", "+1-2", "0-1,3-4", "1"] {
            assert_eq!(parse(malformed), None, "{malformed}");
        }
    }
}
