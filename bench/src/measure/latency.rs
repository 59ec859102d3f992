//! Percentiles, from every sample.

use std::time::Duration;

#[derive(Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.push(latency);
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The least sample that `percent` of them do not exceed.
    pub fn percentile_ms(&mut self, percent: usize) -> Option<f64> {
        let rank = (self.0.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(self.0.select_nth_unstable(rank).1.as_secs_f64() * 1000.0)
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let lower = values.len().checked_sub(1)? / 2;
    Some(values[lower].midpoint(values[values.len() / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_sample_at_its_rank() {
        let of = |count: u64, percent| {
            Latencies((1..=count).rev().map(Duration::from_secs).collect()).percentile_ms(percent)
        };
        assert_eq!((of(200, 50), of(200, 99)), (Some(100_000.0), Some(198_000.0)));
        assert_eq!((of(3, 50), of(3, 99)), (Some(2000.0), Some(3000.0)));
        assert_eq!((of(1, 50), of(0, 50)), (Some(1000.0), None));
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_two() {
        assert_eq!((median([9.0, 1.0, 2.0]), median([4.0, 1.0]), median([])), (Some(2.0), Some(2.5), None));
    }
}
