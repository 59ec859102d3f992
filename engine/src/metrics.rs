//! The metrics of a gateway's engine.

use std::sync::LazyLock;

use varve_telemetry::metrics::{Counter, Counters, Gauge, Histograms, counter, counters, gauge, histograms};

pub struct Metrics {
    pub call_seconds: Histograms,
    pub retries: Counter,
    pub jobs: Counters,
    pub job_seconds: Histograms,
    pub hook_runs: Counters,
    pub tree_cache_bytes: Gauge,
    pub audit_waiting_bytes: Gauge,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    call_seconds: histograms(
        "varve_metadata_call_duration_seconds",
        "How long batches of reads and of writes took at the nodes, with their retries",
        &["operation"],
    ),
    retries: counter("varve_metadata_retries_total", "Calls to a node that did not answer, or did not lead"),
    jobs: counters("varve_jobs_total", "Runs of background jobs that have ended", &["kind", "outcome"]),
    job_seconds: histograms("varve_job_duration_seconds", "How long they took", &["kind"]),
    hook_runs: counters("varve_hook_runs_total", "Runs of hooks that have been recorded", &["event", "outcome"]),
    tree_cache_bytes: gauge("varve_tree_cache_bytes", "What the tree files in memory take"),
    audit_waiting_bytes: gauge("varve_audit_waiting_bytes", "Audit records that have yet to reach the nodes"),
});
