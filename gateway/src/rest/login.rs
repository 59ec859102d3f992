//! Proving who one is, on each request, and getting a token to do that with.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use http::header::{CACHE_CONTROL, LOCATION, SET_COOKIE};
use http::{HeaderMap, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::{Token, Visit};
use varve_engine::Error;

use super::call::Payload;
use super::{Failure, ROOT, Result, Routes, openapi};
use crate::proof::Proof;
use crate::query::Query;
use crate::router::Shared;

/// Anyone may send one, so it is small.
const BODY_BYTES: usize = 16 << 10;
const TICKET_COOKIE: &str = "varve_sign_in";
/// In that cookie, if the login is the web UI's. The page to go back to follows, if the cookie has room.
const BEFORE_NEXT: char = '~';
const NEXT_BYTES: usize = 2048;
pub const PROVIDER_LOGIN: &str = "/api/v1/oidc/login";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(log_in))
        .routes(routes!(capabilities))
        .routes(routes!(depart))
        .routes(routes!(arrive))
        .routes(routes!(redeem_code))
}

/// For the audit log and the metrics. A health check has no visit.
pub async fn name_operation(request: Request) -> Request {
    if let Some(visit) = request.extensions().get::<Arc<Visit>>() {
        let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
        visit.name_operation(openapi::operation_id(route, request.method()));
    }
    request
}

/// It lies around all of the private routes.
pub async fn authenticate(Extension(visit): Extension<Arc<Visit>>, request: Request, next: Next) -> Result<Response> {
    let request = name_operation(request).await;
    if !visit.is_from_hook() {
        match Proof::of(&visit, request.headers())? {
            Proof::Key { id, secret } => visit.prove_key(&id, &secret).await?,
            Proof::Token(token) => visit.prove_token(token).await?,
        }
    }
    let response = next.run(request).await;
    if response.status().as_u16() < 400 && !visit.is_judged() {
        return Err(Error::Internal("an operation asked for no permission".into()).into());
    }
    Ok(response)
}

#[derive(Serialize, ToSchema)]
struct AuthenticationToken {
    /// To send as `Authorization: Bearer`.
    token: String,
    token_expiration: u64,
}

fn issued(Token { text, expires }: Token) -> Response {
    ([(CACHE_CONTROL, "no-store")], Json(AuthenticationToken { token: text, token_expiration: expires }))
        .into_response()
}

#[derive(Deserialize, ToSchema)]
struct LoginInformation {
    access_key_id: String,
    secret_access_key: String,
}

/// Get a token for an access key
#[utoipa::path(post, path = "/auth/login",
    operation_id = "login", tag = "auth", request_body = LoginInformation,
    responses((status = 200, body = AuthenticationToken)))]
async fn log_in(
    Extension(visit): Extension<Arc<Visit>>,
    Payload(body): Payload<LoginInformation, BODY_BYTES>,
) -> Result<Response> {
    Ok(issued(visit.log_in(&body.access_key_id, &body.secret_access_key).await?))
}

#[derive(Serialize, ToSchema, Default)]
struct AuthCapabilities {
    invite_user: bool,
    forgot_password: bool,
}

/// Ask whether users can be invited by mail, which they cannot
#[utoipa::path(get, path = "/auth/capabilities",
    operation_id = "getAuthCapabilities", tag = "auth",
    responses((status = 200, body = AuthCapabilities)))]
async fn capabilities() -> Json<AuthCapabilities> {
    Json(AuthCapabilities::default())
}

fn callback_url(shared: &Shared, headers: &HeaderMap) -> Result<String> {
    Ok(format!("{}{ROOT}/oidc/callback", shared.settings.origin(headers)?.0))
}

fn ticket_cookie(value: &str, lifetime: Duration, callback_url: &str) -> String {
    let secure = if callback_url.starts_with("https:") { "; Secure" } else { "" };
    format!("{TICKET_COOKIE}={value}; Path={ROOT}/oidc; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
}

/// Send a browser to the OpenID Connect provider
#[utoipa::path(get, path = "/oidc/login",
    operation_id = "oidcLogin", tag = "auth",
    params(("next", Query)),
    responses((status = 302)))]
async fn depart(
    State(shared): State<Arc<Shared>>,
    Extension(visit): Extension<Arc<Visit>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let callback_url = callback_url(&shared, &headers)?;
    let departure = visit.depart(callback_url.clone()).await?;
    let next = Query::of(&uri)?.get("next").map(|next| match BASE64_URL_SAFE_NO_PAD.encode(next) {
        encoded if encoded.len() <= NEXT_BYTES => format!("{BEFORE_NEXT}{encoded}"),
        _ => BEFORE_NEXT.to_string(),
    });
    let cookie = ticket_cookie(&(departure.ticket + &next.unwrap_or_default()), departure.lifetime, &callback_url);
    Ok((StatusCode::FOUND, [(LOCATION, departure.url), (SET_COOKIE, cookie), (CACHE_CONTROL, "no-store".into())])
        .into_response())
}

/// Take a browser back from the provider, and give it a token or a session of the web UI
#[utoipa::path(get, path = "/oidc/callback",
    operation_id = "oauthCallback", tag = "auth",
    params(("state", Query), ("code", Query), ("error", Query)),
    responses((status = 200, body = AuthenticationToken), (status = 303)))]
async fn arrive(
    State(shared): State<Arc<Shared>>,
    Extension(visit): Extension<Arc<Visit>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let cookie = varve_ui::cookie(&headers, TICKET_COOKIE).unwrap_or_default();
    let (ticket, next) = cookie.split_once(BEFORE_NEXT).map_or((cookie, None), |(ticket, next)| (ticket, Some(next)));
    let (query, spent) = (Query::of(&uri)?, ticket_cookie("", Duration::ZERO, &callback_url(&shared, &headers)?));
    let code = query.get("code").ok_or(query.get("error").unwrap_or("no code"));
    let token = visit.arrive(ticket, query.get("state").unwrap_or_default(), code).await.map_err(Failure::from);
    let Some(next) = next else { return Ok(([(SET_COOKIE, spent)], issued(token?)).into_response()) };
    let next =
        BASE64_URL_SAFE_NO_PAD.decode(next).ok().and_then(|next| String::from_utf8(next).ok()).unwrap_or_default();
    let outcome = match &token {
        Ok(token) => Ok((token.text.as_str(), token.expires)),
        Err(Failure { body, status, .. }) => {
            // The answer is a redirect, which the record would take for a success.
            visit.settle_all(&status.to_string());
            Err(body.detail.as_deref().unwrap_or(&body.message))
        }
    };
    let response = varve_ui::end_provider_login(&shared.settings.origin(&headers)?.0, &next, outcome);
    Ok((AppendHeaders([(SET_COOKIE, spent), (CACHE_CONTROL, "no-store".into())]), response).into_response())
}

/// The client has checked the `state` that it chose, so lakeFS's field for that is ignored.
#[derive(Deserialize, ToSchema)]
struct StsAuthRequest {
    code: String,
    redirect_uri: String,
    /// At most the gateway's own lifetime for tokens.
    ttl_seconds: Option<u64>,
}

/// Get a token for a code that the client has got from the provider
#[utoipa::path(post, path = "/sts/login",
    operation_id = "stsLogin", tag = "auth", request_body = StsAuthRequest,
    responses((status = 200, body = AuthenticationToken)))]
async fn redeem_code(
    Extension(visit): Extension<Arc<Visit>>,
    Payload(body): Payload<StsAuthRequest, BODY_BYTES>,
) -> Result<Response> {
    // Such a code is bound to a browser's cookie, and a provider without PKCE would not notice.
    if body.redirect_uri.contains(&format!("{ROOT}/oidc/callback")) {
        return Err(Failure::bad_request("redirect_uri must be the client's own, and not Varve's"));
    }
    let lifetime = body.ttl_seconds.filter(|&seconds| seconds > 0).map(Duration::from_secs);
    Ok(issued(visit.redeem_code(&body.code, &body.redirect_uri, lifetime).await?))
}
