//! Adds up the time and the processor time of a run's timed parts, and makes a [`Run`] of them.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::load::{self, Numbers, Tally};
use super::usage::{Watched, cpu_s, machine_cpu_s, own_cpu_s};
use crate::client::Failure;
use crate::results::{Run, Unit};

/// Of the timed part's length.
const WARM_UP_SHARE: f64 = 0.2;

#[derive(Default)]
pub struct Meter<'a> {
    processes: &'a [Watched],
    pub tally: Tally,
    elapsed: Duration,
    timed_out: bool,
    server_cpu_s: f64,
    generator_cpu_s: f64,
    machine_cpu_s: f64,
}

impl<'a> Meter<'a> {
    pub fn new(processes: &'a [Watched]) -> Self {
        Self { processes, ..Self::default() }
    }

    /// Times any work, and counts no operation.
    pub async fn span<T>(&mut self, work: impl Future<Output = T>) -> Result<(T, Duration)> {
        // Reading a database's many processes takes a while, so it goes outside the other readings.
        let (server_s, generator_s, machine_s) = (cpu_s(self.processes)?, own_cpu_s()?, machine_cpu_s()?);
        let started = Instant::now();
        let output = work.await;
        let elapsed = started.elapsed();
        self.machine_cpu_s += machine_cpu_s()? - machine_s;
        self.generator_cpu_s += own_cpu_s()? - generator_s;
        self.server_cpu_s += cpu_s(self.processes)? - server_s;
        self.elapsed += elapsed;
        Ok((output, elapsed))
    }

    /// Times one operation, which must succeed.
    pub async fn time<T>(&mut self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let (result, elapsed) = self.span(operation).await?;
        self.tally.latencies.record(elapsed);
        result
    }

    /// Times one operation. If that runs out of time there is no answer, and the run's figure is a lower bound.
    pub async fn attempt<T>(&mut self, operation: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        let result = self.time(operation).await;
        if result.as_ref().is_err_and(Failure::is_timeout) {
            self.timed_out = true;
            return Ok(None);
        }
        result.map(Some)
    }

    /// Whether to repeat an operation that is timed by itself.
    pub fn wants_more(&self, duration: Duration) -> bool {
        self.elapsed < duration && !self.timed_out
    }

    /// A closed loop with no warm-up.
    pub async fn repeat<C>(
        &mut self,
        clients: &mut [C],
        numbers: &Numbers,
        duration: Duration,
        operation: &impl AsyncFn(&mut C, usize) -> Result<()>,
    ) -> Result<()> {
        let tally = self.span(load::repeat(clients, numbers, duration, operation)).await?.0?;
        self.tally.add(tally);
        Ok(())
    }

    /// The rate of a closed loop, after a warm-up that also opens the connections.
    pub async fn rate<C>(
        mut self,
        clients: &mut [C],
        numbers: &Numbers,
        duration: Duration,
        operation: impl AsyncFn(&mut C, usize) -> Result<()>,
    ) -> Result<Run> {
        load::repeat(clients, numbers, duration.mul_f64(WARM_UP_SHARE), &operation).await?;
        self.repeat(clients, numbers, duration, &operation).await?;
        self.per_second()
    }

    /// The run's figure is its successes in a second.
    pub fn per_second(mut self) -> Result<Run> {
        if self.tally.latencies.count() == 0 {
            return Err(self
                .tally
                .first_failure
                .take()
                .unwrap_or(anyhow!("none ran"))
                .context("no operation succeeded"));
        }
        let rate = self.tally.latencies.count() as f64 / self.elapsed.as_secs_f64();
        Ok(self.finish(rate, Unit::PerSecond))
    }

    /// The run's figure is the median time of its operations.
    pub fn median_time(mut self) -> Run {
        let median_s = self.tally.latencies.percentile_ms(50).unwrap_or_default() / 1000.0;
        self.finish(median_s, Unit::Seconds)
    }

    pub fn finish(mut self, value: f64, unit: Unit) -> Run {
        Run {
            value,
            unit,
            timed_out: self.timed_out,
            elapsed_s: self.elapsed.as_secs_f64(),
            operations: self.tally.latencies.count(),
            failures: self.tally.failures,
            first_failure: self.tally.first_failure.map(|error| format!("{error:#}")),
            p50_ms: self.tally.latencies.percentile_ms(50),
            p99_ms: self.tally.latencies.percentile_ms(99),
            server_cpu_s: (!self.processes.is_empty()).then_some(self.server_cpu_s),
            generator_cpu_s: self.generator_cpu_s,
            other_cpu_s: (self.machine_cpu_s - self.server_cpu_s - self.generator_cpu_s).max(0.0),
            ..Run::default()
        }
    }
}
