//! The lakeFS REST API, for one repository. Every server gets the same calls, but for those that say they are Varve's.

use std::fmt::Arguments;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use http::{HeaderValue, Method, Request, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::answers::{
    Collection, Commit, Deleted, Difference, ImportStatus, Json, Located, Merged, Page, Ref, Repository, Task,
};
use super::{Connection, Failure, Keys, Payload, escaped};
use crate::lake::Object;

/// The most items that a page holds, and the most paths that one call deletes.
pub const PAGE: usize = 1000;
const TASK_POLL: Duration = Duration::from_millis(20);
const MAX_PAGES: usize = 1000;

pub struct Api {
    connection: Connection,
    authorization: HeaderValue,
    repository: String,
}

impl Api {
    pub fn new(address: &str, keys: &Keys, repository: &str, timeout: Duration) -> Self {
        let basic = format!("Basic {}", STANDARD.encode(format!("{}:{}", keys.id, keys.secret)));
        let authorization = HeaderValue::from_str(&basic).expect("Base64 fits a header");
        Self { connection: Connection::new(address, timeout), authorization, repository: repository.into() }
    }

    async fn call(&mut self, method: Method, uri: String, body: Vec<u8>) -> Result<Json> {
        let uri = http::Uri::try_from(uri)?;
        let mut request = Request::builder().method(&method).uri(&uri).header(AUTHORIZATION, &self.authorization);
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let answer = self.connection.succeed(request.body(Payload::from(Bytes::from(body)))?).await;
        Ok(Json(answer.with_context(|| format!("{method} {uri}"))?.into_body()))
    }

    fn uri(&self, rest: Arguments<'_>) -> String {
        format!("/api/v1/repositories/{}{rest}", self.repository)
    }

    async fn get(&mut self, rest: Arguments<'_>) -> Result<Json> {
        self.call(Method::GET, self.uri(rest), Vec::new()).await
    }

    async fn delete(&mut self, rest: Arguments<'_>) -> Result<()> {
        absent_as_none(self.call(Method::DELETE, self.uri(rest), Vec::new()).await).map(drop)
    }

    async fn post(&mut self, rest: Arguments<'_>, body: impl Serialize) -> Result<Json> {
        self.call(Method::POST, self.uri(rest), serde_json::to_vec(&body)?).await
    }

    /// Every page of a list whose URL already has a query.
    async fn all<T: DeserializeOwned>(&mut self, rest: String) -> Result<Vec<T>> {
        let (mut items, mut after) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.get(format_args!("{rest}{after}")).await?.parse()?;
            items.extend(page.results);
            if !page.pagination.has_more {
                return Ok(items);
            }
            after = format!("&after={}", escaped(&page.pagination.next_offset));
        }
        bail!("{rest} has more than {MAX_PAGES} pages")
    }

    pub async fn version(&mut self) -> Result<String> {
        let config: serde_json::Value = self.call(Method::GET, "/api/v1/config".into(), Vec::new()).await?.parse()?;
        Ok(config["version_config"]["version"].as_str().context("/config gives no version")?.into())
    }

    /// The cookie of a session in Varve's web UI.
    pub async fn log_in(&mut self, keys: &Keys) -> Result<String> {
        let body = json!({ "access_key_id": keys.id, "secret_access_key": keys.secret });
        let answer = self.call(Method::POST, "/api/v1/auth/login".into(), serde_json::to_vec(&body)?).await?;
        Ok(format!(
            "varve_session={}",
            answer.parse::<serde_json::Value>()?["token"].as_str().context("no token came")?
        ))
    }

    /// The page of Varve's web UI for a folder.
    pub async fn browse(&mut self, cookie: &str, folder: &str) -> Result<String> {
        let uri = format!("/ui/repositories/{}/objects?path={}", self.repository, escaped(folder));
        let request = Request::builder().uri(uri).header(COOKIE, cookie).body(Payload::from(Bytes::new()))?;
        Ok(String::from_utf8(self.connection.succeed(request).await?.into_body().into())?)
    }

    pub async fn create_repository(&mut self, namespace: &str) -> Result<()> {
        let body = json!({ "name": self.repository, "storage_namespace": namespace, "default_branch": "main" });
        self.call(Method::POST, "/api/v1/repositories".into(), serde_json::to_vec(&body)?).await.map(drop)
    }

    pub async fn namespace(&mut self) -> Result<String> {
        Ok(self.get(format_args!("")).await?.parse::<Repository>()?.storage_namespace)
    }

    /// It need not exist.
    pub async fn delete_repository(&mut self) -> Result<()> {
        self.delete(format_args!("")).await
    }

    /// Returns the commit that the branch points at.
    pub async fn create_branch(&mut self, name: &str, source: &str) -> Result<String> {
        #[derive(Serialize)]
        struct Creation<'a> {
            name: &'a str,
            source: &'a str,
        }
        let answer = self.post(format_args!("/branches"), Creation { name, source }).await?;
        Ok(std::str::from_utf8(&answer.0)?.trim().trim_matches('"').into())
    }

    /// It need not exist.
    pub async fn delete_branch(&mut self, name: &str) -> Result<()> {
        self.delete(format_args!("/branches/{name}")).await
    }

    pub async fn head(&mut self, branch: &str) -> Result<String> {
        Ok(self.get(format_args!("/branches/{branch}")).await?.parse::<Ref>()?.commit_id)
    }

    pub async fn create_tag(&mut self, name: &str, reference: &str) -> Result<()> {
        self.post(format_args!("/tags"), json!({ "id": name, "ref": reference })).await.map(drop)
    }

    /// The tag's commit, if the repository and the tag exist.
    pub async fn tag(&mut self, name: &str) -> Result<Option<String>> {
        let answer = absent_as_none(self.get(format_args!("/tags/{name}")).await)?;
        answer.map(|answer| Ok(answer.parse::<Ref>()?.commit_id)).transpose()
    }

    pub async fn stat(&mut self, reference: &str, path: &str) -> Result<Json> {
        self.get(format_args!("/refs/{reference}/objects/stat?path={}", escaped(path))).await
    }

    pub async fn list(&mut self, reference: &str, prefix: &str, after: &str) -> Result<Json> {
        let (prefix, after) = (escaped(prefix), escaped(after));
        self.get(format_args!("/refs/{reference}/objects/ls?amount={PAGE}&prefix={prefix}&after={after}")).await
    }

    pub async fn list_folder(&mut self, reference: &str, folder: &str) -> Result<Json> {
        let folder = escaped(folder);
        self.get(format_args!("/refs/{reference}/objects/ls?amount={PAGE}&delimiter=/&prefix={folder}")).await
    }

    pub async fn issue_address(&mut self, branch: &str, path: &str) -> Result<String> {
        let answer = self.get(format_args!("/branches/{branch}/staging/backing?path={}", escaped(path))).await?;
        Ok(answer.parse::<Located>()?.physical_address)
    }

    pub async fn link(&mut self, branch: &str, object: &Object, physical_address: &str) -> Result<Json> {
        #[derive(Serialize)]
        struct Staging<'a> {
            physical_address: &'a str,
        }
        #[derive(Serialize)]
        struct Link<'a> {
            staging: Staging<'a>,
            checksum: &'a str,
            size_bytes: u64,
        }
        let link = Link { staging: Staging { physical_address }, checksum: &object.checksum, size_bytes: object.size };
        let uri = self.uri(format_args!("/branches/{branch}/staging/backing?path={}", escaped(&object.path)));
        self.call(Method::PUT, uri, serde_json::to_vec(&link)?).await
    }

    pub async fn delete_objects(&mut self, branch: &str, paths: &[String]) -> Result<()> {
        let answer = self.post(format_args!("/branches/{branch}/objects/delete"), json!({ "paths": paths })).await?;
        let errors = answer.parse::<Deleted>()?.errors.unwrap_or_default();
        ensure!(errors.is_empty(), "{} paths were not deleted, such as {}", errors.len(), errors[0]);
        Ok(())
    }

    pub async fn commit(&mut self, branch: &str, message: &str) -> Result<Commit> {
        self.post(format_args!("/branches/{branch}/commits"), json!({ "message": message })).await?.parse()
    }

    pub async fn commit_dated(&mut self, branch: &str, message: &str, date_s: i64) -> Result<Commit> {
        self.post(format_args!("/branches/{branch}/commits"), json!({ "message": message, "date": date_s }))
            .await?
            .parse()
    }

    pub async fn commit_nothing(&mut self, branch: &str, message: &str) -> Result<Commit> {
        let body = json!({ "message": message, "allow_empty": true });
        self.post(format_args!("/branches/{branch}/commits"), body).await?.parse()
    }

    pub async fn get_commit(&mut self, id: &str) -> Result<Commit> {
        self.get(format_args!("/commits/{id}")).await?.parse()
    }

    /// Returns the new commit's id.
    pub async fn merge(&mut self, source: &str, destination: &str) -> Result<String> {
        let answer = self.post(format_args!("/refs/{source}/merge/{destination}"), json!({})).await?;
        Ok(answer.parse::<Merged>()?.reference)
    }

    pub async fn diff(&mut self, left: &str, right: &str) -> Result<Vec<Difference>> {
        self.all(format!("/refs/{left}/diff/{right}?amount={PAGE}")).await
    }

    pub async fn history(&mut self, reference: &str, path: &str) -> Result<Vec<Commit>> {
        self.all(format!("/refs/{reference}/commits?amount={PAGE}&objects={}", escaped(path))).await
    }

    /// Imports the prefix `source` under each of `folders`, and waits for the commit.
    pub async fn import(&mut self, branch: &str, source: &str, folders: &[String]) -> Result<Commit> {
        let started = Instant::now();
        let paths =
            folders.iter().map(|folder| json!({ "type": "common_prefix", "path": source, "destination": folder }));
        let body = json!({ "paths": paths.collect::<Vec<_>>(), "commit": { "message": "import" } });
        let Task { id } = self.post(format_args!("/branches/{branch}/import"), body).await?.parse()?;
        while started.elapsed() < self.connection.timeout() {
            tokio::time::sleep(TASK_POLL).await;
            let status: ImportStatus = self.get(format_args!("/branches/{branch}/import?id={id}")).await?.parse()?;
            if let Some(error) = status.error {
                bail!("the import failed: {error}");
            }
            if status.completed {
                return status.commit.context("a completed import has no commit");
            }
        }
        self.delete(format_args!("/branches/{branch}/import?id={id}")).await?;
        Err(Failure::Timeout(self.connection.timeout()).into())
    }

    /// Varve's.
    pub async fn rename_prefix(&mut self, branch: &str, from: &str, to: &str) -> Result<()> {
        let body = json!({ "type": "common_prefix", "source": from, "destination": to });
        self.post(format_args!("/branches/{branch}/objects/rename"), body).await.map(drop)
    }

    pub async fn set_retention(&mut self, days: u32) -> Result<()> {
        let rules = serde_json::to_vec(&json!({ "default_retention_days": days, "branches": [] }))?;
        self.call(Method::PUT, self.uri(format_args!("/settings/gc_rules")), rules).await.map(drop)
    }

    /// Varve's. Collects garbage of any age, and waits for the run to complete.
    pub async fn collect_garbage(&mut self) -> Result<Collection> {
        let started = Instant::now();
        let mut run: Collection = self.post(format_args!("/gc/runs"), json!({ "min_age_ms": 0 })).await?.parse()?;
        while run.status == "running" {
            ensure!(started.elapsed() < self.connection.timeout(), Failure::Timeout(self.connection.timeout()));
            tokio::time::sleep(TASK_POLL).await;
            run = self.get(format_args!("/gc/runs/{}", run.id)).await?.parse()?;
        }
        ensure!(run.status == "completed", "the collection is {}: {}", run.status, run.error.unwrap_or_default());
        Ok(run)
    }
}

fn absent_as_none(result: Result<Json>) -> Result<Option<Json>> {
    match result {
        Err(error) if Failure::status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
        result => result.map(Some),
    }
}
