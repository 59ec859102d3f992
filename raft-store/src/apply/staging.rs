use varve_model::is_action_path;
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Change, Condition, Seal, Stage, Task};

use super::{access, collection, jobs, refs, repositories, uploads};
use crate::keys;
use crate::query::staged;
use crate::records::{Records, Result, refusal};
use crate::transaction::Transaction;

pub fn stage(txn: &mut Transaction<'_>, command: Stage) -> Result<()> {
    let repository = command.repository;
    let (record, mut branch) = access::branch(txn, repository, &command.branch, None)?;
    // An upload's open record has kept the file at its own address, and no other.
    let mut kept = None;
    if !command.upload.is_empty() {
        let completed = command.changes.first().and_then(|change| change.entry.clone());
        kept = Some(uploads::close(txn, repository, &command.upload, completed)?);
    }
    if !command.source.is_empty() {
        repositories::check_source(txn, &command.source)?;
    }
    match &command.provenance {
        Some(provenance) => collection::check_provenance(txn, &record, provenance)?,
        None => {
            let addresses = command.changes.iter().filter_map(|change| Some(&change.entry.as_ref()?.address));
            let mut new = addresses.filter(|&address| Some(address) != kept.as_ref());
            new.try_for_each(|address| collection::check_new_file(&record, address))?;
        }
    }
    for Change { path, entry } in command.changes {
        if let Some(condition) = &command.condition {
            check(txn, repository, &branch, &path, condition)?;
        }
        branch.may_have_actions |= is_action_path(&path);
        let open = branch.open.get_or_insert_default();
        open.writes += 1;
        open.deletes += u64::from(entry.is_none());
        txn.put(keys::staged(repository, open.number).key(path), &Change { path: String::new(), entry });
    }
    refs::save_branch(txn, repository, &branch);
    compact_if_needed(txn, repository, &branch)
}

/// The newest staged change decides. Without one, the gateway's finding does, if it read today's base.
fn check(txn: &Transaction<'_>, repository: u64, branch: &Branch, path: &str, condition: &Condition) -> Result<()> {
    let staged = staged::newest(txn, repository, branch, path)?;
    let current = match &staged {
        Some(change) => change.entry.as_ref(),
        None if condition.base == branch.base => condition.found_in_base.as_ref(),
        None => return Err(refusal(Reason::Stale, &branch.name)),
    };
    Ok(condition.check(path, current)?)
}

pub fn seal(txn: &mut Transaction<'_>, Seal { repository, branch }: Seal) -> Result<Branch> {
    let mut branch = txn.branch(repository, &branch)?;
    if let Some(open) = branch.open.filter(|open| open.writes > 0) {
        branch.sealed.push(open);
        branch.open = Some(refs::new_generation(txn, repository)?);
        refs::save_branch(txn, repository, &branch);
        compact_if_needed(txn, repository, &branch)?;
    }
    Ok(branch)
}

pub fn compact_if_needed(txn: &mut Transaction<'_>, repository: u64, branch: &Branch) -> Result<()> {
    if branch.needs_compaction() {
        jobs::schedule(txn, Task::compact_branch(repository, &branch.name), 0)?;
    }
    Ok(())
}
