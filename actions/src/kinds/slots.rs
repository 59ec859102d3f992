//! How many scripts run at once.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use varve_engine::RunOrder;
use varve_model::limits::HOOK_DEPTH;

use super::{Failure, Result};
use crate::run::is_post;

pub struct Slots {
    /// A script that sets off another waits for it, so each depth has its own.
    by_depth: Vec<Semaphore>,
    /// Post-hooks leave half to those that a client is waiting for.
    post_hooks: Semaphore,
}

impl Slots {
    pub fn new(processes: usize) -> Self {
        let at = |depth| Semaphore::new(if depth == 0 { processes } else { processes.div_ceil(4) });
        Self { by_depth: (0..HOOK_DEPTH).map(at).collect(), post_hooks: Semaphore::new(processes.div_ceil(2)) }
    }

    /// A post-hook waits for as long as it takes.
    pub(super) async fn take(&self, order: &RunOrder, patience: Duration) -> Result<Vec<SemaphorePermit<'_>>> {
        let depth = order.trigger.as_ref().map_or(0, |trigger| trigger.depth as usize);
        let pool = self.by_depth.get(depth).ok_or("hooks are nested too deep")?;
        let taken = if is_post(order) {
            [self.post_hooks.acquire().await, pool.acquire().await].into_iter().collect()
        } else {
            let busy = |_| Failure::Outage("all of --hook-processes are busy");
            tokio::time::timeout(patience, pool.acquire()).await.map_err(busy)?.map(|permit| vec![permit])
        };
        taken.map_err(|_| Failure::Outage("the gateway is stopping"))
    }
}
