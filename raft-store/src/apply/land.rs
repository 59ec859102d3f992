//! The one step by which commit, merge, revert, cherry-pick, reset and compaction take effect.

use varve_proto::land::Head;
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Generation, KeyRange, Land};

use super::refs;
use crate::keys;
use crate::planted::Bug;
use crate::records::{Records, Result, refusal};
use crate::transaction::Transaction;

pub fn land(txn: &mut Transaction<'_>, command: Land) -> Result<()> {
    let repository = command.repository;
    let mut branch = txn.branch(repository, &command.branch)?;
    if branch.version != command.version && !Bug::NoVersionCheck.is_planted() {
        return Err(refusal(Reason::Stale, branch.name));
    }
    for consumed in branch.sealed.extract_if(.., |generation| generation.number <= command.consumed) {
        txn.clear(keys::staged(repository, consumed.number).all())?;
    }
    if command.require_clean && branch.generations().any(|generation| generation.writes > 0) {
        return Err(refusal(Reason::DirtyBranch, branch.name));
    }
    if let Some(paths) = &command.discard {
        discard(txn, repository, &mut branch, paths)?;
    }
    if let Some(head) = command.head {
        let commit = match head {
            Head::NewCommit(commit) => refs::add_commit(txn, repository, &commit).map(|()| commit)?,
            Head::ExistingCommit(id) => txn.commit(repository, &id)?,
        };
        (branch.head, branch.head_tree) = (commit.id, commit.tree);
    }
    branch.base = command.base;
    branch.version = txn.next_number(&keys::repository_counter(repository))?;
    refs::save_branch(txn, repository, &branch);
    Ok(())
}

fn discard(txn: &mut Transaction<'_>, repository: u64, branch: &mut Branch, paths: &KeyRange) -> Result<()> {
    let everything = *paths == varve_model::KeyRange::all().into();
    let mut emptied = Vec::new();
    for generation in branch.generations() {
        let staged = keys::staged(repository, generation.number);
        txn.clear(staged.range(paths))?;
        if everything || txn.scan(staged.all()).next().transpose()?.is_none() {
            emptied.push(generation.number);
        }
    }
    let is_empty = |generation: &Generation| emptied.contains(&generation.number);
    branch.sealed.retain(|generation| !is_empty(generation));
    if branch.open.as_ref().is_some_and(is_empty) {
        branch.open = Some(refs::new_generation(txn, repository)?);
    }
    Ok(())
}
