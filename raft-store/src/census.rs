//! Counting what the state holds, for metrics. It reads every branch.

use std::io;

use varve_proto::{Branch, Queue};

use crate::records::{Records, decode};
use crate::{State, keys};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Census {
    pub repositories: u64,
    pub branches: u64,
    /// Writes and deletes that are neither committed nor compacted. A path counts once for each.
    pub staged_changes: u64,
    /// Those that no gateway has claimed.
    pub due_jobs: u64,
    /// How long the first of them has been due.
    pub job_delay_ms: u64,
}

impl State {
    /// This blocks on the disk.
    pub fn census(&self) -> io::Result<Census> {
        let (mut census, uptime_ms) = (Census::default(), self.uptime_ms());
        self.read(|view| {
            for repository in view.scan(keys::repository_names().all()) {
                census.repositories += 1;
                for branch in view.scan(keys::branches(decode(&repository?.1)?).all()) {
                    let Branch { sealed, open, .. } = decode(&branch?.1)?;
                    census.branches += 1;
                    census.staged_changes += sealed.iter().chain(&open).map(|layer| layer.writes).sum::<u64>();
                }
            }
            for schedule in Queue::ALL.map(keys::schedule) {
                for job in view.scan(schedule.key("")..schedule.key(uptime_ms.to_be_bytes())) {
                    let due_ms =
                        schedule.suffix(&job?.0).first_chunk().map_or(uptime_ms, |due| u64::from_be_bytes(*due));
                    census.due_jobs += 1;
                    census.job_delay_ms = census.job_delay_ms.max(uptime_ms - due_ms);
                }
            }
            Ok(census)
        })
    }
}
