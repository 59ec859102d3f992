//! Ties the nodes and the blockstore together.

use std::sync::Arc;
use std::time::Duration;

use varve_blockstore::Error::NotOurs;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{Attach, Empty, Install, Installation};

use crate::{Engine, Error, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
const OWNERSHIP_POLL: Duration = Duration::from_secs(5);

/// This cluster's hold on the blockstore.
pub(crate) struct Ownership {
    pub installation: String,
    pub epoch: u64,
}

/// A gateway may start before its nodes, or during an election.
pub async fn patiently<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    loop {
        match call().await {
            Err(error @ (Error::Unavailable(_) | Error::Overloaded)) => {
                tracing::warn!("waiting for the nodes: {error}")
            }
            other => return other,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn advise(advice: &str) -> impl FnOnce(varve_blockstore::Error) -> varve_blockstore::Error {
    move |error| if let NotOurs(whose) = error { NotOurs(format!("{whose}. {advice}")) } else { error }
}

impl Engine {
    pub(crate) async fn installation(&self) -> Result<Installation> {
        self.client.query(Query::Installation(Empty {})).await
    }

    /// A gateway with the wrong `--blockstore` would scatter a repository over two places, so the first
    /// gateway marks the blockstore and every later one must find that marker.
    pub(crate) async fn install(self: &Arc<Self>) -> Result<()> {
        let install = Command::Install(Install { id: varve_model::random_name() });
        let installation: Installation = patiently(async || self.client.execute(install.clone()).await).await?;
        let root = self.blockstore.root();
        if !installation.blockstore_marked {
            root.mark(&installation.id).await.map_err(advise("If its nodes were lost, run `varve cluster restore`"))?;
        }
        self.require_marker(&installation).await?;
        let cluster = self.client.cluster_id()?;
        let advice = format!("--nodes led to the old cluster, {cluster}: stop its nodes, and empty their directories");
        let is_new = root.epoch_of(cluster).await.map_err(advise(&advice))?.is_none();
        let epoch = root.take_over(cluster).await.map_err(advise(&advice))?;
        let attach = Command::Attach(Attach {
            id: installation.id.clone(),
            backup_interval_ms: self.backups.map_or(0, |schedule| schedule.interval.as_millis() as u64),
            reflog_retention_ms: self.reflog_retention.as_millis() as u64,
            audit_archive_interval_ms: self.audit.archive_interval.as_millis() as u64,
            audit_retention_ms: self.audit.retention.as_millis() as u64,
            collections: Some(self.collections.into()),
        });
        patiently(async || self.client.execute::<()>(attach.clone()).await).await.map_err(|error| match error {
            Error::Stale => Error::Misconfigured("a backup was restored while this gateway was starting".into()),
            other => other,
        })?;
        self.ownership.get_or_init(|| Ownership { installation: installation.id, epoch });
        if is_new && epoch > 1 {
            self.in_background(self.clone().warn_of_later_sweeps());
        }
        Ok(())
    }

    pub(crate) async fn require_marker(&self, installation: &Installation) -> Result<()> {
        if self.blockstore.root().is_marked(&installation.id).await? {
            return Ok(());
        }
        let message = "this is not this cluster's blockstore, which has the file _varve/owner: check --blockstore";
        Err(Error::Misconfigured(message.into()))
    }

    pub(crate) fn ownership(&self) -> Result<&Ownership> {
        self.ownership.get().ok_or_else(|| Error::Unavailable("still starting".into()))
    }

    /// Whatever a cluster acknowledges after another has taken its blockstore is lost to that one, so it stops.
    pub(crate) async fn watch_ownership(self: Arc<Self>) {
        while let Ok(ownership) = self.ownership() {
            tokio::time::sleep(OWNERSHIP_POLL).await;
            // Requests report a blockstore that does not answer.
            if let Err(NotOurs(reason)) = self.blockstore.root().check_epoch(ownership.epoch).await {
                let _ = self.locked_out.set(reason);
                return;
            }
        }
    }

    /// The key that stored secrets are encrypted with, once there is an admin.
    pub async fn encryption_key_id(&self) -> Result<Option<String>> {
        Ok(Some(self.installation().await?.encryption_key_id).filter(|id| !id.is_empty()))
    }
}
