//! An answer that is no success, and which failures are worth another try.

use std::fmt;

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};

use super::Record;
use crate::output::plain;

#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    /// Empty if the answer was not the API's.
    pub message: String,
    pub body: Record,
    /// The server says that it has done nothing.
    invites_retry: bool,
}

impl Refused {
    pub(super) async fn of(response: Response) -> reqwest::Result<Self> {
        let (status, invites_retry) = (response.status(), response.headers().contains_key(RETRY_AFTER));
        let body: Record = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        let said = Vec::from_iter([body.text("message"), body.text("detail")].into_iter().filter(|it| !it.is_empty()));
        Ok(Self { status, message: said.join(": "), body, invites_retry })
    }

    /// For work that was accepted, and whose failure comes with no status.
    pub fn afterwards(message: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            message: message.to_owned(),
            body: Record::default(),
            invites_retry: false,
        }
    }

    /// The caller is known, and lacks a right.
    pub fn is_denial(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED && self.message.starts_with("insufficient permissions")
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match plain(self.message.replace(char::is_control, " ")) {
            _ if self.message.is_empty() => write!(f, "the server answered {}", self.status),
            message => write!(f, "{message}"),
        }
    }
}

impl std::error::Error for Refused {}

pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

pub fn is_denial(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Refused::is_denial)
}

/// `None` in place of a refusal with this status.
pub fn unless<T>(status: StatusCode, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if status_of(&error) == Some(status) => Ok(None),
        other => other.map(Some),
    }
}

/// `None` in place of what the caller may not see.
pub fn if_allowed<T>(result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if is_denial(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether the same request may succeed later.
pub fn is_passing(error: &anyhow::Error) -> bool {
    match status_of(error) {
        Some(status) => status == StatusCode::TOO_MANY_REQUESTS || matches!(status.as_u16(), 500 | 502..=504),
        None => error.chain().filter_map(|cause| cause.downcast_ref::<reqwest::Error>()).any(|it| !it.is_builder()),
    }
}

/// The cause, if no connection could be made.
pub(super) fn failed_connection(error: &anyhow::Error) -> Option<&dyn std::error::Error> {
    error.downcast_ref().is_some_and(reqwest::Error::is_connect).then(|| error.root_cause())
}

pub(super) fn is_unbegun(error: &anyhow::Error) -> bool {
    failed_connection(error).is_some() || error.downcast_ref::<Refused>().is_some_and(|refused| refused.invites_retry)
}
