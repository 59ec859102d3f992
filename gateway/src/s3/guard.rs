//! Checks that run before s3s sees a request.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use http_body::Body as _;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use s3s::{S3Error, S3Result, s3_error};
use varve_engine::Error;

use super::error::{from_engine, invalid, sha256_mismatch};
use super::{checksum, chunked};
use crate::headers::{self, parse_date, text};
use crate::query::Query;
use crate::request_body;

pub const NOT_SIGNED: &str = "the request is not signed";
const URL_LIFETIME_SECONDS: i64 = 7 * 24 * 60 * 60;
const CLOCK_SKEW_SECONDS: i64 = 15 * 60;
/// Room for a list of 1,000 keys, or of 10,000 parts with their checksums.
const DOCUMENT_BYTES: usize = 8 << 20;

/// Why a body was cut off. s3s would report any such failure as a fault of the server.
#[derive(Clone, Default)]
pub struct BodyFault(Arc<Mutex<Option<S3Error>>>);

impl BodyFault {
    pub fn take(&self) -> Option<S3Error> {
        self.0.lock().take()
    }

    fn watch(&self, body: impl futures::Stream<Item = S3Result<Bytes>> + Send + 'static) -> Body {
        let fault = self.clone();
        Body::from_stream(body.map_err(move |error| {
            *fault.0.lock() = Some(error);
            io::Error::other("the body was refused")
        }))
    }
}

pub fn is_signed(request: &Request) -> bool {
    let signs = |pair: &str| pair.starts_with("X-Amz-Signature=") || pair.starts_with("AWSAccessKeyId=");
    text(request.headers(), "authorization").is_some_and(|value| value.starts_with("AWS"))
        || request.uri().query().is_some_and(|query| query.split('&').any(signs))
}

pub fn admit(request: Request) -> S3Result<(http::Request<s3s::Body>, BodyFault)> {
    let (mut parts, body) = request.into_parts();
    let query = Query::of(&parts.uri).map_err(invalid)?;
    let is_form = |value: &http::HeaderValue| {
        value.as_bytes().trim_ascii().to_ascii_lowercase().starts_with(b"multipart/form-data")
    };
    // s3s would read the whole form before it checked access. It takes any POST of that type for one.
    if parts.method == Method::POST && parts.headers.get_all("content-type").iter().any(is_form) {
        return Err(s3_error!(NotImplemented, "Varve does not implement uploads by form POST"));
    }
    // A client that follows a redirect to a presigned URL keeps the header that it sent to the REST API.
    if text(&parts.headers, "authorization").is_some_and(|value| !value.starts_with("AWS")) {
        parts.headers.remove(AUTHORIZATION);
    }
    let is_write = [Method::PUT, Method::POST].contains(&parts.method);
    if is_write
        && text(&parts.headers, "if-none-match").is_some_and(|etag| !["", "*"].contains(&headers::unquoted(etag)))
    {
        return Err(s3_error!(NotImplemented, "on a write, If-None-Match takes only '*'"));
    }
    let signed_v4_header = check_signature_form(&parts.headers, &query)?;

    let fault = BodyFault::default();
    let payload = text(&parts.headers, "x-amz-content-sha256").unwrap_or_default();
    let encoded = text(&parts.headers, "content-encoding").is_some_and(|encoding| encoding.contains("aws-chunked"));
    let streaming = payload.starts_with("STREAMING-");
    let body = if parts.method == Method::POST && !streaming && !body.is_end_stream() {
        // On a completion, the checksum headers are those of the object.
        let read = read_document(body, parts.headers.clone(), query.get("uploadId").is_none());
        fault.watch(stream::once(read))
    } else if streaming && signed_v4_header && parts.method == Method::PUT {
        fault.watch(chunked::bound(request_body::into_stream(body), payload.contains("UNSIGNED")).boxed())
    } else if parts.method == Method::PUT && !encoded && !streaming {
        body
    } else if encoded || streaming {
        return Err(s3_error!(
            InvalidRequest,
            "aws-chunked needs a PUT with a V4 Authorization header and a STREAMING- payload"
        ));
    } else {
        Body::empty()
    };
    Ok((http::Request::from_parts(parts, s3s::Body::http_body_unsync(body)), fault))
}

/// Returns whether the request is signed by a V4 `Authorization` header.
fn check_signature_form(headers: &HeaderMap, query: &Query) -> S3Result<bool> {
    let mut names = HashSet::new();
    if let Some(name) = query.names().find(|name| !names.insert(*name)) {
        return Err(s3_error!(InvalidArgument, "the query has {name:?} twice"));
    }
    let now = (varve_model::now_ms() / 1000) as i64;
    let lifetime = |seconds: Option<i64>| match seconds {
        Some(..=URL_LIFETIME_SECONDS) => Ok(false),
        _ => Err(s3_error!(AuthorizationQueryParametersError, "a presigned URL must expire within seven days")),
    };
    let number = |name| query.get(name).and_then(|value| value.parse::<i64>().ok());
    match (text(headers, "authorization"), query.get("X-Amz-Signature"), query.get("Signature")) {
        (None, None, None) => Err(s3_error!(AccessDenied, "{NOT_SIGNED}")),
        (None, None, Some(_)) => {
            lifetime(number("Expires").map(|expires| expires.saturating_sub(now + CLOCK_SKEW_SECONDS)))
        }
        (None, Some(_), None) => {
            require_signed(headers, query.get("X-Amz-SignedHeaders").unwrap_or_default())?;
            lifetime(number("X-Amz-Expires"))
        }
        (Some(v2), None, None) if v2.starts_with("AWS ") => {
            // With both, x-amz-date is the one that is signed.
            match text(headers, "x-amz-date").or_else(|| text(headers, "date")).and_then(parse_date) {
                Some(date) if (date - now).abs() <= CLOCK_SKEW_SECONDS => Ok(false),
                Some(_) => Err(s3_error!(RequestTimeTooSkewed, "the request's date is more than 15 minutes off")),
                None => Err(s3_error!(AccessDenied, "the request has no valid date")),
            }
        }
        (Some(v4), None, None) => match v4.split("SignedHeaders=").collect::<Vec<_>>()[..] {
            [_, rest] => require_signed(headers, rest.split(',').next().unwrap_or_default()).map(|()| true),
            _ => Err(s3_error!(AuthorizationHeaderMalformed, "the Authorization header needs one SignedHeaders")),
        },
        _ => Err(s3_error!(InvalidArgument, "a request may have only one signature")),
    }
}

/// Otherwise, whoever holds a presigned PUT could add a header and make it a copy of anything.
fn require_signed(headers: &HeaderMap, signed: &str) -> S3Result<()> {
    let names = headers.keys().map(|name| name.as_str());
    let mut must_be_signed = names.filter(|name| name.starts_with("x-amz-") && *name != "x-amz-content-sha256");
    match must_be_signed.find(|name| !signed.split(';').any(|signed| signed.trim() == *name)) {
        Some(name) => Err(s3_error!(AccessDenied, "the header {name} is not signed")),
        None => Ok(()),
    }
}

fn document_too_large() -> S3Error {
    s3_error!(MaxMessageLengthExceeded, "the body may have at most {DOCUMENT_BYTES} bytes")
}

/// For a PUT whose body is XML, which only its operation tells.
pub fn check_document_length(headers: &HeaderMap) -> S3Result<()> {
    let length = text(headers, "content-length").and_then(|length| length.parse::<u64>().ok());
    if length > Some(DOCUMENT_BYTES as u64) { Err(document_too_large()) } else { Ok(()) }
}

/// Reads and verifies an XML body. s3s asks for it only after it has checked the signature.
async fn read_document(body: Body, headers: HeaderMap, has_own_checksums: bool) -> S3Result<Bytes> {
    let document = axum::body::to_bytes(body, DOCUMENT_BYTES).await;
    let document = document.map_err(|error| match error.into_inner() {
        cause if cause.is::<http_body_util::LengthLimitError>() => document_too_large(),
        cause => s3_error!(IncompleteBody, "cannot read the body: {cause}"),
    })?;
    let sha256 = text(&headers, "x-amz-content-sha256").and_then(|digits| hex::decode(digits).ok());
    if sha256.is_some_and(|expected| expected != digest(&SHA256, &document).as_ref()) {
        return Err(sha256_mismatch());
    }
    let md5 = headers::content_md5(&headers).map_err(|error| s3_error!(InvalidDigest, "{error}"))?;
    if md5.is_some_and(|expected| expected[..] != Md5::digest(&document)[..]) {
        return Err(from_engine(Error::BadDigest("Content-MD5")));
    }
    // s3s skips CDATA, so it would read the key `a<![CDATA[b]]>` as `a`.
    if document.windows(2).any(|pair| pair == b"<!") {
        return Err(s3_error!(MalformedXML, "the XML may hold no CDATA section, comment or DOCTYPE"));
    }
    if has_own_checksums {
        checksum::verify_document(&headers, &document)?;
    }
    Ok(document)
}

#[cfg(test)]
mod tests {
    use s3s::S3ErrorCode as Code;

    use super::*;

    fn refusal(query: &str, headers: &[(&str, &str)]) -> Option<Code> {
        let request = headers.iter().fold(Request::put(format!("/lake/main/a?{query}")), |request, (name, value)| {
            request.header(*name, *value)
        });
        admit(request.body(Body::empty()).unwrap()).err().map(|error| error.code().clone())
    }

    #[test]
    fn a_presigned_url_is_bounded_in_time_and_headers() {
        let url =
            |seconds: i64| format!("X-Amz-Signature=0&X-Amz-SignedHeaders=host%3Bx-amz-meta-a&X-Amz-Expires={seconds}");
        assert_eq!(
            refusal(&url(URL_LIFETIME_SECONDS), &[("x-amz-meta-a", "1"), ("authorization", "Basic eA==")]),
            None
        );
        assert_eq!(refusal(&url(URL_LIFETIME_SECONDS + 1), &[]), Some(Code::AuthorizationQueryParametersError));
        assert_eq!(refusal(&url(60), &[("x-amz-copy-source", "lake/main/b")]), Some(Code::AccessDenied));
        assert_eq!(refusal("Signature=0&Expires=99999999999", &[]), Some(Code::AuthorizationQueryParametersError));
        assert_eq!(refusal(&(url(60) + "&Signature=0"), &[]), Some(Code::InvalidArgument));
    }

    #[test]
    fn a_v2_header_cannot_be_replayed_with_a_new_date_beside_the_signed_one() {
        let (now, old) = (chrono::Utc::now().to_rfc2822(), "Sun, 09 Sep 2001 01:46:40 GMT");
        assert_eq!(refusal("", &[("authorization", "AWS a:b"), ("date", &now)]), None);
        assert_eq!(refusal("", &[("authorization", "AWS a:b"), ("date", old)]), Some(Code::RequestTimeTooSkewed));
        let both = [("authorization", "AWS a:b"), ("date", &now), ("x-amz-date", old)];
        assert_eq!(refusal("", &both), Some(Code::RequestTimeTooSkewed));
    }
}
