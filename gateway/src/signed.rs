//! Presigned URLs that a gateway serves itself. Each works only while its holder could do the same with a key.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::ETAG;
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use varve_auth::{Action, Refusal, Visit};
use varve_engine::{Engine, Grant, Granted, SignedLocation};

use crate::query::Query;
use crate::rest::Failure;
use crate::{Settings, download, request_body};

/// No repository's name starts with an underscore.
pub const PATH: &str = "/_signed";

pub fn url(location: SignedLocation, settings: &Settings, request: &HeaderMap) -> Result<String, Failure> {
    let token = match location {
        SignedLocation::Url(url) => return Ok(url),
        SignedLocation::Token(token) => token,
    };
    Ok(format!("{}{PATH}?token={token}", settings.origin(request)?.0))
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

async fn allow(visit: &Visit, grant: &Grant) -> Result<(), Refusal> {
    visit.prove_holder(&grant.holder.clone().unwrap_or_default()).await?;
    let action = if grant.only_reads() { Action::ReadObject } else { Action::WriteObject };
    visit.allow(action.on_object(&grant.repository.parse()?, &grant.path)).await.map(drop)
}

pub async fn handle(engine: &Engine, visit: &Arc<Visit>, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    visit.name_operation("signedUrl");
    let grant = engine.open_grant(Query::of(&parts.uri)?.get("token").unwrap_or_default());
    let grant = grant.inspect_err(|error| drop(visit.refuse_anonymous(&error.to_string())))?;
    allow(visit, &grant).await.map_err(|refusal| match refusal {
        Refusal::Engine(error) => error.into(),
        other => Failure::new(StatusCode::FORBIDDEN, format!("the signed URL is refused: {other}")),
    })?;
    let granted = engine.redeem(grant).await?;
    let content =
        || request_body::content(body, &parts.headers).map(|content| content.confirmed_for(visit.actor(false)));
    let etag = match (granted, &parts.method) {
        (Granted::Read(object), &Method::GET | &Method::HEAD) => {
            return Ok(download::respond(&object, &parts.method, &parts.headers).await?);
        }
        (Granted::Write(repository, address), &Method::PUT) => {
            engine.store_granted(&repository, &address, content()?).await?
        }
        (Granted::Part(upload, number), &Method::PUT) => engine.put_part(&upload, number, content()?).await?,
        _ => return Err(Failure::new(StatusCode::FORBIDDEN, "the URL was signed for another method")),
    };
    Ok([(ETAG, format!("\"{etag}\""))].into_response())
}
