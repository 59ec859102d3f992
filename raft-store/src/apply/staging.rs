use varve_model::{TABLE_STORE, is_action_path};
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Change, Condition, Entry, Seal, Stage, Task, check_plain_write};

use super::{access, collection, jobs, refs, repositories, uploads};
use crate::keys;
use crate::query::staged;
use crate::records::{Records, Result, refusal, required};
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
    for change in command.changes {
        check_plain_write(&branch.name, &change.path)?;
        let mut held = None;
        if let Some(condition) = &command.condition {
            held = current(txn, repository, &branch, &change.path, condition)?;
            condition.check(&change.path, held.as_ref())?;
        }
        if branch.name != TABLE_STORE || changes_store(txn, &change, command.condition.as_ref().map(|_| held))? {
            write(txn, repository, &mut branch, change);
        }
    }
    save(txn, repository, &branch)
}

/// Any branch or commit may need a file of the table store, which no engine can know. So a file that is sent again is
/// kept as it was, and one is deleted only by force. `held` is what the path holds, if that is known.
fn changes_store(txn: &Transaction<'_>, change: &Change, held: Option<Option<Entry>>) -> Result<bool> {
    let Some(new) = &change.entry else { return Ok(txn.actor.force) };
    match required(held, "a condition, for the table store")? {
        None => Ok(true),
        Some(old) if (old.size, &old.etag, &old.attributes) == (new.size, &new.etag, &new.attributes) => Ok(false),
        Some(_) => {
            Err(refusal(Reason::Reserved, format!("{:?} exists, and a table's file is never replaced", change.path)))
        }
    }
}

/// The newest staged change decides. Without one, the gateway's finding does, if it read today's base.
pub fn current(
    txn: &Transaction<'_>,
    repository: u64,
    branch: &Branch,
    path: &str,
    condition: &Condition,
) -> Result<Option<Entry>> {
    match staged::newest(txn, repository, branch, path)? {
        Some(change) => Ok(change.entry),
        None if condition.base == branch.base => Ok(condition.found_in_base.clone()),
        None => Err(refusal(Reason::Stale, &branch.name)),
    }
}

/// The branch must then be saved.
pub fn write(txn: &mut Transaction<'_>, repository: u64, branch: &mut Branch, Change { path, entry }: Change) {
    branch.may_have_actions |= is_action_path(&path);
    let open = branch.open.get_or_insert_default();
    open.writes += 1;
    open.deletes += u64::from(entry.is_none());
    txn.put(keys::staged(repository, open.number).key(path), &Change { path: String::new(), entry });
}

pub fn save(txn: &mut Transaction<'_>, repository: u64, branch: &Branch) -> Result<()> {
    refs::save_branch(txn, repository, branch);
    compact_if_needed(txn, repository, branch)
}

pub fn compact_if_needed(txn: &mut Transaction<'_>, repository: u64, branch: &Branch) -> Result<()> {
    if branch.needs_compaction() {
        jobs::schedule(txn, Task::compact_branch(repository, &branch.name), 0)?;
    }
    Ok(())
}

pub fn seal(txn: &mut Transaction<'_>, Seal { repository, branch }: Seal) -> Result<Branch> {
    let mut branch = txn.branch(repository, &branch)?;
    if let Some(open) = branch.open.filter(|open| open.writes > 0) {
        branch.sealed.push(open);
        branch.open = Some(refs::new_generation(txn, repository)?);
        save(txn, repository, &branch)?;
    }
    Ok(branch)
}
