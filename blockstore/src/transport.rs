//! HTTP for the calls to a cloud that `object_store` does not make. No URL reaches a message: it may be signed.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, Method, StatusCode};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, oneshot};
use varve_model::Invalid;

use crate::backend::Stat;
use crate::environment::{Environment, is_on};
use crate::error::code_in;
use crate::{Body, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A limit on silence. One on the whole call would break long transfers.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// For a part that neither moves nor is answered. Longer than a client may be silent, so that it gets the blame.
const STALL_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
pub const RETRIES: usize = 4;

/// `prefix` is that of the cloud's variables.
pub fn client_options(environment: Environment, prefix: &str) -> ClientOptions {
    let defaults = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_read_timeout(READ_TIMEOUT);
    environment.client_settings(prefix).fold(defaults, |options, (key, value)| options.with_config(key, value))
}

pub fn retry_config() -> RetryConfig {
    RetryConfig { backoff: BackoffConfig::default(), max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT }
}

pub fn bad_settings(error: object_store::Error) -> Error {
    Error::Refused(error.to_string())
}

/// For one segment of a URL's path, or one value in its query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn escape_path(path: &str) -> String {
    path.split('/').map(escape).collect::<Vec<_>>().join("/")
}

pub fn with_query(url: String, query: &[(&str, &str)]) -> String {
    let pairs: Vec<_> = query.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
    if pairs.is_empty() { url } else { format!("{url}?{}", pairs.join("&")) }
}

pub fn request(
    method: Method,
    url: impl AsRef<str>,
    headers: &[(&str, &str)],
    body: impl Into<HttpRequestBody>,
) -> Result<HttpRequest> {
    let (body, has_body): (HttpRequestBody, _) = (body.into(), matches!(method, Method::PUT | Method::POST));
    let mut request = http::Request::builder().method(method).uri(url.as_ref());
    if has_body {
        request = request.header(CONTENT_LENGTH, body.content_length());
    }
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    Ok(request.body(body).map_err(|error| Invalid(format!("cannot make a request to the blockstore: {error}")))?)
}

#[derive(Clone)]
pub struct Transport {
    buffered: HttpClient,
    /// The library's client takes only bodies that are in memory.
    streaming: reqwest::Client,
}

fn failed(error: reqwest::Error) -> Error {
    Error::unavailable(&error.without_url())
}

impl Transport {
    pub fn new(options: &ClientOptions) -> Result<Self> {
        use object_store::ClientConfigKey as Key;
        let setting = |key| options.get_config_value(&key);
        let mut streaming = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(READ_TIMEOUT)
            .danger_accept_invalid_certs(setting(Key::AllowInvalidCertificates).is_some_and(|value| is_on(&value)))
            .http1_only();
        if let Some(url) = setting(Key::ProxyUrl) {
            let excluded = setting(Key::ProxyExcludes).and_then(|hosts| reqwest::NoProxy::from_string(&hosts));
            streaming = streaming.proxy(reqwest::Proxy::all(url).map_err(failed)?.no_proxy(excluded));
        }
        if let Some(pem) = setting(Key::ProxyCaCertificate) {
            streaming = streaming.add_root_certificate(reqwest::Certificate::from_pem(pem.as_bytes()).map_err(failed)?);
        }
        let buffered = ReqwestConnector::default().connect(options).map_err(bad_settings)?;
        Ok(Self { buffered, streaming: streaming.build().map_err(failed)? })
    }

    /// Sends a request that is safe to repeat, until the store gives an answer other than "not now".
    pub async fn send(&self, request: HttpRequest) -> Result<Answer> {
        let attempt = async || {
            let response = self.buffered.execute(request.clone()).await.map_err(|error| Error::unavailable(&error))?;
            let (head, body) = response.into_parts();
            let body = body.bytes().await.map_err(|error| Error::unavailable(&error))?;
            let answer = Answer { status: head.status, headers: head.headers, body };
            if matches!(answer.status.as_u16(), 408 | 429 | 500 | 502..) { Err(answer.error()) } else { Ok(answer) }
        };
        let pauses = ExponentialBuilder::new().with_min_delay(BackoffConfig::default().init_backoff);
        let started = Instant::now();
        attempt.retry(pauses.with_jitter().with_max_times(RETRIES)).when(|_| started.elapsed() < RETRY_TIMEOUT).await
    }

    /// Sends `body` once, as it arrives, in place of the request's own.
    pub async fn stream(&self, request: HttpRequest, body: Body) -> Result<Answer> {
        // An empty part is whole as soon as its headers are sent, so it too is checked first.
        let mut body = body.fuse();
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
        let send = async {
            let request = request.map(|_| body).try_into().map_err(failed)?;
            let response = self.streaming.execute(request).await.map_err(failed)?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Answer { status, headers, body: response.bytes().await.map_err(failed)? })
        };
        let stalled = async { while tokio::time::timeout(STALL_TIMEOUT, moved.notified()).await.is_ok() {} };
        let result = tokio::select! {
            result = send => result,
            () = stalled => Err(Error::Unavailable(format!("it has not answered for {STALL_TIMEOUT:?}"))),
        };
        body_error.try_recv().map_or(result, |error| Err(Error::Body(error)))
    }
}

/// Keeps each chunk back until the next item is known to be no error, and fails unless there are `size` bytes.
/// A store takes a part as soon as it has its last byte, before a checksum at the end of the body could fail.
pub fn one_behind(mut body: Body, size: u64) -> Body {
    Box::pin(async_stream::try_stream! {
        let (mut held, mut seen) = (None, 0);
        while let Some(chunk) = body.try_next().await? {
            seen += chunk.len() as u64;
            if seen <= size && !chunk.is_empty() && let Some(previous) = held.replace(chunk) {
                yield previous;
            }
        }
        if seen != size {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("the part has {seen} bytes, not {size}")))?;
        }
        if let Some(last) = held {
            yield last;
        }
    })
}

pub struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Bytes,
}

pub fn milliseconds(time: DateTime<Utc>) -> u64 {
    time.timestamp_millis().try_into().unwrap_or(0)
}

pub fn http_date(text: &str) -> u64 {
    DateTime::parse_from_rfc2822(text).map_or(0, |time| milliseconds(time.to_utc()))
}

/// GCS and Azure give an MD5 in Base64, where an ETag has it in hex.
pub fn md5_etag(base64: &str) -> Option<String> {
    BASE64_STANDARD.decode(base64).ok().filter(|md5| md5.len() == 16).map(hex::encode)
}

pub fn unintelligible(cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("its answer makes no sense: {cause}"))
}

impl Answer {
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        self.headers.get(name.as_ref())?.to_str().ok()
    }

    pub fn needed_header(&self, name: impl AsRef<str>) -> Result<&str> {
        self.header(&name).ok_or_else(|| unintelligible(format_args!("it has no {}", name.as_ref())))
    }

    /// The store's name for what went wrong. The rest of its message may quote the request.
    pub fn code(&self) -> String {
        let from_google = || {
            let document: serde_json::Value = serde_json::from_slice(&self.body).ok()?;
            Some(document.pointer("/error/errors/0/reason")?.as_str()?.to_owned())
        };
        let code = self.header("x-ms-error-code").map(str::to_owned).or_else(from_google);
        code.unwrap_or_else(|| code_in(&String::from_utf8_lossy(&self.body)).to_owned())
    }

    pub fn error(&self) -> Error {
        Error::answered(self.status, format!("{} {}", self.status, self.code().escape_debug()).trim_end().to_owned())
    }

    /// Passes a success on. `key` is what was asked for.
    pub fn found(self, key: impl ToString) -> Result<Self> {
        match self.status {
            status if status.is_success() => Ok(self),
            StatusCode::NOT_FOUND => Err(Error::NotFound(key.to_string())),
            _ => Err(self.error()),
        }
    }

    /// Passes on a listing, which finds nothing only if there is no bucket.
    pub fn listed(self, bucket: &str) -> Result<Self> {
        match self.status {
            StatusCode::NOT_FOUND => Err(Error::Refused(format!("there is no bucket or container {bucket}"))),
            _ => self.found(bucket),
        }
    }

    pub fn xml<T: DeserializeOwned>(&self) -> Result<T> {
        quick_xml::de::from_reader(&self.body[..]).map_err(unintelligible)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(unintelligible)
    }

    /// What the standard headers of an answer to HEAD say.
    pub fn stat(&self) -> Result<Stat> {
        Ok(Stat {
            size: self.needed_header(CONTENT_LENGTH)?.parse().map_err(unintelligible)?,
            etag: self.header(ETAG).unwrap_or_default().trim_matches('"').to_owned(),
            modified_ms: self.header(LAST_MODIFIED).map_or(0, http_date),
            content_type: self.header(CONTENT_TYPE).map(str::to_owned),
            class: None,
        })
    }
}
