//! The few S3 calls that the workloads make, addressed by path, with unsigned payloads.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use chrono::Utc;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, ETAG};
use http::{Method, Request};

use super::sigv4::Signer;
use super::{Connection, Failure, Keys, Payload, escaped};

const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

/// Every `key` below starts with its bucket.
pub struct S3 {
    connection: Connection,
    signer: Signer,
}

impl S3 {
    pub fn new(address: &str, keys: &Keys, timeout: Duration) -> Self {
        Self { connection: Connection::new(address, timeout), signer: Signer::new(keys.clone(), Utc::now()) }
    }

    fn request(&mut self, method: Method, key: &str, payload: Payload) -> Result<Request<Payload>> {
        self.signer.advance(Utc::now());
        let path = format!("/{}", escaped(key));
        let headers = [
            ("host", self.connection.address()),
            ("x-amz-content-sha256", UNSIGNED),
            ("x-amz-date", self.signer.timestamp()),
        ];
        let mut request = Request::builder()
            .header(AUTHORIZATION, self.signer.authorization(method.as_str(), &path, &headers, UNSIGNED));
        if method == Method::PUT {
            request = request.header(CONTENT_LENGTH, payload.bytes());
        }
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.method(method).uri(path).body(payload)?)
    }

    pub async fn create_bucket(&mut self, bucket: &str) -> Result<()> {
        let request = self.request(Method::PUT, bucket, Payload::default())?;
        match self.connection.succeed(request).await {
            Err(Failure::Refused { text, .. }) if text.contains("BucketAlreadyOwnedByYou") => Ok(()),
            result => Ok(result.map(drop)?),
        }
    }

    /// Returns the ETag, without its quotes.
    pub async fn put(&mut self, key: &str, payload: Payload) -> Result<String> {
        let request = self.request(Method::PUT, key, payload)?;
        let answer = self.connection.succeed(request).await?;
        Ok(answer.headers().get(ETAG).context("a PUT was answered with no ETag")?.to_str()?.trim_matches('"').into())
    }

    /// Hands the object over as it arrives.
    pub async fn get(&mut self, key: &str, mut receive: impl FnMut(Bytes)) -> Result<()> {
        let request = self.request(Method::GET, key, Payload::default())?;
        let mut refusal = Bytes::new();
        let sort = |status: http::StatusCode, piece| if status.is_success() { receive(piece) } else { refusal = piece };
        let status = self.connection.stream(request, sort).await?.status;
        if status.is_success() { Ok(()) } else { Err(Failure::refused(status, &refusal).into()) }
    }

    pub async fn delete(&mut self, key: &str) -> Result<()> {
        let request = self.request(Method::DELETE, key, Payload::default())?;
        Ok(self.connection.succeed(request).await.map(drop)?)
    }
}
