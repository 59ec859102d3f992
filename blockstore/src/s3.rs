//! One S3 bucket. A client's parts stream straight to S3's own multipart upload, through signed URLs.

use std::fmt::Write;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::{CONTENT_LENGTH, ETAG};
use md5::{Digest, Md5};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::multipart::MultipartStore;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{BackoffConfig, ClientOptions, ObjectStoreExt, RetryConfig};
use tokio::sync::{Notify, oneshot};

use crate::parts::{MultipartUpload, Parts, StoredPart};
use crate::store::Backend;
use crate::{Body, Error, Namespace, Result};

/// With S3's 10,000 parts, this allows streams of 78 GiB.
const CHUNK_BYTES: usize = 8 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A limit on silence. One on the whole call would break long transfers.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// For a part that neither moves nor is answered. Longer than a client may be silent, so that it gets the blame.
const STALL_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: usize = 4;
/// Only the start of a request has to fall within this.
const URL_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub(crate) fn backend(bucket: &str, environment: &[(String, String)]) -> Result<Backend> {
    let client = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_read_timeout(READ_TIMEOUT);
    let retry = RetryConfig { backoff: BackoffConfig::default(), max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT };
    let mut builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
    for (name, value) in environment.iter().filter(|(name, _)| name.starts_with("AWS_")) {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    let s3 = builder.with_bucket_name(bucket).build().map_err(|error| Error::Refused(error.to_string()))?;
    let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).tcp_keepalive(READ_TIMEOUT).http1_only();
    let parts = S3Parts { s3: s3.clone(), http: http.build().map_err(failed)? };
    Ok(Backend { objects: Arc::new(s3), parts: Box::new(parts), chunk_bytes: CHUNK_BYTES })
}

struct S3Parts {
    s3: AmazonS3,
    http: reqwest::Client,
}

/// The URL carries a signature, so it stays out of messages.
fn failed(error: reqwest::Error) -> Error {
    Error::unavailable(&error.without_url())
}

/// Explains an S3 error document by its code.
fn rejection(status: http::StatusCode, document: &str) -> Error {
    let code = document.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    match code.map_or("", |(code, _)| code) {
        "NoSuchUpload" | "InvalidPart" => Error::PartsGone,
        code if status == http::StatusCode::FORBIDDEN => Error::Refused(format!("{status} {code:?}")),
        code => Error::Unavailable(format!("{status} {code:?}")),
    }
}

impl S3Parts {
    async fn request(
        &self,
        method: Method,
        namespace: &Namespace,
        upload: &MultipartUpload,
        part: Option<u32>,
    ) -> Result<reqwest::RequestBuilder> {
        let query = part.map(|number| ("partNumber", number.to_string())).into_iter();
        let options = SignedUrlOptions::new().with_query(query.chain([("uploadId", upload.id.clone())]));
        let url =
            self.s3.signed_url_opts(method.clone(), &namespace.path(&upload.address)?, URL_LIFETIME, &options).await?;
        Ok(self.http.request(method, url))
    }

    /// Whether an earlier call, whose answer was lost, has joined exactly these parts.
    async fn is_complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<bool> {
        let found = match namespace.reading().head(&namespace.path(&upload.address)?).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            found => found?,
        };
        let mut hash = Md5::new();
        parts.iter().for_each(|part| hash.update(hex::decode(part.id.trim_matches('"')).unwrap_or_default()));
        let etag = format!("{}-{}", hex::encode(hash.finalize()), parts.len());
        Ok(found.e_tag.is_some_and(|found| found.trim_matches('"') == etag))
    }
}

/// Keeps each chunk back until the next item is known to be no error. S3 takes a part as soon as it has
/// its last byte, which would be before a checksum at the end of the body could fail.
fn one_behind(mut body: Body) -> Body {
    Box::pin(async_stream::try_stream! {
        let mut held = None;
        while let Some(chunk) = body.try_next().await? {
            if !chunk.is_empty() && let Some(previous) = held.replace(chunk) {
                yield previous;
            }
        }
        if let Some(last) = held {
            yield last;
        }
    })
}

#[async_trait]
impl Parts for S3Parts {
    async fn open(&self, namespace: &Namespace, address: &str) -> Result<String> {
        Ok(self.s3.create_multipart(&namespace.path(address)?).await?)
    }

    async fn put(
        &self,
        namespace: &Namespace,
        upload: &MultipartUpload,
        number: u32,
        size: u64,
        body: Body,
    ) -> Result<String> {
        // An empty part is whole as soon as its headers are sent, so it too is checked first.
        let mut body = one_behind(body).fuse();
        let first = body.try_next().await.map_err(Error::Body)?;
        // The HTTP client would report the body's error as its own.
        let (report, mut body_error) = oneshot::channel();
        let mut report = Some(report);
        let body = stream::iter(first.map(Ok)).chain(body).map_err(move |error| {
            report.take().map(|report| report.send(error));
            io::Error::other("the upload was abandoned")
        });
        let moved = Arc::new(Notify::new());
        let moving = moved.clone();
        let body = reqwest::Body::wrap_stream(body.inspect(move |_| moving.notify_one()));
        let request = self.request(Method::PUT, namespace, upload, Some(number)).await?;
        let send = async {
            let response = request.header(CONTENT_LENGTH, size).body(body).send().await.map_err(failed)?;
            match response.headers().get(ETAG).and_then(|etag| etag.to_str().ok()) {
                Some(etag) if response.status().is_success() => Ok(etag.to_owned()),
                _ => Err(rejection(response.status(), &response.text().await.map_err(failed)?)),
            }
        };
        let stalled = async { while tokio::time::timeout(STALL_TIMEOUT, moved.notified()).await.is_ok() {} };
        let result = tokio::select! {
            result = send => result,
            () = stalled => Err(Error::Unavailable(format!("it has not answered for {STALL_TIMEOUT:?}"))),
        };
        body_error.try_recv().map_or(result, |error| Err(Error::Body(error)))
    }

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        let mut document = String::from("<CompleteMultipartUpload>");
        for StoredPart { number, id, .. } in parts {
            let etag = id.replace('&', "&amp;").replace('<', "&lt;");
            let _ = write!(document, "<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>");
        }
        document.push_str("</CompleteMultipartUpload>");
        let request = self.request(Method::POST, namespace, upload, None).await?;
        let response = request.body(document).timeout(URL_LIFETIME).send().await.map_err(failed)?;
        let (status, answer) = (response.status(), response.text().await.map_err(failed)?);
        // S3 can answer 200 and then fail, so only the result document means success.
        if status.is_success() && answer.contains("<CompleteMultipartUploadResult") {
            return Ok(upload.address.clone());
        }
        match rejection(status, &answer) {
            Error::PartsGone if self.is_complete(namespace, upload, parts).await? => Ok(upload.address.clone()),
            error => Err(error),
        }
    }

    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        match self.s3.abort_multipart(&namespace.path(&upload.address)?, &upload.id).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// S3 frees the parts when it joins them.
    async fn tidy(&self, _: &Namespace, _: &MultipartUpload) -> Result<()> {
        Ok(())
    }
}
