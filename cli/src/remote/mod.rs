//! Calling a server that speaks the lakeFS API: a gateway, or the source of a migration.

mod address;
mod lookup;
mod record;
mod refusal;
mod repository;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::stream::BoxStream;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Method, RequestBuilder, Response, redirect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

pub use self::address::{Address, Place, Relative, repository_name};
pub use self::lookup::Lookup;
pub use self::record::Record;
pub use self::refusal::{Refused, if_allowed, is_denial, is_passing, status_of, unless};
pub use self::repository::{Commit, Difference, Object, Ref, Repository, each};
use crate::args::{self, Secret};
use crate::exit::{self, Exit};
use crate::logins::{self, Login};

pub const PAGE_ITEMS: usize = 1000;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub type Pages<T> = BoxStream<'static, anyhow::Result<Vec<T>>>;
pub type Query<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct Server {
    http: reqwest::Client,
    /// The other's limit on silence would also count the time that a request's body, or its hooks, take.
    slow: reqwest::Client,
    endpoint: Arc<Url>,
    login: Arc<Login>,
    pub patience: Duration,
    /// Until it has, a connection that fails is more likely a wrong endpoint than an outage.
    has_answered: Arc<AtomicBool>,
}

/// Sends a request once.
pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await?;
    if response.status().is_success() { Ok(response) } else { Err(Refused::of(response).await?.into()) }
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
        let (endpoint, login) = args.login()?;
        Self::logging_in(endpoint, login, args).await
    }

    pub async fn logging_in(named: Url, login: Login, args: &args::Client) -> anyhow::Result<Self> {
        let (mut endpoint, mut resolved) = (named.clone(), None);
        if let Some(address) = &args.connect_to {
            let name = named.domain().context("--connect-to needs an endpoint with a name, not an address")?;
            let found = tokio::net::lookup_host(address.to_string()).await;
            resolved = Some((name, Vec::from_iter(found.with_context(|| format!("cannot find {address}"))?)));
            // A port in the URL would win over theirs.
            let _ = endpoint.set_port(None);
        }
        let connect = |http: reqwest::ClientBuilder| match &resolved {
            Some((name, found)) => http.no_proxy().resolve_to_addrs(name, found),
            None => http,
        };
        Self::new(endpoint, login, args, connect)
    }

    /// It shares only the authorities and the timeout in `args`.
    pub fn other(endpoint: Url, key: (String, Secret), args: &args::Client) -> anyhow::Result<Self> {
        let login = Login { access_key_id: key.0, secret_access_key: key.1.0, ca_cert: args.ca_cert.clone() };
        Self::new(endpoint, login, args, |http| http)
    }

    fn new(
        endpoint: Url,
        login: Login,
        args: &args::Client,
        connect: impl Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> anyhow::Result<Self> {
        let (mut authorities, patience) = (Vec::new(), args.patience.timeout);
        if let Some(path) = &login.ca_cert {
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
            slow: builder().build()?,
            endpoint: endpoint.into(),
            login: login.into(),
            patience,
            has_answered: Arc::default(),
        })
    }

    pub fn name(&self) -> String {
        logins::name_of(&self.endpoint)
    }

    pub fn readiness(&self) -> RequestBuilder {
        self.http.get(format!("{}/_ready", self.name()))
    }

    fn request_by(&self, http: &reqwest::Client, method: Method, route: &[&str], query: Query<'_>) -> RequestBuilder {
        let mut url = Url::clone(&self.endpoint);
        url.path_segments_mut().expect("it is an HTTP URL").clear().extend(["api", "v1"]).extend(route);
        url.set_query(None);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        http.request(method, url).basic_auth(self.login.access_key_id.trim(), Some(&self.login.secret_access_key))
    }

    /// `route` is the segments of the path below the API's root.
    pub fn request(&self, method: Method, route: &[&str], query: Query<'_>) -> RequestBuilder {
        self.request_by(&self.http, method, route, query)
    }

    /// For one that may take any time to send, or to be answered.
    pub fn slow(&self, method: Method, route: &[&str], query: Query<'_>) -> RequestBuilder {
        self.request_by(&self.slow, method, route, query)
    }

    pub fn upload(&self, route: &[&str]) -> RequestBuilder {
        self.slow(Method::POST, route, &[]).header(CONTENT_TYPE, "application/octet-stream")
    }

    /// Tries again through an outage, for as long as `--timeout` from its start.
    pub async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        self.repeat(is_passing, attempt).await
    }

    async fn repeat<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        may_repeat: fn(&anyhow::Error) -> bool,
        attempt: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        let (mut deadline, mut pause) = (None, FIRST_PAUSE);
        loop {
            let result = attempt().await;
            match result.as_ref().err().and_then(refusal::failed_connection) {
                Some(cause) if !self.has_answered.load(Ordering::Relaxed) => {
                    let (exit, hint) = exit::of_silence(cause);
                    return Err(exit.error(format_args!("cannot reach {}: {cause}", self.name()), hint));
                }
                _ => self.has_answered.store(true, Ordering::Relaxed),
            }
            match result {
                Err(error) if may_repeat(&error) => {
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

    async fn body(&self, may_repeat: fn(&anyhow::Error) -> bool, request: RequestBuilder) -> anyhow::Result<Bytes> {
        let attempt = || {
            let request = request.try_clone();
            async { Ok(send(request.context("the request cannot be made")?).await?.bytes().await?) }
        };
        self.repeat(may_repeat, attempt).await
    }

    /// The request must be safe to repeat.
    pub async fn bytes(&self, request: RequestBuilder) -> anyhow::Result<Bytes> {
        self.body(is_passing, request).await
    }

    /// The answer's body, or `null` if it has none. The request must be safe to repeat.
    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        self.parse(&self.bytes(request).await?)
    }

    pub fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> anyhow::Result<T> {
        serde_json::from_slice(if body.is_empty() { b"null" } else { body })
            .with_context(|| format!("{} does not answer as the lakeFS API does", self.endpoint))
    }

    /// For a change that must not be made twice. It is sent again only if it is known not to have begun.
    pub async fn once(&self, request: RequestBuilder) -> anyhow::Result<Bytes> {
        self.body(refusal::is_unbegun, request).await.map_err(|error| match exit::judge(&error) {
            (Exit::Unavailable, _) if is_passing(&error) && !refusal::is_unbegun(&error) => error.context(
                Exit::Unavailable.advice("the outcome is unknown", "see if it was done, before you repeat it"),
            ),
            _ => error,
        })
    }

    pub async fn change(&self, method: Method, route: &[&str], body: &Value) -> anyhow::Result<Record> {
        self.parse(&self.once(with_json(self.slow(method, route, &[]), body)?).await?)
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &[&str], query: Query<'_>) -> anyhow::Result<T> {
        self.call(self.request(Method::GET, route, query)).await
    }

    /// Every page of a list that is in order of its keys, from after the key `after`.
    pub fn pages<T: DeserializeOwned + Send + 'static>(
        &self,
        route: &[&str],
        query: Query<'_>,
        after: &str,
    ) -> Pages<T> {
        self.paged(route, query, after, usize::MAX, |next, last| next > last)
    }

    /// The pages of a list in any order, up to so many items in all.
    pub fn list(&self, route: &[&str], query: Query<'_>, limit: Option<u32>) -> Pages<Record> {
        self.paged(route, query, "", limit.map_or(usize::MAX, |limit| limit as usize), |next, last| next != last)
    }

    fn paged<T: DeserializeOwned + Send + 'static>(
        &self,
        route: &[&str],
        query: Query<'_>,
        after: &str,
        mut wanted: usize,
        moves_on: fn(&str, &str) -> bool,
    ) -> Pages<T> {
        let (server, mut after) = (self.clone(), after.to_owned());
        let route = Vec::from_iter(route.iter().map(|&segment| segment.to_owned()));
        let query = Vec::from_iter(query.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        Box::pin(async_stream::try_stream! {
            let route = Vec::from_iter(route.iter().map(String::as_str));
            loop {
                let mut query = Vec::from_iter(query.iter().map(|(name, value)| (name.as_str(), value.as_str())));
                let amount = wanted.min(PAGE_ITEMS).to_string();
                query.extend([("amount", amount.as_str()), ("after", after.as_str())]);
                let Page::<T> { results, pagination } = server.get(&route, &query).await?;
                wanted = wanted.saturating_sub(results.len());
                yield results;
                if !pagination.has_more || wanted == 0 {
                    break;
                }
                if !moves_on(&pagination.next_offset, &after) {
                    Err(anyhow::anyhow!("{} gives pages that do not move on", server.endpoint))?;
                }
                after = pagination.next_offset;
            }
        })
    }
}
