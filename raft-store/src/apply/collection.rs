//! The guards that let garbage be collected while a repository is in use.
//!
//! Together they keep one invariant: a file that a sweep's snapshot does not reach, and that is named older than the
//! sweep's floor, is never reached again. So it may be deleted at any later time, by any gateway. That rests on the
//! order of the log and on names alone.

use std::io;

use varve_model::Named;
use varve_proto::collect::Step;
use varve_proto::refusal::Reason;
use varve_proto::{
    Activity, Collect, Collection, Commit, Planning, Provenance, Repository, SetRetention, Sweep, activity, outcome,
};

use super::{access, activities, migration};
use crate::keys;
use crate::planted::Bug;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

pub fn set_retention(txn: &mut Transaction<'_>, SetRetention { repository, rules }: SetRetention) -> Result<()> {
    access::repository(txn, repository)?;
    match rules {
        Some(rules) => txn.put(keys::retention(repository), &rules),
        None => txn.delete(keys::retention(repository)),
    }
    Ok(drop_plan(txn, repository)?)
}

/// Part of beginning its activity.
pub fn begin(txn: &mut Transaction<'_>, repository: u64, id: &str, collection: &Collection) -> Result<()> {
    let record = if collection.dry_run { txn.repository(repository)? } else { access::repository(txn, repository)? };
    // Its namespace may be full of files that only a dump knows of.
    if !txn.has(&keys::branches(repository).key(record.default_branch))?
        || txn.has(&keys::restore_under_way(repository))?
    {
        return Err(refusal(Reason::RepositoryBare, ""));
    }
    if let Some(other) = txn.get::<String>(&keys::collection_under_way(repository))? {
        return Err(refusal(Reason::CollectionUnderWay, other));
    }
    txn.put(keys::collection_under_way(repository), &id.to_owned());
    Ok(())
}

pub fn end(txn: &mut Transaction<'_>, repository: u64) -> io::Result<()> {
    txn.delete(keys::collection_under_way(repository));
    drop_plan(txn, repository)
}

pub fn collect(txn: &mut Transaction<'_>, command: Collect) -> Result<outcome::Kind> {
    let repository = command.repository;
    let run = activities::held(txn, repository, &command.activity, command.claim)?;
    let Some(activity::Kind::Collection(collection)) = run.kind else {
        return Err(refusal(Reason::ActivityNotFound, command.activity));
    };
    match required(command.step, "step")? {
        Step::BeginSweepMs(now_ms) => begin_sweep(txn, repository, collection, now_ms).map(outcome::Kind::Sweep),
        Step::Plan(_) => {
            if !collection.dry_run {
                drop_plan(txn, repository)?;
                txn.put(keys::planning(repository), &true);
            }
            Ok(outcome::Kind::Planning(Planning { awaits_migration: migration::is_under_way(txn, repository)? }))
        }
        Step::Expire(chosen) => expire(txn, repository, run, chosen.commits).map(outcome::Kind::Count),
    }
}

/// What a run has planned no longer holds, so it must plan again.
pub fn drop_plan(txn: &mut Transaction<'_>, repository: u64) -> io::Result<()> {
    txn.delete(keys::planning(repository));
    txn.clear(keys::pointed_at(repository).all())
}

/// For each commit that a ref comes to or leaves. A plan reads the refs a page at a time, and could miss either.
pub fn note_pointed_at(txn: &mut Transaction<'_>, repository: u64, commits: &[&[u8]]) -> io::Result<()> {
    if txn.has(&keys::planning(repository))? {
        for commit in commits.iter().filter(|commit| !commit.is_empty()) {
            txn.put(keys::pointed_at(repository).key(hex::encode(commit)), &true);
        }
    }
    Ok(())
}

fn expire(txn: &mut Transaction<'_>, repository: u64, mut run: Activity, commits: Vec<Vec<u8>>) -> Result<u64> {
    if !txn.has(&keys::planning(repository))? {
        return Err(refusal(Reason::Stale, ""));
    }
    // Its commits come before the refs that will keep them.
    if migration::is_under_way(txn, repository)? {
        return Ok(0);
    }
    let mut count = 0;
    for id in commits {
        let (name, commit) = (hex::encode(&id), txn.commit(repository, &id)?);
        if !commit.expired && !txn.has(&keys::pointed_at(repository).key(&name))? {
            txn.put(keys::commits(repository).key(name), &Commit { expired: true, ..commit });
            count += 1;
        }
    }
    run.progress.get_or_insert_default().collected.get_or_insert_default().commits_expired += count;
    txn.put(keys::activities(repository).key(&run.id), &run);
    Ok(count)
}

fn begin_sweep(txn: &mut Transaction<'_>, id: u64, collection: Collection, now_ms: u64) -> Result<Sweep> {
    // One clock that is ahead must not cost the uploads that are on their way.
    let floor_ms = now_ms.min(txn.now_ms).saturating_sub(collection.min_age_ms);
    if !collection.dry_run {
        let mut repository = txn.repository(id)?;
        repository.sweep_epoch += 1;
        repository.upload_floor_ms = repository.upload_floor_ms.max(floor_ms);
        txn.put(keys::repository(id), &repository);
        drop_plan(txn, id)?;
        migration::drop_if_abandoned(txn, id)?;
    }
    let number = txn.next_number(keys::COUNTER)?;
    txn.sweeps_begun.push((id, number));
    Ok(Sweep { number, floor_ms })
}

/// A commit that something may be derived from.
pub fn source(txn: &Transaction<'_>, repository: u64, id: &[u8]) -> Result<Commit> {
    match txn.commit(repository, id)? {
        commit if commit.expired && !Bug::NoExpiryCheck.is_planted() => Err(refusal(Reason::Expired, hex::encode(id))),
        commit => Ok(commit),
    }
}

pub fn check_provenance(txn: &Transaction<'_>, repository: &Repository, provenance: &Provenance) -> Result<()> {
    provenance.commits.iter().try_for_each(|id| source(txn, repository.id, id).map(drop))?;
    if provenance.epoch.is_some_and(|epoch| epoch != repository.sweep_epoch) {
        return Err(refusal(Reason::EarlierEpoch, ""));
    }
    provenance.named_ms.map_or(Ok(()), |named_ms| check_floor(repository, named_ms))
}

/// For a file that nothing has reached so far. No sweep deletes one that Varve did not name.
pub fn check_new_file(repository: &Repository, address: &str) -> Result<()> {
    Named::parse(address).map_or(Ok(()), |named| check_floor(repository, named.time_ms))
}

fn check_floor(repository: &Repository, named_ms: u64) -> Result<()> {
    if named_ms < repository.upload_floor_ms { Err(refusal(Reason::BelowFloor, "")) } else { Ok(()) }
}
