//! Sending spans to a collector, over OTLP. The library reads the standard `OTEL_*` variables that are not named here.

use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracerProvider, SpanData, SpanExporter,
};
use tokio::runtime::Handle;
use tonic::transport::ClientTlsConfig;
use url::Url;

use crate::{Error, metrics};

pub const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// More are dropped. One commit of scattered changes makes thousands.
const WAITING_SPANS: usize = 16_384;
const TRACES_PATH: &str = "/v1/traces";

#[derive(Clone)]
pub struct Collector(Url);

impl FromStr for Collector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        match url.ok_or("it must be a URL such as http://collector:4318")? {
            url if url.username().is_empty() && url.password().is_none() => Ok(Self(url)),
            _ => Err("it must hold no credentials: put them in OTEL_EXPORTER_OTLP_HEADERS"),
        }
    }
}

impl Collector {
    fn traces_url(mut self) -> Url {
        let base = self.0.path().trim_end_matches('/').trim_end_matches(TRACES_PATH).to_owned();
        self.0.set_path(&(base + TRACES_PATH));
        self.0
    }
}

#[derive(Clone, Copy)]
pub enum Protocol {
    Http,
    Grpc,
}

impl FromStr for Protocol {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "http" | "http/protobuf" => Ok(Self::Http),
            "grpc" => Ok(Self::Grpc),
            _ => Err("it must be grpc, or http/protobuf, which is http for short"),
        }
    }
}

/// What is `None` is left to the standard variables.
pub struct Export {
    pub collector: Option<Collector>,
    pub protocol: Option<Protocol>,
    /// The share of requests that are traced, of those whose client has not decided.
    pub ratio: Option<f64>,
    /// The name of this kind of process.
    pub service: &'static str,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn parsed<T: FromStr<Err = &'static str>>(name: &str) -> Result<Option<T>, Error> {
    variable(name).map(|value| value.parse().map_err(|rule| Error(format!("{name} is not valid: {rule}")))).transpose()
}

impl Export {
    /// The URL for gRPC, and the one for HTTP.
    fn urls(&self) -> Result<Option<(Url, Url)>, Error> {
        let of_base = |collector: Collector| (collector.0.clone(), collector.traces_url());
        let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
        let is_disabled = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        if self.collector.is_some() || is_disabled {
            return Ok(self.collector.clone().map(of_base));
        }
        match parsed("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")? {
            Some(Collector(exact)) => Ok(Some((exact.clone(), exact))),
            None => Ok(parsed("OTEL_EXPORTER_OTLP_ENDPOINT")?.map(of_base)),
        }
    }

    fn protocol(&self) -> Result<Protocol, Error> {
        let names = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
        let standard = || names.into_iter().find_map(|name| parsed(name).transpose());
        self.protocol.map(Ok).or_else(standard).unwrap_or(Ok(Protocol::Http))
    }

    pub(crate) fn provider(&self) -> Result<Option<SdkTracerProvider>, Error> {
        let Some((grpc, http)) = self.urls()? else { return Ok(None) };
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let exporter = match self.protocol()? {
            Protocol::Http => {
                builder.with_http().with_protocol(opentelemetry_otlp::Protocol::HttpBinary).with_endpoint(http).build()
            }
            Protocol::Grpc => {
                let mut builder = builder.with_tonic().with_protocol(opentelemetry_otlp::Protocol::Grpc);
                if grpc.scheme() == "https" {
                    builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
                }
                builder.with_endpoint(grpc).build()
            }
        };
        let exporter = exporter.map_err(|error| Error(format!("cannot export traces: {error}")))?;
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(WAITING_SPANS);
        }
        let processor = BatchSpanProcessor::builder(Reporting::new(exporter)).with_batch_config(batches.build());
        let mut provider = SdkTracerProvider::builder().with_span_processor(processor.build());
        if let Some(ratio) = self.ratio {
            provider = provider.with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(ratio))));
        }
        Ok(Some(provider.with_resource(resource(self.service)).build()))
    }
}

fn resource(service: &'static str) -> Resource {
    let named = EnvResourceDetector::new().detect().get(&Key::new("service.name"));
    let name = variable("OTEL_SERVICE_NAME").map(Into::into).or(named).unwrap_or(service.into());
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    Resource::builder().with_service_name(name).with_attribute(version).build()
}

/// Counts spans, and logs the first failure of a series.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    is_failing: AtomicBool,
    sent: metrics::Counter,
    failed: metrics::Counter,
}

impl Reporting {
    fn new(exporter: opentelemetry_otlp::SpanExporter) -> Self {
        let spans = metrics::counters("varve_exported_spans_total", "Spans sent to the collector", &["outcome"]);
        let (sent, failed) = (spans.with_label_values(&["ok"]), spans.with_label_values(&["error"]));
        Self { exporter, runtime: Handle::current(), is_failing: AtomicBool::new(false), sent, failed }
    }
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len() as u64;
        // This is the library's own thread, which has no runtime for sockets and timers.
        let result = self.runtime.block_on(self.exporter.export(batch));
        match (&result, self.is_failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!("cannot export traces: {error}"),
            (Ok(()), true) => tracing::info!("exporting traces again"),
            _ => {}
        }
        if result.is_ok() { &self.sent } else { &self.failed }.inc_by(count);
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_for_traces_is_added_once() {
        for (given, expected) in [
            ("http://c:4318", "http://c:4318/v1/traces"),
            ("https://c/otlp/", "https://c/otlp/v1/traces"),
            ("http://c:4318/v1/traces", "http://c:4318/v1/traces"),
        ] {
            assert_eq!(given.parse::<Collector>().unwrap().traces_url().as_str(), expected);
        }
        for bad in ["", "c:4318", "grpc://c:4317", "http://user:secret@c"] {
            assert!(bad.parse::<Collector>().is_err(), "{bad}");
        }
    }
}
