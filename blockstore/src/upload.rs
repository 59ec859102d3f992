//! Storing a stream as one file, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{PutPayload, PutPayloadMut};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::backend::{Backend, ChunkedFile, File, Writing};
use crate::{Body, Error, Result};

/// For all of a process's uploads together, taken a block at a time as their bytes arrive.
const SHARED_BYTES: usize = 192 << 20;
/// When that is gone, an upload waits here for all that its chunk still needs. Otherwise uploads with half a
/// chunk each could wait for each other for ever.
const RESERVE_BYTES: usize = 64 << 20;
const BUDGET_WAIT: Duration = Duration::from_secs(20);
const CHUNKS_IN_FLIGHT: usize = 3;
/// Small blocks are reused by the allocator, where whole chunks would each be mapped afresh or hoarded.
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Buffers {
    shared: Arc<Semaphore>,
    reserve: Arc<Semaphore>,
}

/// What one chunk holds of the budget. Its first block is free, so a small upload never waits.
struct Room {
    bytes: usize,
    permits: Vec<OwnedSemaphorePermit>,
}

/// Cuts a body into chunks of one size.
pub struct Chunks {
    buffers: Buffers,
    body: Body,
    /// Read from the body, and not yet in a chunk.
    pending: Bytes,
    ended: bool,
    chunk_bytes: usize,
    block_bytes: usize,
}

impl Buffers {
    pub fn new() -> Self {
        Self { shared: Arc::new(Semaphore::new(SHARED_BYTES)), reserve: Arc::new(Semaphore::new(RESERVE_BYTES)) }
    }

    pub fn chunks(&self, body: Body, chunk_bytes: usize, expected_bytes: Option<u64>) -> Chunks {
        let block_bytes = expected_bytes.map_or(BLOCK_BYTES, |bytes| bytes.clamp(1, BLOCK_BYTES as u64) as usize);
        Chunks { buffers: self.clone(), body, pending: Bytes::new(), ended: false, chunk_bytes, block_bytes }
    }

    async fn grow(&self, room: &mut Room, chunk_bytes: usize) -> Result<()> {
        let permit = match self.shared.clone().try_acquire_many_owned(BLOCK_BYTES as u32) {
            Ok(permit) => permit,
            Err(_) => {
                let rest = self.reserve.clone().acquire_many_owned((chunk_bytes - room.bytes) as u32);
                tokio::time::timeout(BUDGET_WAIT, rest).await.ok().and_then(|rest| rest.ok()).ok_or(Error::Busy)?
            }
        };
        room.bytes += permit.num_permits();
        room.permits.push(permit);
        Ok(())
    }
}

impl Chunks {
    /// Afterwards, `ended` says whether this was the last, and the body has then been read without error.
    async fn next(&mut self) -> Result<(PutPayload, Room)> {
        let mut room = Room { bytes: BLOCK_BYTES, permits: Vec::new() };
        let mut chunk = PutPayloadMut::new().with_block_size(self.block_bytes);
        loop {
            if self.pending.is_empty() {
                let Some(bytes) = self.body.try_next().await.map_err(Error::Body)? else {
                    self.ended = true;
                    break;
                };
                self.pending = bytes;
            } else if chunk.content_length() == self.chunk_bytes {
                break;
            } else if chunk.content_length() == room.bytes {
                self.buffers.grow(&mut room, self.chunk_bytes).await?;
            } else {
                let take = self.pending.len().min(BLOCK_BYTES - chunk.content_length() % BLOCK_BYTES);
                chunk.extend_from_slice(&self.pending.split_to(take));
            }
        }
        Ok((chunk.freeze(), room))
    }
}

/// Returns false if the file had to be new, and is not.
pub async fn store(backend: &dyn Backend, path: &Path, writing: &Writing, mut chunks: Chunks) -> Result<bool> {
    let mut next = chunks.next().await?;
    if chunks.ended {
        return backend.put(path, next.0, writing).await;
    }
    // This saves sending the rest, and is all the check there is on a store that ignores conditions.
    if writing.only_new && exists(backend, path).await? {
        return Ok(false);
    }
    let mut upload = AbortOnDrop(Some(backend.begin(path, writing).await?));
    let mut sent = Sent::default();
    loop {
        if upload.get().is_sequential() {
            sent.wait_until(0).await?;
        }
        let (chunk, room) = next;
        let stored = upload.get().put(chunk, chunks.ended);
        sent.in_flight.push_back(AbortOnDropHandle::new(tokio::spawn(async move { (stored.await, room).0 })));
        if chunks.ended {
            break;
        }
        sent.wait_until(CHUNKS_IN_FLIGHT - 1).await?;
        next = chunks.next().await?;
    }
    sent.wait_until(0).await?;
    let created = upload.get().complete(sent.stored).await?;
    if created {
        upload.0 = None;
    }
    Ok(created)
}

pub async fn exists(backend: &dyn Backend, path: &Path) -> Result<bool> {
    match backend.stat(&File { path: path.clone(), fence: None }).await {
        Err(Error::NotFound(_)) => Ok(false),
        found => found.map(|_| true),
    }
}

/// The chunks that have been sent, in order.
#[derive(Default)]
struct Sent {
    stored: Vec<String>,
    in_flight: VecDeque<AbortOnDropHandle<Result<String>>>,
}

impl Sent {
    async fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.in_flight.len() > in_flight
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.stored.push(oldest.await.map_err(|error| Error::unavailable(&error))??);
        }
        Ok(())
    }
}

/// A client that disconnects drops the whole future, and S3 would keep the parts and charge for them.
struct AbortOnDrop(Option<Box<dyn ChunkedFile>>);

impl AbortOnDrop {
    fn get(&mut self) -> &mut dyn ChunkedFile {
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

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use futures::{FutureExt, StreamExt, stream};

    use super::*;

    const CHUNK: usize = 16 * BLOCK_BYTES;

    fn body(bytes: usize) -> Body {
        let pieces = stream::iter(vec![Bytes::from(vec![7; 1000]); bytes / 1000]);
        pieces.then(async |piece| (tokio::task::yield_now().await, Ok(piece)).1).boxed()
    }

    fn small_budget() -> Buffers {
        Buffers { shared: Arc::new(Semaphore::new(2 * CHUNK)), reserve: Arc::new(Semaphore::new(CHUNK)) }
    }

    #[tokio::test]
    async fn uploads_that_have_sent_little_hold_up_no_other() {
        let buffers = small_budget();
        let stalled = || stream::iter([Ok(Bytes::from("x"))]).chain(stream::pending()).boxed();
        let mut uploads: Vec<_> = (0..100).map(|_| buffers.chunks(stalled(), CHUNK, None)).collect();
        let mut waiting = Box::pin(futures::future::select_all(uploads.iter_mut().map(|chunks| chunks.next().boxed())));
        assert!((&mut waiting).now_or_never().is_none());
        let (chunk, _) = buffers.chunks(body(2 * CHUNK), CHUNK, None).next().await.unwrap();
        assert_eq!(chunk.content_length(), CHUNK);
    }

    #[tokio::test(start_paused = true)]
    async fn an_upload_that_gets_no_room_is_refused() {
        let buffers = small_budget();
        let _held = [&buffers.shared, &buffers.reserve].map(|it| it.try_acquire_many(it.available_permits() as u32));
        assert!(matches!(buffers.chunks(body(2 * CHUNK), CHUNK, None).next().await, Err(Error::Busy)));
    }

    #[tokio::test]
    async fn more_uploads_than_the_budget_holds_all_finish_within_it() {
        let buffers = small_budget();
        let uploads = (0..20).map(async |_| {
            let (mut chunks, mut bytes) = (buffers.chunks(body(2_500_000), CHUNK, None), 0);
            while !chunks.ended {
                let (chunk, room) = chunks.next().await.unwrap();
                let held: usize = room.permits.iter().map(OwnedSemaphorePermit::num_permits).sum();
                assert!(chunk.content_length() <= BLOCK_BYTES + held);
                bytes += chunk.content_length();
            }
            bytes
        });
        assert_eq!(join_all(uploads).await, [2_500_000; 20]);
        assert_eq!((buffers.shared.available_permits(), buffers.reserve.available_permits()), (2 * CHUNK, CHUNK));
    }
}
