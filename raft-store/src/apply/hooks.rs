//! What the state machine does for hooks: it lets no ref come or go unjudged, keeps post-hooks due until their run is
//! recorded, and holds candidate commits and the records of runs.

use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{Candidate, Commit, RecordRun, Run, RunOrder, Task, WAITING_RUNS};

use super::{expiry, jobs};
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

/// For the candidate of a gateway that died. It is longer than a change's pre-hooks may take.
const CANDIDATE_MS: u64 = 24 * 60 * 60 * 1000;

/// This comes after a command's other checks, so hooks run only for a change that would be made.
pub fn require_judged(txn: &Transaction<'_>, commit: &[u8], has_actions: bool) -> Result<()> {
    if has_actions && txn.judged != commit { Err(refusal(Reason::Unjudged, hex::encode(commit))) } else { Ok(()) }
}

pub fn order(txn: &mut Transaction<'_>, order: RunOrder) -> Result<()> {
    if txn.next_number(&keys::waiting_runs(order.repository))? > WAITING_RUNS {
        return Err(refusal(Reason::TooManyRuns, ""));
    }
    jobs::schedule(txn, Task::run_hooks(order.repository, &order.id), 0)?;
    txn.put(keys::run_orders(order.repository).key(&order.id), &order);
    Ok(())
}

pub fn propose(txn: &mut Transaction<'_>, Candidate { repository, attempt, commit }: Candidate) -> Result<()> {
    txn.repository(repository)?;
    let commit = Commit { is_candidate: true, ..required(commit, "commit")? };
    let key = keys::candidates(repository, &commit.id).key(attempt);
    expiry::forget_after(txn, repository, &key, CANDIDATE_MS)?;
    txn.put(key, &commit);
    Ok(())
}

pub fn withdraw(txn: &mut Transaction<'_>, Candidate { repository, attempt, commit }: Candidate) -> Result<()> {
    txn.delete(keys::candidates(repository, &required(commit, "commit")?.id).key(attempt));
    Ok(())
}

pub fn record(txn: &mut Transaction<'_>, RecordRun { repository, run, retention_ms }: RecordRun) -> Result<()> {
    txn.repository(repository)?;
    let run = required(run, "run")?;
    let (key, order) = (keys::runs(repository).key(&run.id), keys::run_orders(repository).key(&run.id));
    if txn.has(&key)? {
        return Ok(());
    }
    if txn.has(&order)? {
        txn.delete(order);
        let waiting = txn.get::<u64>(&keys::waiting_runs(repository))?.unwrap_or(0);
        txn.put(keys::waiting_runs(repository), &waiting.saturating_sub(1));
        jobs::remove(txn, &Task::run_hooks(repository, &run.id))?;
    }
    indexes(repository, &run).for_each(|index| txn.put(index, &run.id));
    txn.put(key, &run);
    Ok(jobs::schedule(txn, Task::forget_run(repository, &run.id), retention_ms)?)
}

/// Once a gateway has deleted its outputs.
pub fn forget(txn: &mut Transaction<'_>, repository: u64, id: &str) -> io::Result<()> {
    let key = keys::runs(repository).key(id);
    if let Some(run) = txn.get::<Run>(&key)? {
        indexes(repository, &run).chain([key]).for_each(|key| txn.delete(key));
    }
    Ok(())
}

fn indexes(repository: u64, run: &Run) -> impl Iterator<Item = Vec<u8>> {
    let of_branch = (!run.branch.is_empty()).then(|| keys::runs_of_branch(repository, &run.branch));
    let of_commit = (!run.commit_id.is_empty()).then(|| keys::runs_of_commit(repository, &run.commit_id));
    of_branch.into_iter().chain(of_commit).map(|index| index.key(&run.id))
}
