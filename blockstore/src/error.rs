use std::io;

use varve_model::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The error that an upload's own body gave.
    #[error("{0}")]
    Body(io::Error),
    #[error("the blockstore has no file {0}")]
    NotFound(String),
    #[error("the blockstore no longer has this multipart upload, or one of its parts")]
    PartsGone,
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
    text.replace(char::is_control, " ")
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
            _ => Self::unavailable(&error),
        }
    }
}
