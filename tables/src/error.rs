use std::time::Duration;

use varve_model::{Invalid, NamespaceName, TableName};

pub type Result<T> = std::result::Result<T, Error>;

/// The first three are worded as Iceberg's own catalogs word them, since users and tools look for that.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Namespace does not exist: {0}")]
    NoNamespace(NamespaceName),
    #[error("Table does not exist: {0}")]
    NoTable(TableName),
    #[error("{0} already exists: {1}")]
    Exists(&'static str, String),
    #[error("the namespace {:?} is not empty", .0.to_string())]
    NotEmpty(NamespaceName),
    /// Nothing has changed. The writer reads the table again, and tries again.
    #[error("{0}")]
    Outdated(String),
    /// Neither side of a diff has one.
    #[error("{0}")]
    NotATable(String),
    /// What is stored is corrupt, or past a limit.
    #[error("{0}")]
    Unreadable(String),
    #[error("the differ for {0:?} has failed: {1}")]
    DifferFailed(String, String),
    #[error("the diff took longer than --differ-timeout, {0:?}")]
    TimedOut(Duration),
    #[error(transparent)]
    Engine(#[from] varve_engine::Error),
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Engine(invalid.into())
    }
}

/// Returns an [`Invalid`] with the formatted message, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(varve_model::Invalid(format!($($message)+)).into());
        }
    };
}
pub(crate) use require;
