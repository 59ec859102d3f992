//! Logging in and out, cookies, and the guard against requests that other sites cause.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{COOKIE, HOST, LOCATION, ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::api::text;
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};
use crate::fields::{Fields, encode, with_query};
use crate::{ROOT, is_own};

const SESSION: &str = "varve_session";
/// What the next page says about the change that led to it.
pub const NOTICE: &str = "varve_notice";
/// The script sets it.
pub const THEME: &str = "varve_theme";
const NOTICE_SECONDS: u64 = 60;
const NOTICE_BYTES: usize = 600;

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies = headers.get_all(COOKIE).iter().flat_map(|header| header.as_bytes().split(|&byte| byte == b';'));
    let mut pairs = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    pairs.find(|(found, value)| *found == name && !value.is_empty()).map(|(_, value)| value)
}

pub fn session_token(headers: &HeaderMap) -> Option<&str> {
    cookie(headers, SESSION)
}

/// A browser does not send it with a request that another site makes, unless that follows a link.
pub fn set_cookie(response: &mut Response, origin: &str, name: &str, value: &str, seconds: u64) {
    let secure = if origin.starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{name}={}; Path={ROOT}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", encode(value));
    response.headers_mut().extend(HeaderValue::try_from(cookie).map(|cookie| (SET_COOKIE, cookie)));
}

pub fn redirect(to: &str) -> Response {
    (StatusCode::SEE_OTHER, [(LOCATION, to)]).into_response()
}

pub fn redirect_saying(to: &str, origin: &str, notice: &str) -> Response {
    let mut response = redirect(to);
    set_cookie(&mut response, origin, NOTICE, &notice[..notice.floor_char_boundary(NOTICE_BYTES)], NOTICE_SECONDS);
    response
}

fn login_url(next: &str) -> String {
    with_query(&format!("{ROOT}/login"), [("next", if next == ROOT { "" } else { next })])
}

/// A login leads only to one of these pages, whatever its link said.
pub fn own_page(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let leaves = next.split('?').next().is_some_and(|path| path.contains(['.', '%']));
    if is_own(next) && is_plain && !leaves { next } else { ROOT }
}

/// `expires` is in seconds since 1970.
fn begin(origin: &str, next: &str, token: &str, expires: u64) -> Response {
    let mut response = redirect(own_page(next));
    set_cookie(&mut response, origin, SESSION, token, expires.saturating_sub(varve_model::now_ms() / 1000));
    response
}

/// For a browser that has come back from the provider, with a token and its end, or with the reason that it has none.
pub fn end_provider_login(origin: &str, next: &str, outcome: std::result::Result<(&str, u64), &str>) -> Response {
    match outcome {
        Ok((token, expires)) => begin(origin, next, token, expires),
        Err(reason) => redirect_saying(&login_url(own_page(next)), origin, &format!("The login failed: {reason}")),
    }
}

impl Browsing {
    /// Only a page that was served with the session can know it, and it tells nothing of the session.
    pub fn csrf_token(&self) -> String {
        hex::encode(Sha256::new().chain_update("varve csrf\0").chain_update(&self.client.token).finalize())
    }

    /// For every request that changes anything. A client that is no browser sends neither header, and has no cookie that
    /// could be misused.
    pub fn require_own_origin(&self) -> Result<()> {
        let header = |name: &str| self.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let is_own = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => {
                origin == self.client.origin || origin.split_once("://").map(|it| it.1) == header(HOST.as_str())
            }
            (None, None) => true,
        };
        let message =
            "the request came from another site. Behind a proxy that changes the host's name, set --public-url";
        is_own.then_some(()).ok_or_else(|| Failure::forgery(message))
    }

    pub fn require_csrf_token(&self, given: &str) -> Result<()> {
        let is_right = bool::from(self.csrf_token().as_bytes().ct_eq(given.as_bytes()));
        let message = "the form is from another login, or from another site, so nothing was changed";
        is_right.then_some(()).ok_or_else(|| Failure::forgery(message))
    }

    pub async fn log_in(&self, form: &Fields) -> Result<Response> {
        let key = json!({ "access_key_id": form.typed("key"), "secret_access_key": form.typed("secret") });
        let issued = self.client.change(Method::POST, &["auth", "login"], &[], key).await.map_err(|failure| {
            let cause = failure.message.rsplit("error authenticating request: ").next().unwrap_or_default();
            Failure::new(failure.status, cause)
        })?;
        let expires = issued["token_expiration"].as_u64().unwrap_or_default();
        Ok(begin(&self.client.origin, self.query.get("next"), text(&issued["token"]), expires))
    }

    /// The API's own answer sends the browser on, and gives it the cookie that it must come back with.
    pub async fn begin_provider_login(&self) -> Result<Response> {
        let request =
            self.client.request(Method::GET, &["oidc", "login"], &[("next", own_page(self.query.get("next")))])?;
        self.client.send(request, Body::empty()).await
    }

    pub fn log_out(&self) -> Response {
        self.to_login(ROOT)
    }

    pub fn to_login(&self, next: &str) -> Response {
        let mut response = redirect(&login_url(next));
        if session_token(&self.headers).is_some() {
            set_cookie(&mut response, &self.client.origin, SESSION, "", 0);
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_leads_only_to_our_own_pages() {
        for own in ["/ui", "/ui/repositories/lake/object?path=a%20b.csv&ref=v1.0"] {
            assert_eq!(own_page(own), own);
        }
        for other in
            ["", "//a.b", "https://a.b/ui", "/uix", "/ui/../lake/main/a", "/ui/%2e%2e//a", "/ui/\\a", "/ui/\r\na"]
        {
            assert_eq!(own_page(other), ROOT, "{other}");
        }
    }
}
