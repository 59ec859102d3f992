use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use varve_engine::Error;
use varve_model::Invalid;

use crate::download::Refusal;
use crate::router::log_fault;

/// An error response.
pub struct Failure {
    status: StatusCode,
    body: Value,
    headers: Option<Box<HeaderMap>>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, body: json!({ "message": message.into() }), headers: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

/// Refuses an option that Varve lacks, which must not be quietly ignored.
pub fn refuse_if(asked: bool, option: &str) -> Result<(), Failure> {
    if asked { Err(Failure::bad_request(format!("Varve does not support {option}"))) } else { Ok(()) }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, self.headers.map(|headers| *headers), Json(self.body)).into_response()
    }
}

impl From<Invalid> for Failure {
    fn from(Invalid(message): Invalid) -> Self {
        Self::bad_request(message)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::PreconditionFailed => Self::new(StatusCode::PRECONDITION_FAILED, "precondition failed"),
            Refusal::Unsatisfiable(headers) => Self {
                headers: Some(Box::new(headers)),
                ..Self::new(StatusCode::RANGE_NOT_SATISFIABLE, "the range starts past the end of the object")
            },
            Refusal::Engine(error) => error.into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Error as E;
        log_fault(&error);
        let status = match &error {
            E::Invalid(_) | E::NothingToCommit | E::NoChanges | E::DirtyBranch(_) | E::BadDigest(_) | E::Body(_) => {
                StatusCode::BAD_REQUEST
            }
            E::BadPart(_) | E::PartOrder | E::PartTooSmall(_) | E::TooLarge(_) => StatusCode::BAD_REQUEST,
            E::DefaultBranch(_) | E::NotABranch(_) => StatusCode::FORBIDDEN,
            E::RepositoryNotFound | E::BranchNotFound(_) | E::TagNotFound(_) | E::CommitNotFound(_) => {
                StatusCode::NOT_FOUND
            }
            E::RefNotFound(_) | E::ObjectNotFound(_) | E::UploadNotFound => StatusCode::NOT_FOUND,
            E::Exists { .. } | E::NameClash(_) | E::Conflict { .. } | E::RevertNeedsParent => StatusCode::CONFLICT,
            E::DataGone(_) => StatusCode::GONE,
            E::PreconditionFailed { .. } => StatusCode::PRECONDITION_FAILED,
            E::Stale | E::JobTaken | E::Overloaded | E::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            E::Misconfigured(_) | E::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let mut failure = Self::new(status, error.to_string());
        if let E::Conflict { paths, .. } = error {
            // Clients decode a merge's 409 as a result, which must have a reference.
            failure.body["reference"] = "".into();
            failure.body["conflicts"] = paths.into();
        }
        failure
    }
}
