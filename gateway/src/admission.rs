//! Load shedding: a gateway works on a bounded number of requests, and the others wait in order of arrival.
//!
//! A burst only waits. But once requests have been leaving the queue late for a whole second, more are arriving than
//! can be served, and from then on one that has waited too long is refused. Those that are served stay quick, no work
//! is done for clients that have given up, and nothing is left to work off when the load falls.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

/// A request that has waited for longer is late.
const LATE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(1);
/// A request that takes longer is waiting for something else: its client, its branch, or an election. It goes on
/// without its slot.
const SLOW: Duration = Duration::from_millis(500);
/// For when every request is slow, as during an outage. It is longer than an election.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Twice as many as can be waiting. The others have gone away.
const PLACES: usize = 2 * crate::router::REQUESTS_IN_FLIGHT;

pub struct Admission(Mutex<Queue>);

struct Queue {
    free: usize,
    /// When each arrived, and where to say whether it may go on.
    waiting: VecDeque<(Instant, oneshot::Sender<bool>)>,
    late_since: Option<Instant>,
    last_refusal: Option<Instant>,
}

impl Queue {
    /// Passes a slot on. Only one whose request has finished says anything about how fast the queue moves.
    fn release(&mut self, has_finished: bool) {
        while let Some((arrived, verdict)) = self.waiting.pop_front() {
            let now = Instant::now();
            self.late_since = self.late_since.or(has_finished.then_some(now)).filter(|_| now - arrived > LATE);
            let is_shedding = self.last_refusal.is_some_and(|at| now - at < PATIENCE);
            if has_finished && self.late_since.is_some_and(|since| is_shedding || now - since >= PATIENCE) {
                self.last_refusal = Some(now);
                let _ = verdict.send(false);
            } else if verdict.send(true).is_ok() {
                return;
            }
        }
        self.late_since = None;
        self.free += 1;
    }
}

/// A slot, or a place in the queue for one.
struct Ticket<'a> {
    admission: &'a Admission,
    verdict: Option<oneshot::Receiver<bool>>,
    has_slot: bool,
    has_finished: bool,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        // Its client may have gone just as it was given a slot.
        let was_given =
            self.verdict.as_mut().is_some_and(|verdict| (verdict.close(), verdict.try_recv()).1 == Ok(true));
        if self.has_slot || was_given {
            self.admission.0.lock().release(self.has_finished);
        }
    }
}

impl Admission {
    pub fn new(slots: usize) -> Self {
        Self(Mutex::new(Queue { free: slots, waiting: VecDeque::new(), late_since: None, last_refusal: None }))
    }

    /// `None` if the request is refused, before any of it has run.
    pub async fn run<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut ticket = self.ticket();
        match &mut ticket.verdict {
            Some(verdict) => {
                ticket.has_slot = timeout(LONGEST_WAIT, verdict).await.ok()?.ok().filter(|&granted| granted)?;
            }
            // A request that never waits for anything would otherwise end before the next one was even read, and the
            // queue would form out of sight, in the scheduler and the sockets.
            None => tokio::task::yield_now().await,
        }
        let mut request = pin!(request);
        let quick = timeout(SLOW, &mut request).await;
        ticket.has_finished = quick.is_ok();
        drop(ticket);
        Some(match quick {
            Ok(response) => response,
            Err(_) => request.await,
        })
    }

    fn ticket(&self) -> Ticket<'_> {
        let mut queue = self.0.lock();
        let has_slot = queue.free > 0;
        queue.free -= usize::from(has_slot);
        let verdict = (!has_slot).then(|| {
            if queue.waiting.len() >= PLACES {
                queue.waiting.retain(|(_, verdict)| !verdict.is_closed());
            }
            let (verdict, awaited) = oneshot::channel();
            queue.waiting.push_back((Instant::now(), verdict));
            awaited
        });
        Ticket { admission: self, verdict, has_slot, has_finished: false }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use futures::{FutureExt, poll};
    use tokio::time::sleep;

    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// For each request, when it arrives and how long it takes. Gives whether it was served, and after how long.
    async fn offer(admission: &Admission, load: impl Iterator<Item = (u64, u64)>) -> Vec<(bool, Duration)> {
        let start = Instant::now();
        let request = async |(arrives, takes)| {
            sleep(ms(arrives)).await;
            (admission.run(async { sleep(ms(takes)).await }).await.is_some(), start.elapsed() - ms(arrives))
        };
        join_all(load.map(request)).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_waits_and_is_served() {
        let outcomes = offer(&Admission::new(2), (0..200).map(|_| (0, 10))).await;
        assert!(outcomes.iter().all(|(served, _)| *served));
        assert_eq!(outcomes.iter().map(|(_, took)| *took).max(), Some(ms(1000)));
    }

    #[tokio::test(start_paused = true)]
    async fn ten_times_the_load_is_shed_at_no_cost_to_throughput_and_leaves_nothing_behind() {
        let (flood, calm) = ((0..5000).map(|at| (at, 20)), (0..100).map(|at| (5200 + 20 * at, 20)));
        let outcomes = offer(&Admission::new(2), flood.chain(calm)).await;
        let (flood, calm) = outcomes.split_at(5000);
        assert!((500..=520).contains(&flood.iter().filter(|(served, _)| *served).count()));
        assert!(flood[1500..].iter().all(|(_, took)| *took <= LATE + ms(40)));
        assert!(calm.iter().all(|&outcome| outcome == (true, ms(20))));
    }

    #[tokio::test(start_paused = true)]
    async fn slow_requests_keep_nobody_out() {
        let outcomes = offer(&Admission::new(2), (0..18).map(|_| (0, 60_000)).chain([(5000, 1)])).await;
        assert!(outcomes.iter().all(|(served, _)| *served));
        assert_eq!(outcomes[18].1, ms(1));
    }

    #[tokio::test(start_paused = true)]
    async fn some_slow_requests_do_not_hide_an_overload() {
        let flood = (0..5000).map(|at| (at, if at % 4 == 0 { 600 } else { 100 }));
        let outcomes = offer(&Admission::new(20), flood).await;
        assert!(outcomes[2000..].iter().all(|(_, took)| *took < ms(1200)));
        assert!(outcomes[2000..].iter().filter(|(served, _)| *served).count() > 200);
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_waits_long_while_every_request_hangs() {
        let outcomes = offer(&Admission::new(1), (0..100).map(|_| (0, 60_000))).await;
        assert!(outcomes[11..].iter().all(|&outcome| outcome == (false, LONGEST_WAIT)));
    }

    #[tokio::test(start_paused = true)]
    async fn those_that_went_away_take_no_room() {
        let admission = Admission::new(1);
        let _first = admission.ticket();
        (0..3 * PLACES).for_each(|_| drop(admission.ticket()));
        assert!(admission.0.lock().waiting.len() <= PLACES);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_goes_away_at_any_point_loses_no_slot() {
        let admission = Admission::new(1);
        let mut requests: Vec<_> = (0..3).map(|_| admission.run(sleep(ms(1))).boxed()).collect();
        for request in &mut requests {
            assert!(poll!(request).is_pending());
        }
        // One that waits, the one that has the slot, and then the one that it was passed to.
        [1, 0, 0].into_iter().for_each(|index| drop(requests.remove(index)));
        assert_eq!(admission.0.lock().free, 1);
    }
}
