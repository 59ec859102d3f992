//! The JSON that several operations return. A field that lakeFS requires is never null, and times are seconds.

use axum::Json;
use serde::Serialize;
use varve_engine::{Page, Ref, RepositoryInfo};
use varve_model::{Commit, Entry, Metadata};

use super::call::PAGE_ITEMS;

pub const OBJECT: &str = "object";
pub const COMMON_PREFIX: &str = "common_prefix";

#[derive(Serialize)]
pub struct List<T> {
    pagination: Pagination,
    results: Vec<T>,
}

#[derive(Serialize)]
struct Pagination {
    has_more: bool,
    next_offset: String,
    results: usize,
    max_per_page: usize,
}

/// `offset` gives the `after` that leads past an item.
pub fn list<T, V>(page: Page<T>, offset: impl Fn(&T) -> String, view: impl FnMut(T) -> V) -> Json<List<V>> {
    let next_offset = page.items.last().filter(|_| page.more).map(offset).unwrap_or_default();
    let pagination =
        Pagination { has_more: page.more, next_offset, results: page.items.len(), max_per_page: PAGE_ITEMS };
    Json(List { pagination, results: page.items.into_iter().map(view).collect() })
}

#[derive(Serialize)]
pub struct RefView {
    id: String,
    commit_id: String,
}

impl RefView {
    pub fn new(name: impl ToString, commit: varve_model::CommitId) -> Self {
        Self { id: name.to_string(), commit_id: commit.to_string() }
    }

    pub fn list(page: Page<Ref>) -> Json<List<Self>> {
        list(page, |found| found.name.clone(), |found| Self::new(found.name, found.commit))
    }
}

#[derive(Serialize)]
pub struct CommitView {
    id: String,
    parents: Vec<String>,
    committer: String,
    message: String,
    creation_date: i64,
    meta_range_id: String,
    metadata: Metadata,
    generation: u64,
    version: u8,
}

impl From<&Commit> for CommitView {
    fn from(Commit { id, generation, content }: &Commit) -> Self {
        Self {
            id: id.to_string(),
            parents: content.parents.iter().map(ToString::to_string).collect(),
            committer: content.committer.clone(),
            message: content.message.clone(),
            creation_date: content.time_ms.div_euclid(1000),
            meta_range_id: if content.tree == varve_model::TreeId::EMPTY {
                String::new()
            } else {
                content.tree.to_string()
            },
            metadata: content.metadata.clone(),
            generation: *generation,
            version: 1,
        }
    }
}

#[derive(Serialize, Default)]
pub struct ObjectStats {
    path: String,
    path_type: &'static str,
    physical_address: String,
    checksum: String,
    mtime: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Metadata>,
}

impl ObjectStats {
    pub fn object(repository: &RepositoryInfo, path: String, entry: Entry, with_metadata: bool) -> Self {
        Self {
            path,
            path_type: OBJECT,
            physical_address: repository.physical_address(&entry.address),
            checksum: entry.etag,
            mtime: entry.modified_ms / 1000,
            size_bytes: Some(entry.size),
            content_type: Some(entry.attributes.content_type),
            metadata: Some(if with_metadata { entry.attributes.metadata } else { Metadata::new() }),
        }
    }

    pub fn common_prefix(path: String) -> Self {
        Self { path, path_type: COMMON_PREFIX, ..Self::default() }
    }
}
