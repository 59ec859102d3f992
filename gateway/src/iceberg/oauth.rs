//! OAuth2's client credentials, which are an access key, and the exchange by which Java's clients renew a token.

use axum::Json;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use serde_json::json;
use varve_auth::{Token, Visit};
use varve_model::{Invalid, now_ms};

use super::Result;
use crate::proof::Proof;
use crate::query::Query;

/// Anyone may send one, so it is small.
const BODY_BYTES: usize = 16 << 10;
const CLIENT_CREDENTIALS: &str = "client_credentials";
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

async fn issue(visit: &Visit, request: Request) -> Result<Token> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, BODY_BYTES).await.ok().and_then(|body| String::from_utf8(body.into()).ok());
    // The parser's own error would quote a secret.
    let form = body.and_then(|body| Query::parse(&body).ok());
    let form = form.ok_or_else(|| Invalid(format!("the body must be a form of up to {BODY_BYTES} bytes")))?;
    let grant = form.get("grant_type").unwrap_or_default();
    if ![CLIENT_CREDENTIALS, EXCHANGE].contains(&grant) {
        // In a form that is badly joined, its value holds the secret.
        return Err(Invalid(format!("grant_type must be {CLIENT_CREDENTIALS} or {EXCHANGE}")).into());
    }
    let header = head.headers.contains_key(AUTHORIZATION).then(|| Proof::of(visit, &head.headers)).transpose()?;
    Ok(match (form.get("client_id").zip(form.get("client_secret")), header, form.get("subject_token")) {
        (Some((id, secret)), ..) => visit.log_in_to_catalog(id, secret).await?,
        (_, Some(Proof::Key { id, secret }), _) => visit.log_in_to_catalog(&id, &secret).await?,
        (.., Some(token)) if grant == EXCHANGE => visit.renew_catalog_token(token).await?,
        _ => Err(visit.refuse_anonymous("send an access key's id as client_id, and its secret as client_secret"))?,
    })
}

pub async fn get_token(visit: &Visit, request: Request) -> Response {
    match issue(visit, request).await {
        Ok(Token { text, expires }) => {
            let token = json!({
                "access_token": text,
                "token_type": "bearer",
                "expires_in": expires.saturating_sub(now_ms() / 1000),
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            });
            ([(CACHE_CONTROL, "no-store")], Json(token)).into_response()
        }
        Err(fault) if fault.status().is_server_error() => fault.into_response(),
        Err(fault) => {
            let error = if fault.status() == StatusCode::BAD_REQUEST { "invalid_request" } else { "invalid_client" };
            let body = json!({ "error": error, "error_description": fault.message() });
            fault.with_body(body)
        }
    }
}
