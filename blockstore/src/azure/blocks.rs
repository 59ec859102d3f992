//! Blobs made of blocks, for long streams and for clients' parts, which stream straight to the final blob.
//!
//! Each attempt at a part has blocks of its own, so a failed one replaces nothing. The first list of blocks to be
//! committed wins, and leaves a digest of itself on the blob, by which a repeated completion knows its own work.

use std::fmt::Write;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode};
use md5::{Digest, Md5};
use object_store::PutPayload;
use object_store::path::Path;
use tokio::sync::oneshot;
use varve_model::{Invalid, random_name};

use super::Azure;
use crate::backend::{ChunkedFile, Writing};
use crate::parts::{MultipartUpload, Parts, StoredPart};
use crate::transport::{one_behind, request, unintelligible};
use crate::{Body, Error, Namespace, Result};

/// Azure's limit. So a part of 5 GiB is two blocks, and 10,000 parts stay within a blob's 50,000.
const BLOCK_BYTES: u64 = 4000 << 20;
const BLOCKS_IN_A_PART: u64 = 5;
const DIGEST_HEADER: &str = "x-ms-meta-varve_blocks";

/// All the ids in a blob must be of one length.
fn block_id(name: &str, index: u64) -> String {
    BASE64_STANDARD.encode(format!("{name}{index}"))
}

/// The ids and sizes of a part's blocks. An empty part has none, as Azure has no empty blocks.
fn blocks_of(name: &str, size: u64) -> Result<Vec<(String, u64)>> {
    if size > BLOCKS_IN_A_PART * BLOCK_BYTES {
        return Err(Invalid(format!("a part may have at most {} bytes", BLOCKS_IN_A_PART * BLOCK_BYTES)).into());
    }
    let block = |index| (block_id(name, index), BLOCK_BYTES.min(size - index * BLOCK_BYTES));
    Ok((0..size.div_ceil(BLOCK_BYTES)).map(block).collect())
}

fn digest<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    hex::encode(names.into_iter().fold(Md5::new(), Md5::chain_update).finalize())
}

/// The first `bytes` of a body, and the rest, which is handed over once those have been read.
fn split(mut body: Body, mut bytes: u64) -> (Body, oneshot::Receiver<Body>) {
    let (sender, rest) = oneshot::channel();
    let first = async_stream::try_stream! {
        while let Some(mut chunk) = body.try_next().await? {
            if chunk.len() as u64 >= bytes {
                // The HTTP client asks for nothing after the last byte, so this cannot wait.
                let over = chunk.split_off(bytes as usize);
                let _ = sender.send(stream::iter([Ok(over)]).chain(body).boxed());
                yield chunk;
                break;
            }
            bytes -= chunk.len() as u64;
            yield chunk;
        }
    };
    (Box::pin(first), rest)
}

impl Azure {
    fn block_url(&self, path: &Path, id: &str) -> String {
        self.blob_url(path, &[("comp", "block"), ("blockid", id)])
    }

    /// Returns false if the blob had to be new, and is something other than what `digest` stands for.
    async fn commit(&self, path: &Path, blocks: &[String], digest: &str, writing: &Writing) -> Result<bool> {
        let mut document = String::from(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>"#);
        for id in blocks {
            let _ = write!(document, "<Latest>{id}</Latest>");
        }
        document.push_str("</BlockList>");
        let mut headers = vec![("content-type", "application/xml"), (DIGEST_HEADER, digest)];
        headers.extend(writing.only_new.then_some(("if-none-match", "*")));
        headers.extend(writing.class.as_deref().map(|tier| ("x-ms-access-tier", tier)));
        let url = self.blob_url(path, &[("comp", "blocklist")]);
        let answer = self.send(request(Method::PUT, url, &headers, document)?).await?;
        let lacks_blocks = matches!(answer.code().as_str(), "InvalidBlockList" | "InvalidBlockId");
        if !lacks_blocks && !matches!(answer.status, StatusCode::CONFLICT | StatusCode::PRECONDITION_FAILED) {
            let status = Some(answer.status);
            return answer.found(path).map(|_| true).map_err(|error| writing.explain(status, error));
        }
        match self.head(path).await {
            Ok(blob) if writing.only_new => Ok(blob.header(DIGEST_HEADER) == Some(digest)),
            Ok(_) | Err(Error::NotFound(_)) => Err(if lacks_blocks { Error::UploadGone } else { answer.error() }),
            Err(error) => Err(error),
        }
    }
}

const ONLY_NEW: Writing = Writing { only_new: true, class: None };

#[async_trait]
impl Parts for Azure {
    /// Azure has nothing to open: the address is all that an upload needs.
    async fn open(&self, _: &Namespace, _: &str) -> Result<String> {
        Ok(random_name())
    }

    async fn put(
        &self,
        namespace: &Namespace,
        upload: &MultipartUpload,
        _: u32,
        size: u64,
        body: Body,
    ) -> Result<String> {
        let (path, name, mut body) = (namespace.path(&upload.address)?, random_name(), one_behind(body, size));
        for (id, bytes) in blocks_of(&name, size)? {
            let (block, mut rest) = split(body, bytes);
            let mut request = request(Method::PUT, self.block_url(&path, &id), &[], Bytes::new())?;
            request.headers_mut().insert(CONTENT_LENGTH, bytes.into());
            self.transport.stream(self.authorize(request).await?, block).await?.found(&path)?;
            body = rest.try_recv().map_err(|_| unintelligible("it took a block before all of it was sent"))?;
        }
        // An empty part has not been read yet, and may still fail.
        while body.try_next().await.map_err(Error::Body)?.is_some() {}
        Ok(name)
    }

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        let mut blocks = Vec::new();
        for part in parts {
            blocks.extend(blocks_of(&part.id, part.size)?.into_iter().map(|(id, _)| id));
        }
        let (path, digest) = (namespace.path(&upload.address)?, digest(parts.iter().map(|part| &part.id)));
        let is_ours = self.commit(&path, &blocks, &digest, &ONLY_NEW).await?;
        is_ours.then(|| upload.address.clone()).ok_or(Error::UploadGone)
    }

    /// Blocks cannot be deleted, but committing a list drops those that are not on it.
    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        let path = namespace.path(&upload.address)?;
        if self.commit(&path, &[], "aborted", &ONLY_NEW).await? {
            namespace.delete(&upload.address).await
        } else {
            Ok(())
        }
    }

    /// A block that arrives after completion changes nothing, and Azure drops it within a week.
    async fn tidy(&self, _: &Namespace, _: &MultipartUpload) -> Result<()> {
        Ok(())
    }
}

pub struct NewBlob {
    pub azure: Azure,
    pub path: Path,
    pub writing: Writing,
}

#[async_trait]
impl ChunkedFile for NewBlob {
    fn put(&mut self, chunk: PutPayload, _: bool) -> BoxFuture<'static, Result<String>> {
        let (azure, path, id) = (self.azure.clone(), self.path.clone(), block_id(&random_name(), 0));
        async move {
            azure.send(request(Method::PUT, azure.block_url(&path, &id), &[], chunk)?).await?.found(&path)?;
            Ok(id)
        }
        .boxed()
    }

    async fn complete(&mut self, chunks: Vec<String>) -> Result<bool> {
        self.azure.commit(&self.path, &chunks, &digest(&chunks), &self.writing).await
    }

    /// The blocks are left to expire: dropping them could also drop those of a retry, or of a rival.
    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_part_is_two_blocks() {
        let sizes = |size| blocks_of("a", size).unwrap().into_iter().map(|(_, size)| size).collect::<Vec<_>>();
        assert_eq!(sizes(5 << 30), [4000 << 20, 1120 << 20]);
        assert_eq!((sizes(BLOCK_BYTES), sizes(0)), (vec![BLOCK_BYTES], vec![]));
    }

    #[tokio::test]
    async fn a_body_splits_at_any_byte() {
        let text = async |body: Body| body.map_ok(Vec::from).try_concat().await.unwrap();
        for at in 1..=6 {
            let body = stream::iter(["ab", "c", "def"]).map(|piece| Ok(Bytes::from(piece))).boxed();
            let (first, rest) = split(body, at as u64);
            assert_eq!(text(first).await, b"abcdef"[..at]);
            assert_eq!(text(rest.await.ok().unwrap()).await, b"abcdef"[at..]);
        }
    }
}
