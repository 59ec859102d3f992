//! The parts of the lakeFS API's answers that are checked. The frequent ones borrow from the body.

use std::borrow::Cow;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::Deserialize;

/// A successful answer, not yet parsed.
pub struct Json(pub Bytes);

impl Json {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let text = std::str::from_utf8(&self.0).context("an answer is not UTF-8")?;
        serde_json::from_str(text).with_context(|| format!("cannot read the answer {text:.400}"))
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub pagination: Pagination,
    pub results: Vec<T>,
}

#[derive(Deserialize)]
pub struct Pagination {
    pub has_more: bool,
    pub next_offset: String,
}

#[derive(Deserialize, Debug, PartialEq, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum PathType {
    Object,
    CommonPrefix,
}

#[derive(Deserialize, Debug)]
pub struct Stat<'a> {
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    pub path_type: PathType,
    #[serde(borrow, default)]
    pub checksum: Cow<'a, str>,
    pub size_bytes: Option<u64>,
}

#[derive(Deserialize)]
pub struct Located {
    pub physical_address: String,
}

#[derive(Deserialize, Debug, PartialEq, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

#[derive(Deserialize, Debug)]
pub struct Difference {
    #[serde(rename = "type")]
    pub kind: ChangeKind,
    pub path: String,
}

#[derive(Deserialize, Debug)]
pub struct Commit {
    pub id: String,
    pub message: String,
    pub parents: Vec<String>,
}

#[derive(Deserialize)]
pub struct Merged {
    pub reference: String,
}

/// A branch or a tag.
#[derive(Deserialize)]
pub struct Ref {
    pub commit_id: String,
}

#[derive(Deserialize)]
pub struct Deleted {
    pub errors: Option<Vec<serde_json::Value>>,
}

#[derive(Deserialize)]
pub struct Task {
    pub id: String,
}

#[derive(Deserialize)]
pub struct Repository {
    pub storage_namespace: String,
}

/// A run of Varve's garbage collector.
#[derive(Deserialize, Debug, Default)]
pub struct Collection {
    pub id: String,
    pub status: String,
    pub error: Option<String>,
    pub commits_expired: usize,
    pub entries_marked: usize,
    pub files_listed: usize,
    pub files_deleted: usize,
    pub bytes_deleted: u64,
}

#[derive(Deserialize)]
pub struct ImportStatus {
    pub completed: bool,
    pub commit: Option<Commit>,
    pub error: Option<serde_json::Value>,
}
