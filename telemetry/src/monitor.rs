//! The port for metrics and probes. It needs no secret, and tells nothing about users or their data.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use crate::metrics;

const CONNECTIONS: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(2);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 16 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A node or a gateway.
pub trait Watched: Send + Sync {
    fn is_ready(&self) -> bool;

    /// Sets the gauges that nothing else keeps current. It may block.
    fn measure(&self);
}

#[derive(Default)]
pub struct Monitor {
    watched: OnceLock<Vec<Arc<dyn Watched>>>,
    scraping: Arc<Mutex<()>>,
}

impl Monitor {
    /// Until this is called, the process is alive and not ready.
    pub fn watch(&self, watched: Vec<Arc<dyn Watched>>) {
        let _ = self.watched.set(watched);
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let build = metrics::gauges("varve_build_info", "Always 1", &["version"]);
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1.0);
        let slots = Arc::new(Semaphore::new(CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let monitor = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let (monitor, uri) = (monitor.clone(), request.uri().clone());
                async move { Ok::<_, Infallible>(monitor.answer(uri.path()).await) }
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_BYTES);
            let connection = http.keep_alive(false).serve_connection(TokioIo::new(socket), service);
            tokio::spawn(async move { drop((timeout(CONNECTION_TIMEOUT, connection).await, slot)) });
        }
    }

    async fn answer(self: Arc<Self>, path: &str) -> Response<String> {
        let is_ready = || self.watched.get().is_some_and(|all| all.iter().all(|watched| watched.is_ready()));
        let (status, body) = match path {
            "/_health" => (StatusCode::OK, "alive\n".into()),
            "/_ready" if is_ready() => (StatusCode::OK, "ready\n".into()),
            "/_ready" => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into()),
            "/metrics" => match self.scrape().await {
                Some(text) => (StatusCode::OK, text),
                None => (StatusCode::SERVICE_UNAVAILABLE, "the process is stopping\n".into()),
            },
            _ => (StatusCode::NOT_FOUND, "this port has /metrics, /_health and /_ready\n".into()),
        };
        let kind = if path == "/metrics" { TEXT_FORMAT } else { "text/plain" };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }

    async fn scrape(self: Arc<Self>) -> Option<String> {
        let alone = self.scraping.clone().lock_owned().await;
        let scrape = tokio::task::spawn_blocking(move || {
            let _alone = alone;
            self.watched.get().into_iter().flatten().for_each(|watched| watched.measure());
            TextEncoder::new().encode_to_string(&prometheus::gather()).ok()
        });
        scrape.await.ok().flatten()
    }
}
