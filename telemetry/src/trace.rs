//! The spans of a trace. Each is a step of a request or of a job, and is nothing at all unless that is sampled.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::instrument::Instrumented;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const TARGET: &str = "varve_telemetry::step";
/// One call to a node serves many requests. This has the `traceparent` of each that is sampled, between commas.
pub const CALLERS_HEADER: &str = "varve-traceparents";
/// This keeps the header within 8 KiB. The traces of the other callers end at the gateway.
const CALLERS: usize = 128;
const TRACEPARENT: &str = "traceparent";
/// What the standard asks everyone to pass on.
const TRACESTATE_BYTES: usize = 512;
const TEXT_BYTES: usize = 2048;

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// The trace that this task is in, if that is sampled.
pub fn current_id() -> Option<TraceId> {
    let sampled = |now: &Context| now.span().span_context().is_sampled().then(|| now.span().span_context().trace_id());
    is_on().then(|| Context::map_current(sampled)).flatten()
}

fn remote(traceparent: Option<&str>, tracestate: Option<&str>) -> Context {
    let headers = [(TRACEPARENT, traceparent), ("tracestate", tracestate.filter(|all| all.len() <= TRACESTATE_BYTES))];
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers.collect::<HashMap<_, _>>())
}

/// It ends when it is dropped.
pub struct Step(Span);

impl Step {
    fn under(parent: Context, name: &str, kind: &str) -> Self {
        let span = tracing::info_span!(target: TARGET, parent: None, "step", otel.name = name, otel.kind = kind);
        let _ = span.set_parent(parent);
        Self(if span.context().span().span_context().is_sampled() { span } else { Span::none() })
    }

    fn within(name: &str, kind: &str) -> Self {
        current_id().map_or_else(|| Self(Span::none()), |_| Self::under(Context::current(), name, kind))
    }

    /// Continues a client's trace, or begins one. `header` is asked only if traces are on.
    pub fn request<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Self {
        match is_on() {
            true => Self::under(remote(header(TRACEPARENT), header("tracestate")), "request", "server"),
            false => Self(Span::none()),
        }
    }

    /// Begins a trace.
    pub fn job(name: &str) -> Self {
        if is_on() { Self::under(Context::new(), name, "internal") } else { Self(Span::none()) }
    }

    /// A part of what this task is doing.
    pub fn part(name: &str) -> Self {
        Self::within(name, "internal")
    }

    /// The same, but another server does it.
    pub fn call(name: &str) -> Self {
        Self::within(name, "client")
    }

    pub(crate) fn is_sampled(&self) -> bool {
        !self.0.is_none()
    }

    /// The steps that `work` takes are parts of this one.
    pub fn around<F: Future>(&self, work: F) -> Instrumented<F> {
        work.instrument(self.0.clone())
    }

    pub fn in_scope(&self, work: impl FnOnce()) {
        self.0.in_scope(work);
    }

    pub fn rename(&self, name: impl Display) {
        if self.is_sampled() {
            self.0.context().span().update_name(name.to_string());
        }
    }

    pub fn text(&self, key: &'static str, value: impl Display) {
        if self.is_sampled() {
            self.0.set_attribute(key, bounded(value));
        }
    }

    pub fn number(&self, key: &'static str, value: u64) {
        if self.is_sampled() {
            self.0.set_attribute(key, i64::try_from(value).unwrap_or(i64::MAX));
        }
    }

    pub fn fail(&self, cause: impl Display) {
        if self.is_sampled() {
            self.0.set_status(Status::error(bounded(cause)));
        }
    }

    pub fn traceparent(&self) -> Option<String> {
        let mut headers = self.is_sampled().then(HashMap::new)?;
        TraceContextPropagator::new().inject_context(&self.0.context(), &mut headers);
        headers.remove(TRACEPARENT)
    }
}

fn bounded(value: impl Display) -> String {
    let mut text = value.to_string();
    text.truncate(text.floor_char_boundary(TEXT_BYTES));
    text
}

/// The value of [`CALLERS_HEADER`], if any caller is sampled.
pub fn callers_header<'a>(traceparents: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(traceparents.take(CALLERS).collect::<Vec<_>>().join(",")).filter(|header| !header.is_empty())
}

/// One piece of work, as a step in the trace of each caller that shares it.
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn of_callers(header: Option<&str>, name: &str) -> Self {
        let callers = header.filter(|_| is_on()).into_iter().flat_map(|header| header.split(',')).take(CALLERS);
        let parents = callers.map(|caller| remote(Some(caller), None)).filter(TraceContextExt::has_active_span);
        Self(parents.map(|parent| Step::under(parent, name, "server")).filter(Step::is_sampled).collect())
    }

    pub fn part(&self, name: &str) -> Self {
        Self(self.0.iter().map(|whole| Step::under(whole.0.context(), name, "internal")).collect())
    }

    pub fn number(&self, key: &'static str, value: u64) {
        self.0.iter().for_each(|step| step.number(key, value));
    }

    pub fn fail(&self, cause: impl Display) {
        self.0.iter().for_each(|step| step.fail(&cause));
    }
}
