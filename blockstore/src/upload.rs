//! Storing a stream as one file, in bounded memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutPayloadMut};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::{Body, Error, Result};

/// For all of a process's uploads together.
const BUDGET_BYTES: usize = 256 << 20;
const BUDGET_WAIT: Duration = Duration::from_secs(20);
const CHUNKS_IN_FLIGHT: usize = 3;
/// Small blocks are reused by the allocator, where whole chunks would each be mapped afresh or hoarded.
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Buffers(Arc<Semaphore>);

/// Cuts a body into chunks of one size.
pub struct Chunks {
    buffers: Buffers,
    body: Body,
    /// Read from the body, and not yet in a chunk.
    pending: Bytes,
    ended: bool,
    chunk_bytes: usize,
    expected_bytes: Option<u64>,
}

impl Buffers {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }

    pub fn chunks(&self, body: Body, chunk_bytes: usize, expected_bytes: Option<u64>) -> Chunks {
        let body = body.fuse().boxed();
        Chunks { buffers: self.clone(), body, pending: Bytes::new(), ended: false, chunk_bytes, expected_bytes }
    }
}

impl Chunks {
    /// Afterwards, `ended` says whether this was the last, and the body has then been read without error.
    async fn next(&mut self) -> Result<(PutPayload, OwnedSemaphorePermit)> {
        // A whole chunk's room is taken at once, so two uploads can never each wait for the other's.
        let room = self.expected_bytes.map_or(self.chunk_bytes, |bytes| bytes.min(self.chunk_bytes as u64) as usize);
        let permit = tokio::time::timeout(BUDGET_WAIT, self.buffers.0.clone().acquire_many_owned(room as u32)).await;
        let permit = permit.ok().and_then(std::result::Result::ok).ok_or(Error::Busy)?;
        let mut chunk = PutPayloadMut::new().with_block_size(room.clamp(1, BLOCK_BYTES));
        loop {
            let take = self.pending.len().min(self.chunk_bytes - chunk.content_length());
            self.pending[..take].chunks(BLOCK_BYTES).for_each(|block| chunk.extend_from_slice(block));
            self.pending.advance(take);
            if !self.pending.is_empty() {
                break;
            }
            match self.body.try_next().await.map_err(Error::Body)? {
                Some(bytes) => self.pending = bytes,
                None => {
                    self.ended = true;
                    break;
                }
            }
        }
        Ok((chunk.freeze(), permit))
    }
}

pub async fn store(objects: &dyn ObjectStore, path: &Path, mut chunks: Chunks) -> Result<()> {
    let first = chunks.next().await?;
    if chunks.ended {
        objects.put(path, first.0).await?;
        return Ok(());
    }
    let mut upload = AbortOnDrop(Some(objects.put_multipart(path).await?));
    let mut in_flight = JoinSet::new();
    let mut next = Some(first);
    while let Some((chunk, permit)) = next.take() {
        let part = upload.get().put_part(chunk);
        in_flight.spawn(async move { (part.await, permit).0 });
        let keep = if chunks.ended { 0 } else { CHUNKS_IN_FLIGHT - 1 };
        while in_flight.len() > keep
            && let Some(stored) = in_flight.join_next().await
        {
            stored.map_err(|error| Error::unavailable(&error))??;
        }
        if !chunks.ended {
            next = Some(chunks.next().await?);
        }
    }
    upload.get().complete().await?;
    upload.0 = None;
    Ok(())
}

/// A client that disconnects drops the whole future, and S3 would keep the parts and charge for them.
struct AbortOnDrop(Option<Box<dyn MultipartUpload>>);

impl AbortOnDrop {
    fn get(&mut self) -> &mut dyn MultipartUpload {
        self.0.as_deref_mut().expect("the upload is taken only when it is complete")
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let (Some(mut upload), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}
