use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::ensure;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::{IF_MATCH, RANGE};
use reqwest::{Response, StatusCode};

use super::digest;
use super::folder::Folder;
use super::job::{PART_BYTES, Transfer};
use crate::exit::Exit;
use crate::remote::{self, Object, Place};

const DAMAGED: &str = "what arrived does not match the object's checksum";

/// Some of the bytes of exactly that version of the object.
pub async fn get(place: &Place, object: &Object, range: Range<u64>) -> anyhow::Result<Response> {
    let mut request = place.repository.read(&place.reference, &place.path).header(IF_MATCH, &object.checksum);
    if range != (0..object.size_bytes) {
        request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
    }
    let replaced =
        || Exit::Conflict.error("it was replaced while it was being read", "run this again, or read at a commit");
    let response =
        remote::unless(StatusCode::PRECONDITION_FAILED, remote::send(request).await)?.ok_or_else(replaced)?;
    ensure!(
        response.content_length().is_none_or(|bytes| bytes == range.end - range.start),
        "its size is not as listed"
    );
    Ok(response)
}

async fn piece(place: &Place, object: &Object, range: Range<u64>) -> anyhow::Result<Bytes> {
    let attempt = || async { Ok(get(place, object, range.clone()).await?.bytes().await?) };
    let bytes = place.repository.server.patiently(attempt).await?;
    ensure!(bytes.len() as u64 == range.end - range.start, "its size is not as listed");
    Ok(bytes)
}

/// An empty object has one too, since reading it must be allowed.
fn pieces(size: u64) -> impl Iterator<Item = Range<u64>> + use<> {
    (0..size.max(1)).step_by(PART_BYTES as usize).map(move |start| start..size.min(start + PART_BYTES))
}

/// Hands over the bytes in order, and then fails if they were not the object's.
pub async fn read_through(
    place: &Place,
    object: &Object,
    mut write: impl FnMut(&Bytes) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (hashed, mut to_hash) = tokio::sync::mpsc::channel(1);
    let read = async move {
        for range in pieces(object.size_bytes) {
            let bytes = piece(place, object, range).await?;
            write(&bytes)?;
            hashed.send(Ok(bytes)).await?;
        }
        anyhow::Ok(())
    };
    let check = async { Ok(object.has_content(stream::poll_fn(move |it| to_hash.poll_recv(it)).boxed()).await?) };
    let ((), is_intact) = futures::try_join!(read, check)?;
    ensure!(is_intact || object.md5_parts.is_none(), DAMAGED);
    Ok(())
}

impl Transfer {
    async fn fill(&self, file: &File, place: &Place, object: &Object, range: Range<u64>) -> anyhow::Result<()> {
        let _slot = self.slot(PART_BYTES).await?;
        let (start, bytes, file) = (range.start, piece(place, object, range).await?, file.try_clone()?);
        self.tally.advance(bytes.len() as u64);
        Ok(tokio::task::spawn_blocking(move || file.write_all_at(&bytes, start)).await??)
    }

    pub async fn download(&self, place: &Place, object: &Object, folder: &Folder, key: &str) -> anyhow::Result<()> {
        if object.size_bytes == 0 && (key.is_empty() || key.ends_with('/')) {
            return folder.keep_folder(key);
        }
        let draft = folder.draft(key)?;
        let fill = |range| self.fill(&draft.file, place, object, range);
        stream::iter(pieces(object.size_bytes)).map(Ok).try_for_each_concurrent(self.parallel, fill).await?;
        if !digest::matches(draft.file.try_clone()?, object).await? {
            ensure!(object.md5_parts.is_none(), DAMAGED);
            self.tally.note_unverified();
        }
        if let Some(time) = UNIX_EPOCH.checked_add(Duration::from_secs(object.mtime.max(0) as u64)) {
            draft.file.set_modified(time)?;
        }
        Ok(draft.finish(!self.manner.keeps_existing)?)
    }
}
