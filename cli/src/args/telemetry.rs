//! The settings for logs, metrics and traces.

use std::sync::Arc;

use clap::Args;
use tracing::Level;
use varve_proto::rpc::Address;
use varve_telemetry::{Collector, Export, LogFormat, Monitor, Protocol, Settings};

use super::values::ratio;
use crate::process;

#[derive(Args)]
pub struct Telemetry {
    /// Where to serve /metrics, /_health and /_ready, in plain HTTP and without a key [default: nowhere]
    #[arg(long, env = "VARVE_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<Address>,
    /// "text" or "json"
    #[arg(long, env = "VARVE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The OpenTelemetry collector to send traces to [default: OTEL_EXPORTER_OTLP_ENDPOINT, or else no traces]
    #[arg(long, env = "VARVE_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<Collector>,
    /// "http" or "grpc" [default: OTEL_EXPORTER_OTLP_PROTOCOL, or else http]
    #[arg(long, env = "VARVE_OTLP_PROTOCOL", value_name = "PROTOCOL")]
    otlp_protocol: Option<Protocol>,
    /// The share of requests to trace, where the client has not decided [default: OTEL_TRACES_SAMPLER, or else 1]
    #[arg(long, env = "VARVE_TRACE_SAMPLE_RATIO", value_name = "RATIO", value_parser = ratio)]
    trace_sample_ratio: Option<f64>,
}

impl Telemetry {
    pub fn settings(&self, service: &'static str) -> Settings {
        let (collector, protocol, ratio) = (self.otlp_endpoint.clone(), self.otlp_protocol, self.trace_sample_ratio);
        let export = Some(Export { collector, protocol, ratio, service });
        Settings { level: Level::INFO, format: self.log_format, export }
    }

    /// It answers from now on, if it has a port.
    pub async fn monitor(&self) -> anyhow::Result<Arc<Monitor>> {
        let monitor = Arc::new(Monitor::default());
        if let Some(address) = &self.metrics_listen {
            tokio::spawn(monitor.clone().serve(process::listen(address).await?));
        }
        Ok(monitor)
    }
}
