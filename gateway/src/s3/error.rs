use axum::response::{IntoResponse, Response};
use http::StatusCode;
use s3s::{S3Error, S3ErrorCode as Code};
use varve_engine::Error;
use varve_model::Invalid;

use crate::download::Refusal;
use crate::router::log_fault;

pub fn error_response(error: S3Error) -> Response {
    match error.to_http_response() {
        Ok(response) => response.map(axum::body::Body::new),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

pub fn invalid(error: Invalid) -> S3Error {
    from_engine(error.into())
}

pub fn from_engine(error: Error) -> S3Error {
    use Error as E;
    log_fault(&error);
    let code = match &error {
        E::Invalid(_) => Code::InvalidArgument,
        E::RepositoryNotFound => Code::NoSuchBucket,
        E::BranchNotFound(_) | E::TagNotFound(_) | E::CommitNotFound(_) | E::RefNotFound(_) | E::ObjectNotFound(_) => {
            Code::NoSuchKey
        }
        E::PreconditionFailed { exists: false, .. } => Code::NoSuchKey,
        E::PreconditionFailed { exists: true, .. } => Code::PreconditionFailed,
        E::UploadNotFound => Code::NoSuchUpload,
        E::NotABranch(_) | E::DefaultBranch(_) => Code::AccessDenied,
        E::BadPart(_) => Code::InvalidPart,
        E::PartOrder => Code::InvalidPartOrder,
        E::PartTooSmall(_) => Code::EntityTooSmall,
        E::TooLarge(_) => Code::EntityTooLarge,
        E::BadDigest(_) => Code::BadDigest,
        E::Body(cause) => return from_body(cause),
        E::DataGone(_) => return custom(StatusCode::GONE, "Gone", error.to_string()),
        E::Exists { .. } | E::NameClash(_) | E::Conflict { .. } | E::RevertNeedsParent => Code::OperationAborted,
        E::NothingToCommit | E::NoChanges | E::DirtyBranch(_) => Code::InvalidRequest,
        E::Stale | E::JobTaken | E::Overloaded => Code::SlowDown,
        E::Unavailable(_) => Code::ServiceUnavailable,
        E::Misconfigured(_) | E::Internal(_) => Code::InternalError,
    };
    S3Error::with_message(code, error.to_string())
}

/// s3s keeps the types of its body errors private, so they are told apart by their text.
fn from_body(cause: &std::io::Error) -> S3Error {
    match cause.to_string() {
        text if text.contains("Sha256Mismatch") => sha256_mismatch(),
        text if text.contains("SignatureMismatch") => {
            S3Error::with_message(Code::SignatureDoesNotMatch, "a chunk's signature does not match its data")
        }
        text => S3Error::with_message(Code::IncompleteBody, format!("the upload is incomplete: {text}")),
    }
}

pub fn sha256_mismatch() -> S3Error {
    custom(StatusCode::BAD_REQUEST, "XAmzContentSHA256Mismatch", "x-amz-content-sha256 does not match the data".into())
}

fn custom(status: StatusCode, code: &'static str, message: String) -> S3Error {
    let mut error = S3Error::with_message(Code::Custom(code.into()), message);
    error.set_status_code(status);
    error
}

pub fn from_refusal(refusal: Refusal) -> S3Error {
    match refusal {
        Refusal::PreconditionFailed => S3Error::with_message(Code::PreconditionFailed, "a precondition does not hold"),
        Refusal::Unsatisfiable(mut headers) => {
            let mut error = S3Error::with_message(Code::InvalidRange, "the range starts past the end of the object");
            headers.insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/xml"));
            error.set_headers(headers);
            error
        }
        Refusal::Engine(error) => from_engine(error),
    }
}
