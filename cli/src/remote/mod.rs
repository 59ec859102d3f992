//! Calling a server that speaks the lakeFS API: a gateway, or the source of a migration.

mod address;
mod repository;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::stream::BoxStream;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use url::Url;

pub use self::address::{Address, repository_name};
pub use self::repository::{Commit, Difference, Object, Ref, Repository, each};
use crate::args::{self, Secret};

pub const PAGE_ITEMS: usize = 1000;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub type Query<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct Server {
    http: reqwest::Client,
    /// The other's limit on silence would also count the time that a request's body takes.
    uploads: reqwest::Client,
    endpoint: Url,
    key: (String, Secret),
    patience: Duration,
}

/// An answer that is no success.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    message: Option<String>,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status)?;
        self.message.iter().try_for_each(|message| write!(f, ": {}", message.replace(char::is_control, " ")))
    }
}

impl std::error::Error for Refused {}

pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

/// `None` in place of a refusal with this status.
pub fn unless<T>(status: StatusCode, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if status_of(&error) == Some(status) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether the same request may succeed later.
pub fn is_passing(error: &anyhow::Error) -> bool {
    match status_of(error) {
        Some(status) => status == StatusCode::TOO_MANY_REQUESTS || matches!(status.as_u16(), 500 | 502..=504),
        None => error.chain().any(|cause| cause.is::<reqwest::Error>()),
    }
}

/// Sends a request once.
pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = serde_json::from_slice::<serde_json::Value>(&response.bytes().await?).unwrap_or_default();
    Err(Refused { status, message: body["message"].as_str().map(str::to_owned) }.into())
}

pub fn with_json(request: RequestBuilder, body: &impl Serialize) -> anyhow::Result<RequestBuilder> {
    Ok(request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(body)?))
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub results: Vec<T>,
    pagination: Pagination,
}

#[derive(Deserialize)]
struct Pagination {
    has_more: bool,
    next_offset: String,
}

impl Server {
    pub async fn gateway(args: &args::Client) -> anyhow::Result<Self> {
        let mut endpoint = args.endpoint.clone();
        let mut resolved = None;
        if let Some(address) = &args.connect_to {
            let name = args.endpoint.domain().context("--connect-to needs an endpoint with a name, not an address")?;
            let found = tokio::net::lookup_host(address.to_string()).await;
            resolved = Some((name, Vec::from_iter(found.with_context(|| format!("cannot find {address}"))?)));
            // A port in the URL would win over theirs.
            let _ = endpoint.set_port(None);
        }
        let connect = |http: reqwest::ClientBuilder| match &resolved {
            Some((name, found)) => http.no_proxy().resolve_to_addrs(name, found),
            None => http,
        };
        Self::new(endpoint, (args.access_key_id.clone(), args.secret_access_key.clone()), args, connect)
    }

    /// It shares only the authorities and the timeout in `args`.
    pub fn other(endpoint: Url, key: (String, Secret), args: &args::Client) -> anyhow::Result<Self> {
        Self::new(endpoint, key, args, |http| http)
    }

    fn new(
        endpoint: Url,
        key: (String, Secret),
        args: &args::Client,
        connect: impl Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> anyhow::Result<Self> {
        let (mut authorities, patience) = (Vec::new(), args.patience.timeout);
        if let Some(path) = &args.ca_cert {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
            authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(!authorities.is_empty(), "{path:?} holds no certificate in PEM");
        }
        let builder = || {
            let http = connect(reqwest::Client::builder().connect_timeout(patience).redirect(redirect::Policy::none()));
            if authorities.is_empty() { http } else { http.tls_certs_merge(authorities.clone()) }
        };
        Ok(Self {
            http: builder().read_timeout(patience).build()?,
            uploads: builder().build()?,
            endpoint,
            key,
            patience,
        })
    }

    pub fn readiness(&self) -> RequestBuilder {
        self.http.get(format!("{}/_ready", self.endpoint.origin().ascii_serialization()))
    }

    fn request_by(&self, http: &reqwest::Client, method: Method, route: &[&str], query: Query<'_>) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("it is an HTTP URL").clear().extend(["api", "v1"]).extend(route);
        url.set_query(None);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        http.request(method, url).basic_auth(self.key.0.trim(), Some(&self.key.1.0))
    }

    /// `route` is the segments of the path below the API's root.
    pub fn request(&self, method: Method, route: &[&str], query: Query<'_>) -> RequestBuilder {
        self.request_by(&self.http, method, route, query)
    }

    /// For a body that may take any time to send.
    pub fn upload(&self, route: &[&str]) -> RequestBuilder {
        self.request_by(&self.uploads, Method::POST, route, &[]).header(CONTENT_TYPE, "application/octet-stream")
    }

    /// Tries again through an outage, for as long as `--timeout` from its start.
    pub async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        let (mut deadline, mut pause) = (None, FIRST_PAUSE);
        loop {
            match attempt().await {
                Err(error) if is_passing(&error) => {
                    if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + self.patience) {
                        return Err(
                            error.context(format!("gave up after {}", humantime::format_duration(self.patience)))
                        );
                    }
                }
                other => return other,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// The answer's body, or `null` if it has none. The request must be safe to repeat.
    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let attempt = || {
            let request = request.try_clone();
            async { Ok(send(request.context("the request cannot be made")?).await?.bytes().await?) }
        };
        let body = self.patiently(attempt).await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .with_context(|| format!("{} does not answer as the lakeFS API does", self.endpoint))
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &[&str], query: Query<'_>) -> anyhow::Result<T> {
        self.call(self.request(Method::GET, route, query)).await
    }

    /// Every page of a list, from after the key `after`.
    pub fn pages<T: DeserializeOwned + Send + 'static>(
        &self,
        route: &[&str],
        query: Query<'_>,
        after: &str,
    ) -> BoxStream<'static, anyhow::Result<Vec<T>>> {
        let (server, mut after, amount) = (self.clone(), after.to_owned(), PAGE_ITEMS.to_string());
        let route = Vec::from_iter(route.iter().map(|&segment| segment.to_owned()));
        let query = Vec::from_iter(query.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        Box::pin(async_stream::try_stream! {
            let route = Vec::from_iter(route.iter().map(String::as_str));
            loop {
                let mut query = Vec::from_iter(query.iter().map(|(name, value)| (name.as_str(), value.as_str())));
                query.extend([("amount", amount.as_str()), ("after", after.as_str())]);
                let Page { results, pagination } = server.get(&route, &query).await?;
                yield results;
                if !pagination.has_more {
                    break;
                }
                if pagination.next_offset <= after {
                    Err(anyhow::anyhow!("{} gives pages that do not move on", server.endpoint))?;
                }
                after = pagination.next_offset;
            }
        })
    }
}
