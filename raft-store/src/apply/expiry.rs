//! Records that are kept for a time. Each one that is added removes a few whose time is up, so they need no job,
//! and a repository holds no more than it made within their retention.

use std::io;
use std::ops::Range;

use crate::keys;
use crate::records::{Records, decode};
use crate::transaction::Transaction;

const SWEPT_AT_A_TIME: usize = 4;

/// Deletes `key`, which must never be used again, no sooner than after the delay.
pub fn forget_after(txn: &mut Transaction<'_>, repository: u64, key: &[u8], delay_ms: u64) -> io::Result<()> {
    forget_all_after(txn, repository, key.to_vec()..[key, &[0]].concat(), delay_ms)
}

pub fn forget_all_after(
    txn: &mut Transaction<'_>,
    repository: u64,
    keys: Range<Vec<u8>>,
    delay_ms: u64,
) -> io::Result<()> {
    sweep(txn, repository)?;
    let due_ms = txn.uptime_ms.saturating_add(delay_ms).min(u64::MAX >> 1);
    txn.put(keys::expiring(repository).key([&due_ms.to_be_bytes(), &keys.start[..]].concat()), &keys.end);
    Ok(())
}

fn sweep(txn: &mut Transaction<'_>, repository: u64) -> io::Result<()> {
    let queue = keys::expiring(repository);
    // A scan from the queue's start would step over every deleted key that RocksDB has yet to compact away.
    let start = txn.get(&keys::swept(repository))?.unwrap_or_else(|| queue.key(""));
    let due = txn.scan(start..queue.key(txn.uptime_ms.to_be_bytes())).take(SWEPT_AT_A_TIME);
    for (queued, end) in due.collect::<io::Result<Vec<_>>>()? {
        txn.clear(queue.suffix(&queued)[size_of::<u64>()..].to_vec()..decode(&end)?)?;
        txn.put(keys::swept(repository), &queued.to_vec());
        txn.delete(queued.into());
    }
    Ok(())
}
