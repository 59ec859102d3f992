//! Telling the gateway where an object's bytes are, and copying them there if that is wanted.

use std::sync::Arc;

use anyhow::{Context, ensure};
use quick_cache::sync::Cache;
use reqwest::header::{CONTENT_LENGTH, ETAG};
use reqwest::{Body, StatusCode};
use serde::{Deserialize, Serialize};

use super::Migration;
use super::address::{is_copied, is_gone};
use crate::remote::{self, Object, unless};

const REMEMBERED_COPIES: usize = 200_000;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bytes {
    PhysicalAddress(String),
    Receipt(String),
    SameAs { r#ref: String, path: String },
    Gone,
}

/// One of the source's files: its address, checksum and size.
type File = (String, String, u64);

fn file_of(object: &Object) -> File {
    (object.physical_address.clone(), object.checksum.clone(), object.size_bytes)
}

/// What has lately become of the source's files.
pub struct Copies {
    /// The commit and the path of each copy. A merge, a revert or a cherry-pick shares it, as it shared the file.
    made: Cache<File, (Arc<str>, String)>,
    gone: Cache<File, ()>,
}

impl Copies {
    pub fn new() -> Self {
        Self { made: Cache::new(REMEMBERED_COPIES), gone: Cache::new(REMEMBERED_COPIES) }
    }
}

/// What objects are being loaded for.
pub struct Loading<'a> {
    /// The source's commit or branch.
    pub reference: Arc<str>,
    pub is_commit: bool,
    /// Refs in the gateway that are likely to have the same objects at the same paths.
    pub alike: &'a [&'a str],
}

#[derive(Deserialize)]
struct Stored {
    receipt: String,
}

impl Migration<'_> {
    pub(super) async fn bytes(&self, loading: &Loading<'_>, object: &Object) -> anyhow::Result<Bytes> {
        let Object { path, physical_address: address, .. } = object;
        if !is_copied(object, self.args.copy) {
            ensure!(!address.is_empty(), "the source does not say where {path:?} is: its key may not read it");
            // To the gateway, that would mean a place inside its own blockstore.
            let is_relative = address.strip_prefix("local://").is_some_and(|rest| !rest.starts_with('/'));
            ensure!(
                !is_relative,
                "{address:?} is a place that only the source knows: delete the repository in Varve, and give --copy"
            );
            return Ok(Bytes::PhysicalAddress(address.clone()));
        }
        let key = file_of(object);
        if let Some((commit, path)) = self.copies.made.get(&key).filter(|(commit, _)| *commit != loading.reference) {
            return Ok(Bytes::SameAs { r#ref: commit.to_string(), path });
        }
        let bytes = self.share_or_copy(loading, object).await.with_context(|| format!("cannot copy {path:?}"))?;
        if loading.is_commit && !address.is_empty() && !matches!(bytes, Bytes::Gone) {
            self.copies.made.insert(key, (loading.reference.clone(), path.clone()));
        }
        Ok(bytes)
    }

    async fn share_or_copy(&self, loading: &Loading<'_>, object: &Object) -> anyhow::Result<Bytes> {
        for &other in loading.alike {
            if self.target.stat(other, &object.path).await?.is_some_and(|it| it.has_same_bytes(object) && !is_gone(&it))
            {
                return Ok(Bytes::SameAs { r#ref: other.to_owned(), path: object.path.clone() });
            }
        }
        let copied = self.target.server.patiently(|| self.copy(&loading.reference, object)).await;
        let Some(Stored { receipt }) = unless(StatusCode::GONE, copied)? else { return Ok(self.gone(object)) };
        self.tally(|summary| {
            summary.objects_copied += 1;
            summary.bytes_copied += object.size_bytes;
        });
        Ok(Bytes::Receipt(receipt))
    }

    /// Each ref that has the object asks for it again, and it is counted once.
    fn gone(&self, object: &Object) -> Bytes {
        if self.copies.gone.get(&file_of(object)).is_none() {
            self.copies.gone.insert(file_of(object), ());
            self.tally(|summary| summary.objects_gone += 1);
        }
        Bytes::Gone
    }

    async fn copy(&self, reference: &str, object: &Object) -> anyhow::Result<Stored> {
        let mut body = Body::from("");
        if object.size_bytes > 0 {
            let response = remote::send(self.source.read(reference, &object.path)).await?;
            let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok());
            let is_same = etag.is_none_or(|etag| etag.trim_matches('"') == object.checksum.trim_matches('"'));
            ensure!(is_same, "it changed while it was being read");
            let length = response.content_length().unwrap_or(object.size_bytes);
            ensure!(length == object.size_bytes, "the source lists {} bytes, and sends {length}", object.size_bytes);
            body = Body::wrap_stream(response.bytes_stream());
        }
        let upload = self.target.server.upload(&self.target.route(&["migration", "files"]));
        let answer = remote::send(upload.header(CONTENT_LENGTH, object.size_bytes).body(body)).await?;
        Ok(serde_json::from_slice(&answer.bytes().await?)?)
    }
}
