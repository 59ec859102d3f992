use std::time::Instant;

use parking_lot::Mutex;

/// This node's estimate of how long the cluster has been running: the highest uptime that it has applied, moved
/// on by its own monotonic clock. So a new leader goes on from where the last one was.
pub struct Uptime(Mutex<(u64, Instant)>);

impl Uptime {
    pub fn starting_at(uptime_ms: u64) -> Self {
        Self(Mutex::new((uptime_ms, Instant::now())))
    }

    pub fn now_ms(&self) -> u64 {
        let (base_ms, since) = *self.0.lock();
        base_ms.saturating_add(since.elapsed().as_millis() as u64)
    }

    pub fn observe(&self, applied_ms: u64) {
        if applied_ms > self.now_ms() {
            *self.0.lock() = (applied_ms, Instant::now());
        }
    }
}
