use std::io;

use http::StatusCode;
use object_store::client::{HttpError, HttpErrorKind};
use varve_model::Invalid;

/// What a store says of a request that met with something on its way, and was right when it left.
const PASSING_CODES: [&str; 4] = ["RequestTimeout", "IncompleteBody", "ExpiredToken", "SHA256Mismatch"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The error that an upload's own body gave.
    #[error("{0}")]
    Body(io::Error),
    #[error("the blockstore has no file {0}")]
    NotFound(String),
    /// Its record may outlast it for a moment, while it is aborted.
    #[error("the blockstore no longer has this multipart upload")]
    UploadGone,
    #[error("the blockstore has no part with one of those numbers and ETags")]
    WrongPart,
    #[error("{0}")]
    NotOurs(String),
    #[error("too many uploads are in progress")]
    Busy,
    /// Trying again will not help.
    #[error("the blockstore refused: {0}")]
    Refused(String),
    #[error("the blockstore is unavailable: {0}")]
    Unavailable(String),
}

impl Error {
    pub(crate) fn unavailable(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Unavailable(describe(error))
    }

    /// Judges a store's answer by whether trying again could help.
    pub(crate) fn answered(status: StatusCode, text: String) -> Self {
        let passing = PASSING_CODES.iter().any(|code| text.contains(code));
        match status {
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if !passing => {
                Self::Refused(text)
            }
            _ => Self::Unavailable(text),
        }
    }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The message and its root cause, which is the part that says "connection refused".
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let (text, root) = (error.to_string(), causes(error).last().map(ToString::to_string).unwrap_or_default());
    let text = if text.contains(&root) { text } else { format!("{text}: {root}") };
    // An error document may quote the request, with its signature and session token.
    let text = match text.find("<?xml").or_else(|| text.find("<Error")) {
        Some(at) => format!("{}{}", &text[..at], code_in(&text[at..])),
        None => text,
    };
    text.replace(char::is_control, " ")
}

/// The code in an XML error document, which all three clouds write alike.
pub(crate) fn code_in(document: &str) -> &str {
    document.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map_or("", |(code, _)| code)
}

/// The HTTP status behind an error, which the library gives only in its message.
pub(crate) fn status_of(error: &object_store::Error) -> Option<StatusCode> {
    error.to_string().split_once("non-2xx status code: ")?.1.get(..3)?.parse().ok()
}

/// Whether the connection broke, so that the request may or may not have been carried out.
pub(crate) fn is_cut_off(error: &object_store::Error) -> bool {
    let mut failures = causes(error).filter_map(|cause| cause.downcast_ref::<HttpError>());
    failures.any(|failure| failure.kind() == HttpErrorKind::Interrupted)
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use io::ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, PermissionDenied};
        use object_store::Error as E;
        let kind = causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
        match (&error, kind) {
            (E::NotFound { path, .. }, _) => Self::NotFound(path.clone()),
            (E::PermissionDenied { .. } | E::Unauthenticated { .. }, _)
            | (_, Some(InvalidFilename | IsADirectory | NotADirectory | PermissionDenied)) => {
                Self::Refused(describe(&error))
            }
            _ => match status_of(&error) {
                Some(status) => Self::answered(status, describe(&error)),
                None => Self::unavailable(&error),
            },
        }
    }
}
