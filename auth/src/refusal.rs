use std::time::Duration;

use varve_model::Invalid;

/// Why a visit goes no further. No message holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Nobody has proved who they are.
    #[error("{0}")]
    Unproved(String),
    #[error("too many failed logins from this address: try again in {} s", .0.as_secs())]
    Throttled(Duration),
    /// lakeFS's clients know the first two words.
    #[error("insufficient permissions: {0}")]
    Denied(String),
    #[error(transparent)]
    Engine(#[from] varve_engine::Error),
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Engine(invalid.into())
    }
}
