//! `varve smoke-test`: whether an installation works, as a client sees it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use crate::{args, output};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const OBJECT: &str = "objects?path=smoke-test.txt";

struct Gateway {
    http: reqwest::Client,
    endpoint: Url,
    args: args::Client,
}

impl Gateway {
    async fn new(args: args::Client) -> anyhow::Result<Self> {
        let (mut http, mut endpoint) =
            (reqwest::Client::builder().timeout(args.patience.timeout), args.endpoint.clone());
        if let Some(path) = &args.ca_cert {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
            let authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(!authorities.is_empty(), "{path:?} holds no certificate in PEM");
            http = http.tls_certs_merge(authorities);
        }
        if let Some(address) = &args.connect_to {
            let name = args.endpoint.domain().context("--connect-to needs an endpoint with a name, not an address")?;
            let found = tokio::net::lookup_host(address.to_string()).await;
            let found = Vec::from_iter(found.with_context(|| format!("cannot find {address}"))?);
            // A port in the URL would win over theirs.
            let _ = endpoint.set_port(None);
            http = http.no_proxy().resolve_to_addrs(name, &found);
        }
        Ok(Self { http: http.build()?, endpoint, args })
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let url = format!("{}/api/v1/{route}", self.endpoint.origin().ascii_serialization());
        self.http.request(method, url).basic_auth(self.args.access_key_id.trim(), Some(&self.args.secret_access_key.0))
    }

    fn post(&self, route: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, route).header(CONTENT_TYPE, "application/json").body(body.to_string())
    }

    async fn wait_until_ready(&self) -> anyhow::Result<()> {
        let deadline = Instant::now() + self.args.patience.timeout;
        let mut cause = anyhow::anyhow!("it does not answer");
        let url = format!("{}/_ready", self.endpoint.origin().ascii_serialization());
        while let Ok(answer) = timeout_at(deadline, answer(self.http.get(&url))).await {
            let Err(error) = answer else { return Ok(()) };
            cause = error;
            if timeout_at(deadline, sleep(RETRY_PAUSE)).await.is_err() {
                break;
            }
        }
        let waited = humantime::format_duration(self.args.patience.timeout);
        Err(cause.context(format!("{} is not ready after {waited}", self.args.endpoint)))
    }

    async fn write_commit_and_read(&self, repository: &str) -> anyhow::Result<()> {
        let content = format!("Written to {repository}\n");
        let upload = self.request(Method::POST, &format!("{repository}/branches/main/{OBJECT}"));
        step("write an object", upload.header(CONTENT_TYPE, "application/octet-stream").body(content.clone())).await?;
        let commit = self.post(&format!("{repository}/branches/main/commits"), &json!({"message": "Smoke test"}));
        let commit: Value = serde_json::from_str(&step("commit it", commit).await?)?;
        let id = commit["id"].as_str().context("the commit has no id")?;
        let read = answer(self.request(Method::GET, &format!("{repository}/refs/{id}/{OBJECT}"))).await;
        ensure!(read.context("cannot read it at that commit")? == content, "what was read is not what was written");
        output::print("ok: read it at that commit");
        Ok(())
    }
}

async fn answer(request: RequestBuilder) -> anyhow::Result<String> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.text().await?);
    if !status.is_success() {
        let refusal = serde_json::from_str::<Value>(&body).unwrap_or_default();
        bail!("{status}{}", refusal["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default());
    }
    Ok(body)
}

async fn step(what: &str, request: RequestBuilder) -> anyhow::Result<String> {
    answer(request).await.with_context(|| format!("cannot {what}")).inspect(|_| output::print(&format!("ok: {what}")))
}

pub async fn run(args: args::Client) -> anyhow::Result<()> {
    let gateway = Gateway::new(args).await?;
    gateway.wait_until_ready().await?;
    let name = format!("smoke-test-{}", hex::encode(rand::random::<[u8; 6]>()));
    step(&format!("create the repository {name}"), gateway.post("repositories", &json!({"name": name}))).await?;
    let repository = format!("repositories/{name}");
    let used = gateway.write_commit_and_read(&repository).await;
    let deleted = step("delete the repository", gateway.request(Method::DELETE, &repository)).await;
    used.and(deleted.map(drop))
}
