//! Calls to the provider, which are made only while someone logs in.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::{Host, Url, form_urlencoded};
use varve_engine::{Error, Result};
use varve_model::Invalid;

use super::{GroupMapping, Ticket};

/// Anyone can have a made-up code tried. To refuse their address would shut out all who share it.
const EXCHANGES_AT_ONCE: usize = 8;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 1 << 20;
const ENDPOINTS_KEPT_FOR: Duration = Duration::from_secs(5 * 60);

/// A provider's URL, exactly as its tokens give it.
#[derive(Debug, Clone)]
pub struct Issuer(String);

/// Secrets and codes travel to it.
fn safe_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_local).then_some(url)
}

impl FromStr for Issuer {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let url = safe_url(text.trim()).filter(|url| url.query().is_none() && url.fragment().is_none());
        let refuse =
            || Invalid::value("issuer", text, "it must be an https:// URL with no query, or http:// on loopback");
        url.map(|_| Self(text.trim().to_owned())).ok_or_else(refuse)
    }
}

impl fmt::Display for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_end_matches('/'))
    }
}

pub struct ProviderSettings {
    pub issuer: Issuer,
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<String>,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    pub user_claim: String,
    pub groups_claim: String,
    /// If it is empty, each value of the claim names a group as it is.
    pub group_map: Vec<GroupMapping>,
    pub default_groups: Vec<String>,
}

#[derive(Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

pub struct Provider {
    pub(super) settings: ProviderSettings,
    http: Client,
    exchanges: Semaphore,
    endpoints: Mutex<Option<(Instant, Arc<Endpoints>)>>,
}

fn failed(cause: impl fmt::Display) -> Error {
    Error::Unavailable(format!("the OpenID Connect provider cannot be used: {cause}"))
}

fn endpoint(url: &str) -> Result<Url> {
    safe_url(url).ok_or_else(|| failed(Invalid::value("endpoint", url, "it is not https://")))
}

/// The provider's own reason, made safe to show and to record.
pub fn said(reason: &str) -> String {
    format!("the provider refused the login: {:?}", &reason[..reason.floor_char_boundary(200)])
}

/// A body that is no JSON is null.
async fn call(request: RequestBuilder) -> Result<(StatusCode, Value)> {
    let unreachable = |error: reqwest::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        failed(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
    };
    let (mut response, mut body) =
        (request.header("accept", "application/json").send().await.map_err(unreachable)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > ANSWER_BYTES {
            return Err(failed(format_args!("its answer has over {ANSWER_BYTES} bytes")));
        }
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

impl Provider {
    pub fn new(settings: ProviderSettings) -> Result<Self> {
        let http =
            Client::builder().timeout(CALL_TIMEOUT).redirect(redirect::Policy::none()).build().map_err(failed)?;
        Ok(Self { settings, http, exchanges: Semaphore::new(EXCHANGES_AT_ONCE), endpoints: Mutex::default() })
    }

    async fn get(&self, url: &str) -> Result<Value> {
        let (status, body) = call(self.http.get(endpoint(url)?)).await?;
        if status.is_success() { Ok(body) } else { Err(failed(format_args!("{url:?} answers {status}"))) }
    }

    async fn endpoints(&self) -> Result<Arc<Endpoints>> {
        if let Some((_, known)) = self.endpoints.lock().clone().filter(|(at, _)| at.elapsed() < ENDPOINTS_KEPT_FOR) {
            return Ok(known);
        }
        let issuer = self.settings.issuer.to_string();
        let found = self.get(&format!("{issuer}/.well-known/openid-configuration")).await?;
        let found =
            Endpoints::deserialize(found).map_err(|error| failed(format_args!("its configuration: {error}")))?;
        if found.issuer.trim_end_matches('/') != issuer {
            return Err(failed(format_args!("it calls itself {:?}, which is not --oidc-issuer", found.issuer)));
        }
        Ok(self.endpoints.lock().insert((Instant::now(), Arc::new(found))).1.clone())
    }

    pub(super) async fn authorization_url(&self, ticket: &Ticket) -> Result<String> {
        let mut url = endpoint(&self.endpoints().await?.authorization_endpoint)?;
        let others = self.settings.scopes.iter().map(|scope| scope.trim()).filter(|&scope| scope != "openid");
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &ticket.redirect_uri),
            ("scope", &Vec::from_iter(["openid"].into_iter().chain(others)).join(" ")),
            ("state", &ticket.state),
            ("nonce", &ticket.nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, ticket.verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url.into())
    }

    fn token_request(
        &self,
        endpoints: &Endpoints,
        code: &str,
        redirect_uri: &str,
        ticket: Option<&Ticket>,
    ) -> Result<RequestBuilder> {
        let ProviderSettings { client_id, client_secret, .. } = &self.settings;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("grant_type", "authorization_code"), ("code", code), ("redirect_uri", redirect_uri)]);
        form.extend_pairs(ticket.map(|ticket| ("code_verifier", &ticket.verifier)));
        let mut request = self.http.post(endpoint(&endpoints.token_endpoint)?);
        let methods = endpoints.token_endpoint_auth_methods_supported.as_ref();
        let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        match client_secret {
            Some(secret)
                if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) =>
            {
                request = request.basic_auth(encoded(client_id), Some(encoded(secret)));
            }
            _ => {
                _ = form
                    .append_pair("client_id", client_id)
                    .extend_pairs(client_secret.iter().map(|secret| ("client_secret", secret)))
            }
        }
        Ok(request.header("content-type", "application/x-www-form-urlencoded").body(form.finish()))
    }

    /// The claims that a code stands for, or why it stands for none.
    pub(super) async fn exchange(
        &self,
        code: &str,
        redirect_uri: &str,
        ticket: Option<&Ticket>,
    ) -> Result<std::result::Result<Value, String>> {
        let (_slot, endpoints) = (self.exchanges.acquire().await, self.endpoints().await?);
        let (status, answer) = call(self.token_request(&endpoints, code, redirect_uri, ticket)?).await?;
        match (answer["id_token"].as_str().filter(|_| status.is_success()), answer["error"].as_str()) {
            // Logins are rare, so the keys are never kept, and one that the provider has replaced is never used.
            (Some(token), _) => {
                Ok(self.verify(token, &self.get(&endpoints.jwks_uri).await?, &endpoints.issuer, ticket))
            }
            (None, Some(reason)) if !status.is_server_error() => Ok(Err(said(reason))),
            (None, _) => Err(failed(format_args!("it answers a code with {status} and no ID token"))),
        }
    }

    fn verify(
        &self,
        token: &str,
        keys: &Value,
        issuer: &str,
        ticket: Option<&Ticket>,
    ) -> std::result::Result<Value, String> {
        let invalid = |cause: &dyn fmt::Display| format!("the provider's ID token is not valid: {cause}");
        let header = jsonwebtoken::decode_header(token).map_err(|error| invalid(&error))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[&self.settings.client_id]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.validate_nbf = true;
        // One key of a kind that is unknown here must not spoil the others.
        let keys = keys["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
        let keys = keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
        let keys = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        let keys =
            keys.filter_map(|key| DecodingKey::from_jwk(&key).ok()).filter(|key| key.family() != AlgorithmFamily::Hmac);
        let decoded =
            keys.map(|key| jsonwebtoken::decode::<Value>(token, &key, &validation)).reduce(|one, other| one.or(other));
        let claims = decoded
            .ok_or_else(|| invalid(&"no key of the provider's signed it"))?
            .map_err(|error| invalid(&error))?
            .claims;
        if ticket.is_some_and(|ticket| claims["nonce"] != ticket.nonce) {
            return Err(invalid(&"it is from another login"));
        }
        if claims.get("azp").is_some_and(|party| *party != self.settings.client_id) {
            return Err(invalid(&"it was given to another client"));
        }
        Ok(claims)
    }
}
