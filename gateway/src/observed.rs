//! What each request adds to the metrics, the traces and the log, and the gateway's gauges.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use axum::extract::Request;
use http::{Method, StatusCode};
use varve_auth::Visit;
use varve_engine::Warrant;
use varve_telemetry::metrics::{Counter, Counters, Gauge, Histograms, counter, counters, gauge, histograms};
use varve_telemetry::{RequestId, Step};

use crate::headers::text;
use crate::router::Api;

/// The status of a request whose client left before the answer, as nginx has it.
const ABANDONED: &str = "499";
/// The operation of a request that was refused before it was understood.
const UNKNOWN: &str = "unknown";

pub struct Metrics {
    requests: Counters,
    seconds: Histograms,
    pub shed: Counter,
    pub in_flight: Gauge,
    pub ready: Gauge,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    requests: counters("varve_requests_total", "Requests that have ended", &["api", "operation", "status"]),
    seconds: histograms("varve_request_duration_seconds", "The time until an answer began", &["api", "operation"]),
    shed: counter("varve_requests_shed_total", "Requests that were refused unread, under overload"),
    in_flight: gauge("varve_requests_in_flight", "Requests that are being served, or wait to be"),
    ready: gauge("varve_gateway_ready", "1 if this gateway is ready"),
});

/// One request. It is recorded when this is dropped, so also if its client leaves.
pub struct Observed {
    api: Api,
    source: IpAddr,
    began: Instant,
    /// The method and the path, if the request is to be logged. The query may hold a signature.
    logged: Option<(Method, String)>,
    pub step: Step,
    pub visit: OnceLock<Arc<Visit>>,
    pub status: Option<StatusCode>,
}

impl Observed {
    pub fn begin(request: &Request, api: Api, id: RequestId, source: IpAddr, is_logged: bool) -> Self {
        let (method, path) = (request.method(), request.uri().path());
        let step = Step::request(|name| text(request.headers(), name));
        step.text("http.request.method", method);
        step.text("url.path", path);
        step.text("client.address", source);
        step.text("varve.request_id", id);
        let logged = is_logged.then(|| (method.clone(), path.to_owned()));
        Self { api, source, began: Instant::now(), logged, step, visit: OnceLock::new(), status: None }
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        let event = self.visit.get().map(|visit| visit.trail().event());
        let (operation, user) = event.as_ref().map_or(("", ""), |event| (&event.operation, &event.user));
        let operation = if operation.is_empty() { UNKNOWN } else { operation };
        let (api, status) = (self.api.name(), self.status.as_ref().map_or(ABANDONED, StatusCode::as_str));
        let elapsed = self.began.elapsed();
        METRICS.requests.with_label_values(&[api, operation, status]).inc();
        METRICS.seconds.with_label_values(&[api, operation]).observe(elapsed.as_secs_f64());

        let number = status.parse().unwrap_or(0);
        self.step.rename(format_args!("{api} {operation}"));
        self.step.number("http.response.status_code", number);
        if !user.is_empty() {
            self.step.text("user.name", user);
        }
        if let Some(status) = self.status.filter(StatusCode::is_server_error) {
            self.step.fail(status);
        }
        if let Some((method, path)) = &self.logged {
            let (ms, source) = (elapsed.as_micros() as f64 / 1000.0, self.source);
            self.step.in_scope(|| {
                tracing::info!(api, operation, status = number, ms, %method, path, user, %source, "request");
            });
        }
    }
}
