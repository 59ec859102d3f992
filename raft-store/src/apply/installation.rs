use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{Attach, Install, Installation, StoredBackup};

use super::jobs;
use crate::keys;
use crate::records::{Records, Result, refusal};
use crate::transaction::Transaction;

pub fn load(txn: &Transaction<'_>) -> io::Result<Installation> {
    Ok(txn.get(keys::INSTALLATION)?.unwrap_or_default())
}

pub fn install(txn: &mut Transaction<'_>, command: Install) -> Result<Installation> {
    let mut installation = load(txn)?;
    if installation.id.is_empty() {
        installation.id = command.id;
    }
    txn.put(keys::INSTALLATION, &installation);
    Ok(installation)
}

pub fn attach(txn: &mut Transaction<'_>, command: Attach) -> Result<()> {
    let Attach {
        id,
        backup_interval_ms,
        reflog_retention_ms,
        audit_archive_interval_ms,
        audit_retention_ms,
        collections,
    } = command;
    let installation = load(txn)?;
    // A backup was restored while the gateway was starting.
    if installation.id != id {
        return Err(refusal(Reason::Stale, id));
    }
    let installation = Installation {
        blockstore_marked: true,
        backup_interval_ms,
        reflog_retention_ms,
        audit_archive_interval_ms,
        audit_retention_ms,
        collections,
        ..installation
    };
    txn.put(keys::INSTALLATION, &installation);
    txn.put(keys::ATTACHED, &true);
    jobs::schedule_backup(txn)?;
    jobs::schedule_collections(txn)?;
    Ok(jobs::schedule_archiving(txn)?)
}

pub fn record_backup(txn: &mut Transaction<'_>, backup: StoredBackup) -> Result<()> {
    let installation = load(txn)?;
    txn.put(keys::INSTALLATION, &Installation { last_backup: Some(backup), ..installation });
    Ok(())
}

/// Tells gateways to drop the repositories and identities that they have cached.
pub fn outdate_caches(txn: &mut Transaction<'_>) -> io::Result<()> {
    let mut installation = load(txn)?;
    installation.cache_version += 1;
    txn.put(keys::INSTALLATION, &installation);
    Ok(())
}
