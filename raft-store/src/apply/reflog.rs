//! Every move of a branch's head, written with the move. An entry expires only after it has been superseded, so
//! a branch can be read as of any time within the retention.

use std::io;

use varve_proto::{Branch, Cause, ReflogEntry};

use super::{collection, expiry, installation};
use crate::keys;
use crate::records::Records;
use crate::transaction::Transaction;

/// Records that the branch's head is now what `branch` says or, for a deletion, that it was.
pub fn record(
    txn: &mut Transaction<'_>,
    repository: u64,
    branch: &Branch,
    before: Vec<u8>,
    cause: Cause,
) -> io::Result<()> {
    let (log, retention_ms) = (keys::reflog(repository, &branch.name), installation::load(txn)?.reflog_retention_ms);
    let entry = ReflogEntry {
        branch: branch.name.clone(),
        time_ms: txn.now_ms,
        number: txn.next_number(&keys::repository_counter(repository))?,
        cause: cause.into(),
        user: txn.actor.user.clone(),
        before,
        after: if cause == Cause::Delete { Vec::new() } else { branch.head.clone() },
        hidden: branch.hidden,
    };
    txn.audit_commit(&branch.head);
    collection::note_pointed_at(txn, repository, &[&entry.before, &entry.after])?;
    let key = log.key(keys::moment(entry.time_ms, entry.number));
    let mut expiring = None;
    if entry.before.is_empty() {
        txn.clear(keys::deleted_branches(repository).starting_with(&format!("{}\0", branch.name)))?;
    } else {
        expiring = txn.scan(log.all()).next().transpose()?.map(|(superseded, _)| superseded.into_vec());
    }
    if cause == Cause::Delete {
        let deleted = keys::deleted_branches(repository).key(format!("{}\0{}", branch.name, entry.number));
        expiry::forget_after(txn, repository, &deleted, retention_ms)?;
        txn.put(deleted, &entry);
        expiring = Some(key.clone());
    }
    txn.put(key, &entry);
    // The older entries go with it, whatever their own retention was, or one of them would answer for its time.
    expiring.map_or(Ok(()), |newest| expiry::forget_all_after(txn, repository, newest..log.all().end, retention_ms))
}
