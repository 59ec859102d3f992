//! A bounded queue of requests, which is emptied a batch at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use varve_telemetry::{CALLERS_HEADER, Step, callers_header};

use super::transport::Failure;
use crate::metrics::METRICS;
use crate::{Error, Result};

const WAITING_REQUESTS: usize = 16_384;
const WAITING_BYTES: usize = 64 << 20;

/// The call that carries a queue's batches.
pub struct Call {
    method: &'static str,
    /// Its label in metrics.
    operation: &'static str,
    /// The error for a request that passes its deadline.
    late: &'static str,
}

pub const READ: Call = Call { method: "Read", operation: "read", late: "the nodes did not answer in time" };
pub const WRITE: Call =
    Call { method: "Write", operation: "write", late: "the nodes did not answer in time, so the outcome is unknown" };

pub struct Queue<Request, Reply> {
    waiting: mpsc::Sender<Waiting<Request, Reply>>,
    room: Arc<Semaphore>,
    call: &'static Call,
}

pub struct Batches<Request, Reply> {
    waiting: mpsc::Receiver<Waiting<Request, Reply>>,
    call: &'static Call,
}

struct Waiting<Request, Reply> {
    request: Request,
    weight: usize,
    deadline: Instant,
    caller: Caller<Reply>,
}

struct Caller<Reply> {
    reply: oneshot::Sender<std::result::Result<Reply, Failure>>,
    traceparent: Option<String>,
    _room: OwnedSemaphorePermit,
}

/// Those who wait for one batch.
pub struct Callers<Reply> {
    callers: Vec<Caller<Reply>>,
    /// The latest of their deadlines.
    pub deadline: Instant,
    call: &'static Call,
    began: Instant,
}

pub fn new<Request, Reply>(call: &'static Call) -> (Queue<Request, Reply>, Batches<Request, Reply>) {
    let (waiting, batches) = mpsc::channel(WAITING_REQUESTS);
    (Queue { waiting, room: Arc::new(Semaphore::new(WAITING_BYTES)), call }, Batches { waiting: batches, call })
}

impl<Request, Reply> Queue<Request, Reply> {
    /// `bytes` counts toward the queue's bound, and `weight` toward a batch's.
    pub async fn submit(&self, request: Request, bytes: usize, weight: usize, timeout: Duration) -> Result<Reply> {
        let room = self.room.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
        let (reply, replied) = oneshot::channel();
        let step = Step::call("varve.Metadata");
        step.rename(format_args!("varve.Metadata/{}", self.call.method));
        let caller = Caller { reply, traceparent: step.traceparent(), _room: room.map_err(|_| Error::Overloaded)? };
        let deadline = Instant::now() + timeout;
        self.waiting.try_send(Waiting { request, weight, deadline, caller }).map_err(|_| Error::Overloaded)?;
        let late = || Error::Unavailable(format!("{}: a quorum may be down or out of reach", self.call.late));
        let result = match timeout_at(deadline, replied).await {
            Ok(Ok(Err(Failure::Late(_)))) | Ok(Err(_)) | Err(_) => Err(late()),
            Ok(Ok(reply)) => reply.map_err(Error::from),
        };
        result.inspect_err(|error| step.fail(error))
    }
}

impl<Request, Reply> Batches<Request, Reply> {
    /// Waits for a request, and takes those behind it too. A request whose caller has gone is never sent.
    pub async fn next(&mut self, max_requests: usize, max_weight: usize) -> Option<(Vec<Request>, Callers<Reply>)> {
        let (mut requests, mut weight) = (Vec::new(), 0);
        let (mut callers, mut deadline) = (Vec::new(), Instant::now());
        while requests.len() < max_requests && weight < max_weight {
            let next =
                if requests.is_empty() { Some(self.waiting.recv().await?) } else { self.waiting.try_recv().ok() };
            let Some(next) = next else { break };
            if !next.caller.reply.is_closed() {
                weight += next.weight;
                requests.push(next.request);
                deadline = deadline.max(next.deadline);
                callers.push(next.caller);
            }
        }
        Some((requests, Callers { callers, deadline, call: self.call, began: Instant::now() }))
    }
}

impl<Reply> Callers<Reply> {
    /// A call that the node adds to each caller's trace.
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let header = callers_header(self.callers.iter().filter_map(|caller| caller.traceparent.as_deref()));
        if let Some(header) = header.and_then(|header| header.parse().ok()) {
            request.metadata_mut().insert(CALLERS_HEADER, header);
        }
        request
    }

    pub fn answer(self, replies: std::result::Result<Vec<Reply>, Failure>) {
        METRICS.call_seconds.with_label_values(&[self.call.operation]).observe(self.began.elapsed().as_secs_f64());
        match replies {
            Ok(replies) => self.callers.into_iter().zip(replies).for_each(|(to, reply)| drop(to.reply.send(Ok(reply)))),
            Err(failure) => self.callers.into_iter().for_each(|to| drop(to.reply.send(Err(failure.clone())))),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn past_its_count_or_its_bytes_it_refuses_at_once() {
        for (count, bytes) in [(WAITING_REQUESTS, 1), (64, WAITING_BYTES / 64)] {
            let (queue, _batches) = new::<(), ()>(&WRITE);
            let submit = || Box::pin(queue.submit((), bytes, 1, Duration::from_secs(3600)));
            let mut waiting = Vec::from_iter((0..count).map(|_| submit()));
            assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
            assert!(matches!(submit().now_or_never(), Some(Err(Error::Overloaded))));
        }
    }
}
