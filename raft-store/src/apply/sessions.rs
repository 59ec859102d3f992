//! Exactly once: a batch that arrives again gets its first outcomes, and changes nothing.

use std::io;

use varve_proto::{Batch, BatchResult, Session};

use crate::keys;
use crate::planted::Bug;
use crate::records::{Records, decode};
use crate::transaction::Transaction;

/// Far longer than a gateway keeps retrying one batch.
const SESSION_IDLE_MS: u64 = 60 * 60 * 1000;
const SESSIONS: usize = 4096;

pub fn batch(txn: &mut Transaction<'_>, batch: Batch) -> io::Result<BatchResult> {
    if batch.session == 0 {
        return Ok(BatchResult { session: register(txn)?, ..BatchResult::default() });
    }
    let key = keys::sessions().key(batch.session.to_be_bytes());
    let Some(mut session) = txn.get::<Session>(&key)?.filter(|session| batch.sequence >= session.sequence) else {
        return Ok(BatchResult { session: batch.session, expired: true, ..BatchResult::default() });
    };
    if batch.sequence > session.sequence || Bug::NoDuplicateCheck.is_planted() {
        session.sequence = batch.sequence;
        session.outcomes = super::commands(txn, batch.commands)?;
    }
    session.active_ms = txn.uptime_ms;
    txn.put(key, &session);
    Ok(BatchResult { session: batch.session, outcomes: session.outcomes, ..BatchResult::default() })
}

/// Only a registration adds a session, so this is also the place that removes idle and surplus ones.
fn register(txn: &mut Transaction<'_>) -> io::Result<u64> {
    let mut sessions = Vec::new();
    for record in txn.scan(keys::sessions().all()) {
        let (key, value) = record?;
        sessions.push((decode::<Session>(&value)?.active_ms, key));
    }
    sessions.sort_by(|a, b| b.cmp(a));
    for (rank, (active_ms, key)) in sessions.into_iter().enumerate() {
        if rank + 1 >= SESSIONS || txn.uptime_ms - active_ms > SESSION_IDLE_MS {
            txn.delete(key.into());
        }
    }
    let id = txn.next_number(keys::COUNTER)?;
    txn.put(keys::sessions().key(id.to_be_bytes()), &Session { active_ms: txn.uptime_ms, ..Session::default() });
    Ok(id)
}
