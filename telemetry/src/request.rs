//! Which request a task works for.

use std::fmt;

use opentelemetry::context::FutureExt;

tokio::task_local! {
    static CURRENT: Option<RequestId>;
}

/// What a response, its audit records, its log lines and its trace have in common.
#[derive(Clone, Copy)]
pub struct RequestId(u128);

impl RequestId {
    /// `gateway` is random, and 48 of its bits are used.
    pub fn new(gateway: u64, count: u64) -> Self {
        Self((u128::from(gateway >> 16) << 32) + u128::from(count))
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(|id| *id).ok().flatten()
    }

    /// Whatever `work` logs carries this id.
    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(Some(self), work)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020x}", self.0)
    }
}

/// Keeps `work` a part of the caller's request and trace, in whichever task it runs.
pub fn inherit<F: Future>(work: F) -> impl Future<Output = F::Output> {
    CURRENT.scope(RequestId::current(), work.with_current_context())
}
