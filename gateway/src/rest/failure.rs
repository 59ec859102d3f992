use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;
use varve_engine::Error;
use varve_model::Invalid;

use crate::download::Refusal;
use crate::router::log_fault;

/// An error response.
pub struct Failure {
    pub status: StatusCode,
    pub body: Box<ErrorBody>,
    pub headers: Option<Box<HeaderMap>>,
}

#[derive(Serialize, ToSchema, Default)]
#[schema(as = Error)]
pub struct ErrorBody {
    pub message: String,
    /// The cause, where clients need the message to be exactly lakeFS's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Some of the paths that both sides of a merge changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conflicts: Option<Vec<String>>,
    /// The tables among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<Vec<String>>,
    /// Empty. Clients decode a merge's 409 as a result, which must have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The group exists, and has no ACL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_acl: Option<bool>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, body: Box::new(ErrorBody { message: message.into(), ..ErrorBody::default() }), headers: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_acl() -> Self {
        let mut failure = Self::new(StatusCode::NOT_FOUND, "the group has no ACL");
        failure.body.no_acl = Some(true);
        failure
    }

    pub fn because(mut self, detail: impl Into<String>) -> Self {
        self.body.detail = Some(detail.into());
        self
    }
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

impl From<varve_auth::Refusal> for Failure {
    fn from(refusal: varve_auth::Refusal) -> Self {
        use varve_auth::Refusal as R;
        match refusal {
            R::Unproved(cause) => Self::new(StatusCode::UNAUTHORIZED, "error authenticating request").because(cause),
            R::Denied(_) => Self::new(StatusCode::UNAUTHORIZED, refusal.to_string()),
            R::Throttled(wait) => Self {
                headers: Some(Box::new(HeaderMap::from_iter([(RETRY_AFTER, wait.as_secs().into())]))),
                ..Self::new(StatusCode::TOO_MANY_REQUESTS, refusal.to_string())
            },
            R::Engine(error) => error.into(),
        }
    }
}

impl From<varve_tables::Error> for Failure {
    fn from(error: varve_tables::Error) -> Self {
        use varve_tables::Error as E;
        let status = match error {
            E::Engine(error) => return error.into(),
            E::NoNamespace(_) | E::NoTable(_) | E::NotATable(_) => StatusCode::NOT_FOUND,
            E::Exists(..) | E::NotEmpty(_) | E::Outdated(_) => StatusCode::CONFLICT,
            E::Unreadable(_) => StatusCode::UNPROCESSABLE_ENTITY,
            E::DifferFailed(..) => StatusCode::BAD_GATEWAY,
            E::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self::new(status, error.to_string())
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
            E::DefaultBranch(_) | E::NotABranch(_) | E::ReadOnly | E::BadGrant(_) => StatusCode::FORBIDDEN,
            E::WriteToProtected | E::CommitToProtected | E::Reserved(_) => StatusCode::FORBIDDEN,
            E::RepositoryNotFound | E::BranchNotFound(_) | E::TagNotFound(_) | E::CommitNotFound(_) => {
                StatusCode::NOT_FOUND
            }
            E::RefNotFound(_) | E::ObjectNotFound(_) | E::UploadNotFound | E::NotFound(_) => StatusCode::NOT_FOUND,
            E::Exists { .. } | E::NameClash(_) | E::Conflict { .. } | E::RevertNeedsParent => StatusCode::CONFLICT,
            E::RepositoryExists | E::RepositoryNotEmpty | E::WouldOverwrite(_) => StatusCode::CONFLICT,
            E::Contended | E::ActivityDone | E::LastAdmin => StatusCode::CONFLICT,
            E::IdentityExists(_) => {
                return Self::new(StatusCode::CONFLICT, "Already exists").because(error.to_string());
            }
            E::Revoked(_) => StatusCode::UNAUTHORIZED,
            E::CollectionUnderWay(_) | E::ChangedSinceMigration(_) | E::DraftMoved => StatusCode::CONFLICT,
            E::DataGone(_) | E::Expired(_) => StatusCode::GONE,
            E::EarlierEpoch | E::Overtaken => StatusCode::SERVICE_UNAVAILABLE,
            E::PreconditionFailed { .. } | E::RulesChanged | E::HookFailed(_) => StatusCode::PRECONDITION_FAILED,
            E::Stale | E::JobTaken | E::Overloaded | E::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            E::Misconfigured(_) | E::Internal(_) | E::Unjudged(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let mut failure = Self::new(status, error.to_string());
        if let E::Conflict { paths, tables, .. } = error {
            failure.body.tables = Some(tables).filter(|tables| !tables.is_empty());
            (failure.body.reference, failure.body.conflicts) = (Some(String::new()), Some(paths));
        }
        failure
    }
}
