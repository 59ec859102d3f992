//! S3's own multipart upload, for long streams and for clients' parts, which stream straight to it.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONTENT_LENGTH, ETAG};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use md5::{Digest, Md5};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::SignedUrlOptions;
use object_store::{PutMultipartOptions, PutPayload};
use quick_xml::escape::escape;
use varve_model::Invalid;

use super::S3;
use crate::backend::{Backend, ChunkedFile, File, Writing};
use crate::error::status_of;
use crate::parts::{MultipartUpload, Parts, StoredPart};
use crate::transport::{Answer, one_behind, request};
use crate::{Body, Error, Namespace, Result};

const CRC32: HeaderName = HeaderName::from_static("x-amz-checksum-crc32");

fn rejection(answer: &Answer) -> Error {
    let invalid = |rule: &str| Invalid(rule.to_owned()).into();
    match answer.code().as_str() {
        "NoSuchUpload" => Error::UploadGone,
        "InvalidPart" => Error::WrongPart,
        "EntityTooSmall" => invalid("every part but the last must have at least 5 MiB"),
        "EntityTooLarge" => invalid("the part or the object is larger than S3 allows"),
        "InvalidPartOrder" => invalid("the parts must be in rising order"),
        "InvalidArgument" | "MalformedXML" => invalid("S3 does not accept the upload's id or a part's ETag"),
        _ => answer.error(),
    }
}

/// S3 can answer 200 and then fail, so only the result document means success.
fn is_joined(answer: &Answer) -> bool {
    answer.status.is_success() && String::from_utf8_lossy(&answer.body).contains("<CompleteMultipartUploadResult")
}

fn crc32(chunk: &PutPayload) -> HeaderValue {
    let mut crc = crc_fast::Digest::new(CrcAlgorithm::Crc32IsoHdlc);
    chunk.iter().for_each(|block| crc.update(block));
    BASE64_STANDARD.encode(&crc.finalize().to_be_bytes()[4..]).try_into().expect("Base64 is ASCII")
}

impl S3 {
    /// A SHA-256 at both ends is a sixth of all the work of a large upload, so it is only for a store that does not
    /// confirm a CRC32. `index` counts from 0.
    async fn put_chunk(&self, path: &Path, id: &String, index: usize, chunk: PutPayload) -> Result<String> {
        if self.checks_crc.load(Relaxed)
            && let Some(etag) = self.put_with_crc(path, id, index + 1, chunk.clone()).await?
        {
            return Ok(etag);
        }
        let stored = self.objects.put_part(path, id, index, chunk).await?;
        self.checks_crc.store(false, Relaxed);
        Ok(stored.content_id)
    }

    /// The part's ETag, if the store has both taken and checked it.
    async fn put_with_crc(&self, path: &Path, id: &str, number: usize, chunk: PutPayload) -> Result<Option<String>> {
        let (crc, query) = (crc32(&chunk), [("partNumber", &*number.to_string()), ("uploadId", id)]);
        let signed = SignedUrlOptions::new().with_signed_header(CRC32, crc.clone());
        let mut request = request(Method::PUT, self.url_with(signed, Method::PUT, path, &query).await?, &[], chunk)?;
        request.headers_mut().insert(CRC32, crc.clone());
        let answer = self.transport.send(request).await?;
        let is_checked = answer.status.is_success() && answer.header(CRC32).is_some_and(|found| crc == found);
        Ok(answer.header(ETAG).filter(|_| is_checked).map(str::to_owned))
    }

    async fn join(&self, path: &Path, id: &str, parts: &[StoredPart], headers: &[(&str, &str)]) -> Result<Answer> {
        let mut document = String::from("<CompleteMultipartUpload>");
        for StoredPart { number, id, .. } in parts {
            let etag = escape(id.trim_matches('"'));
            let _ = write!(document, "<Part><PartNumber>{number}</PartNumber><ETag>\"{etag}\"</ETag></Part>");
        }
        document.push_str("</CompleteMultipartUpload>");
        let url = self.url(Method::POST, path, &[("uploadId", id)]).await?;
        self.transport.send(request(Method::POST, &url, headers, document)?).await
    }

    /// Whether an earlier call, whose answer was lost, has joined exactly these parts.
    async fn was_joined(&self, path: &Path, parts: &[StoredPart]) -> Result<bool> {
        let found = match self.stat(&File { path: path.clone(), fence: None }).await {
            Err(Error::NotFound(_)) => return Ok(false),
            found => found?,
        };
        let mut hash = Md5::new();
        parts.iter().for_each(|part| hash.update(hex::decode(part.id.trim_matches('"')).unwrap_or_default()));
        Ok(found.etag == format!("{}-{}", hex::encode(hash.finalize()), parts.len()))
    }

    async fn discard(&self, path: &Path, id: &String) -> Result<()> {
        match self.objects.abort_multipart(path, id).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Parts for S3 {
    async fn open(&self, namespace: &Namespace, address: &str) -> Result<String> {
        Ok(self.objects.create_multipart(&namespace.path(address)?).await?)
    }

    async fn put(
        &self,
        namespace: &Namespace,
        upload: &MultipartUpload,
        number: u32,
        size: u64,
        body: Body,
    ) -> Result<String> {
        let query = [("partNumber", &*number.to_string()), ("uploadId", &upload.id)];
        let url = self.url(Method::PUT, &namespace.path(&upload.address)?, &query).await?;
        let mut request = request(Method::PUT, &url, &[], Bytes::new())?;
        request.headers_mut().insert(CONTENT_LENGTH, size.into());
        let answer = self.transport.stream(request, one_behind(body, size)).await?;
        if answer.status.is_success() { Ok(answer.needed_header(ETAG)?.to_owned()) } else { Err(rejection(&answer)) }
    }

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        let path = namespace.path(&upload.address)?;
        let answer = self.join(&path, &upload.id, parts, &[]).await?;
        match rejection(&answer) {
            _ if is_joined(&answer) => Ok(upload.address.clone()),
            Error::UploadGone | Error::WrongPart if self.was_joined(&path, parts).await? => Ok(upload.address.clone()),
            error => Err(error),
        }
    }

    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        self.discard(&namespace.path(&upload.address)?, &upload.id).await
    }

    /// S3 frees the parts when it joins them.
    async fn tidy(&self, _: &Namespace, _: &MultipartUpload) -> Result<()> {
        Ok(())
    }
}

pub struct NewObject {
    s3: S3,
    path: Path,
    id: String,
    only_new: bool,
    chunks: usize,
}

impl NewObject {
    pub async fn begin(s3: &S3, path: &Path, writing: &Writing) -> Result<Self> {
        let options = PutMultipartOptions { attributes: writing.attributes(), ..PutMultipartOptions::default() };
        let id = s3.objects.create_multipart_opts(path, options).await;
        let id = id.map_err(|error| writing.explain(status_of(&error), error.into()))?;
        Ok(Self { s3: s3.clone(), path: path.clone(), id, only_new: writing.only_new, chunks: 0 })
    }
}

#[async_trait]
impl ChunkedFile for NewObject {
    fn put(&mut self, chunk: PutPayload, _: bool) -> BoxFuture<'static, Result<String>> {
        let (s3, path, id, index) = (self.s3.clone(), self.path.clone(), self.id.clone(), self.chunks);
        self.chunks += 1;
        async move { s3.put_chunk(&path, &id, index, chunk).await }.boxed()
    }

    async fn complete(&mut self, chunks: Vec<String>) -> Result<bool> {
        if !self.only_new {
            let parts = chunks.into_iter().map(|content_id| PartId { content_id }).collect();
            return Ok(self.s3.objects.complete_multipart(&self.path, &self.id, parts).await.map(|_| true)?);
        }
        // The library cannot put a condition on this call.
        let parts: Vec<_> = (1..).zip(chunks).map(|(number, id)| StoredPart { number, size: 0, id }).collect();
        let answer = self.s3.join(&self.path, &self.id, &parts, &[("if-none-match", "*")]).await?;
        match answer.status {
            _ if is_joined(&answer) => Ok(true),
            StatusCode::PRECONDITION_FAILED | StatusCode::CONFLICT => Ok(false),
            StatusCode::NOT_FOUND if self.s3.was_joined(&self.path, &parts).await? => Ok(true),
            _ => Err(answer.error()),
        }
    }

    async fn abort(&mut self) -> Result<()> {
        self.s3.discard(&self.path, &self.id).await
    }
}
