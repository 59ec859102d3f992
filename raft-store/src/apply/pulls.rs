use varve_proto::pull_request::Status;
use varve_proto::refusal::Reason;
use varve_proto::{CreatePullRequest, PullRequest, UpdatePullRequest};

use super::collection;
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

pub fn create(txn: &mut Transaction<'_>, command: CreatePullRequest) -> Result<()> {
    let (repository, pull) = (command.repository, required(command.pull_request, "pull request")?);
    txn.branch(repository, &pull.source)?;
    txn.branch(repository, &pull.destination)?;
    save(txn, repository, &PullRequest { author: txn.actor.user.clone(), created_ms: txn.now_ms, ..pull });
    Ok(())
}

pub fn update(txn: &mut Transaction<'_>, command: UpdatePullRequest) -> Result<()> {
    let mut pull = load(txn, command.repository, &command.id)?;
    if command.status.is_some_and(|status| status != pull.status) {
        if !pull.merged_commit.is_empty() {
            return Err(refusal(Reason::PullRequestNotOpen, "merged"));
        }
        pull.set_status(command.status());
        pull.closed_ms = if pull.status() == Status::Open { 0 } else { txn.now_ms };
        // It keeps the last head of a branch that has been deleted.
        if pull.status() == Status::Open {
            collection::drop_plan(txn, command.repository)?;
        }
    }
    pull.title = command.title.unwrap_or(pull.title);
    pull.description = command.description.unwrap_or(pull.description);
    save(txn, command.repository, &pull);
    Ok(())
}

/// Part of the `Land` that merges it.
pub fn merged(txn: &mut Transaction<'_>, repository: u64, id: &str, commit: Vec<u8>) -> Result<()> {
    let pull = load(txn, repository, id)?;
    pull.require_open()?;
    let status = Status::Merged.into();
    save(txn, repository, &PullRequest { status, closed_ms: txn.now_ms, merged_commit: commit, ..pull });
    Ok(())
}

fn load(txn: &Transaction<'_>, repository: u64, id: &str) -> Result<PullRequest> {
    txn.repository(repository)?;
    txn.get(&keys::pull_requests(repository).key(id))?.ok_or_else(|| refusal(Reason::PullRequestNotFound, id))
}

fn save(txn: &mut Transaction<'_>, repository: u64, pull: &PullRequest) {
    txn.put(keys::pull_requests(repository).key(&pull.id), pull);
}
