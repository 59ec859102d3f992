//! A client of one repository through one gateway. It sends each call once, and records it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::answers::interpret;
use crate::history::{Call, Condition, Derivation, History, MAIN, Outcome, Protocol, Record, Repository, etag};
use crate::rig::network::Host;
use crate::time::eventually;

pub const ADMIN: Keys = Keys { id: "AKIACHAOSADMIN000000", secret: "chaos-admin-secret-0123456789abcdefghijk" };
pub const REGION: &str = "us-east-1";
const LOOK_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_ITEMS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Keys {
    pub id: &'static str,
    pub secret: &'static str,
}

pub fn http(timeout: Duration) -> Result<reqwest::Client> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).http1_only().timeout(timeout);
    Ok(client.retry(reqwest::retry::never()).redirect(reqwest::redirect::Policy::none()).build()?)
}

/// An S3 request.
pub fn signed(http: &reqwest::Client, keys: Keys, method: Method, url: &str, body: String) -> Result<RequestBuilder> {
    sign(http, keys, http::Request::builder().method(method).uri(url), body)
}

fn sign(http: &reqwest::Client, keys: Keys, head: http::request::Builder, body: String) -> Result<RequestBuilder> {
    let credential = AwsCredential { key_id: keys.id.into(), secret_key: keys.secret.into(), token: None };
    let mut request = head.body(body.clone().into())?;
    AwsAuthorizer::new(&credential, "s3", REGION).try_authorize(&mut request, None)?;
    Ok(http.request(request.method().clone(), request.uri().to_string()).headers(request.headers().clone()).body(body))
}

/// Makes clients that share connections and a history.
#[derive(Clone)]
pub struct Clients {
    pub history: History,
    http: reqwest::Client,
}

impl Clients {
    pub fn new(history: History, timeout: Duration) -> Result<Self> {
        Ok(Self { history, http: http(timeout)? })
    }

    pub fn client(&self, repository: Repository, gateway: usize) -> Client {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Client { clients: self.clone(), id: NEXT_ID.fetch_add(1, Ordering::Relaxed), repository, gateway, names: 0 }
    }
}

pub struct Client {
    clients: Clients,
    id: u32,
    repository: Repository,
    gateway: usize,
    names: u64,
}

impl Client {
    pub fn id(&self) -> u32 {
        self.id
    }

    /// A name that no client has used.
    pub fn unique(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}-{}", self.id, self.names)
    }

    /// `protocol` is a wish: some calls exist in only one.
    pub async fn call(&self, protocol: Protocol, call: Call) -> Outcome {
        let protocol = match &call {
            Call::Get { .. } | Call::Put { .. } | Call::Delete { condition: Condition::Always, .. } => protocol,
            Call::Copy { .. } => protocol,
            Call::Delete { .. } | Call::OpenUpload { .. } | Call::PutPart { .. } | Call::CompleteUpload { .. } => {
                Protocol::S3
            }
            _ => Protocol::Rest,
        };
        let Self { clients: Clients { history, .. }, id, repository, gateway, .. } = self;
        let start_us = history.stopwatch.now_us();
        let outcome = self.send(protocol, &call).await;
        let end_us = history.stopwatch.now_us();
        let (client, repository, gateway) = (*id, *repository, *gateway);
        history.add(Record { start_us, end_us, repository, client, gateway, protocol, call, outcome: outcome.clone() });
        outcome
    }

    pub async fn rest(&self, call: Call) -> Outcome {
        self.call(Protocol::Rest, call).await
    }

    async fn send(&self, protocol: Protocol, call: &Call) -> Outcome {
        let request = match self.request(protocol, call) {
            Ok(request) => request,
            Err(error) => return Outcome::Unexpected(format!("the harness cannot make the request: {error:#}")),
        };
        match exchange(request).await {
            Ok((status, body)) => interpret(call, status, body),
            Err(error) if error.is_connect() => Outcome::NotSent,
            Err(error) => Outcome::NoAnswer(anyhow::Error::from(error).root_cause().to_string()),
        }
    }

    fn request(&self, protocol: Protocol, call: &Call) -> Result<RequestBuilder> {
        let url = |reference: &str, path: &str| format!("{}/{}/{reference}/{path}", self.origin(), self.repository);
        let object = |method: Method, reference: &str, path: &str, body: &str| match protocol {
            Protocol::S3 => signed(&self.clients.http, ADMIN, method, &url(reference, path), body.to_owned()),
            Protocol::Rest => {
                let family = if method == Method::GET { "refs" } else { "branches" };
                let method = if method == Method::PUT { Method::POST } else { method };
                Ok(self.api(method, &format!("/{family}/{reference}/objects?path={path}")).body(body.to_owned()))
            }
        };
        let post = |path: String, body: Value| with_json(self.api(Method::POST, &path), &body);
        Ok(match call {
            Call::Get { reference, path } => object(Method::GET, reference, path, "")?,
            Call::Put { branch, path, value, condition } => only(condition, object(Method::PUT, branch, path, value)?),
            Call::Delete { branch, path, condition } => only(condition, object(Method::DELETE, branch, path, "")?),
            Call::DeleteUnused { branch, first, count } => {
                let paths: Vec<_> = (*first..first + count).map(|number| format!("unused/{number}")).collect();
                post(format!("/branches/{branch}/objects/delete"), json!({ "paths": paths }))
            }
            Call::Commit { branch, message } => {
                post(format!("/branches/{branch}/commits"), json!({ "message": message, "allow_empty": true }))
            }
            Call::Reset { branch, path } => {
                let body = json!({ "type": if path.is_some() { "object" } else { "reset" }, "path": path });
                with_json(self.api(Method::PUT, &format!("/branches/{branch}")), &body)
            }
            Call::CreateBranch { branch } => post("/branches".into(), json!({ "name": branch, "source": MAIN })),
            Call::DeleteBranch { branch } => self.api(Method::DELETE, &format!("/branches/{branch}")),
            Call::Merge { branch } => post(format!("/refs/{branch}/merge/{MAIN}"), json!({ "message": branch })),
            Call::ReadHead => self.api(Method::GET, &format!("/branches/{MAIN}")),
            Call::Copy { source, from, to } if protocol == Protocol::S3 => {
                let source = format!("{}/{source}/{from}", self.repository);
                let head = http::Request::put(url(MAIN, to)).header("x-amz-copy-source", source);
                sign(&self.clients.http, ADMIN, head, String::new())?
            }
            Call::Copy { source, from, to } => post(
                format!("/branches/{MAIN}/objects/copy?dest_path={to}"),
                json!({ "src_ref": source, "src_path": from }),
            ),
            Call::Rename { from, to } => {
                let kind = if from.ends_with('/') { "common_prefix" } else { "object" };
                let body = json!({ "type": kind, "source": from, "destination": to, "overwrite": true });
                post(format!("/branches/{MAIN}/objects/rename"), body)
            }
            Call::OpenUpload { path } => object(Method::POST, MAIN, &format!("{path}?uploads="), "")?,
            Call::PutPart { path, upload, value } => {
                object(Method::PUT, MAIN, &format!("{path}?partNumber=1&uploadId={upload}"), value)?
            }
            Call::CompleteUpload { path, upload, part_etag } => {
                let part = format!("<Part><PartNumber>1</PartNumber><ETag>{part_etag}</ETag></Part>");
                let body = format!("<CompleteMultipartUpload>{part}</CompleteMultipartUpload>");
                object(Method::POST, MAIN, &format!("{path}?uploadId={upload}"), &body)?
            }
            Call::Derive { how, name, commit } => self.derivation(*how, name, commit),
            Call::DeleteTag { tag } => self.api(Method::DELETE, &format!("/tags/{tag}")),
            Call::Collect { min_age_ms } => post("/gc/runs".into(), json!({ "min_age_ms": min_age_ms })),
            Call::ReadCollection => self.api(Method::GET, "/gc/runs?amount=1"),
        })
    }

    fn derivation(&self, how: Derivation, name: &str, commit: &str) -> RequestBuilder {
        let post = |path: &str, body: Value| with_json(self.api(Method::POST, path), &body);
        let change = |verb| post(&format!("/branches/{name}/{verb}"), json!({ "ref": commit, "allow_empty": true }));
        match how {
            Derivation::Branch => post("/branches", json!({ "name": name, "source": commit })),
            Derivation::Tag => post("/tags", json!({ "id": name, "ref": commit })),
            Derivation::HardReset => self.api(Method::PUT, &format!("/branches/{name}/hard_reset?ref={commit}")),
            Derivation::Rollback => change("rollback"),
            Derivation::Merge => {
                post(&format!("/refs/{commit}/merge/{name}"), json!({ "strategy": "source-wins", "allow_empty": true }))
            }
            Derivation::Revert => change("revert"),
            Derivation::CherryPick => change("cherry-pick"),
        }
    }

    fn origin(&self) -> String {
        format!("http://{}", Host::Gateway(self.gateway).address())
    }

    /// `path` is relative to the repository.
    fn api(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/api/v1/repositories/{}{path}", self.origin(), self.repository);
        self.clients.http.request(method, url).basic_auth(ADMIN.id, Some(ADMIN.secret))
    }

    /// Safe to repeat.
    pub async fn create_repository(&self, storage_namespace: &str) -> Result<()> {
        if exchange(self.api(Method::GET, "")).await?.0 == 200 {
            return Ok(());
        }
        let request = self.clients.http.post(format!("{}/api/v1/repositories", self.origin()));
        let body = json!({ "name": self.repository, "storage_namespace": storage_namespace });
        let (status, body) = exchange(with_json(request.basic_auth(ADMIN.id, Some(ADMIN.secret)), &body)).await?;
        ensure!(status == 201, "creating {} gave {status}: {body}", self.repository);
        Ok(())
    }

    /// Lets the collector expire every commit that no ref points at.
    pub async fn retain_nothing(&self) -> Result<()> {
        let rules = json!({ "default_retention_days": 0, "branches": [] });
        let (status, body) = exchange(with_json(self.api(Method::PUT, "/settings/gc_rules"), &rules)).await?;
        ensure!(status == 204, "setting the rules of {} gave {status}: {body}", self.repository);
        Ok(())
    }

    /// A read for the final checks: not recorded, and repeated until it is answered.
    pub async fn look_for(&self, path: &str) -> Result<(u16, String)> {
        let attempt = async || match exchange(self.api(Method::GET, path)).await? {
            (503, body) => bail!("503: {body}"),
            answer => Ok(answer),
        };
        eventually(LOOK_TIMEOUT, attempt).await.with_context(|| format!("cannot read {path}"))
    }

    /// The same, of what must be there.
    pub async fn look(&self, path: &str) -> Result<String> {
        let (status, body) = self.look_for(path).await?;
        ensure!(status == 200, "reading {path} gave {status}: {body}");
        Ok(body)
    }

    /// Every page of a list. `path` ends with `?` or `&`.
    pub async fn look_at_all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            pagination: Pagination,
            results: Vec<T>,
        }
        #[derive(Deserialize)]
        struct Pagination {
            has_more: bool,
            next_offset: String,
        }
        let (mut all, mut after) = (Vec::new(), String::new());
        loop {
            let page: Page<T> = serde_json::from_str(&self.look(&format!("{path}amount={PAGE_ITEMS}{after}")).await?)?;
            all.extend(page.results);
            if !page.pagination.has_more {
                return Ok(all);
            }
            let next = format!("&after={}", page.pagination.next_offset);
            ensure!(next != after, "the pages of {path} do not advance");
            after = next;
        }
    }
}

fn with_json(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header("content-type", "application/json").body(body.to_string())
}

fn only(condition: &Condition, request: RequestBuilder) -> RequestBuilder {
    match condition {
        Condition::Always => request,
        Condition::IfAbsent => request.header("if-none-match", "*"),
        Condition::IfValue(value) => request.header("if-match", format!("\"{}\"", etag(value))),
    }
}

async fn exchange(request: RequestBuilder) -> reqwest::Result<(u16, String)> {
    let answer = request.send().await?;
    Ok((answer.status().as_u16(), String::from_utf8_lossy(&answer.bytes().await?).into_owned()))
}
