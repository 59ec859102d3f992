//! A repository goes from initial to active to deleting. Only an active one can be seen or used, and in
//! either other state a job stands ready to remove it, so no crash leaves half a repository.

use varve_model::{TABLE_STORE, TreeId};
use varve_proto::refusal::Reason;
use varve_proto::repository::State;
use varve_proto::{
    ActivateRepository, BeginRepository, Branch, Cause, CreateBranch, DeleteRepository, JOB_LEASE_MS, Job,
    PurgeRepository, Repository, Task,
};

use super::{installation, jobs, refs};
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

pub fn begin(txn: &mut Transaction<'_>, command: BeginRepository) -> Result<Repository> {
    let mut repository = required(command.repository, "repository")?;
    varve_proto::check_ref_name(&repository.default_branch)?;
    let name_key = keys::repository_names().key(&repository.name);
    if txn.has(&name_key)? {
        return Err(refusal(Reason::RepositoryExists, repository.name));
    }
    let namespace = format!("{}/", repository.namespace);
    if overlaps_a_namespace(txn, &namespace)? {
        return Err(refusal(Reason::NamespaceInUse, repository.namespace_url));
    }
    repository.id = txn.next_number(keys::COUNTER)?;
    repository.created_ms = txn.now_ms;
    repository.set_state(State::Initial);
    txn.put(name_key, &repository.id);
    txn.put(keys::namespaces().key(namespace), &repository.id);
    txn.put(keys::repository(repository.id), &repository);
    jobs::schedule(txn, Task::remove_repository(repository.id), JOB_LEASE_MS)?;
    Ok(repository)
}

fn overlaps_a_namespace(txn: &Transaction<'_>, namespace: &str) -> Result<bool> {
    let namespaces = keys::namespaces();
    for (at, _) in namespace.match_indices('/') {
        if txn.has(&namespaces.key(&namespace[..=at]))? {
            return Ok(true);
        }
    }
    Ok(txn.first::<u64>(namespaces.starting_with(namespace))?.is_some())
}

/// Nobody may read a repository's files by importing or linking them, nor count on what its owner may delete.
pub fn check_source(txn: &Transaction<'_>, prefix: &str) -> Result<()> {
    if overlaps_a_namespace(txn, prefix)? { Err(refusal(Reason::SourceInNamespace, prefix)) } else { Ok(()) }
}

pub fn activate(txn: &mut Transaction<'_>, command: ActivateRepository) -> Result<Repository> {
    let mut repository = txn.repository_in(command.repository, State::Initial)?;
    repository.set_state(State::Active);
    if command.inherited_until_ms > 0 {
        repository.owned_from_ms = command.inherited_until_ms.max(txn.now_ms) + 1;
        repository.upload_floor_ms = repository.owned_from_ms;
    }
    txn.put(keys::repository(repository.id), &repository);
    if let Some(commit) = command.first_commit {
        refs::add_commit(txn, repository.id, &commit)?;
        let name = repository.default_branch.clone();
        let branch = CreateBranch { repository: repository.id, name, commit: commit.id, ..CreateBranch::default() };
        // A read-only repository has its branch too.
        txn.actor.force = true;
        refs::add_branch(txn, branch, Cause::Create)?;
    }
    jobs::remove(txn, &Task::remove_repository(repository.id))?;
    installation::outdate_caches(txn)?;
    Ok(repository)
}

pub fn delete(txn: &mut Transaction<'_>, command: DeleteRepository) -> Result<()> {
    let mut repository = txn.repository_in(command.repository, command.from())?;
    // The name of a repository that is already being deleted may be another's by now.
    if repository.state() == State::Deleting {
        return Ok(());
    }
    txn.actor.check_read_only(repository.read_only && repository.state() == State::Active)?;
    if command.only_if_empty && !is_empty(txn, &repository)? {
        return Err(refusal(Reason::RepositoryNotEmpty, repository.name));
    }
    repository.set_state(State::Deleting);
    repository.purge = command.purge;
    txn.put(keys::repository(repository.id), &repository);
    txn.delete(keys::repository_names().key(&repository.name));
    jobs::schedule(txn, Task::remove_repository(repository.id), JOB_LEASE_MS)?;
    Ok(installation::outdate_caches(txn)?)
}

/// Whether it has no tag and no object, and at most one commit and one branch beside the table store's.
fn is_empty(txn: &Transaction<'_>, repository: &Repository) -> Result<bool> {
    let id = repository.id;
    let refs = 1 + usize::from(txn.has(&keys::branches(id).key(TABLE_STORE))?);
    for (table, most) in [(keys::commits(id), refs), (keys::branches(id), refs), (keys::tags(id), 0)] {
        if txn.scan(table.all()).nth(most).transpose()?.is_some() {
            return Ok(false);
        }
    }
    let branches = txn.scan(keys::branches(id).all()).map(|record| crate::records::decode::<Branch>(&record?.1));
    Ok(branches.collect::<std::io::Result<Vec<_>>>()?.iter().all(|branch| {
        [&branch.base, &branch.head_tree].iter().all(|tree| tree[..] == TreeId::EMPTY.0)
            && branch.generations().all(|generation| generation.writes == generation.deletes)
    }))
}

pub fn purge(txn: &mut Transaction<'_>, command: PurgeRepository) -> Result<()> {
    let repository = txn.repository_in(command.repository, State::Deleting)?;
    let task = Task::remove_repository(repository.id);
    // A gateway that has lost the job may only be slow, and would go on to delete the next repository's files.
    let may_be_at_work = repository.purge && txn.get::<Job>(&keys::job(&task))?.is_some_and(|job| job.attempts > 0);
    if !may_be_at_work {
        txn.delete(keys::namespaces().key(format!("{}/", repository.namespace)));
    }
    txn.clear(keys::of_repository(repository.id).all())?;
    Ok(jobs::remove(txn, &task)?)
}
