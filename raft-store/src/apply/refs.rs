use varve_proto::refusal::Reason;
use varve_proto::{Branch, Cause, Commit, CreateBranch, CreateTag, DeleteBranch, DeleteTag, ForkBranch, Generation};
use varve_proto::{ReflogEntry, Repository, RestoreBranch, Tag, check_ref_name};

use super::{access, collection, hooks, reflog};
use crate::keys;
use crate::records::{Records, Result, refusal, required, text};
use crate::transaction::Transaction;

pub fn create_branch(txn: &mut Transaction<'_>, command: CreateBranch) -> Result<()> {
    check_ref_name(&command.name)?;
    let needs_judging = command.needs_judging;
    let branch = add_branch(txn, command, Cause::Create)?;
    hooks::require_judged(txn, &branch.head, branch.may_have_actions || needs_judging)
}

/// With no regard to hooks.
pub fn add_branch(txn: &mut Transaction<'_>, command: CreateBranch, cause: Cause) -> Result<Branch> {
    let CreateBranch { repository, name, commit, hidden, .. } = command;
    access::repository(txn, repository)?;
    if txn.has(&keys::branches(repository).key(&name))? {
        return Err(refusal(Reason::BranchExists, name));
    }
    check_directory_rule(txn, repository, &name)?;
    let commit = collection::source(txn, repository, &commit)?;
    txn.put(keys::branch_folders(repository).key(format!("{name}/")), &hidden);
    let branch = Branch {
        name,
        version: txn.next_number(&keys::repository_counter(repository))?,
        head: commit.id,
        head_tree: commit.tree.clone(),
        base: commit.tree,
        sealed: Vec::new(),
        open: Some(new_generation(txn, repository)?),
        hidden,
        may_have_actions: commit.has_actions,
        migrated_version: 0,
    };
    save_branch(txn, repository, &branch);
    reflog::record(txn, repository, &branch, Vec::new(), cause)?;
    Ok(branch)
}

pub fn fork_branch(txn: &mut Transaction<'_>, command: ForkBranch) -> Result<Vec<u8>> {
    let ForkBranch { repository, name, source, hidden } = command;
    let Branch { head: commit, may_have_actions: needs_judging, .. } = txn.branch(repository, &source)?;
    create_branch(txn, CreateBranch { repository, name, commit: commit.clone(), hidden, needs_judging })?;
    Ok(commit)
}

pub fn restore_branch(txn: &mut Transaction<'_>, RestoreBranch { repository, name }: RestoreBranch) -> Result<Branch> {
    let record = access::repository(txn, repository)?;
    let deletion = txn.first::<ReflogEntry>(keys::deleted_branches(repository).starting_with(&format!("{name}\0")))?;
    let Some(ReflogEntry { before: commit, hidden, .. }) = deletion else {
        txn.branch_of(&record, &name)?;
        return Err(refusal(Reason::BranchExists, name));
    };
    let restored = CreateBranch { repository, name, commit, hidden, needs_judging: false };
    let branch = add_branch(txn, restored, Cause::Restore)?;
    hooks::require_judged(txn, &branch.head, branch.may_have_actions).map(|()| branch)
}

pub fn delete_branch(txn: &mut Transaction<'_>, DeleteBranch { repository, name }: DeleteBranch) -> Result<()> {
    let record = access::repository(txn, repository)?;
    let branch = txn.branch_of(&record, &name)?;
    remove_branch(txn, &record, &branch)?;
    hooks::require_judged(txn, &branch.head, branch.may_have_actions)
}

/// With no regard to hooks.
pub fn remove_branch(txn: &mut Transaction<'_>, repository: &Repository, branch: &Branch) -> Result<()> {
    let (id, name) = (repository.id, &branch.name);
    check_ref_name(name)?;
    if repository.default_branch == *name {
        return Err(refusal(Reason::DefaultBranch, name));
    }
    drop_staged(txn, id, branch)?;
    txn.delete(keys::branches(id).key(name));
    txn.delete(keys::branch_folders(id).key(format!("{name}/")));
    Ok(reflog::record(txn, id, branch, branch.head.clone(), Cause::Delete)?)
}

pub fn drop_staged(txn: &mut Transaction<'_>, repository: u64, branch: &Branch) -> Result<()> {
    Ok(branch.generations().try_for_each(|generation| txn.clear(keys::staged(repository, generation.number).all()))?)
}

pub fn create_tag(txn: &mut Transaction<'_>, CreateTag { repository, tag }: CreateTag) -> Result<()> {
    let commit = add_tag(txn, repository, required(tag, "tag")?)?;
    hooks::require_judged(txn, &commit.id, commit.has_actions)
}

/// With no regard to hooks. Returns its commit.
pub fn add_tag(txn: &mut Transaction<'_>, repository: u64, tag: Tag) -> Result<Commit> {
    access::repository(txn, repository)?;
    check_ref_name(&tag.name)?;
    let key = keys::tags(repository).key(&tag.name);
    if txn.has(&key)? {
        return Err(refusal(Reason::TagExists, tag.name));
    }
    check_directory_rule(txn, repository, &tag.name)?;
    let commit = collection::source(txn, repository, &tag.commit)?;
    collection::note_pointed_at(txn, repository, &[&tag.commit])?;
    txn.audit_commit(&tag.commit);
    txn.put(key, &tag);
    Ok(commit)
}

pub fn delete_tag(txn: &mut Transaction<'_>, DeleteTag { repository, name }: DeleteTag) -> Result<()> {
    access::repository(txn, repository)?;
    let tag = txn.tag(repository, &name)?;
    hooks::require_judged(txn, &tag.commit, txn.commit(repository, &tag.commit)?.has_actions)?;
    remove_tag(txn, repository, &tag)
}

/// With no regard to hooks.
pub fn remove_tag(txn: &mut Transaction<'_>, repository: u64, tag: &Tag) -> Result<()> {
    txn.audit_commit(&tag.commit);
    txn.delete(keys::tags(repository).key(&tag.name));
    Ok(collection::note_pointed_at(txn, repository, &[&tag.commit])?)
}

/// No ref's name may be a directory of another's, so that `<ref>/<path>` splits in only one way.
fn check_directory_rule(txn: &Transaction<'_>, repository: u64, name: &str) -> Result<()> {
    for table in [keys::branches(repository), keys::tags(repository)] {
        for (at, _) in name.match_indices('/') {
            if txn.has(&table.key(&name[..at]))? {
                return Err(refusal(Reason::NameClash, &name[..at]));
            }
        }
        if let Some(below) = txn.scan(table.starting_with(&format!("{name}/"))).next() {
            return Err(refusal(Reason::NameClash, text(table.suffix(&below?.0))?));
        }
    }
    Ok(())
}

pub fn add_commit(txn: &mut Transaction<'_>, repository: u64, commit: &Commit) -> Result<()> {
    for parent in &commit.parents {
        if txn.commit(repository, parent)?.generation >= commit.generation {
            return Err(refusal(Reason::Malformed, "a commit's generation must be above its parents'"));
        }
    }
    txn.put(keys::commits(repository).key(hex::encode(&commit.id)), commit);
    Ok(())
}

pub fn new_generation(txn: &mut Transaction<'_>, repository: u64) -> Result<Generation> {
    Ok(Generation { number: txn.next_number(&keys::repository_counter(repository))?, writes: 0, deletes: 0 })
}

pub fn save_branch(txn: &mut Transaction<'_>, repository: u64, branch: &Branch) {
    txn.put(keys::branches(repository).key(&branch.name), branch);
}
