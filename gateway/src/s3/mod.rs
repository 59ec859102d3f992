//! The S3 API, as Amazon's behaves. A bucket is a repository, and a key is `<ref>/<path>`.
//!
//! s3s parses requests and checks signatures. Around it:
//! - `guard` runs first, and refuses what s3s would let through or hold in memory;
//! - `access` runs after the signature check, and refuses every operation, query key and header that is not
//!   implemented, so that nothing is ever taken for something else;
//! - `gate` is how each operation asks permission;
//! - `checksum` verifies bodies, which s3s does not.

mod access;
mod attributes;
mod buckets;
mod checksum;
pub(crate) mod chunked;
mod completion;
mod error;
mod gate;
mod guard;
mod list;
mod multipart;
mod read;
mod service;
mod uploads;
mod write;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use s3s::host::{S3Host, VirtualHost};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{S3Result, s3_error};
use varve_auth::{Refusal, Visit};
use varve_engine::{Error, Precondition};
use varve_model::RepositoryName;

pub use self::error::{error_response, from_engine};
pub use self::guard::is_signed;
use crate::conditions;
use crate::router::Shared;

pub struct Api(S3Service);

impl Api {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let mut builder = S3ServiceBuilder::new(service::Operations(shared.engine.clone()));
        builder.set_auth(access::Keys);
        builder.set_access(access::Implemented(shared.clone()));
        builder.set_validation(RepositoryNames);
        builder.set_host(Hosts(shared.clone()));
        builder.set_route(read::Reads(shared.clone()));
        Self(builder.build())
    }

    pub async fn handle(&self, visit: Arc<Visit>, request: Request) -> Response {
        if !is_signed(&request) {
            visit.refuse_anonymous(guard::NOT_SIGNED);
        }
        let response = access::VISIT.scope(visit.clone(), self.serve(request)).await;
        match (response.status() == StatusCode::FORBIDDEN).then(|| visit.refuse_claim()).flatten() {
            Some(throttled @ Refusal::Throttled(_)) => error_response(error::from_visit(throttled)),
            _ if response.status().as_u16() < 400 && !visit.is_judged() => {
                error_response(from_engine(Error::Internal("an operation asked for no permission".into())))
            }
            _ => response,
        }
    }

    async fn serve(&self, request: Request) -> Response {
        let (request, fault) = match guard::admit(request) {
            Ok(admitted) => admitted,
            Err(error) => return error_response(error),
        };
        let condition = error::sole_condition(request.headers());
        match (self.0.call(request).await, fault.take()) {
            (Ok(response), Some(fault)) if !response.status().is_success() => error_response(fault),
            (Ok(response), _) if error::is_bare_fault(response.body()) && !access::VISIT.get().is_judged() => {
                error_response(s3_error!(IncompleteBody, "cannot read the XML body: it is cut short, or too large"))
            }
            (Ok(response), _) if response.status().as_u16() >= 400 => {
                let failed = condition.filter(|_| response.status() == StatusCode::PRECONDITION_FAILED);
                response.map(|body| error::complete(body, failed)).map(escape_controls).map(axum::body::Body::new)
            }
            (Ok(response), _) => response.map(escape_controls).map(axum::body::Body::new),
            (Err(error), _) => error_response(from_engine(Error::Internal(format!("{error:?}")))),
        }
    }
}

/// s3s writes a key's control characters raw, and a parser would then read a carriage return as a line feed.
/// Its XML documents are the only bodies that it has whole: an object's is a stream.
fn escape_controls(body: s3s::Body) -> s3s::Body {
    let is_control = |byte: &u8| *byte < b' ' && !b"\t\n".contains(byte);
    let Some(document) = body.bytes().filter(|document| document.iter().any(is_control)) else { return body };
    let escape = |byte: &u8| if is_control(byte) { format!("&#x{byte:X};").into_bytes() } else { vec![*byte] };
    document.iter().flat_map(escape).collect::<Vec<_>>().into()
}

/// lakeFS allows a few names that Amazon does not, such as one that ends with a hyphen.
struct RepositoryNames;

impl s3s::validation::NameValidation for RepositoryNames {
    fn validate_bucket_name(&self, name: &str) -> bool {
        repository(name).is_ok()
    }
}

/// Any host that names no bucket is the gateway's own, where s3s would take it for a bucket's alias.
struct Hosts(Arc<Shared>);

impl S3Host for Hosts {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> S3Result<VirtualHost<'a>> {
        let bucket = self.0.settings.bucket_of(host).map(str::to_ascii_lowercase);
        Ok(bucket.into_iter().fold(VirtualHost::new(host), VirtualHost::with_bucket))
    }
}

fn precondition(headers: &HeaderMap) -> S3Result<Precondition> {
    conditions::for_write(headers).map_err(error::invalid)
}

fn repository(bucket: &str) -> S3Result<RepositoryName> {
    bucket.parse().map_err(|error| s3_error!(InvalidBucketName, "{error}"))
}

fn timestamp(ms: u64) -> s3s::dto::Timestamp {
    (std::time::UNIX_EPOCH + std::time::Duration::from_secs(ms / 1000)).into()
}
