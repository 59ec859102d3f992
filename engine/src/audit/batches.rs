//! Records that wait in a gateway's memory, and are lost if it dies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use varve_proto::change_audit::{Append, Kind as Change};
use varve_proto::{AuditChunk, AuditEvent, AuditSpan};

use crate::engine::aside;
use crate::{Engine, Error, Result};

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 2 << 20;
/// Above this, requests are refused. Those in flight, and refusals, may add as much again.
const WAITING_BYTES: usize = 32 << 20;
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
    /// Holds the batch that is on its way, until the nodes have confirmed it.
    sending: tokio::sync::Mutex<Option<(Append, usize)>>,
}

impl Batches {
    pub fn waiting_bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting_bytes() > WAITING_BYTES
    }

    pub(super) fn add(&self, event: &AuditEvent) {
        if self.waiting_bytes() > 2 * WAITING_BYTES {
            self.lost.fetch_add(event.steps.len(), Ordering::Relaxed);
            return;
        }
        let mut waiting = self.waiting.lock();
        if waiting.back().is_none_or(|batch| batch.events.len() >= BATCH_BYTES) {
            waiting.push_back(Batch { id: rand::random(), span: AuditSpan::default(), events: Vec::new() });
        }
        let Some(batch) = waiting.back_mut() else { return };
        let before = batch.events.len();
        prost::encoding::message::encode(EVENTS_FIELD, event, &mut batch.events);
        batch.span.extend(&AuditSpan::of(std::slice::from_ref(event)));
        self.bytes.fetch_add(batch.events.len() - before, Ordering::Relaxed);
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
                batches.bytes.fetch_sub(bytes, Ordering::Relaxed);
            }
            Ok(())
        });
        flush.await.map_err(|error| Error::Internal(error.to_string()))?
    }

    pub(crate) async fn keep_flushing_audit(self: Arc<Self>) {
        loop {
            let next = tokio::time::Instant::now() + FLUSH_INTERVAL;
            // The record cache's poll reports nodes that do not answer.
            let _ = self.flush_audit().await;
            if let lost @ 1.. = self.audit_batches.lost.swap(0, Ordering::Relaxed) {
                tracing::error!("{lost} audit records are lost: too many were waiting for the nodes");
            }
            tokio::time::sleep_until(next).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_full_at_its_limit_and_never_holds_much_over_twice_that() {
        let (batches, event) = (Batches::default(), AuditEvent { detail: "x".repeat(1 << 20), ..Default::default() });
        let added = (0..100).take_while(|_| !batches.is_full()).map(|_| batches.add(&event)).count();
        assert_eq!(added, WAITING_BYTES >> 20);
        (0..100).for_each(|_| batches.add(&event));
        assert_eq!(batches.waiting_bytes() >> 20, 2 * added);
    }
}
