//! Backups of the replicated state, kept in the blockstore, so that it alone is enough to recover from.
//!
//! The leader makes the file, and this only stores it. Its name is `<epoch>-<log index>-<time in ms>`, so the
//! newest is known by log order, whatever the clocks said.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use varve_blockstore::{Blockstore, Body};
use varve_proto::command::Kind as Command;
use varve_proto::{BackupInfo, StoredBackup};

use crate::{Engine, Error, Result};

const FOLDER: &str = "_varve/backups";

#[derive(Debug, Clone, Copy)]
pub struct BackupSchedule {
    pub interval: Duration,
    /// Older ones are deleted.
    pub keep: usize,
}

fn address(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

/// The epoch and the rest, or `None` for a file that somebody else put there.
fn parse(name: &str) -> Option<(u64, BackupInfo)> {
    match name.split('-').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [epoch, index, time_ms] => Some((epoch, BackupInfo { index, time_ms })),
        _ => None,
    }
}

/// Newest first.
pub async fn list_backups(blockstore: &Blockstore) -> Result<Vec<StoredBackup>> {
    let files = blockstore.root().list(FOLDER).await?;
    if files.is_empty() && !blockstore.root().has_marker().await? {
        return Err(Error::Misconfigured("this is not a Varve blockstore: it has no file _varve/owner".into()));
    }
    let mut found: Vec<_> = files.into_iter().filter_map(|(name, bytes)| Some((parse(&name)?, name, bytes))).collect();
    found.sort_by_key(|((epoch, info), ..)| std::cmp::Reverse((*epoch, info.index, info.time_ms)));
    Ok(found.into_iter().map(|((_, info), name, bytes)| StoredBackup { name, info: Some(info), bytes }).collect())
}

pub async fn read_backup(blockstore: &Blockstore, backup: &StoredBackup) -> Result<Body> {
    Ok(blockstore.root().download(&address(&backup.name), 0..backup.bytes).await?)
}

impl Engine {
    /// Stores a backup that holds every write acknowledged before the call. The engine need not be started.
    pub async fn back_up(&self) -> Result<StoredBackup> {
        self.require_marker(&self.installation().await?).await?;
        let root = self.blockstore.root();
        let unowned = || Error::Misconfigured("this cluster does not own the blockstore yet: start a gateway".into());
        let epoch = root.epoch_of(self.client.cluster_id()?).await?.ok_or_else(unowned)?;

        let broken = |status: tonic::Status| Error::Unavailable(format!("the backup broke off: {}", status.message()));
        let mut pieces = self.client.backup().await?.map_err(broken);
        let info = pieces.try_next().await?.and_then(|first| first.info);
        let info = info.ok_or_else(|| Error::bad_answer("a backup with no position"))?;
        let name = format!("{epoch:06}-{:016}-{}", info.index, info.time_ms);
        let body = pieces.map_ok(|piece| Bytes::from(piece.data)).map_err(io::Error::other).boxed();
        root.upload(&address(&name), body, None).await?;

        let backup = StoredBackup { bytes: root.size(&address(&name)).await?, name, info: Some(info) };
        self.client.execute::<()>(Command::RecordBackup(backup.clone())).await?;
        Ok(backup)
    }

    pub(crate) async fn back_up_on_schedule(&self) -> Result<()> {
        let backup = self.back_up().await?;
        tracing::info!(name = backup.name, bytes = backup.bytes, "stored a backup");
        // The job is done. Were it to fail, it would run again at once, and its backups would crowd out older ones.
        if let Err(error) = self.prune_backups().await {
            tracing::warn!("cannot delete old backups: {error}");
        }
        Ok(())
    }

    async fn prune_backups(&self) -> Result<()> {
        // A gateway that was told to take none still does the job, and has no count to keep to.
        let Some(BackupSchedule { keep, .. }) = self.backups else { return Ok(()) };
        for old in list_backups(&self.blockstore).await?.into_iter().skip(keep.max(1)) {
            self.blockstore.root().delete(&address(&old.name)).await?;
        }
        Ok(())
    }
}
