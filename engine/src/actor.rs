use std::ops::Deref;
use std::sync::Arc;

use futures::future::BoxFuture;
use varve_proto as pb;

use crate::{Result, Trail};

/// The request that asks for a change.
pub trait Warrant: Send + Sync {
    /// Its audit records, which go into the log entry of the change.
    fn trail(&self) -> &Trail;

    /// A client can hold its body back, so what was allowed may since have been revoked. If so, this is the check.
    fn confirm(&self) -> Option<BoxFuture<'_, Result<()>>>;

    /// Whom the hooks of the change act for.
    fn trigger(&self) -> Option<pb::Trigger> {
        None
    }
}

/// An operator's command, which no policy governs.
impl Warrant for Trail {
    fn trail(&self) -> &Trail {
        self
    }

    fn confirm(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

/// On whose behalf something is done. The default is a gateway's own work.
#[derive(Clone, Default)]
pub struct Actor {
    pub(crate) record: pb::Actor,
    pub(crate) warrant: Option<Arc<dyn Warrant>>,
    /// For work that has outlived its request.
    pub(crate) stored_trigger: Option<Box<pb::Trigger>>,
    pub(crate) clearance: Option<Box<pb::Clearance>>,
}

impl Actor {
    /// `force` lets it change a read-only repository.
    pub fn new(user: &str, force: bool, warrant: Option<Arc<dyn Warrant>>) -> Self {
        Self { record: pb::Actor { user: user.to_owned(), force }, warrant, ..Self::default() }
    }

    /// Work that has been recorded, as an import is at its start, runs to its end.
    pub(crate) fn open_warrant(&self) -> Option<&dyn Warrant> {
        self.warrant.as_deref().filter(|warrant| !warrant.trail().is_settled())
    }

    /// Fails if what was allowed has been revoked.
    pub async fn confirm(&self) -> Result<()> {
        match self.open_warrant().and_then(Warrant::confirm) {
            Some(confirmation) => confirmation.await,
            None => Ok(()),
        }
    }

    /// For a step that is not the change that was asked for.
    pub(crate) fn unrecorded(&self) -> Self {
        Self { record: self.record.clone(), ..Self::default() }
    }

    /// Nobody, for a gateway's own work.
    pub(crate) fn trigger(&self) -> pb::Trigger {
        let stored = || self.stored_trigger.as_deref().cloned();
        self.warrant.as_ref().and_then(|warrant| warrant.trigger()).or_else(stored).unwrap_or_default()
    }

    pub(crate) fn with_clearance(&self, clearance: pb::Clearance) -> Self {
        Self { clearance: Some(Box::new(clearance)), ..self.clone() }
    }
}

impl Deref for Actor {
    type Target = pb::Actor;

    fn deref(&self) -> &pb::Actor {
        &self.record
    }
}
