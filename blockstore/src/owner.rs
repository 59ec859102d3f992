//! Markers, which keep two installations from sharing files that either might one day collect as garbage.

use object_store::{PutMode, PutPayload};

use crate::namespace::RESERVED;
use crate::{Error, Namespace, Result};

/// What lakeFS leaves in each of its namespaces.
const LAKEFS_MARKER: &str = "_lakefs/dummy";

fn marker(installation: &str) -> String {
    format!("varve installation {installation}\n")
}

impl Namespace {
    async fn read_if_present(&self, address: &str) -> Result<Option<bytes::Bytes>> {
        match self.read(address).await {
            Err(Error::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Whether this place bears the installation's marker. Another's is an error.
    pub async fn is_marked(&self, installation: &str) -> Result<bool> {
        match self.read_if_present(&format!("{RESERVED}/owner")).await? {
            Some(found) if found != marker(installation) => {
                Err(Error::NotOurs(format!("{} is already in use by another Varve cluster", self.location)))
            }
            found => Ok(found.is_some()),
        }
    }

    /// Marks this place as the installation's, unless it is somebody else's.
    pub async fn mark(&self, installation: &str) -> Result<()> {
        if self.is_marked(installation).await? {
            return Ok(());
        }
        if self.read_if_present(LAKEFS_MARKER).await?.is_some() {
            return Err(Error::NotOurs(format!("{} is already in use by lakeFS", self.location)));
        }
        let (path, content) = (self.path(&format!("{RESERVED}/owner"))?, PutPayload::from(marker(installation)));
        match self.writing().put_opts(&path, content, PutMode::Create.into()).await {
            Ok(_) => Ok(()),
            Err(object_store::Error::AlreadyExists { .. }) if self.is_marked(installation).await? => Ok(()),
            Err(object_store::Error::NotFound { .. }) => {
                Err(Error::Refused(format!("{} has no bucket", self.location)))
            }
            Err(error) => Err(error.into()),
        }
    }
}
