//! Imports, dumps, restores and runs of garbage collection. Whatever an activity changes is refused once it is done, so
//! a cancellation that is acknowledged holds, and a worker that has lost its lease can do nothing twice.

use varve_proto::activity::Kind;
use varve_proto::refusal::Reason;
use varve_proto::{
    Activity, AuditEvent, BeginActivity, Branch, CANCELED, COLLECTION_RETENTION_MS, CancelActivity, Cause,
    CreateBranch, Job, LoadRefs, Progress, Queue, ReportProgress, RepositoryMetadata,
};

use super::{access, collection, expiry, jobs, refs, repositories};
use crate::keys;
use crate::records::{Failure, Records, Result, refusal, required};
use crate::transaction::Transaction;

/// In all repositories together. Garbage collection is apart: it has one run a repository.
const UNFINISHED: usize = 1024;
/// How long the result can be asked for.
const RETENTION_MS: u64 = 7 * 24 * 60 * 60 * 1000;
/// The key under which lakeFS's clients look for the time of the latest import.
const LAST_IMPORT: &str = ".lakefs.last.import.timestamp";

pub fn begin(txn: &mut Transaction<'_>, command: BeginActivity) -> Result<()> {
    let (repository, mut activity) = (command.repository, required(command.activity, "activity")?);
    match required(activity.kind.as_mut(), "kind")? {
        Kind::Import(import) => {
            access::branch(txn, repository, &import.branch, Some(Cause::Import))?;
            txn.put(keys::imports(repository).key(&activity.id), &std::mem::take(import));
        }
        Kind::Dump(_) => txn.repository(repository).map(drop)?,
        Kind::Collection(run) => collection::begin(txn, repository, &activity.id, run)?,
        Kind::Restore(_) => {
            let default_branch = access::repository(txn, repository)?.default_branch;
            if txn.has(&keys::branches(repository).key(default_branch))?
                || txn.has(&keys::restore_under_way(repository))?
            {
                return Err(refusal(Reason::RepositoryNotBare, ""));
            }
            txn.put(keys::restore_under_way(repository), &activity.id);
        }
    }
    command.sources.iter().try_for_each(|source| repositories::check_source(txn, source))?;
    let (task, queue) = (activity.task(repository), keys::schedule(Queue::Activities));
    if task.queue() == Queue::Activities && txn.scan(queue.all()).nth(UNFINISHED - 1).transpose()?.is_some() {
        return Err(refusal(Reason::TooManyActivities, UNFINISHED.to_string()));
    }
    jobs::schedule(txn, task, 0)?;
    // An import has a step for each of its sources, and the first is the one about its branch.
    let origin = txn
        .audit
        .as_ref()
        .map(|event| AuditEvent { steps: event.steps.iter().take(1).cloned().collect(), ..event.clone() });
    let activity = Activity { actor: Some(txn.actor.clone()), origin, begun_ms: txn.now_ms, ..activity };
    save(txn, repository, activity, Progress::default())
}

pub fn report(txn: &mut Transaction<'_>, command: ReportProgress) -> Result<()> {
    let mut activity = held(txn, command.repository, &command.activity, command.claim)?;
    command.sources.iter().try_for_each(|source| repositories::check_source(txn, source))?;
    let progress = command.progress.or(activity.progress.take()).unwrap_or_default();
    save(txn, command.repository, activity, progress)
}

pub fn cancel(txn: &mut Transaction<'_>, command: CancelActivity) -> Result<()> {
    let mut activity = unfinished(txn, command.repository, &command.activity)?;
    let progress = Progress { done: true, error: CANCELED.to_owned(), ..activity.progress.take().unwrap_or_default() };
    save(txn, command.repository, activity, progress)
}

/// Part of the `Land` of an import.
pub fn landed(txn: &mut Transaction<'_>, repository: u64, id: &str, commit: Vec<u8>) -> Result<()> {
    let mut activity = unfinished(txn, repository, id)?;
    record(txn, &activity, "the import has landed".into(), commit.clone());
    let seconds = txn.commit(repository, &commit)?.time_ms / 1000;
    let mut metadata = txn.get::<RepositoryMetadata>(&keys::repository_metadata(repository))?.unwrap_or_default();
    metadata.values.insert(LAST_IMPORT.to_owned(), seconds.to_string());
    txn.put(keys::repository_metadata(repository), &metadata);
    let progress = Progress { done: true, commit, ..activity.progress.take().unwrap_or_default() };
    save(txn, repository, activity, progress)
}

pub fn load_refs(txn: &mut Transaction<'_>, command: LoadRefs) -> Result<()> {
    let repository = command.repository;
    let activity = unfinished(txn, repository, &command.activity)?;
    let loaded = format!("{} branches and {} tags are restored", command.branches.len(), command.tags.len());
    for commit in &command.commits {
        match refs::add_commit(txn, repository, commit) {
            // That is refused before anything is written.
            Err(Failure::Refused(refusal)) if refusal.reason() == Reason::CommitNotFound => {}
            other => other?,
        }
    }
    for tag in command.tags {
        if txn.get(&keys::tags(repository).key(&tag.name))?.as_ref() != Some(&tag) {
            refs::add_tag(txn, repository, tag)?;
        }
    }
    for branch in command.branches {
        if txn
            .get::<Branch>(&keys::branches(repository).key(&branch.name))?
            .is_none_or(|found| found.head != branch.commit)
        {
            refs::add_branch(txn, CreateBranch { repository, ..branch }, Cause::Restore)?;
        }
    }
    record(txn, &activity, loaded, Vec::new());
    if command.last { save(txn, repository, activity, Progress { done: true, ..Progress::default() }) } else { Ok(()) }
}

/// No request is there when an activity changes refs, so the one that began it is named.
fn record(txn: &mut Transaction<'_>, activity: &Activity, detail: String, commit: Vec<u8>) {
    txn.audit = activity.origin.clone().map(|origin| AuditEvent { time_ms: txn.now_ms, detail, commit, ..origin });
}

fn unfinished(txn: &Transaction<'_>, repository: u64, id: &str) -> Result<Activity> {
    let activity = txn.activity(repository, id)?;
    let done = activity.progress.as_ref().is_some_and(|progress| progress.done);
    if done { Err(refusal(Reason::ActivityDone, id)) } else { Ok(activity) }
}

/// An unfinished activity, whose job nobody has claimed since `claim`.
pub fn held(txn: &Transaction<'_>, repository: u64, id: &str, claim: u64) -> Result<Activity> {
    let activity = unfinished(txn, repository, id)?;
    let job = txn.get::<Job>(&keys::job(&activity.task(repository)))?;
    if job.is_some_and(|job| job.claim == claim) { Ok(activity) } else { Err(refusal(Reason::JobTaken, "")) }
}

fn save(txn: &mut Transaction<'_>, repository: u64, activity: Activity, progress: Progress) -> Result<()> {
    let key = keys::activities(repository).key(&activity.id);
    if progress.done {
        jobs::remove(txn, &activity.task(repository))?;
        let mut retention_ms = RETENTION_MS;
        match activity.kind {
            Some(Kind::Collection(_)) => {
                retention_ms = COLLECTION_RETENTION_MS;
                collection::end(txn, repository)?;
            }
            Some(Kind::Restore(_)) => txn.delete(keys::restore_under_way(repository)),
            _ => txn.delete(keys::imports(repository).key(&activity.id)),
        }
        expiry::forget_after(txn, repository, &key, retention_ms)?;
    }
    txn.put(key, &Activity { progress: Some(progress), updated_ms: txn.now_ms, ..activity });
    Ok(())
}
