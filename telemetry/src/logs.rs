//! The log on standard error: one line for each event, with the request and the trace that it belongs to.

use std::fmt;
use std::io::IsTerminal;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, Registry};

use crate::{Error, RequestId, trace};

/// These log ordinary events, such as a missing key or a peer that is down, as errors. What matters of that, Varve
/// logs itself.
const QUIET_LIBRARIES: &str = "openraft=off,s3s=off,opentelemetry=off,object_store=warn";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("it must be text or json"),
        }
    }
}

pub fn layer(level: Level, format: LogFormat) -> Result<impl Layer<Registry>, Error> {
    let extra = std::env::var("VARVE_LOG").unwrap_or_default();
    let filter = EnvFilter::try_new(format!("{level},{QUIET_LIBRARIES},{}=off,{extra}", trace::TARGET));
    let filter = filter.map_err(|error| Error(format!("VARVE_LOG is not a valid filter: {error}")))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).fmt_fields(TextFields).boxed(),
        LogFormat::Json => lines.with_ansi(false).event_format(JsonLine).boxed(),
    };
    Ok(lines.with_filter(filter))
}

/// Panics and last words too.
pub fn keep_all_in_json() {
    IS_JSON.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Says why the process ends, whether or not the log has been started.
pub fn last_words(cause: impl fmt::Display) {
    if IS_JSON.load(Ordering::Relaxed) { tracing::error!("{cause}") } else { eprintln!("error: {cause}") }
}

fn ids() -> impl Iterator<Item = (&'static str, String)> {
    let request = RequestId::current().map(|id| ("request_id", id.to_string()));
    request.into_iter().chain(trace::current_id().map(|id| ("trace_id", id.to_string())))
}

struct TextFields;

impl<'w> FormatFields<'w> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        // An error may quote a user or another server, who must not be able to begin a line.
        writer.write_str(&text.replace('\n', "\\n").replace('\r', "\\r"))?;
        ids().try_for_each(|(name, id)| write!(writer, " {name}={id}"))
    }
}

/// The library's own JSON could give the ids only as fields of a span, and a span for every request is not free.
struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'w> FormatFields<'w> + 'static> FormatEvent<S, N> for JsonLine {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        writer.write_str("{\"time\":\"")?;
        SystemTime.format_time(&mut writer)?;
        let (level, target) = (event.metadata().level().as_str(), event.metadata().target());
        let mut fields = JsonFields(vec![("level", level.into()), ("target", target.into())]);
        event.record(&mut fields);
        fields.0.extend(ids().map(|(name, id)| (name, id.into())));
        writer.write_str("\"")?;
        fields.0.into_iter().try_for_each(|(name, value)| write!(writer, ",{}:{value}", Value::from(name)))?;
        writer.write_str("}\n")
    }
}

struct JsonFields(Vec<(&'static str, Value)>);

impl Visit for JsonFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.push((field.name(), format!("{value:?}").into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.push((field.name(), value.into()));
    }
}
