//! How a process tells what it is doing: `logs`, `trace`s and `metrics`, and the `monitor` port that serves the last.
//!
//! Each crate declares its own metrics and steps with what is here. Labels come from fixed lists, never from a request.
//! Traces cost nothing unless there is somewhere to `export` them, and work that no sampled request or job asked for
//! makes none. A task knows which `request` it works for, and [`inherit`] passes that and its trace to a new task.

mod export;
mod logs;
pub mod metrics;
mod monitor;
mod request;
mod trace;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

pub use self::export::{Collector, Export, Protocol};
pub use self::logs::{LogFormat, last_words};
pub use self::monitor::{Monitor, Watched};
pub use self::request::{RequestId, inherit};
pub use self::trace::{CALLERS_HEADER, Step, Steps, callers_header};

pub struct Settings {
    /// The least that is logged, unless `VARVE_LOG` says otherwise.
    pub level: Level,
    pub format: LogFormat,
    /// `None` for a command that makes no traces.
    pub export: Option<Export>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Call it once, inside a runtime.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let logs = logs::layer(settings.level, settings.format)?;
        let provider = settings.export.map(|export| export.provider()).transpose()?.flatten();
        let traces = provider.as_ref().map(|provider| {
            let is_fault = |event: &Metadata<'_>| event.is_event() && *event.level() <= Level::WARN;
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("varve"))
                .with_location(false)
                .with_target(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(
                    filter_fn(move |what| {
                        what.target() == trace::TARGET || (what.target().starts_with("varve") && is_fault(what))
                    })
                    .with_max_level_hint(Level::INFO),
                )
        });
        tracing_subscriber::registry().with(logs).with(traces).init();
        if settings.format == LogFormat::Json {
            logs::keep_all_in_json();
        }
        if provider.is_some() {
            trace::turn_on();
        }
        Ok(Self(provider))
    }

    /// Blocks for a moment, to send the last spans. The runtime must still be running.
    pub fn stop(self) {
        if let Some(provider) = self.0 {
            let _ = provider.shutdown_with_timeout(export::LAST_EXPORT_TIMEOUT);
        }
    }
}
