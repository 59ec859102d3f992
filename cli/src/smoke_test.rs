//! `varve smoke-test`: whether an installation works, as a client sees it.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::remote::{self, Repository, Server, with_json};
use crate::{args, output};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PATH: &str = "smoke-test.txt";

async fn wait_until_ready(server: &Server, args: &args::Client) -> anyhow::Result<()> {
    let deadline = Instant::now() + args.patience.timeout;
    let mut cause = anyhow::anyhow!("it does not answer");
    while let Ok(answer) = timeout_at(deadline, answer(server.readiness())).await {
        let Err(error) = answer else { return Ok(()) };
        cause = error;
        if timeout_at(deadline, sleep(RETRY_PAUSE)).await.is_err() {
            break;
        }
    }
    let waited = humantime::format_duration(args.patience.timeout);
    Err(cause.context(format!("{} is not ready after {waited}", server.name())))
}

async fn write_commit_and_read(repository: &Repository) -> anyhow::Result<()> {
    let post = |what, query: remote::Query<'_>| {
        repository.server.request(Method::POST, &repository.route(&["branches", "main", what]), query)
    };
    let content = format!("Written to {}\n", repository.name);
    let upload = post("objects", &[("path", PATH)]).header(CONTENT_TYPE, "application/octet-stream");
    step("write an object", upload.body(content.clone())).await?;

    let commit = with_json(post("commits", &[]), &json!({"message": "Smoke test"}))?;
    let commit: Value = serde_json::from_str(&step("commit it", commit).await?)?;
    let id = commit["id"].as_str().context("the commit has no id")?;

    let read = answer(repository.read(id, PATH)).await;
    ensure!(read.context("cannot read it at that commit")? == content, "what was read is not what was written");
    output::print("ok: read it at that commit");
    Ok(())
}

async fn answer(request: RequestBuilder) -> anyhow::Result<String> {
    Ok(remote::send(request).await?.text().await?)
}

async fn step(what: &str, request: RequestBuilder) -> anyhow::Result<String> {
    answer(request).await.with_context(|| format!("cannot {what}")).inspect(|_| output::print(&format!("ok: {what}")))
}

pub async fn run(args: args::Client) -> anyhow::Result<()> {
    let server = Server::gateway(&args).await?;
    wait_until_ready(&server, &args).await?;

    let repository = Repository::new(&server, &format!("smoke-test-{}", hex::encode(rand::random::<[u8; 6]>())));
    let create = with_json(server.request(Method::POST, &["repositories"], &[]), &json!({"name": repository.name}))?;
    step(&format!("create the repository {}", repository.name), create).await?;
    let used = write_commit_and_read(&repository).await;
    let deleted = step("delete the repository", server.request(Method::DELETE, &repository.route(&[]), &[])).await;
    used.and(deleted.map(drop))
}
