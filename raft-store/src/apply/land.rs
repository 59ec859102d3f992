//! The one step by which commit, merge, revert, import, reset, compaction and the like take effect.

use varve_proto::land::Head;
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Cause, Generation, KeyRange, Land};

use super::{access, activities, collection, pulls, reflog, refs};
use crate::keys;
use crate::planted::Bug;
use crate::records::{Records, Result, refusal};
use crate::transaction::Transaction;

pub fn land(txn: &mut Transaction<'_>, command: Land) -> Result<()> {
    let (repository, cause) = (command.repository, command.cause());
    let (record, mut branch) = access::branch(txn, repository, &command.branch, Some(cause))?;
    if !is_as_planned(&branch, &command) && !Bug::NoVersionCheck.is_planted() {
        return Err(refusal(Reason::Stale, branch.name));
    }
    if command.require_unprotected && record.protects(&branch.name) {
        return Err(refusal(Reason::Stale, branch.name));
    }
    command.sources.iter().try_for_each(|id| collection::source(txn, repository, id).map(drop))?;
    for consumed in branch.sealed.extract_if(.., |generation| generation.number <= command.consumed) {
        txn.clear(keys::staged(repository, consumed.number).all())?;
    }
    if command.require_clean && branch.generations().any(|generation| generation.writes > 0) {
        return Err(refusal(Reason::DirtyBranch, branch.name));
    }
    for (generation, paths) in
        branch.generations().flat_map(|one| command.require_quiet.iter().map(move |paths| (one, paths)))
    {
        if txn.scan(keys::staged(repository, generation.number).range(paths)).next().transpose()?.is_some() {
            return Err(refusal(Reason::Contended, &branch.name));
        }
    }
    if let Some(paths) = &command.discard {
        discard(txn, repository, &mut branch, paths)?;
    }
    if let Some(head) = command.head {
        let commit = match head {
            Head::NewCommit(commit) => refs::add_commit(txn, repository, &commit).map(|()| commit)?,
            Head::ExistingCommit(id) => collection::source(txn, repository, &id)?,
        };
        if !command.attempt.is_empty() {
            txn.delete(keys::candidates(repository, &commit.id).key(&command.attempt));
        }
        let is_clean = command.base == commit.tree && branch.generations().all(|generation| generation.writes == 0);
        branch.may_have_actions = commit.has_actions || (branch.may_have_actions && !is_clean);
        let before = std::mem::replace(&mut branch.head, commit.id);
        branch.head_tree = commit.tree;
        reflog::record(txn, repository, &branch, before, cause)?;
    }
    if !command.pull_request.is_empty() {
        pulls::merged(txn, repository, &command.pull_request, branch.head.clone())?;
    }
    if !command.activity.is_empty() {
        activities::landed(txn, repository, &command.activity, branch.head.clone())?;
    }
    // It changes paths that the state machine never sees.
    branch.may_have_actions |= cause == Cause::Rename;
    branch.base = command.base;
    branch.version = txn.next_number(&keys::repository_counter(repository))?;
    refs::save_branch(txn, repository, &branch);
    Ok(())
}

fn is_as_planned(branch: &Branch, command: &Land) -> bool {
    if command.onto.is_empty() {
        return branch.version == command.version;
    }
    branch.head == command.onto
        && branch.base == branch.head_tree
        && branch.generations().all(|generation| generation.writes == 0)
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
