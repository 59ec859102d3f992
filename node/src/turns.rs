//! A first-come queue for each branch, in the leader's memory.
//!
//! A turn only spares gateways from building trees that cannot land, and keeps any of them from starving.
//! Safety rests on the version check at `Land`, so a new leader can start with no queues.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use varve_proto::TURN_LEASE_MS;

const LEASE: Duration = Duration::from_millis(TURN_LEASE_MS);
/// One call waits this long at most. Calling again renews the lease.
const POLL: Duration = Duration::from_millis(TURN_LEASE_MS / 6);
const WAITERS_ON_A_BRANCH: usize = 4096;
const BRANCHES: usize = 16_384;

type BranchKey = (u64, String);

struct Waiter {
    ticket: u64,
    expires: Instant,
    first: Arc<Notify>,
}

#[derive(Default)]
pub struct Turns(Mutex<HashMap<BranchKey, VecDeque<Waiter>>>);

impl Turns {
    /// Whether it is the ticket's turn, now or after a short wait. `None` if the queue is full.
    pub async fn wait(&self, branch: BranchKey, ticket: u64) -> Option<bool> {
        let Some(first) = self.join(branch, ticket)? else { return Some(true) };
        Some(tokio::time::timeout(POLL, first.notified()).await.is_ok())
    }

    /// Returns what to wait on, unless the ticket is first.
    fn join(&self, branch: BranchKey, ticket: u64) -> Option<Option<Arc<Notify>>> {
        let (mut queues, now) = (self.0.lock(), Instant::now());
        if queues.len() >= BRANCHES && !queues.contains_key(&branch) {
            queues.retain(|_, queue| queue.iter().any(|waiter| waiter.expires > now));
            if queues.len() >= BRANCHES {
                return None;
            }
        }
        let queue = queues.entry(branch).or_default();
        remove(queue, |waiter| waiter.expires <= now);
        let place = queue.iter().position(|waiter| waiter.ticket == ticket).unwrap_or(queue.len());
        if place >= WAITERS_ON_A_BRANCH {
            return None;
        } else if place == queue.len() {
            queue.push_back(Waiter { ticket, expires: now, first: Arc::default() });
        }
        queue[place].expires = now + LEASE;
        Some((place > 0).then(|| queue[place].first.clone()))
    }

    pub fn release(&self, branch: &BranchKey, ticket: u64) {
        let mut queues = self.0.lock();
        if let Some(queue) = queues.get_mut(branch) {
            remove(queue, |waiter| waiter.ticket == ticket);
            if queue.is_empty() {
                queues.remove(branch);
            }
        }
    }
}

fn remove(queue: &mut VecDeque<Waiter>, gone: impl Fn(&Waiter) -> bool) {
    queue.retain(|waiter| !gone(waiter));
    if let Some(waiter) = queue.front() {
        waiter.first.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branch(name: &str) -> BranchKey {
        (1, name.to_owned())
    }

    #[tokio::test(start_paused = true)]
    async fn turns_go_in_order_of_arrival() {
        let turns = Turns::default();
        assert_eq!(turns.wait(branch("main"), 1).await, Some(true));
        assert_eq!(turns.wait(branch("other"), 9).await, Some(true));
        assert_eq!(turns.wait(branch("main"), 3).await, Some(false));
        let release = async { turns.release(&branch("main"), 1) };
        let (second, third, ()) = tokio::join!(turns.wait(branch("main"), 2), turns.wait(branch("main"), 3), release);
        assert_eq!((second, third), (Some(false), Some(true)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_keeps_its_turn_only_while_it_renews() {
        let turns = Turns::default();
        for _ in 0..20 {
            assert_eq!(turns.wait(branch("main"), 1).await, Some(true));
            assert_eq!(turns.wait(branch("main"), 2).await, Some(false));
        }
        tokio::time::sleep(LEASE - POLL).await;
        assert_eq!(turns.wait(branch("main"), 2).await, Some(true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_refuses() {
        let turns = Turns::default();
        (0..WAITERS_ON_A_BRANCH as u64).for_each(|ticket| assert!(turns.join(branch("main"), ticket).is_some()));
        assert_eq!(turns.wait(branch("main"), u64::MAX).await, None);
    }
}
