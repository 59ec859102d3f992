//! The S3 API, as Amazon's behaves. A bucket is a repository, and a key is `<ref>/<path>`.
//!
//! s3s parses requests and checks signatures. Around it:
//! - `guard` runs first, and refuses what s3s would let through or hold in memory;
//! - `access` runs after the signature check, and refuses every operation, query key and header that is not
//!   implemented, so that nothing is ever taken for something else;
//! - `checksum` verifies bodies, which s3s does not.

mod access;
mod attributes;
mod buckets;
mod checksum;
mod chunked;
mod error;
mod guard;
mod list;
mod multipart;
mod read;
mod service;
mod write;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{S3Result, s3_error};
use varve_auth::Auth;
use varve_engine::Engine;
use varve_model::RepositoryName;

pub use self::error::{error_response, from_engine};
pub use self::guard::is_signed;

pub struct Api(S3Service);

impl Api {
    pub fn new(engine: Arc<Engine>, auth: Arc<Auth>) -> Self {
        let mut builder = S3ServiceBuilder::new(service::Operations(engine.clone()));
        builder.set_auth(access::Keys(auth));
        builder.set_access(access::Implemented);
        builder.set_validation(RepositoryNames);
        builder.set_route(read::Reads(engine));
        Self(builder.build())
    }

    pub async fn handle(&self, request: Request) -> Response {
        let (request, fault) = match guard::admit(request) {
            Ok(admitted) => admitted,
            Err(error) => return error_response(error),
        };
        match (self.0.call(request).await, fault.take()) {
            (Ok(response), Some(fault)) if !response.status().is_success() => error_response(fault),
            (Ok(response), _) => response.map(escape_controls).map(axum::body::Body::new),
            (Err(error), _) => error_response(from_engine(varve_engine::Error::Internal(format!("{error:?}")))),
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

fn repository(bucket: &str) -> S3Result<RepositoryName> {
    bucket.parse().map_err(|error| s3_error!(InvalidBucketName, "{error}"))
}

fn timestamp(ms: u64) -> s3s::dto::Timestamp {
    (std::time::UNIX_EPOCH + std::time::Duration::from_secs(ms / 1000)).into()
}
