//! Declaring Prometheus metrics. They belong to the process, so each is declared once, in a static.

use std::sync::LazyLock;

use prometheus::core::Collector;
pub use prometheus::{
    Gauge, GaugeVec as Gauges, Histogram, HistogramVec as Histograms, IntCounter as Counter, IntCounterVec as Counters,
};
use prometheus::{HistogramOpts, Opts};

/// From a cached read, or an fsync on a fast disk, to a large upload.
const SECONDS: [f64; 18] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0,
];

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| prometheus::register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("a metric has a valid name of its own")
}

pub fn counter(name: &str, help: &str) -> Counter {
    register(Counter::new(name, help))
}

pub fn counters(name: &str, help: &str, labels: &[&str]) -> Counters {
    register(Counters::new(Opts::new(name, help), labels))
}

pub fn gauge(name: &str, help: &str) -> Gauge {
    register(Gauge::new(name, help))
}

pub fn gauges(name: &str, help: &str, labels: &[&str]) -> Gauges {
    register(Gauges::new(Opts::new(name, help), labels))
}

pub fn histogram(name: &str, help: &str) -> Histogram {
    register(Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())))
}

pub fn histograms(name: &str, help: &str, labels: &[&str]) -> Histograms {
    register(Histograms::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), labels))
}

/// The hits and misses of one cache.
pub struct Lookups {
    hits: Counter,
    misses: Counter,
}

impl Lookups {
    pub fn of(cache: &str) -> Self {
        static ALL: LazyLock<Counters> = LazyLock::new(|| {
            counters("varve_cache_lookups_total", "Lookups in a gateway's caches", &["cache", "outcome"])
        });
        Self { hits: ALL.with_label_values(&[cache, "hit"]), misses: ALL.with_label_values(&[cache, "miss"]) }
    }

    pub fn count<T>(&self, found: Option<T>) -> Option<T> {
        if found.is_some() { &self.hits } else { &self.misses }.inc();
        found
    }
}
