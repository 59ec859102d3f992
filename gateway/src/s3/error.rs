use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use s3s::{S3Error, S3ErrorCode as Code};
use varve_engine::Error;
use varve_model::{Invalid, RepositoryName};

use crate::download::Refusal;
use crate::router::log_fault;

const CONDITIONS: [&str; 7] = [
    "If-Match",
    "If-None-Match",
    "If-Unmodified-Since",
    "x-amz-copy-source-If-Match",
    "x-amz-copy-source-If-None-Match",
    "x-amz-copy-source-If-Modified-Since",
    "x-amz-copy-source-If-Unmodified-Since",
];

pub fn error_response(error: S3Error) -> Response {
    match error.to_http_response() {
        Ok(response) => response.map(axum::body::Body::new),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

pub fn invalid(error: Invalid) -> S3Error {
    from_engine(error.into())
}

pub fn from_visit(refusal: varve_auth::Refusal) -> S3Error {
    use varve_auth::Refusal as R;
    match refusal {
        R::Unproved(_) => S3Error::with_message(Code::InvalidAccessKeyId, "no such access key"),
        R::Denied(_) => S3Error::with_message(Code::AccessDenied, refusal.to_string()),
        R::Throttled(_) => custom(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", refusal.to_string()),
        R::Engine(error) => from_engine(error),
    }
}

pub fn from_engine(error: Error) -> S3Error {
    use Error as E;
    log_fault(&error);
    let code = match &error {
        E::Invalid(_) => Code::InvalidArgument,
        E::RepositoryNotFound => {
            return S3Error::with_message(Code::NoSuchBucket, "The specified bucket does not exist");
        }
        E::RepositoryExists => Code::BucketAlreadyOwnedByYou,
        E::RepositoryNotEmpty => Code::BucketNotEmpty,
        E::BranchNotFound(_) | E::TagNotFound(_) | E::CommitNotFound(_) | E::RefNotFound(_) | E::ObjectNotFound(_) => {
            Code::NoSuchKey
        }
        E::PreconditionFailed { exists: false, .. } | E::NotFound(_) => Code::NoSuchKey,
        E::PreconditionFailed { exists: true, .. } | E::RulesChanged => return precondition_failed(),
        E::HookFailed(_) => Code::PreconditionFailed,
        E::UploadNotFound => Code::NoSuchUpload,
        E::NotABranch(_) | E::DefaultBranch(_) | E::ReadOnly | E::BadGrant(_) => Code::AccessDenied,
        E::WriteToProtected | E::CommitToProtected | E::Reserved(_) => Code::AccessDenied,
        E::BadPart(_) => Code::InvalidPart,
        E::PartOrder => Code::InvalidPartOrder,
        E::PartTooSmall(_) => Code::EntityTooSmall,
        E::TooLarge(_) => Code::EntityTooLarge,
        E::BadDigest(_) => Code::BadDigest,
        E::Body(cause) => return from_body(cause),
        E::DataGone(_) | E::Expired(_) => return custom(StatusCode::GONE, "Gone", error.to_string()),
        E::Exists { .. } | E::NameClash(_) | E::Conflict { .. } | E::RevertNeedsParent => Code::OperationAborted,
        E::WouldOverwrite(_) | E::Contended | E::ActivityDone | E::IdentityExists(_) | E::LastAdmin => {
            Code::OperationAborted
        }
        E::CollectionUnderWay(_) | E::ChangedSinceMigration(_) | E::DraftMoved => Code::OperationAborted,
        E::NothingToCommit | E::NoChanges | E::DirtyBranch(_) => Code::InvalidRequest,
        E::Revoked(_) => Code::AccessDenied,
        E::Stale | E::JobTaken | E::Overloaded | E::EarlierEpoch | E::Overtaken => Code::SlowDown,
        E::Unavailable(_) => Code::ServiceUnavailable,
        E::Misconfigured(_) | E::Internal(_) | E::Unjudged(_) => Code::InternalError,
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

/// s3fs looks for these words.
fn precondition_failed() -> S3Error {
    S3Error::with_message(Code::PreconditionFailed, "At least one of the pre-conditions you specified did not hold")
}

/// The request's condition, if it has only one that could fail it.
pub fn sole_condition(headers: &HeaderMap) -> Option<&'static str> {
    let mut given = CONDITIONS.into_iter().filter(|&name| headers.contains_key(name));
    given.next().filter(|_| given.next().is_none())
}

/// Adds to a refusal what s3s leaves out: the message of some of its own, and the condition of a 412, by which s3fs
/// tells that a file exists.
pub fn complete(body: s3s::Body, condition: Option<&str>) -> s3s::Body {
    let Some(document) = body.bytes() else { return body };
    let document = String::from_utf8_lossy(&document);
    let Some(start) = document.strip_suffix("</Error>") else { return body };
    let bare_code = start.strip_suffix("</Code>").and_then(|it| it.split_once("<Code>")).map(|(_, code)| code);
    let message = bare_code.and_then(message_of).map(|message| format!("<Message>{message}</Message>"));
    let condition = condition.map(|name| format!("<Condition>{name}</Condition>"));
    format!("{start}{}{}</Error>", message.unwrap_or_default(), condition.unwrap_or_default()).into()
}

/// s3s takes an XML body that it cannot read for a fault of its own, to which it gives no message.
pub fn is_bare_fault(body: &s3s::Body) -> bool {
    body.bytes().is_some_and(|document| document.ends_with(b"<Code>InternalError</Code></Error>"))
}

fn message_of(code: &str) -> Option<String> {
    let message = match code {
        "KeyTooLongError" => "a key may have at most 1024 bytes, with its ref",
        "InvalidBucketName" => &format!("a bucket's name is a repository's: {}", RepositoryName::RULE),
        "InvalidURI" => "the path must start with a slash, and be percent-encoded UTF-8",
        "SignatureDoesNotMatch" => {
            "the signature is wrong: check the secret key, and that no proxy changes the request"
        }
        "IncompleteBody" => "the body does not have its stated length",
        "MissingContentLength" => "an XML body needs a Content-Length",
        "MissingRequestBodyError" => "the operation needs an XML body",
        "MalformedXML" => "the body is not the XML document that the operation takes",
        _ => return None,
    };
    Some(message.to_owned())
}

pub fn sha256_mismatch() -> S3Error {
    custom(StatusCode::BAD_REQUEST, "XAmzContentSHA256Mismatch", "x-amz-content-sha256 does not match the data".into())
}

pub fn custom(status: StatusCode, code: &'static str, message: String) -> S3Error {
    let mut error = S3Error::with_message(Code::Custom(code.into()), message);
    error.set_status_code(status);
    error
}

pub fn from_refusal(refusal: Refusal) -> S3Error {
    match refusal {
        Refusal::PreconditionFailed => precondition_failed(),
        Refusal::Unsatisfiable(mut headers) => {
            let mut error = S3Error::with_message(Code::InvalidRange, "the range starts past the end of the object");
            headers.insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/xml"));
            error.set_headers(headers);
            error
        }
        Refusal::Engine(error) => from_engine(error),
    }
}
