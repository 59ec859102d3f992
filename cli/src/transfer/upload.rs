use std::collections::BTreeMap;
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

/// Headers would change the case of a key, and cannot hold all text.
fn fits_in_headers(metadata: &BTreeMap<String, String>) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_.".contains(&byte);
    metadata.iter().all(|(key, value)| {
        !key.is_empty() && key.bytes().all(is_plain) && value.trim() == value && !value.contains(char::is_control)
    })
}

impl Transfer {
    /// Writes a whole object, once it is given a body.
    pub fn put(&self, to: &Place, content_type: &str, metadata: &BTreeMap<String, String>) -> RequestBuilder {
        let route = to.repository.route(&["branches", &to.reference, "objects"]);
        let request = self.guarded(to.repository.server.slow(Method::POST, &route, &[("path", &to.path)]));
        let with = |request: RequestBuilder, (key, value): (_, &String)| {
            request.header(format!("x-lakefs-meta-{key}"), value.as_bytes())
        };
        metadata.iter().filter(|_| fits_in_headers(metadata)).fold(request, with).header(CONTENT_TYPE, content_type)
    }

    /// For what [`Self::put`] had to leave out.
    pub async fn complete_metadata(&self, to: &Place, metadata: &BTreeMap<String, String>) -> anyhow::Result<()> {
        if fits_in_headers(metadata) {
            return Ok(());
        }
        let route = to.repository.route(&["branches", &to.reference, "objects", "stat", "user_metadata"]);
        let request = to.repository.server.request(Method::PUT, &route, &[("path", &to.path)]);
        to.repository.server.call(remote::with_json(request, &serde_json::json!({ "set": metadata }))?).await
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
        let content_type = self.content_type.clone().unwrap_or_else(guessed);

        let first = self.piece(&reader, part_bytes(1), size).await?;
        // The API would take a body of that type for a form.
        if first.is_last && !content_type.to_ascii_lowercase().starts_with("multipart/") {
            is_steady()?;
            let put = first.sent_by(self.put(to, &content_type, &self.metadata), server.patience);
            let stored: Record = server.call(put).await?;
            ensure!(stored.text("checksum") == hex::encode(first.md5), "what was stored does not match its checksum");
            self.tally.advance(first.bytes.len() as u64);
            return self.complete_metadata(to, &self.metadata).await.map(|()| first.bytes.len() as u64);
        }

        let upload = self.open_uploads.open(to).await?;
        let pieces = async_stream::try_stream! {
            let (mut piece, mut read) = (first, 0);
            for number in 1.. {
                let is_last = piece.is_last;
                read += piece.bytes.len() as u64;
                if number == 1 || !piece.bytes.is_empty() {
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
        upload.complete(self, &etags, &content_type, &self.metadata).await?;
        Ok(parts.values().map(|(_, bytes)| bytes).sum())
    }
}
