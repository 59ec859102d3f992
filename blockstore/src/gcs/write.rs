//! Writing an object: in one request, or else as a resumable upload, which takes its chunks in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{LOCATION, RANGE};
use http::{Method, StatusCode};
use object_store::PutPayload;
use object_store::path::Path;
use serde_json::json;
use varve_model::random_name;

use super::Gcs;
use crate::Result;
use crate::backend::{ChunkedFile, Writing};
use crate::transport::{Answer, unintelligible, with_query};

pub const BINARY: &str = "application/octet-stream";
pub const JSON: &str = "application/json; charset=UTF-8";

/// The URL and the metadata that start an upload.
fn start(gcs: &Gcs, kind: &str, path: &Path, writing: &Writing) -> (String, String) {
    let mut query = vec![("uploadType", kind)];
    query.extend(writing.only_new.then_some(("ifGenerationMatch", "0")));
    let mut metadata = json!({ "name": path.as_ref(), "contentType": BINARY });
    if let Some(class) = &writing.class {
        metadata["storageClass"] = json!(class);
    }
    (with_query(format!("{}/upload/storage/v1/b/{}/o", gcs.endpoint, gcs.bucket), &query), metadata.to_string())
}

/// None if the object had to be new, and is not.
fn accepted(answer: Answer, path: &Path, writing: &Writing) -> Result<Option<Answer>> {
    match answer.status {
        StatusCode::PRECONDITION_FAILED if writing.only_new => Ok(None),
        status => answer.found(path).map(Some).map_err(|error| writing.explain(Some(status), error)),
    }
}

pub async fn whole(gcs: &Gcs, path: &Path, content: PutPayload, writing: &Writing) -> Result<bool> {
    let ((url, metadata), boundary) = (start(gcs, "multipart", path, writing), random_name());
    let head = format!(
        "--{boundary}\r\nContent-Type: {JSON}\r\n\r\n{metadata}\r\n--{boundary}\r\nContent-Type: {BINARY}\r\n\r\n"
    );
    let tail = format!("\r\n--{boundary}--\r\n");
    let body: PutPayload = [Bytes::from(head)].into_iter().chain(content).chain([tail.into()]).collect();
    let content_type = format!("multipart/related; boundary={boundary}");
    let answer = gcs.call(Method::POST, url, &[("content-type", &content_type)], body).await?;
    Ok(accepted(answer, path, writing)?.is_some())
}

pub struct Resumable {
    session: Arc<Session>,
    sent_bytes: usize,
}

struct Session {
    gcs: Gcs,
    path: Path,
    writing: Writing,
    /// It lets anybody write the object. None if the upload was refused because the object exists.
    url: Option<String>,
    is_created: AtomicBool,
}

impl Resumable {
    pub async fn begin(gcs: &Gcs, path: &Path, writing: &Writing) -> Result<Self> {
        let (url, metadata) = start(gcs, "resumable", path, writing);
        let answer = gcs.call(Method::POST, url, &[("content-type", JSON)], metadata).await?;
        let url = accepted(answer, path, writing)?.map(|answer| answer.needed_header(LOCATION).map(str::to_owned));
        let (gcs, path, writing) = (gcs.clone(), path.clone(), writing.clone());
        let session = Session { gcs, path, writing, url: url.transpose()?, is_created: AtomicBool::new(false) };
        Ok(Self { session: Arc::new(session), sent_bytes: 0 })
    }
}

fn skip(content: &PutPayload, mut bytes: usize) -> PutPayload {
    let blocks = content.iter().map(|block| {
        let skipped = bytes.min(block.len());
        bytes -= skipped;
        block.slice(skipped..)
    });
    blocks.filter(|block| !block.is_empty()).collect()
}

impl Session {
    /// A request can be repeated, as GCS ignores bytes that it has. It may also keep only some of a chunk.
    async fn send(&self, start: usize, chunk: PutPayload, is_last: bool) -> Result<()> {
        let Some(url) = &self.url else { return Ok(()) };
        let (mut from, end) = (start, start + chunk.content_length());
        let total = if is_last { end.to_string() } else { "*".to_owned() };
        loop {
            let range = format!("bytes {from}-{}/{total}", end - 1);
            let headers = [("content-range", range.as_str())];
            let answer = self.gcs.call(Method::PUT, url.clone(), &headers, skip(&chunk, from - start)).await?;
            if answer.status != StatusCode::PERMANENT_REDIRECT {
                let is_created = accepted(answer, &self.path, &self.writing)?.is_some();
                self.is_created.store(is_created, Ordering::Relaxed);
                return Ok(());
            }
            let last_kept = answer.header(RANGE).and_then(|range| range.strip_prefix("bytes=0-")?.parse().ok());
            match last_kept.map_or(0, |last: usize| last.saturating_add(1)) {
                kept if kept == end && !is_last => return Ok(()),
                kept if from < kept && kept < end => from = kept,
                kept => return Err(unintelligible(format_args!("it has kept {kept} bytes of the {end} sent"))),
            }
        }
    }
}

#[async_trait]
impl ChunkedFile for Resumable {
    fn is_sequential(&self) -> bool {
        true
    }

    fn put(&mut self, chunk: PutPayload, is_last: bool) -> BoxFuture<'static, Result<String>> {
        let (session, start) = (self.session.clone(), self.sent_bytes);
        self.sent_bytes += chunk.content_length();
        async move { session.send(start, chunk, is_last).await.map(|()| String::new()) }.boxed()
    }

    /// The last chunk has made the object.
    async fn complete(&mut self, _: Vec<String>) -> Result<bool> {
        Ok(self.session.is_created.load(Ordering::Relaxed))
    }

    async fn abort(&mut self) -> Result<()> {
        let Some(url) = self.session.url.clone() else { return Ok(()) };
        self.session.gcs.call(Method::DELETE, url, &[("content-length", "0")], Bytes::new()).await.map(drop)
    }
}
