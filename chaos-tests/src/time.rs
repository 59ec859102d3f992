//! A run's one clock, and waiting with a bound.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(150);

/// Monotonic time since the run began. Every client reads the same one, so it orders their operations.
#[derive(Clone, Copy)]
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now_us(self) -> u64 {
        self.0.elapsed().as_micros() as u64
    }

    pub fn now_s(self) -> f64 {
        self.0.elapsed().as_secs_f64()
    }
}

pub fn seconds(time_us: u64) -> f64 {
    time_us as f64 / 1e6
}

/// Whether a cheap condition comes true in time.
pub async fn within(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + timeout;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(POLL_INTERVAL).await;
    }
    true
}

/// Repeats an attempt until it succeeds, or returns its last error. None is cut short.
pub async fn eventually<T>(timeout: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
            result => return result.with_context(|| format!("still so after {timeout:?}")),
        }
    }
}
