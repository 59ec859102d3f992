//! The catalog's changes: to entries that no plain write can touch, and to the table store.

use varve_model::{TABLE_STORE, TABLES_FOLDER};
use varve_proto::change_tables::Edit;
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Cause, Change, ChangeTables, Commit, CreateBranch};

use super::{access, collection, refs, staging};
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

pub fn change(txn: &mut Transaction<'_>, command: ChangeTables) -> Result<()> {
    let ChangeTables { repository, branch, edits, files, store_commit } = command;
    varve_proto::check_ref_name(&branch)?;
    let (record, mut branch) = access::branch(txn, repository, &branch, None)?;
    for Change { path, entry } in edits.iter().filter_map(|edit| edit.change.as_ref()).chain(&files) {
        if !path.starts_with(TABLES_FOLDER) {
            return Err(refusal(Reason::Malformed, "a path outside the catalog"));
        }
        entry.iter().try_for_each(|entry| collection::check_new_file(&record, &entry.address))?;
    }
    for Edit { change, condition, only_checks } in edits {
        let (change, condition) = (required(change, "change")?, required(condition, "condition")?);
        let current = staging::current(txn, repository, &branch, &change.path, &condition)?;
        condition.check(&change.path, current.as_ref())?;
        if !only_checks {
            staging::write(txn, repository, &mut branch, change);
        }
    }
    staging::save(txn, repository, &branch)?;
    add_files(txn, repository, files, store_commit)
}

pub fn add_files(txn: &mut Transaction<'_>, repository: u64, files: Vec<Change>, commit: Option<Commit>) -> Result<()> {
    let mut store = store(txn, repository, required(commit, "the store's commit")?)?;
    for file in files {
        varve_proto::check_plain_write(TABLE_STORE, &file.path)?;
        required(file.entry.as_ref(), "a file's entry")?;
        staging::write(txn, repository, &mut store, file);
    }
    staging::save(txn, repository, &store)
}

fn store(txn: &mut Transaction<'_>, repository: u64, commit: Commit) -> Result<Branch> {
    if let Some(store) = txn.get(&keys::branches(repository).key(TABLE_STORE))? {
        return Ok(store);
    }
    refs::add_commit(txn, repository, &commit)?;
    let create =
        CreateBranch { repository, name: TABLE_STORE.into(), commit: commit.id, hidden: true, needs_judging: false };
    refs::add_branch(txn, create, Cause::Create)
}
