//! Closed loops: each client sends its next request when it has the last one's answer.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;

use super::Latencies;
use crate::client::Failure;

/// The most operations in one timed loop.
const MAX_OPERATIONS: usize = 20_000_000;

#[derive(Default)]
pub struct Tally {
    /// Of the operations that succeeded.
    pub latencies: Latencies,
    pub failures: usize,
    pub first_failure: Option<anyhow::Error>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.latencies.extend(other.latencies);
        self.failures += other.failures;
        self.first_failure = self.first_failure.take().or(other.first_failure);
    }

    /// Counts a failure that load can explain, and returns any other.
    pub fn record(&mut self, result: Result<()>, latency: Duration) -> Result<()> {
        match result {
            Ok(()) => self.latencies.record(latency),
            Err(error) if Failure::is_from_load(&error) => {
                self.failures += 1;
                self.first_failure.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Hands out the numbers of operations, each once, across any number of loops.
pub struct Numbers {
    next: Cell<usize>,
    end: usize,
}

impl Numbers {
    pub fn below(end: usize) -> Self {
        Self { next: Cell::new(0), end }
    }

    pub fn plenty() -> Self {
        Self::below(MAX_OPERATIONS)
    }

    pub fn take(&self) -> Option<usize> {
        (self.next.get() < self.end).then(|| self.next.replace(self.next.get() + 1))
    }

    pub fn taken(&self) -> usize {
        self.next.get()
    }
}

/// Runs until the time or the numbers are used up.
pub async fn repeat<C>(
    clients: &mut [C],
    numbers: &Numbers,
    duration: Duration,
    operation: &impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Tally> {
    let (tally, deadline) = (RefCell::new(Tally::default()), Instant::now() + duration);
    let work = async |client: &mut C| {
        while let Some(number) = numbers.take() {
            let started = Instant::now();
            let result = operation(client, number).await;
            let ended = Instant::now();
            tally.borrow_mut().record(result, ended - started)?;
            if ended >= deadline {
                break;
            }
        }
        anyhow::Ok(())
    };
    try_join_all(clients.iter_mut().map(&work)).await?;
    Ok(tally.into_inner())
}

/// Does each of `0..count` once, and stops at the first error. The results are in that order.
pub async fn each<C, T>(
    clients: &mut [C],
    count: usize,
    operation: impl AsyncFn(&mut C, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let numbers = Numbers::below(count);
    let work = async |client: &mut C| {
        let mut results = Vec::new();
        while let Some(number) = numbers.take() {
            results.push((number, operation(client, number).await?));
        }
        anyhow::Ok(results)
    };
    let results = try_join_all(clients.iter_mut().map(&work)).await?;
    let mut results: Vec<_> = results.into_iter().flatten().collect();
    results.sort_unstable_by_key(|(number, _)| *number);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

#[cfg(test)]
mod tests {
    use http::StatusCode;

    use super::*;

    async fn with_every_tenth(error: fn() -> anyhow::Error) -> Result<Tally> {
        let operation =
            async |(): &mut (), number: usize| if number.is_multiple_of(10) { Err(error()) } else { Ok(()) };
        repeat(&mut [(); 4], &Numbers::below(100), Duration::from_secs(60), &operation).await
    }

    #[tokio::test]
    async fn shed_requests_are_counted_and_wrong_answers_end_the_loop() {
        let tally = with_every_tenth(|| Failure::refused(StatusCode::SERVICE_UNAVAILABLE, b"").into()).await.unwrap();
        assert_eq!((tally.latencies.count(), tally.failures), (90, 10));
        assert!(with_every_tenth(|| Failure::refused(StatusCode::NOT_FOUND, b"").into()).await.is_err());
        assert!(with_every_tenth(|| anyhow::anyhow!("the wrong size")).await.is_err());
    }
}
