//! Building trees one upon another, without waiting for each to be stored.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use varve_model::TreeId;

use crate::file::File;
use crate::{Error, Result, Trees};

const UPLOADS_IN_FLIGHT: u32 = 32;

/// The files that are on their way to the blockstore.
pub struct Deferred {
    unstored: Mutex<HashMap<TreeId, Arc<File>>>,
    /// Closed when an upload has failed.
    room: Arc<Semaphore>,
    failure: Mutex<Option<Error>>,
}

impl Trees {
    /// The same trees, but one that is built is durable only once [`Deferred::finish`] has succeeded. Until then only
    /// these can read it.
    pub fn deferring(&self) -> (Self, Arc<Deferred>) {
        let (unstored, failure) = Default::default();
        let deferred =
            Arc::new(Deferred { unstored, room: Arc::new(Semaphore::new(UPLOADS_IN_FLIGHT as usize)), failure });
        (Self { deferred: Some(deferred.clone()), ..self.clone() }, deferred)
    }
}

impl Deferred {
    pub(crate) fn get(&self, id: TreeId) -> Option<Arc<File>> {
        self.unstored.lock().get(&id).cloned()
    }

    /// Waits only if too many files are on their way.
    pub(crate) async fn store(self: Arc<Self>, trees: Trees, file: Arc<File>) -> Result<()> {
        let (id, slot) = (file.id, self.room.clone().acquire_owned().await.map_err(|_| Error::Unstored)?);
        self.unstored.lock().insert(id, file.clone());
        tokio::spawn(varve_telemetry::inherit(async move {
            match trees.store_now(file).await {
                Ok(()) => drop(self.unstored.lock().remove(&id)),
                Err(error) => {
                    self.failure.lock().get_or_insert(error);
                    self.room.close();
                }
            }
            drop(slot);
        }));
        Ok(())
    }

    /// Waits until every tree that has been built is durable.
    pub async fn finish(&self) -> Result<()> {
        match self.room.acquire_many(UPLOADS_IN_FLIGHT).await {
            Ok(_) if self.unstored.lock().is_empty() => Ok(()),
            _ => Err(self.failure.lock().take().unwrap_or(Error::Unstored)),
        }
    }
}
