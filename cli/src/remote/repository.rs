//! The calls about one repository that several commands make.

use std::collections::BTreeMap;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use varve_model::Attributes;

use super::{Page, Pages, Query, Record, Server, unless};

#[derive(Clone)]
pub struct Repository {
    pub server: Server,
    pub name: String,
}

/// lakeFS writes null for much that is empty.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

#[derive(Deserialize)]
pub struct Ref {
    pub id: String,
    pub commit_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Commit {
    #[serde(skip_serializing)]
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub parents: Vec<String>,
    pub committer: String,
    pub message: String,
    pub creation_date: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    #[serde(skip_serializing)]
    pub path: String,
    #[serde(skip_serializing)]
    pub physical_address: String,
    pub checksum: String,
    #[serde(default, deserialize_with = "or_default")]
    pub size_bytes: u64,
    pub mtime: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub content_type: String,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: BTreeMap<String, String>,
    /// How to check its bytes against its checksum, if that was asked for and can be done.
    #[serde(skip_serializing)]
    pub md5_parts: Option<Vec<PartRun>>,
    #[serde(default, skip_serializing)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct PartRun {
    pub size_bytes: u64,
    pub count: u64,
}

#[derive(Deserialize)]
pub struct Difference {
    pub path: String,
    r#type: String,
}

impl Difference {
    pub fn is_removal(&self) -> bool {
        self.r#type == "removed"
    }
}

impl Object {
    pub fn has_same_bytes(&self, other: &Self) -> bool {
        (self.size_bytes, self.checksum.trim_matches('"')) == (other.size_bytes, other.checksum.trim_matches('"'))
    }

    pub fn attributes(&self) -> Attributes {
        Attributes { headers: self.headers.clone(), ..Attributes::new(Some(&self.content_type), self.metadata.clone()) }
    }

    /// Whether a diff would find no change.
    pub fn is_same(&self, other: &Self) -> bool {
        let attributes = |it: &Self| Attributes { headers: BTreeMap::new(), ..it.attributes() };
        self.has_same_bytes(other) && attributes(self) == attributes(other)
    }
}

/// The items of the pages, one at a time.
pub fn each<T: Send + 'static>(
    pages: BoxStream<'static, anyhow::Result<Vec<T>>>,
) -> BoxStream<'static, anyhow::Result<T>> {
    pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().boxed()
}

impl Repository {
    pub fn new(server: &Server, name: &str) -> Self {
        Self { server: server.clone(), name: name.to_owned() }
    }

    pub fn route<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["repositories", &self.name], below].concat()
    }

    pub async fn get<T: DeserializeOwned>(&self, below: &[&str], query: Query<'_>) -> anyhow::Result<T> {
        self.server.get(&self.route(below), query).await
    }

    pub fn list(&self, below: &[&str], query: Query<'_>, limit: Option<u32>) -> Pages<Record> {
        self.server.list(&self.route(below), query, limit)
    }

    pub async fn change(&self, method: Method, below: &[&str], body: &serde_json::Value) -> anyhow::Result<Record> {
        self.server.change(method, &self.route(below), body).await
    }

    pub async fn default_branch(&self) -> anyhow::Result<String> {
        Ok(self.get::<Record>(&[], &[]).await?.text("default_branch").to_owned())
    }

    /// `kind` is `branches` or `tags`.
    pub async fn refs(&self, kind: &str, query: Query<'_>) -> anyhow::Result<Vec<Ref>> {
        self.server.pages(&self.route(&[kind]), query, "").try_concat().await
    }

    pub async fn commit(&self, reference: &str) -> anyhow::Result<Commit> {
        self.get(&["commits", reference], &[]).await
    }

    /// The newest commits that lead to this one, starting with itself.
    pub async fn log(&self, commit: &str, amount: usize, query: Query<'_>) -> anyhow::Result<Vec<Commit>> {
        let amount = amount.to_string();
        let query = [query, &[("amount", &amount), ("limit", "true")]].concat();
        Ok(self.get::<Page<_>>(&["refs", commit, "commits"], &query).await?.results)
    }

    pub fn objects(&self, reference: &str, prefix: &str, after: &str) -> BoxStream<'static, anyhow::Result<Object>> {
        each(self.object_pages(reference, prefix, after))
    }

    pub fn object_pages(&self, reference: &str, prefix: &str, after: &str) -> Pages<Object> {
        let query = [("prefix", prefix), ("user_metadata", "true"), ("md5_parts", "true"), ("headers", "true")];
        self.server.pages(&self.route(&["refs", reference, "objects", "ls"]), &query, after)
    }

    pub async fn objects_after(&self, reference: &str, after: &str, amount: usize) -> anyhow::Result<Vec<Object>> {
        let query = [("after", after), ("amount", &amount.to_string()), ("user_metadata", "true")];
        Ok(self.get::<Page<_>>(&["refs", reference, "objects", "ls"], &query).await?.results)
    }

    pub async fn stat(&self, reference: &str, path: &str) -> anyhow::Result<Option<Object>> {
        let query = [("path", path), ("user_metadata", "true"), ("md5_parts", "true"), ("headers", "true")];
        unless(StatusCode::NOT_FOUND, self.get(&["refs", reference, "objects", "stat"], &query).await)
    }

    pub fn read(&self, reference: &str, path: &str) -> RequestBuilder {
        self.download(&["refs", reference, "objects"], &[("path", path)])
    }

    pub fn download(&self, below: &[&str], query: Query<'_>) -> RequestBuilder {
        self.server.request(Method::GET, &self.route(below), query)
    }

    /// Every difference between two commits, a page at a time.
    pub fn diff(
        &self,
        from: &str,
        to: &str,
        prefix: &str,
        after: &str,
    ) -> BoxStream<'static, anyhow::Result<Vec<Difference>>> {
        self.server.pages(&self.route(&["refs", from, "diff", to]), &[("type", "two_dot"), ("prefix", prefix)], after)
    }

    pub fn uncommitted(&self, branch: &str) -> BoxStream<'static, anyhow::Result<Vec<Difference>>> {
        self.server.pages(&self.route(&["branches", branch, "diff"]), &[], "")
    }
}
