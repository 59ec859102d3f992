//! Each call to a store, as a metric and as a step of a trace. The retries inside a call are part of it.

use std::sync::LazyLock;
use std::time::Instant;

use futures::FutureExt;
use varve_telemetry::Step;
use varve_telemetry::metrics::{Counters, Histograms, counters, histograms};

use crate::{Error, Result};

static CALLS: LazyLock<Counters> =
    LazyLock::new(|| counters("varve_blockstore_calls_total", "Calls to the blockstore", &["operation", "outcome"]));
static SECONDS: LazyLock<Histograms> = LazyLock::new(|| {
    histograms("varve_blockstore_call_duration_seconds", "How long calls to the blockstore took", &["operation"])
});

/// `subject` is the file's address, or the folder's, or empty.
pub fn observed<T, F: Future<Output = Result<T>>>(
    operation: &'static str,
    subject: &str,
    call: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let (step, began) = (Step::call("blockstore"), Instant::now());
    step.rename(format_args!("blockstore {operation}"));
    if !subject.is_empty() {
        step.text("varve.address", subject);
    }
    step.around(call).inspect(move |result| {
        let outcome = match result {
            Ok(_) => "ok",
            Err(Error::NotFound(_) | Error::UploadGone | Error::WrongPart) => "not_found",
            Err(error @ (Error::Refused(_) | Error::Unavailable(_))) => {
                step.fail(error);
                "error"
            }
            // None of these is the store's doing.
            Err(Error::Invalid(_) | Error::Body(_) | Error::Busy | Error::NotOurs(_)) => "abandoned",
        };
        CALLS.with_label_values(&[operation, outcome]).inc();
        SECONDS.with_label_values(&[operation]).observe(began.elapsed().as_secs_f64());
    })
}
