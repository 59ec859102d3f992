//! Records that wait in a gateway's memory, and are lost if it dies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use varve_proto::change_audit::{Append, Kind as Change};
use varve_proto::{AuditChunk, AuditEvent, AuditSpan};

use crate::engine::aside;
use crate::{Engine, Error, Result};

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 2 << 20;
/// Above this, requests wait for room. Those that were under way add theirs all the same.
const WAITING_BYTES: usize = 32 << 20;
const ROOM_WAIT: Duration = Duration::from_secs(3);
/// That of `AuditEvents.events`, so that the events of a batch need never be held apart.
const EVENTS_FIELD: u32 = 1;

struct Batch {
    id: u64,
    span: AuditSpan,
    events: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Batches {
    waiting: Mutex<VecDeque<Batch>>,
    bytes: AtomicUsize,
    lost: AtomicUsize,
    filled: Notify,
    drained: Notify,
    /// Holds the batch that is on its way, until the nodes have confirmed it.
    sending: tokio::sync::Mutex<Option<(Append, usize)>>,
}

impl Batches {
    pub fn waiting_bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    fn is_full(&self) -> bool {
        self.waiting_bytes() > WAITING_BYTES
    }

    pub(super) async fn room(&self) -> Result<()> {
        if !self.is_full() {
            return Ok(());
        }
        let room = async {
            loop {
                let drained = self.drained.notified();
                if !self.is_full() {
                    break;
                }
                drained.await;
            }
        };
        // Boxed, or its timer would be part of every request's future.
        Box::pin(timeout(ROOM_WAIT, room)).await.map_err(|_| Error::Overloaded)
    }

    /// For a request that was refused before it was given room, of which there may be any number.
    pub(super) fn add_refusal(&self, event: &AuditEvent) {
        match self.waiting_bytes() > 2 * WAITING_BYTES {
            true => _ = self.lost.fetch_add(event.steps.len(), Ordering::Relaxed),
            false => self.add(event),
        }
    }

    pub(super) fn add(&self, event: &AuditEvent) {
        let mut waiting = self.waiting.lock();
        if waiting.back().is_none_or(|batch| batch.events.len() >= BATCH_BYTES) {
            waiting.push_back(Batch { id: rand::random(), span: AuditSpan::default(), events: Vec::new() });
        }
        let Some(batch) = waiting.back_mut() else { return };
        let before = batch.events.len();
        prost::encoding::message::encode(EVENTS_FIELD, event, &mut batch.events);
        batch.span.extend(&AuditSpan::of(std::slice::from_ref(event)));
        self.bytes.fetch_add(batch.events.len() - before, Ordering::Relaxed);
        if batch.events.len() >= BATCH_BYTES {
            self.filled.notify_one();
        }
    }

    fn confirm(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Ordering::Relaxed);
        self.drained.notify_waiters();
    }
}

fn compress(Batch { id, span, events }: Batch) -> Result<(Append, usize)> {
    let compressed = zstd::bulk::compress(&events, 1).map_err(|error| Error::Internal(error.to_string()))?;
    let chunk = AuditChunk { span: Some(span), events: compressed, compressed: true };
    Ok((Append { id, chunk: Some(chunk) }, events.len()))
}

impl Engine {
    /// Gives the nodes every record that was waiting at the call. It goes on if its caller does not.
    pub(crate) async fn flush_audit(self: &Arc<Self>) -> Result<()> {
        let engine = self.clone();
        let flush = tokio::spawn(async move {
            let batches = &engine.audit_batches;
            let mut sending = batches.sending.lock().await;
            let count = batches.waiting.lock().len() + usize::from(sending.is_some());
            for _ in 0..count {
                if sending.is_none() {
                    let Some(batch) = batches.waiting.lock().pop_front() else { break };
                    *sending = Some(aside(|| compress(batch)).await?);
                }
                let Some((append, bytes)) = sending.clone() else { break };
                engine.change_audit(Change::Append(append)).await?;
                *sending = None;
                batches.confirm(bytes);
            }
            Ok(())
        });
        flush.await.map_err(|error| Error::Internal(error.to_string()))?
    }

    pub(crate) async fn keep_flushing_audit(self: Arc<Self>) {
        loop {
            let next = Instant::now() + FLUSH_INTERVAL;
            // The record cache's poll reports nodes that do not answer.
            let _ = self.flush_audit().await;
            if let lost @ 1.. = self.audit_batches.lost.swap(0, Ordering::Relaxed) {
                tracing::error!("{lost} audit records are lost: too many were waiting for the nodes");
            }
            let _ = timeout_at(next, self.audit_batches.filled.notified()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn mebibyte() -> AuditEvent {
        AuditEvent { detail: "x".repeat(1 << 20), ..Default::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn at_its_limit_a_request_waits_for_room_and_is_refused_if_none_comes() {
        let (batches, event) = (Batches::default(), mebibyte());
        let has_room = |_: &usize| batches.room().now_or_never().is_some();
        assert_eq!((0..100).take_while(has_room).map(|_| batches.add(&event)).count(), WAITING_BYTES >> 20);
        assert!(matches!(batches.room().await, Err(Error::Overloaded)));

        let (room, ()) = tokio::join!(batches.room(), async {
            tokio::time::sleep(ROOM_WAIT / 2).await;
            batches.confirm(BATCH_BYTES);
        });
        room.unwrap();
    }

    #[test]
    fn only_refusals_are_ever_dropped() {
        let (batches, event) = (Batches::default(), mebibyte());
        (0..100).for_each(|_| batches.add_refusal(&event));
        assert_eq!(batches.waiting_bytes() >> 20, 64);
        batches.add(&event);
        assert_eq!(batches.waiting_bytes() >> 20, 65);
    }
}
