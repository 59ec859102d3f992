//! Presigned URLs that a gateway serves itself. The token in one is all the authority that it has or needs.

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::ETAG;
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use varve_engine::{Engine, Granted, SignedLocation};

use crate::headers::text;
use crate::query::Query;
use crate::rest::Failure;
use crate::{Origin, Settings, download, request_body};

/// No repository's name starts with an underscore.
pub const PATH: &str = "/_signed";

pub fn url(location: SignedLocation, settings: &Settings, request: &HeaderMap) -> Result<String, Failure> {
    let token = match location {
        SignedLocation::Url(url) => return Ok(url),
        SignedLocation::Token(token) => token,
    };
    // These headers are the caller's own, and shape only what the caller is told.
    let asked = || {
        let secure = text(request, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"));
        Origin::exact(&format!("http{}://{}", if secure { "s" } else { "" }, text(request, "host").unwrap_or_default()))
    };
    Ok(format!("{}{PATH}?token={token}", settings.public_url.clone().map_or_else(asked, Ok)?.0))
}

/// Makes a browser save a file under the last part of its path.
pub fn attachment(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    let name = &name[..name.floor_char_boundary(255)];
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte)) {
        format!("attachment; filename=\"{name}\"")
    } else {
        format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
    }
}

pub async fn handle(engine: &Engine, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let granted = engine.redeem(Query::of(&parts.uri)?.get("token").unwrap_or_default()).await?;
    let etag = match (granted, &parts.method) {
        (Granted::Read(object), &Method::GET | &Method::HEAD) => {
            return Ok(download::respond(&object, &parts.method, &parts.headers).await?);
        }
        (Granted::Write(repository, address), &Method::PUT) => {
            engine.store_granted(&repository, &address, request_body::content(body, &parts.headers)?).await?
        }
        (Granted::Part(upload, number), &Method::PUT) => {
            engine.put_part(&upload, number, request_body::content(body, &parts.headers)?).await?
        }
        _ => return Err(Failure::new(StatusCode::FORBIDDEN, "the URL was signed for another method")),
    };
    Ok([(ETAG, format!("\"{etag}\""))].into_response())
}
