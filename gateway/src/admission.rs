//! Load shedding: a gateway works on a bounded number of requests, and the others wait in order of arrival.
//!
//! A burst only waits. But once requests have been leaving the queue late for a whole second, and no less late at its
//! end, more are arriving than can be served. From then on one that has waited too long is refused. Those that are served
//! stay quick, no work is done for clients that have given up, and nothing is left to work off when the load falls.
//!
//! A slow request goes on without its slot, but only for a known reason. Under overload every request is slow, and each
//! that made room for another would slow the rest still more.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

/// A request that has waited for longer is late.
const LATE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(1);
/// By how much the wait must shorten in that time.
const CATCHING_UP: Duration = Duration::from_millis(50);
/// How often a request that is still running is asked for a reason.
const SLOW: Duration = Duration::from_millis(100);
/// A shorter transfer is work like any other.
const LONG_TRANSFER: Duration = Duration::from_millis(500);
/// After this long a request needs no reason, so that what hangs keeps nobody out for ever.
const STUCK: Duration = Duration::from_secs(4);
/// For when every request is slow, as during an outage. It is longer than an election.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Twice as many as can be waiting. The others have gone away.
const PLACES: usize = 2 * crate::router::REQUESTS_IN_FLIGHT;

pub struct Admission {
    queue: Mutex<Queue>,
    /// The requests that gave up their slots because operations were waiting for branches.
    excused: TaskTracker,
}

/// What may be keeping a slow request.
#[derive(Default)]
pub struct Reasons {
    /// It goes at its client's pace, or takes as long as its object is large.
    pub is_transfer: bool,
    /// How many of the gateway's operations are waiting for their branches. As many requests are excused. One that is
    /// excused in another's place soon ends, and the other then follows.
    pub waiting_for_branches: usize,
}

struct Queue {
    free: usize,
    /// When each arrived, and where to say whether it may go on.
    waiting: VecDeque<(Instant, oneshot::Sender<bool>)>,
    /// Since when requests have been leaving late, and how long the first of them had waited.
    late: Option<(Instant, Duration)>,
    last_refusal: Option<Instant>,
}

impl Queue {
    /// Passes a slot on. Only one whose request has finished says anything about how fast the queue moves.
    fn release(&mut self, has_finished: bool) {
        while let Some((arrived, verdict)) = self.waiting.pop_front() {
            if self.refuses(arrived.elapsed(), has_finished) {
                let _ = verdict.send(false);
            } else if verdict.send(true).is_ok() {
                return;
            }
        }
        self.late = None;
        self.free += 1;
    }

    fn refuses(&mut self, waited: Duration, has_finished: bool) -> bool {
        let now = Instant::now();
        self.late = self.late.or(has_finished.then_some((now, waited))).filter(|_| waited > LATE);
        let Some((since, first_waited)) = self.late.filter(|_| has_finished) else { return false };
        if self.last_refusal.is_none_or(|at| now - at >= PATIENCE) {
            if now - since < PATIENCE {
                return false;
            }
            // What a pause has left behind is being worked off.
            if waited + CATCHING_UP <= first_waited {
                self.late = Some((now, waited));
                return false;
            }
        }
        self.last_refusal = Some(now);
        true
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
            self.admission.queue.lock().release(self.has_finished);
        }
    }
}

impl Admission {
    pub fn new(slots: usize) -> Self {
        let queue = Queue { free: slots, waiting: VecDeque::new(), late: None, last_refusal: None };
        Self { queue: Mutex::new(queue), excused: TaskTracker::new() }
    }

    /// `None` if the request is refused, before any of it has run.
    pub async fn run<T>(&self, request: impl Future<Output = T>, reasons: impl Fn() -> Reasons) -> Option<T> {
        let mut ticket = self.ticket();
        match &mut ticket.verdict {
            Some(verdict) => {
                ticket.has_slot = timeout(LONGEST_WAIT, verdict).await.ok()?.ok().filter(|&granted| granted)?;
            }
            // A request that never waits for anything would otherwise end before the next one was even read, and the
            // queue would form out of sight, in the scheduler and the sockets.
            None => tokio::task::yield_now().await,
        }
        let (mut request, started) = (pin!(request), Instant::now());
        let _excuse = loop {
            if let Ok(response) = timeout(SLOW, &mut request).await {
                ticket.has_finished = true;
                return Some(response);
            }
            let Reasons { is_transfer, waiting_for_branches } = reasons();
            if started.elapsed() >= if is_transfer { LONG_TRANSFER } else { STUCK } {
                break None;
            }
            if !is_transfer && self.excused.len() < waiting_for_branches {
                break Some(self.excused.token());
            }
        };
        drop(ticket);
        Some(request.await)
    }

    fn ticket(&self) -> Ticket<'_> {
        let mut queue = self.queue.lock();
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

    type Outcomes = Vec<(bool, Duration)>;

    /// For each request, when it arrives and how long it takes. Gives whether it was served, and after how long.
    async fn offer(slots: usize, load: impl Iterator<Item = (u64, u64)>, reasons: impl Fn(u64) -> Reasons) -> Outcomes {
        let (admission, start) = (Admission::new(slots), Instant::now());
        let request = async |(arrives, takes)| {
            sleep(ms(arrives)).await;
            let served = admission.run(async { sleep(ms(takes)).await }, || reasons(takes)).await;
            (served.is_some(), start.elapsed() - ms(arrives))
        };
        join_all(load.map(request)).await
    }

    fn none(_: u64) -> Reasons {
        Reasons::default()
    }

    fn long_ones_are_transfers(takes: u64) -> Reasons {
        Reasons { is_transfer: takes > 500, ..Reasons::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_waits_and_is_served() {
        let outcomes = offer(2, (0..200).map(|_| (0, 10)), none).await;
        assert!(outcomes.iter().all(|(served, _)| *served));
        assert_eq!(outcomes.iter().map(|(_, took)| *took).max(), Some(ms(1000)));
    }

    #[tokio::test(start_paused = true)]
    async fn ten_times_the_load_is_shed_at_no_cost_to_throughput_and_leaves_nothing_behind() {
        let (flood, calm) = ((0..5000).map(|at| (at, 20)), (0..100).map(|at| (5200 + 20 * at, 20)));
        let outcomes = offer(2, flood.chain(calm), none).await;
        let (flood, calm) = outcomes.split_at(5000);
        assert!((500..=520).contains(&flood.iter().filter(|(served, _)| *served).count()));
        assert!(flood[1500..].iter().all(|(_, took)| *took <= LATE + ms(40)));
        assert!(calm.iter().all(|&outcome| outcome == (true, ms(20))));
    }

    #[tokio::test(start_paused = true)]
    async fn an_election_is_only_a_pause_for_a_load_that_can_be_served() {
        // Two slots do 100 a second.
        for (gap, is_bearable) in [(12, true), (8, false)] {
            let (admission, start) = (Admission::new(2), Instant::now());
            let work = async || {
                tokio::time::sleep_until(start + ms(3000)).await;
                sleep(ms(20)).await;
            };
            let request =
                async |number: u64| (sleep(ms(gap * number)).await, admission.run(work(), Reasons::default).await).1;
            let outcomes = join_all((0..2000).map(request)).await;
            assert_eq!(outcomes.iter().all(Option::is_some), is_bearable);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_slow_each_other_down_keep_their_slots() {
        // One server, which does 100 a second: each of 64 takes 640 ms.
        let (admission, server, start) = (Admission::new(64), tokio::sync::Mutex::new(()), Instant::now());
        let request = async |arrives| {
            sleep(ms(arrives)).await;
            let work = async { drop((server.lock().await, sleep(ms(10)).await)) };
            admission.run(work, Reasons::default).await
        };
        let served = join_all((0..10_000).map(request)).await.into_iter().flatten().count();
        assert!((1000..1100).contains(&served), "{served}");
        assert!(start.elapsed() < ms(11_000));
    }

    #[tokio::test(start_paused = true)]
    async fn slow_requests_with_a_reason_keep_nobody_out() {
        let load = || (0..18).map(|_| (0, 60_000)).chain([(5000, 1)]);
        for reasons in [long_ones_are_transfers, |_| Reasons { waiting_for_branches: 18, ..Reasons::default() }] {
            let outcomes = offer(2, load(), reasons).await;
            assert!(outcomes.iter().all(|(served, _)| *served));
            assert_eq!(outcomes[18].1, ms(1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn no_more_are_excused_than_wait_for_branches() {
        let reasons = |_| Reasons { waiting_for_branches: 2, ..Reasons::default() };
        let outcomes = offer(1, (0..4).map(|_| (0, 2000)), reasons).await;
        let took: Vec<_> = outcomes.into_iter().map(|(_, took)| took).collect();
        assert_eq!(took[..3], [ms(2000), ms(2100), ms(2200)]);
        assert!(took[3] >= ms(4000));
    }

    #[tokio::test(start_paused = true)]
    async fn some_transfers_do_not_hide_an_overload() {
        let flood = (0..5000).map(|at| (at, if at % 4 == 0 { 600 } else { 100 }));
        let outcomes = offer(20, flood, long_ones_are_transfers).await;
        assert!(outcomes[2000..].iter().all(|(_, took)| *took < ms(1200)));
        assert!(outcomes[2000..].iter().filter(|(served, _)| *served).count() > 200);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_hang_make_room_in_the_end_and_nobody_waits_long() {
        let outcomes = offer(1, (0..100).map(|_| (0, 60_000)), none).await;
        assert_eq!(outcomes[1], (true, STUCK + ms(60_000)));
        assert!(outcomes[2..].iter().all(|&outcome| outcome == (false, LONGEST_WAIT)));
    }

    #[tokio::test(start_paused = true)]
    async fn those_that_went_away_take_no_room() {
        let admission = Admission::new(1);
        let _first = admission.ticket();
        (0..3 * PLACES).for_each(|_| drop(admission.ticket()));
        assert!(admission.queue.lock().waiting.len() <= PLACES);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_goes_away_at_any_point_loses_no_slot() {
        let admission = Admission::new(1);
        let mut requests: Vec<_> = (0..3).map(|_| admission.run(sleep(ms(1)), Reasons::default).boxed()).collect();
        for request in &mut requests {
            assert!(poll!(request).is_pending());
        }
        // One that waits, the one that has the slot, and then the one that it was passed to.
        [1, 0, 0].into_iter().for_each(|index| drop(requests.remove(index)));
        assert_eq!(admission.queue.lock().free, 1);
    }
}
