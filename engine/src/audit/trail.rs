use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use varve_model::now_ms;
use varve_proto::AuditEvent;

use super::Batches;
use crate::{Engine, Result};

/// The audit records of one request. They are logged once: with the change that the request makes, or else when the
/// last work for it has ended, which may be after its client has gone.
pub struct Trail {
    batches: Arc<Batches>,
    event: Mutex<AuditEvent>,
    settled: AtomicBool,
    /// A change has been sent to the nodes.
    sent: AtomicBool,
    has_room: AtomicBool,
}

impl Trail {
    pub fn event(&self) -> MutexGuard<'_, AuditEvent> {
        self.event.lock()
    }

    /// Whether its records are in the log, or are not to be.
    pub(crate) fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Relaxed)
    }

    pub fn settle(&self) {
        self.settled.store(true, Ordering::Relaxed);
    }

    pub(crate) fn note_sent(&self) {
        self.sent.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_sent(&self) -> bool {
        self.sent.load(Ordering::Relaxed)
    }

    /// What cannot be recorded must not be done. Room is given once, so no request is refused halfway.
    pub async fn require_room(&self) -> Result<()> {
        if !self.has_room.load(Ordering::Relaxed) {
            self.batches.room().await?;
            self.has_room.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The event as it is to be recorded if a command succeeds.
    pub(crate) fn for_change(&self) -> AuditEvent {
        AuditEvent { error: String::new(), ..self.event().clone() }
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        if !*self.settled.get_mut() && !self.event.get_mut().steps.is_empty() {
            match self.has_room.get_mut() {
                true => self.batches.add(self.event.get_mut()),
                false => self.batches.add_refusal(self.event.get_mut()),
            }
        }
    }
}

impl Engine {
    pub fn trail(&self, event: AuditEvent) -> Trail {
        let event = Mutex::new(AuditEvent { time_ms: now_ms(), ..event });
        Trail {
            batches: self.audit_batches.clone(),
            event,
            settled: AtomicBool::new(false),
            sent: AtomicBool::new(false),
            has_room: AtomicBool::new(false),
        }
    }
}
