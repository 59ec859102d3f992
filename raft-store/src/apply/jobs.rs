//! Leased jobs. A claim only postpones a job, so one whose gateway died comes due again by itself.

use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{Branch, ClaimJob, FinishJob, JOB_LEASE_MS, Job, Queue, Task, task};

use super::{audit, hooks, installation, staging};
use crate::keys;
use crate::planted::Bug;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

/// Adds a job for the task, unless it has one.
pub fn schedule(txn: &mut Transaction<'_>, task: Task, delay_ms: u64) -> io::Result<()> {
    if !txn.has(&keys::job(&task))? {
        save(txn, task, delay_ms, 0, 0);
    }
    Ok(())
}

/// Makes a job come within the delay. One that is due sooner stays, so restarts put none off.
fn schedule_within(txn: &mut Transaction<'_>, task: Task, delay_ms: u64) -> io::Result<()> {
    let latest_ms = txn.uptime_ms.saturating_add(delay_ms);
    if txn.get::<Job>(&keys::job(&task))?.is_some_and(|job| job.claim == 0 && job.due_ms > latest_ms) {
        remove(txn, &task)?;
    }
    schedule(txn, task, delay_ms)
}

/// Never, if the interval is 0.
fn schedule_every(txn: &mut Transaction<'_>, task: Task, interval_ms: u64) -> io::Result<()> {
    if interval_ms == 0 { remove(txn, &task) } else { schedule_within(txn, task, interval_ms) }
}

pub fn schedule_backup(txn: &mut Transaction<'_>) -> io::Result<()> {
    schedule_every(txn, Task::back_up(), installation::load(txn)?.backup_interval_ms)
}

pub fn schedule_collections(txn: &mut Transaction<'_>) -> io::Result<()> {
    schedule_every(txn, Task::begin_collections(), installation::load(txn)?.collections.unwrap_or_default().interval_ms)
}

/// At once, if a closed segment is waiting.
pub fn schedule_archiving(txn: &mut Transaction<'_>) -> io::Result<()> {
    let delay_ms = if audit::waiting(txn)?.is_some() { 0 } else { installation::load(txn)?.audit_archive_interval_ms };
    schedule_within(txn, Task::archive_audit(), delay_ms)
}

fn save(txn: &mut Transaction<'_>, task: Task, delay_ms: u64, claim: u64, attempts: u32) -> Job {
    let (key, due_ms) = (keys::job(&task), txn.uptime_ms.saturating_add(delay_ms));
    txn.put(keys::scheduled(due_ms, &task), &task);
    let job = Job { task: Some(task), due_ms, claim, attempts };
    txn.put(key, &job);
    job
}

pub fn remove(txn: &mut Transaction<'_>, task: &Task) -> io::Result<()> {
    if let Some(job) = txn.get::<Job>(&keys::job(task))? {
        txn.delete(keys::scheduled(job.due_ms, task));
        txn.delete(keys::job(task));
    }
    Ok(())
}

/// Removes the job, if `allowed` says that it is the caller's to take.
fn take(txn: &mut Transaction<'_>, task: &Task, allowed: impl FnOnce(&Job) -> bool) -> Result<Job> {
    let job = txn.get::<Job>(&keys::job(task))?.filter(allowed).ok_or_else(|| refusal(Reason::JobTaken, ""))?;
    remove(txn, task)?;
    Ok(job)
}

pub fn claim(txn: &mut Transaction<'_>, command: ClaimJob) -> Result<Job> {
    let (task, uptime_ms) = (required(command.task, "task")?, txn.uptime_ms);
    let job = take(txn, &task, |job| command.renew.map_or(job.due_ms <= uptime_ms, |claim| job.claim == claim))?;
    let claim = command.renew.map_or_else(|| txn.next_number(keys::COUNTER), Ok)?;
    let lease_ms =
        if Bug::HooksAtMostOnce.is_planted() && task.queue() == Queue::Hooks { 1 << 40 } else { JOB_LEASE_MS };
    Ok(save(txn, task, lease_ms, claim, job.attempts.saturating_add(command.renew.is_none().into())))
}

pub fn finish(txn: &mut Transaction<'_>, command: FinishJob) -> Result<()> {
    let task = required(command.task, "task")?;
    let job = take(txn, &task, |job| job.claim == command.claim)?;
    match &task.kind {
        // What was staged while the job ran could not schedule another.
        Some(task::Kind::CompactBranch(name)) => {
            let branch = txn.get::<Branch>(&keys::branches(task.repository).key(name))?;
            branch.map_or(Ok(()), |branch| staging::compact_if_needed(txn, task.repository, &branch))
        }
        // The holder gave way to another gateway, which may die before it purges.
        Some(task::Kind::RemoveRepository(_)) if txn.has(&keys::repository(task.repository))? => {
            save(txn, task, JOB_LEASE_MS, 0, job.attempts);
            Ok(())
        }
        // Only the record of its run, or the end of its repository, ends an order.
        Some(task::Kind::RunHooks(id)) if txn.has(&keys::run_orders(task.repository).key(id))? => {
            Ok(schedule(txn, task, JOB_LEASE_MS)?)
        }
        Some(task::Kind::ForgetRun(id)) => Ok(hooks::forget(txn, task.repository, id)?),
        Some(task::Kind::BackUp(_)) => Ok(schedule_backup(txn)?),
        Some(task::Kind::BeginCollections(_)) => Ok(schedule_collections(txn)?),
        Some(task::Kind::ArchiveAudit(_)) => Ok(schedule_archiving(txn)?),
        _ => Ok(()),
    }
}
