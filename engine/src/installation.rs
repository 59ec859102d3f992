//! Ties the nodes, the blockstore and the first admin together.

use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{CreateFirstAdmin, Credential, Empty, Install, Installation};

use crate::{Engine, Error, Result};

impl Engine {
    pub(crate) async fn installation(&self) -> Result<Installation> {
        self.client.query(Query::Installation(Empty {})).await
    }

    /// A gateway with the wrong `--blockstore` would scatter a repository over two places, so the first
    /// gateway marks the blockstore and every later one must find that marker.
    pub(crate) async fn install(&self) -> Result<()> {
        let id = format!("{:032x}", rand::random::<u128>());
        let installation: Installation = loop {
            match self.client.execute(Command::Install(Install { id: id.clone(), blockstore_marked: false })).await {
                Err(error @ (Error::Unavailable(_) | Error::Overloaded)) => {
                    tracing::warn!("waiting for the nodes: {error}");
                    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                }
                other => break other?,
            }
        };
        let root = self.blockstore.root();
        if !installation.blockstore_marked {
            root.mark(&installation.id).await?;
            self.client.execute::<Installation>(Command::Install(Install { id, blockstore_marked: true })).await?;
        } else if !root.is_marked(&installation.id).await? {
            let message = "this is not this cluster's blockstore, which has the file _varve/owner: check --blockstore";
            return Err(Error::Misconfigured(message.into()));
        }
        self.installation_id.get_or_init(|| installation.id);
        Ok(())
    }

    /// The key that stored secrets are encrypted with, once there is an admin.
    pub async fn encryption_key_id(&self) -> Result<Option<String>> {
        Ok(Some(self.installation().await?.encryption_key_id).filter(|id| !id.is_empty()))
    }

    /// Returns false, and changes nothing, if there has ever been an admin.
    pub async fn create_first_admin(&self, credential: Credential) -> Result<bool> {
        match self.client.execute(Command::CreateFirstAdmin(CreateFirstAdmin { credential: Some(credential) })).await {
            Err(Error::Exists { .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }
}
