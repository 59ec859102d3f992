use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::{IntoResponse, Response};
use http::header::{CONNECTION, EXPECT, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use varve_auth::Auth;
use varve_engine::{Engine, Error};

use crate::request_body::RequestBody;
use crate::{rest, s3};

const REQUESTS_IN_FLIGHT: usize = 4096;

pub struct Gateway {
    engine: Arc<Engine>,
    rest: rest::Api,
    s3: s3::Api,
    requests: Semaphore,
    open: AtomicBool,
}

impl Gateway {
    /// It answers only health checks until [`Self::open`].
    pub fn new(engine: Arc<Engine>, auth: Arc<Auth>) -> Arc<Self> {
        let (rest, s3) = (rest::Api::new(engine.clone(), auth.clone()), s3::Api::new(engine.clone(), auth));
        Arc::new(Self { engine, rest, s3, requests: Semaphore::new(REQUESTS_IN_FLIGHT), open: AtomicBool::new(false) })
    }

    pub fn open(&self) {
        self.open.store(true, Ordering::Release);
    }

    pub(crate) async fn handle(&self, request: Request<Incoming>) -> Response {
        let awaits_continue = request.headers().contains_key(EXPECT);
        let mut response = self.route(request.map(|body| RequestBody::wrap(body, awaits_continue))).await;
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // The client may or may not send its body after a refusal, so the connection is of no further use.
        if awaits_continue && !response.status().is_success() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn route(&self, request: axum::extract::Request) -> Response {
        let (signed, open) = (s3::is_signed(&request), self.open.load(Ordering::Acquire));
        match request.uri().path() {
            _ if signed => {}
            "/_health" => return "alive\n".into_response(),
            "/_ready" if open && self.engine.is_ready() => return "ready\n".into_response(),
            "/_ready" => return (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response(),
            "/api/v1/healthcheck" => return StatusCode::NO_CONTENT.into_response(),
            _ => {}
        }
        let admitted = match self.requests.try_acquire() {
            _ if !open => Err(Error::Unavailable("the gateway is still starting".into())),
            slot => slot.map_err(|_| Error::Overloaded),
        };
        let is_rest = !signed && request.uri().path().starts_with("/api/");
        match admitted {
            Ok(_slot) if is_rest => self.rest.handle(request).await,
            Ok(_slot) => self.s3.handle(request).await,
            Err(error) if is_rest => rest::Failure::from(error).into_response(),
            Err(error) => s3::error_response(s3::from_engine(error)),
        }
    }
}

/// Logs an error that is the server's and not the client's, once, as it becomes a response.
pub(crate) fn log_fault(error: &Error) {
    match error {
        Error::Internal(_) | Error::Misconfigured(_) => tracing::error!("a request failed: {error}"),
        Error::Unavailable(_) | Error::DataGone(_) => tracing::warn!("a request failed: {error}"),
        _ => {}
    }
}
