use std::collections::BTreeMap;
use std::future::ready;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use md5::{Digest, Md5};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use tokio::sync::SemaphorePermit;
use varve_engine::PART_NUMBERS;
use varve_model::Attributes;

use super::job::{PART_BYTES, Stamp, Transfer, require_unchanged};
use super::source::Item;
use crate::remote::{self, Place, Record};

/// A request that is slower than this, beyond `--timeout`, is taken to have stalled.
const SLOWEST_BYTES_A_SECOND: u64 = 8 << 10;
/// A stream's length is not known, so its parts double in size after each run of this many.
const PARTS_OF_ONE_SIZE: u32 = 1000;

type Reader = Arc<Mutex<Box<dyn Read + Send>>>;

struct Piece<'a> {
    bytes: Bytes,
    md5: [u8; 16],
    is_last: bool,
    _slot: SemaphorePermit<'a>,
}

impl Piece<'_> {
    /// The server refuses bytes that do not match.
    fn sent_by(&self, request: RequestBuilder, patience: Duration) -> RequestBuilder {
        let timeout = patience + Duration::from_secs(self.bytes.len() as u64 / SLOWEST_BYTES_A_SECOND);
        request.header("content-md5", BASE64_STANDARD.encode(self.md5)).timeout(timeout).body(self.bytes.clone())
    }
}

/// The API would take a body of such a type for a form.
fn is_multipart(content_type: &str) -> bool {
    content_type.to_ascii_lowercase().starts_with("multipart/")
}

/// Whether the request that writes an object can carry them all. Headers would change the case of a key, and cannot hold
/// all text.
fn fit_a_put(attributes: &Attributes) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_.".contains(&byte);
    let fits = |(key, value): (&String, &String)| {
        !key.is_empty() && key.bytes().all(is_plain) && value.trim() == value && !value.contains(char::is_control)
    };
    attributes.metadata.iter().all(fits) && attributes.headers.is_empty() && !is_multipart(&attributes.content_type)
}

pub async fn set_attributes(
    to: &Place,
    Attributes { content_type, headers, metadata }: &Attributes,
) -> anyhow::Result<()> {
    let route = to.repository.route(&["branches", &to.reference, "objects", "stat", "user_metadata"]);
    let request = to.repository.server.request(Method::PUT, &route, &[("path", &to.path)]);
    let body = serde_json::json!({ "set": metadata, "content_type": content_type, "headers": headers });
    to.repository.server.call(remote::with_json(request, &body)?).await
}

impl Transfer {
    /// Writes a whole object. `with_body` is called again for each try.
    pub async fn put<F: Future<Output = anyhow::Result<RequestBuilder>>>(
        &self,
        to: &Place,
        attributes: &Attributes,
        with_body: impl Fn(RequestBuilder) -> F,
    ) -> anyhow::Result<Record> {
        let (server, route) = (&to.repository.server, to.repository.route(&["branches", &to.reference, "objects"]));
        let all_fit = fit_a_put(attributes);
        let attempt = || async {
            let mut request = self.guarded(server.slow(Method::POST, &route, &[("path", &to.path)]));
            request = request
                .header(CONTENT_TYPE, if all_fit { &attributes.content_type } else { "application/octet-stream" });
            for (key, value) in attributes.metadata.iter().filter(|_| all_fit) {
                request = request.header(format!("x-lakefs-meta-{key}"), value.as_bytes());
            }
            server.parse(&remote::send(with_body(request).await?).await?.bytes().await?)
        };
        let stored = server.patiently(attempt).await?;
        if !all_fit {
            set_attributes(to, attributes).await?;
        }
        Ok(stored)
    }

    /// `left` is how much there is still to read, if that is known.
    async fn piece(&self, reader: &Reader, most: u64, left: Option<u64>) -> anyhow::Result<Piece<'_>> {
        let (_slot, reader) = (self.slot(most).await?, reader.clone());
        let read = move || {
            let mut bytes = Vec::with_capacity(left.unwrap_or(most).min(most) as usize);
            reader.lock().ok().context("a read has failed")?.by_ref().take(most).read_to_end(&mut bytes)?;
            anyhow::Ok((Md5::digest(&bytes).into(), bytes))
        };
        let (md5, bytes) = tokio::task::spawn_blocking(read).await??;
        let is_last = (bytes.len() as u64) < most || left == Some(most);
        Ok(Piece { bytes: bytes.into(), md5, is_last, _slot })
    }

    /// Returns its size.
    pub async fn upload(&self, item: &Item, to: &Place, stamp: Option<Stamp>) -> anyhow::Result<u64> {
        let (reader, path): (Box<dyn Read + Send>, _) = match item {
            Item::File(path, _) | Item::Stream(Some(path)) => (Box::new(std::fs::File::open(path)?), Some(path)),
            _ => (Box::new(std::io::stdin()), None),
        };
        let (reader, size, server) = (Arc::new(Mutex::new(reader)), stamp.map(|(size, _)| size), &to.repository.server);
        let is_steady = || path.map_or(Ok(()), |path| require_unchanged(path, stamp));
        let part_bytes = |number: u32| match size {
            Some(size) => size.div_ceil(PART_NUMBERS.into()).next_multiple_of(PART_BYTES).max(PART_BYTES),
            None => PART_BYTES << ((number - 1) / PARTS_OF_ONE_SIZE),
        };
        let guessed = || mime_guess::from_path(&to.path).first_or_octet_stream().to_string();
        let attributes =
            Attributes::new(Some(&self.content_type.clone().unwrap_or_else(guessed)), self.metadata.clone());
        attributes.check()?;

        let first = self.piece(&reader, part_bytes(1), size).await?;
        if first.is_last {
            is_steady()?;
            let stored =
                self.put(to, &attributes, |request| ready(Ok(first.sent_by(request, server.patience)))).await?;
            ensure!(stored.text("checksum") == hex::encode(first.md5), "what was stored does not match its checksum");
            self.tally.advance(first.bytes.len() as u64);
            return Ok(first.bytes.len() as u64);
        }

        let upload = self.open_uploads.open(to).await?;
        let pieces = async_stream::try_stream! {
            let (mut piece, mut read) = (first, 0);
            for number in 1.. {
                let is_last = piece.is_last;
                read += piece.bytes.len() as u64;
                if !piece.bytes.is_empty() {
                    yield (number, piece);
                }
                if is_last {
                    break;
                }
                piece = self.piece(&reader, part_bytes(number + 1), size.map(|size| size.saturating_sub(read))).await?;
            }
        };
        let upload = &upload;
        let sent = pieces.map(|piece: anyhow::Result<_>| async move {
            let (number, piece): (u32, Piece<'_>) = piece?;
            server.bytes(piece.sent_by(upload.part(Method::POST, number, &[]), server.patience)).await?;
            self.tally.advance(piece.bytes.len() as u64);
            anyhow::Ok((number, (hex::encode(piece.md5), piece.bytes.len() as u64)))
        });
        let parts: BTreeMap<_, _> = sent.buffer_unordered(self.parallel).boxed().try_collect().await?;
        is_steady()?;
        let etags = Vec::from_iter(parts.values().map(|(etag, _)| etag.clone()));
        upload.complete(self, &etags, &attributes).await?;
        Ok(parts.values().map(|(_, bytes)| bytes).sum())
    }
}
