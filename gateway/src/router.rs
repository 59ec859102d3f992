use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use axum::response::{IntoResponse, Redirect, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONNECTION, EXPECT, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, Request, StatusCode};
use hyper::body::{Body as _, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{Layer, ServiceExt, service_fn};
use tower_http::cors::CorsLayer;
use varve_auth::{Auth, Visit};
use varve_engine::{Engine, Error, Warrant};
use varve_tables::Differs;
use varve_telemetry::{RequestId, Watched};

use crate::admission::{Admission, Reasons};
use crate::headers::{set_header, text};
use crate::observed::{METRICS, Observed};
use crate::request_body::{Arrival, RequestBody};
use crate::{Settings, iceberg, rest, s3, signed, source, ui};

/// Those that wait, and slow ones, too.
pub(crate) const REQUESTS_IN_FLIGHT: usize = 4096;
const REQUESTS_A_CORE: usize = 64;
const LARGE_BODY_BYTES: u64 = 1 << 20;
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const S3_REQUEST_ID: HeaderName = HeaderName::from_static("x-amz-request-id");

/// What every handler can reach.
pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    pub auth: Arc<Auth>,
    pub differs: Differs,
    pub settings: Settings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Rest,
    Iceberg,
    SignedUrl,
    S3,
    Ui,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rest => "rest",
            Self::Iceberg => "iceberg",
            Self::SignedUrl => "signed",
            Self::S3 => "s3",
            Self::Ui => "ui",
        }
    }
}

pub struct Gateway {
    pub(crate) shared: Arc<Shared>,
    pub(crate) rest: rest::Api,
    s3: s3::Api,
    cors: Option<CorsLayer>,
    requests: Arc<Semaphore>,
    admission: Admission,
    open: AtomicBool,
    leaving: AtomicBool,
    /// A request's id is this, which is random, and a count.
    id: u64,
    served: AtomicU64,
}

impl Gateway {
    /// It answers only health checks until [`Self::open`].
    pub fn new(engine: Arc<Engine>, auth: Arc<Auth>, differs: Differs, settings: Settings) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let admission = Admission::new(settings.max_requests.unwrap_or(REQUESTS_A_CORE * cores));
        let (cors, shared) = (settings.cors(), Arc::new(Shared { engine, auth, differs, settings }));
        let (rest, s3) = (rest::Api::new(shared.clone()), s3::Api::new(&shared));
        Arc::new(Self {
            shared,
            rest,
            s3,
            cors,
            requests: Arc::new(Semaphore::new(REQUESTS_IN_FLIGHT)),
            admission,
            open: AtomicBool::new(false),
            leaving: AtomicBool::new(false),
            id: rand::random(),
            served: AtomicU64::new(0),
        })
    }

    pub fn open(&self) {
        self.open.store(true, Ordering::Release);
    }

    /// Goes on serving, but tells load balancers and clients to move to another gateway.
    pub fn begin_leaving(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn handle(self: Arc<Self>, peer: IpAddr, request: Request<Incoming>) -> Response {
        let awaits_continue = request.headers().contains_key(EXPECT);
        let (head, body) = request.into_parts();
        let (body, arrival) = RequestBody::wrap(body, awaits_continue);
        let request = Request::from_parts(head, body);
        let mut response = match &self.cors {
            Some(cors) => self.clone().route_across_origins(cors, peer, request, arrival).await,
            None => self.route(peer, request, &arrival).await,
        };
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // The client may or may not send its body after a refusal, so the connection is of no further use.
        if (awaits_continue && !response.status().is_success()) || self.leaving.load(Ordering::Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn route_across_origins(
        self: Arc<Self>,
        cors: &CorsLayer,
        peer: IpAddr,
        request: axum::extract::Request,
        arrival: Arrival,
    ) -> BoxFuture<'static, Response> {
        let route = service_fn(move |request: axum::extract::Request| {
            let (gateway, arrival) = (self.clone(), arrival.clone());
            async move { Ok::<_, Infallible>(gateway.route(peer, request, &arrival).await) }.boxed()
        });
        cors.layer(route).oneshot(request).map(IntoResponse::into_response).boxed()
    }

    async fn route(self: &Arc<Self>, peer: IpAddr, request: axum::extract::Request, arrival: &Arrival) -> Response {
        let names_a_bucket = text(request.headers(), "host").and_then(|host| self.shared.settings.bucket_of(host));
        let api = match request.uri().path() {
            _ if names_a_bucket.is_some() || s3::is_signed(&request) => Api::S3,
            "/_health" => return "alive\n".into_response(),
            "/_ready" if self.is_ready() => return "ready\n".into_response(),
            "/_ready" => return (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response(),
            "/api/v1/healthcheck" => return self.rest.handle(request).await,
            signed::PATH => Api::SignedUrl,
            path if path.starts_with("/api/v1/") => Api::Rest,
            path if path.starts_with(iceberg::ROOT) => Api::Iceberg,
            path if varve_ui::is_own(path) => Api::Ui,
            "/" if request.method().is_safe() && is_from_browser(&request) => {
                return Redirect::to(varve_ui::ROOT).into_response();
            }
            // Browsers ask for it unbidden, and no bucket can have that name.
            "/favicon.ico" => return StatusCode::NOT_FOUND.into_response(),
            _ => Api::S3,
        };
        let (settings, id) =
            (&self.shared.settings, RequestId::new(self.id, self.served.fetch_add(1, Ordering::Relaxed)));
        let observe = async move {
            let (source, name) = (source::address(peer, request.headers(), &settings.trusted_proxies), id.to_string());
            let mut observed = Observed::begin(&request, api, id, source, settings.log_requests);
            let visit =
                || observed.visit.get_or_init(|| Arc::new(self.shared.auth.visit(source, name.clone()))).clone();
            let mut response = observed.step.around(self.admit(api, visit, request, arrival)).await;
            observed.status = Some(response.status());
            set_header(response.headers_mut(), if api == Api::S3 { S3_REQUEST_ID } else { REQUEST_ID }, &name);
            response
        };
        id.around(observe).await
    }

    async fn admit(
        self: &Arc<Self>,
        api: Api,
        visit: impl FnOnce() -> Arc<Visit>,
        request: axum::extract::Request,
        arrival: &Arrival,
    ) -> Response {
        let moves_much = moves_much(&request, api == Api::Rest);
        let reasons = || Reasons {
            is_transfer: moves_much || arrival.is_awaited(),
            waiting_for_branches: self.shared.engine.waiting_for_branches(),
        };
        let serve = |slot| async move { self.carry_out(api, visit(), request, Some(slot)).await };
        let error = match self.requests.clone().try_acquire_owned() {
            _ if !self.open.load(Ordering::Acquire) => Error::Unavailable("the gateway is still starting".into()),
            Ok(slot) => match self.admission.run(serve(slot), reasons).await {
                Some(response) => return response,
                None => Error::Overloaded,
            },
            Err(_) => Error::Overloaded,
        };
        if matches!(error, Error::Overloaded) {
            METRICS.shed.inc();
        }
        let mut refusal = match api {
            Api::Rest | Api::SignedUrl => rest::Failure::from(error).into_response(),
            Api::Iceberg => iceberg::Fault::from(error).into_response(),
            Api::S3 => s3::error_response(s3::from_engine(error)),
            Api::Ui => ui::refusal(error.into()),
        };
        // Nothing has run, so any request may be sent again.
        refusal.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        refusal
    }

    /// A change that has begun goes on if its client leaves. A call that is part of another request has no slot of its own.
    pub(crate) async fn carry_out(
        self: &Arc<Self>,
        api: Api,
        visit: Arc<Visit>,
        request: axum::extract::Request,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Response {
        if request.method().is_safe() {
            return self.answer(api, visit, request, slot).await;
        }
        let (gateway, held) = (self.clone(), visit.clone());
        let answer = Box::pin(async move { gateway.answer(api, held, request, slot).await });
        self.shared.engine.outliving(visit.trail(), answer).await
    }

    async fn answer(
        self: &Arc<Self>,
        api: Api,
        visit: Arc<Visit>,
        mut request: axum::extract::Request,
        _slot: Option<OwnedSemaphorePermit>,
    ) -> Response {
        request.extensions_mut().insert(visit.clone());
        let response = match api {
            Api::Rest => self.rest.handle(request).await,
            Api::Iceberg => Box::pin(iceberg::handle(&self.shared, visit.clone(), request)).await,
            Api::SignedUrl => Box::pin(signed::handle(&self.shared.engine, &visit, request)).await.into_response(),
            Api::S3 => Box::pin(self.s3.handle(visit.clone(), request)).await,
            Api::Ui => ui::handle(self.clone(), visit.clone(), request).await,
        };
        visit.finish(&error_of(&response));
        response
    }
}

impl Watched for Gateway {
    fn is_ready(&self) -> bool {
        self.open.load(Ordering::Acquire) && !self.leaving.load(Ordering::Relaxed) && self.shared.engine.is_ready()
    }

    fn measure(&self) {
        METRICS.ready.set(self.is_ready().into());
        METRICS.in_flight.set((REQUESTS_IN_FLIGHT - self.requests.available_permits()) as f64);
        self.shared.engine.measure();
    }
}

fn is_from_browser(request: &axum::extract::Request) -> bool {
    text(request.headers(), "accept").is_some_and(|types| types.contains("text/html"))
}

/// Whether it may take as long as an object is large: a large upload, a copy, or a step of a multipart upload.
fn moves_much(request: &axum::extract::Request, is_rest: bool) -> bool {
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    request.body().size_hint().upper().is_none_or(|bytes| bytes >= LARGE_BODY_BYTES)
        || match is_rest {
            true => path.ends_with("/objects/copy") || path.contains("/staging/pmpu/"),
            false => request.headers().contains_key("x-amz-copy-source") || query.contains("uploadId="),
        }
}

/// For the audit log: empty if it succeeded.
pub(crate) fn error_of(response: &Response) -> String {
    if response.status().as_u16() < 400 { String::new() } else { response.status().to_string() }
}

/// Logs an error that is the server's and not the client's, once, as it becomes a response.
pub(crate) fn log_fault(error: &Error) {
    match error {
        Error::Internal(_) | Error::Misconfigured(_) => tracing::error!("a request failed: {error}"),
        Error::Unavailable(_) | Error::DataGone(_) => tracing::warn!("a request failed: {error}"),
        _ => {}
    }
}
