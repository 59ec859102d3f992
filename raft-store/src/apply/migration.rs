//! Loading another server's commits and refs. A migration may move again only what is still as one left it.

use std::io;

use varve_proto::load_page::{End, SetBranch, TableFiles};
use varve_proto::migrate::{SetTag, Step};
use varve_proto::refusal::Reason;
use varve_proto::{Branch, Cause, Commit, CreateBranch, Draft, LoadPage, Migrate, Repository, Tag};

use super::{collection, reflog, refs, repositories, tables};
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

/// After this long with no page, a migration no longer holds garbage collection back.
const ABANDONED_MS: u64 = 7 * 24 * 60 * 60 * 1000;

pub fn migrate(txn: &mut Transaction<'_>, command: Migrate) -> Result<()> {
    let repository = txn.repository(command.repository)?;
    txn.actor.force = true;
    match required(command.step, "step")? {
        Step::Load(page) => load(txn, &repository, page),
        Step::SetTag(SetTag { tag, overwrite }) => set_tag(txn, repository.id, required(tag, "tag")?, overwrite),
        Step::DeleteBranch(name) => {
            let branch = txn.branch_of(&repository, &name)?;
            require(branch.is_as_migrated(), &name)?;
            refs::remove_branch(txn, &repository, &branch)
        }
        Step::DeleteTag(name) => {
            let tag = txn.tag(repository.id, &name)?;
            require(tag.migrated, &name)?;
            refs::remove_tag(txn, repository.id, &tag)
        }
        Step::Finish(_) => Ok(finish(txn, repository.id)?),
    }
}

fn require(is_as_migrated: bool, name: &str) -> Result<()> {
    if is_as_migrated { Ok(()) } else { Err(refusal(Reason::ChangedSinceMigration, name)) }
}

pub fn is_under_way(txn: &Transaction<'_>, repository: u64) -> io::Result<bool> {
    Ok(txn.get::<u64>(&keys::migrating(repository))?.is_some_and(|last_ms| txn.uptime_ms < last_ms + ABANDONED_MS))
}

pub fn drop_if_abandoned(txn: &mut Transaction<'_>, repository: u64) -> io::Result<()> {
    if is_under_way(txn, repository)? { Ok(()) } else { finish(txn, repository) }
}

fn finish(txn: &mut Transaction<'_>, repository: u64) -> io::Result<()> {
    txn.delete(keys::migrating(repository));
    txn.clear(keys::drafts(repository).all())?;
    collection::drop_plan(txn, repository)
}

fn load(txn: &mut Transaction<'_>, repository: &Repository, page: LoadPage) -> Result<()> {
    let (id, draft) = (repository.id, required(page.draft, "draft")?);
    let key = keys::drafts(id).key(&page.name);
    // Either way, what the page was laid over has been a root all along.
    if page.previous.is_some() && page.previous != txn.get::<Draft>(&key)? {
        return Err(refusal(Reason::DraftMoved, ""));
    } else if page.previous.is_none() && !draft.base.is_empty() {
        collection::source(txn, id, &draft.base)?;
    }
    collection::check_provenance(txn, repository, &page.provenance.unwrap_or_default())?;
    page.sources.iter().try_for_each(|source| repositories::check_source(txn, source))?;
    txn.put(keys::migrating(id), &txn.uptime_ms.clone());

    let Some(end) = page.end else {
        txn.put(key, &draft);
        return Ok(());
    };
    txn.delete(key);
    match end {
        End::Branch(branch) => set_branch(txn, id, branch, draft),
        End::TableFiles(TableFiles { files, store_commit }) => tables::add_files(txn, id, files, store_commit),
        // Gateways cache a commit for good, so the first to be loaded stands.
        End::Commit(commit) if txn.has(&keys::commits(id).key(hex::encode(&commit.id)))? => Ok(()),
        End::Commit(commit) => {
            txn.audit_commit(&commit.id);
            refs::add_commit(txn, id, &Commit { migrated: true, tree: draft.tree, ..commit })
        }
    }
}

fn set_branch(txn: &mut Transaction<'_>, repository: u64, set: SetBranch, draft: Draft) -> Result<()> {
    let SetBranch { name, hidden, may_have_actions, overwrite } = set;
    varve_proto::check_ref_name(&name)?;
    let mut branch = match txn.get::<Branch>(&keys::branches(repository).key(&name))? {
        None => {
            let create = CreateBranch { repository, name, commit: draft.base, hidden, needs_judging: false };
            refs::add_branch(txn, create, Cause::Migration)?
        }
        Some(mut branch) => {
            require(branch.is_as_migrated() || overwrite, &name)?;
            let head = collection::source(txn, repository, &draft.base)?;
            refs::drop_staged(txn, repository, &branch)?;
            (branch.sealed, branch.open) = (Vec::new(), Some(refs::new_generation(txn, repository)?));
            (branch.head_tree, branch.may_have_actions, branch.hidden) = (head.tree, head.has_actions, hidden);
            txn.put(keys::branch_folders(repository).key(format!("{name}/")), &hidden);
            let before = std::mem::replace(&mut branch.head, head.id);
            if before != branch.head {
                reflog::record(txn, repository, &branch, before, Cause::Migration)?;
            }
            branch
        }
    };
    branch.base = draft.tree;
    branch.may_have_actions |= may_have_actions;
    branch.version = txn.next_number(&keys::repository_counter(repository))?;
    branch.migrated_version = branch.version;
    refs::save_branch(txn, repository, &branch);
    Ok(())
}

fn set_tag(txn: &mut Transaction<'_>, repository: u64, tag: Tag, overwrite: bool) -> Result<()> {
    if let Some(found) = txn.get::<Tag>(&keys::tags(repository).key(&tag.name))? {
        require(found.migrated || found.commit == tag.commit || overwrite, &tag.name)?;
        refs::remove_tag(txn, repository, &found)?;
    }
    refs::add_tag(txn, repository, Tag { migrated: true, ..tag }).map(drop)
}
