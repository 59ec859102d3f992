use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;
use varve_auth::Refusal;
use varve_engine::Error;
use varve_model::Invalid;

use crate::rest::Failure;

/// An error response. Clients choose their exception by its status and its type.
pub struct Fault {
    failure: Failure,
    r#type: &'static str,
}

impl Fault {
    pub fn message(&self) -> String {
        let body = &self.failure.body;
        body.detail.as_ref().map_or_else(|| body.message.clone(), |detail| format!("{}: {detail}", body.message))
    }

    /// Its status and headers, with another body.
    pub fn with_body(self, body: serde_json::Value) -> Response {
        (self.failure.status, self.failure.headers.map(|headers| *headers), Json(body)).into_response()
    }

    pub fn status(&self) -> StatusCode {
        self.failure.status
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let error = json!({ "message": self.message(), "type": self.r#type, "code": self.status().as_u16() });
        self.with_body(json!({ "error": error }))
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let r#type = match failure.status {
            StatusCode::UNAUTHORIZED => "NotAuthorizedException",
            StatusCode::FORBIDDEN => "ForbiddenException",
            StatusCode::NOT_FOUND | StatusCode::GONE => "NotFoundException",
            StatusCode::CONFLICT => "CommitFailedException",
            StatusCode::UNPROCESSABLE_ENTITY => "UnprocessableEntityException",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailableException",
            status if status.is_client_error() => "BadRequestException",
            _ => "ServiceFailureException",
        };
        Self { failure, r#type }
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Self {
        Failure::from(invalid).into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let lacks_warehouse = matches!(
            error,
            Error::RepositoryNotFound | Error::RefNotFound(_) | Error::BranchNotFound(_) | Error::CommitNotFound(_)
        );
        let fault = Self::from(Failure::from(error));
        if lacks_warehouse { Self { r#type: "NoSuchWarehouseException", ..fault } } else { fault }
    }
}

/// On 401 a client logs in again, so unlike in lakeFS's API, a denial is 403.
impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Denied(_) => Failure::new(StatusCode::FORBIDDEN, refusal.to_string()).into(),
            other => Failure::from(other).into(),
        }
    }
}

impl From<varve_tables::Error> for Fault {
    fn from(error: varve_tables::Error) -> Self {
        use varve_tables::Error as E;
        let r#type = match error {
            E::Engine(error) => return error.into(),
            E::NoNamespace(_) => "NoSuchNamespaceException",
            E::NoTable(_) => "NoSuchTableException",
            E::Exists(..) => "AlreadyExistsException",
            E::NotEmpty(_) => "NamespaceNotEmptyException",
            _ => return Failure::from(error).into(),
        };
        Self { failure: error.into(), r#type }
    }
}
