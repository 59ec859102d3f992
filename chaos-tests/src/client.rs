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

use crate::checkers::gate::REFUSAL;
use crate::history::{Call, Condition, History, MAIN, Outcome, Protocol, Record, Repository, etag};
use crate::rig::network::Host;
use crate::time::eventually;

pub const ADMIN: Keys = Keys { id: "AKIACHAOSADMIN000000", secret: "chaos-admin-secret-0123456789abcdefghijk" };
pub const REGION: &str = "us-east-1";
const LOOK_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_ITEMS: usize = 1000;
const QUOTED_CHARACTERS: usize = 300;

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
    let credential = AwsCredential { key_id: keys.id.into(), secret_key: keys.secret.into(), token: None };
    let mut request = http::Request::builder().method(&method).uri(url).body(body.clone().into())?;
    AwsAuthorizer::new(&credential, "s3", REGION).try_authorize(&mut request, None)?;
    Ok(http.request(method, url).headers(request.headers().clone()).body(body))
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
            Call::Delete { .. } => Protocol::S3,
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
        let object = |method: Method, reference: &str, path: &str, body: &str| match protocol {
            Protocol::S3 => {
                let url = format!("{}/{}/{reference}/{path}", self.origin(), self.repository);
                signed(&self.clients.http, ADMIN, method, &url, body.to_owned())
            }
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
        })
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

    /// A read for the final checks: not recorded, and repeated until it is answered.
    pub async fn look(&self, path: &str) -> Result<String> {
        let attempt = async || match exchange(self.api(Method::GET, path)).await? {
            (503, body) => bail!("503: {body}"),
            answer => Ok(answer),
        };
        let (status, body) = eventually(LOOK_TIMEOUT, attempt).await.with_context(|| format!("cannot read {path}"))?;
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

fn interpret(call: &Call, status: u16, body: String) -> Outcome {
    let quote = || format!("{status}: {}", body.chars().take(QUOTED_CHARACTERS).collect::<String>());
    let field = |name: &str| {
        let text = serde_json::from_str::<Value>(&body).ok().and_then(|json| Some(json[name].as_str()?.to_owned()));
        text.map_or_else(|| Outcome::Unexpected(quote()), Outcome::Ok)
    };
    match (status, call) {
        (200, Call::Get { .. }) | (201, Call::CreateBranch { .. }) => Outcome::Ok(body),
        (201, Call::Commit { .. }) => field("id"),
        (200, Call::Merge { .. }) => field("reference"),
        (200, Call::ReadHead) => field("commit_id"),
        (200 | 201, Call::Put { .. }) | (200, Call::DeleteUnused { .. }) => Outcome::Ok(String::new()),
        (204, Call::Delete { .. } | Call::Reset { .. } | Call::DeleteBranch { .. }) => Outcome::Ok(String::new()),
        // A missing ref or repository is a 404 too, and must not pass for a missing object.
        (404, Call::Get { .. }) if body.contains("object not found") => Outcome::Absent,
        // S3 answers 404 when `If-Match` finds nothing.
        (404 | 412, Call::Put { condition, .. } | Call::Delete { condition, .. })
            if *condition != Condition::Always
                && (body.contains("precondition failed") || body.contains("<Code>PreconditionFailed</Code>")) =>
        {
            Outcome::Refused
        }
        (409, Call::Merge { .. }) => Outcome::Refused,
        (412, Call::Commit { .. }) if body.contains(REFUSAL) => Outcome::Refused,
        (503, _) => Outcome::Unavailable(quote()),
        _ => Outcome::Unexpected(quote()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_refusals_that_a_call_can_earn_are_expected() {
        let get = Call::Get { reference: "b".into(), path: "k".into() };
        let put = |condition| Call::Put { branch: "b".into(), path: "k".into(), value: "v".into(), condition };
        let is_unexpected =
            |call, status, body: &str| matches!(interpret(call, status, body.into()), Outcome::Unexpected(_));
        let (plain, conditional) = (put(Condition::Always), put(Condition::IfAbsent));

        assert_eq!(interpret(&get, 404, "object not found".into()), Outcome::Absent);
        assert_eq!(interpret(&conditional, 412, "precondition failed".into()), Outcome::Refused);
        assert_eq!(interpret(&conditional, 412, "<Code>PreconditionFailed</Code>".into()), Outcome::Refused);
        assert!(matches!(interpret(&plain, 503, String::new()), Outcome::Unavailable(_)));
        assert!(is_unexpected(&get, 404, "ref not found"));
        assert!(is_unexpected(&get, 410, "the object's data is gone"));
        assert!(is_unexpected(&plain, 412, "precondition failed"));
        assert!(is_unexpected(&conditional, 404, "branch not found"));
        assert!(is_unexpected(&plain, 500, ""));
        assert!(is_unexpected(&Call::ReadHead, 200, "{}"));
    }
}
