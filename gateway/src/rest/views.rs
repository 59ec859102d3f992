//! The JSON that several operations share. A field that lakeFS requires is never null, and times are seconds.

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{Stream, TryStreamExt};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use varve_engine::{Error, Page};
use varve_model::{CommitId, Entry, Metadata, TreeId};

use super::Failure;
use super::call::PAGE_ITEMS;
use crate::router::log_fault;
use crate::signed::attachment;

const TYPICAL_ITEM_BYTES: usize = 448;

#[derive(Serialize, Deserialize, ToSchema, Default)]
#[schema(value_type = std::collections::BTreeMap<String, String>)]
pub struct TextMap(pub Metadata);

/// An object's bytes. They are streamed, so this only describes them.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
pub struct Bytes(Vec<u8>);

/// An error breaks the connection, and leaves the file without the footer that any reader needs.
pub fn parquet(name: &str, file: impl Stream<Item = Result<bytes::Bytes, Error>> + Send + 'static) -> Response {
    let headers =
        [(CONTENT_TYPE, "application/vnd.apache.parquet".to_owned()), (CONTENT_DISPOSITION, attachment(name))];
    (headers, Body::from_stream(file.inspect_err(log_fault))).into_response()
}

#[derive(Serialize, Deserialize, ToSchema, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum PathType {
    #[default]
    CommonPrefix,
    Object,
}

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pagination: Pagination,
    results: Vec<T>,
}

#[derive(Serialize, ToSchema)]
struct Pagination {
    has_more: bool,
    next_offset: String,
    results: usize,
    max_per_page: usize,
}

/// `offset` gives the `after` that leads past an item.
pub fn list<T, V>(page: Page<T>, offset: impl Fn(&T) -> String, view: impl FnMut(T) -> V) -> List<V> {
    let next_offset = page.items.last().filter(|_| page.more).map(offset);
    List::new(page.items.into_iter().map(view).collect(), next_offset)
}

impl<T> List<T> {
    pub fn new(results: Vec<T>, next_offset: Option<String>) -> Self {
        let (has_more, next_offset) = (next_offset.is_some(), next_offset.unwrap_or_default());
        Self {
            pagination: Pagination { has_more, next_offset, results: results.len(), max_per_page: PAGE_ITEMS },
            results,
        }
    }

    pub fn results_mut(&mut self) -> &mut [T] {
        &mut self.results
    }
}

/// As [`Json`] would, but into a buffer that seldom has to grow.
impl<T: Serialize> IntoResponse for List<T> {
    fn into_response(self) -> Response {
        let mut json = Vec::with_capacity(TYPICAL_ITEM_BYTES * (self.results.len() + 1));
        match serde_json::to_writer(&mut json, &self) {
            Ok(()) => ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json).into_response(),
            Err(error) => Failure::from(Error::Internal(error.to_string())).into_response(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Ref {
    id: String,
    commit_id: String,
}

impl Ref {
    pub fn new(name: impl ToString, commit: CommitId) -> Self {
        Self { id: name.to_string(), commit_id: commit.to_string() }
    }

    pub fn list(page: Page<varve_engine::Ref>) -> List<Self> {
        list(page, |found| found.name.clone(), |found| Self::new(found.name, found.commit))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Commit {
    id: String,
    parents: Vec<String>,
    committer: String,
    message: String,
    creation_date: i64,
    /// Empty if the commit has no objects.
    pub meta_range_id: String,
    metadata: TextMap,
    generation: u64,
    version: u8,
}

impl Commit {
    pub fn created(commit: &varve_model::Commit) -> (StatusCode, Json<Self>) {
        (StatusCode::CREATED, Json(commit.into()))
    }
}

impl From<&varve_model::Commit> for Commit {
    fn from(varve_model::Commit { id, generation, content, .. }: &varve_model::Commit) -> Self {
        Self {
            id: id.to_string(),
            parents: content.parents.iter().map(ToString::to_string).collect(),
            committer: content.committer.clone(),
            message: content.message.clone(),
            creation_date: content.time_ms.div_euclid(1000),
            meta_range_id: if content.tree == TreeId::EMPTY { String::new() } else { content.tree.to_string() },
            metadata: TextMap(content.metadata.clone()),
            generation: *generation,
            version: 1,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct MergeResult {
    /// The new commit's id.
    pub reference: String,
}

#[derive(Serialize, ToSchema)]
pub struct TaskInfo {
    id: String,
}

impl TaskInfo {
    pub fn accepted(id: String) -> (StatusCode, Json<Self>) {
        (StatusCode::ACCEPTED, Json(Self { id }))
    }
}

#[derive(Serialize, ToSchema, Default)]
pub struct ObjectStats {
    pub path: String,
    pub path_type: PathType,
    /// The URL of its file, or a presigned one.
    physical_address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    physical_address_expiry: Option<u64>,
    checksum: String,
    mtime: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<TextMap>,
    /// If asked for, and if Varve computed the checksum: it is the MD5 of the MD5s of these parts and their count or, with
    /// no parts, the MD5 of the bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub md5_parts: Option<Vec<PartRun>>,
    /// If asked for: those that it is served with, besides its content type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<TextMap>,
    /// If asked for, and for a common prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<Totals>,
}

/// So many parts in a row of one size.
#[derive(Serialize, ToSchema)]
pub struct PartRun {
    pub size_bytes: u64,
    pub count: u64,
}

/// Of what is committed.
#[derive(Serialize, ToSchema)]
pub struct Totals {
    objects: u64,
    size_bytes: u64,
}

impl From<varve_engine::Totals> for Totals {
    fn from(totals: varve_engine::Totals) -> Self {
        Self { objects: totals.objects, size_bytes: totals.bytes }
    }
}

impl ObjectStats {
    pub fn object(physical_address: String, path: String, entry: Entry) -> Self {
        Self {
            path,
            path_type: PathType::Object,
            physical_address,
            physical_address_expiry: None,
            checksum: entry.etag,
            mtime: entry.modified_ms / 1000,
            size_bytes: Some(entry.size),
            content_type: Some(entry.attributes.content_type),
            metadata: Some(TextMap(entry.attributes.metadata)),
            md5_parts: None,
            headers: None,
            totals: None,
        }
    }

    pub fn expiring(self, seconds: u64) -> Self {
        Self { physical_address_expiry: Some(seconds), ..self }
    }

    pub fn common_prefix(path: String) -> Self {
        Self { path, ..Self::default() }
    }
}
