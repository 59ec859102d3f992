//! The state machine: `(state, entry) → (writes, result)`, one file for each family of commands.

mod access;
mod activities;
mod audit;
mod collection;
mod expiry;
mod hooks;
mod identities;
mod installation;
mod jobs;
mod land;
mod migration;
mod pulls;
mod reflog;
mod refs;
mod repositories;
mod restore;
mod sessions;
mod settings;
mod staging;
mod tables;
mod uploads;

use std::io;

use varve_proto::log_entry::Payload;
use varve_proto::{Applied, BatchResult, Clearance, Command, Empty, LogEntry, Membership, Outcome, Proposal};
use varve_proto::{command, outcome, proposal};

use crate::keys;
use crate::records::{Failure, Records, Result};
use crate::transaction::Transaction;

pub fn entry(txn: &mut Transaction<'_>, entry: LogEntry) -> io::Result<BatchResult> {
    let mut applied = txn.get::<Applied>(keys::APPLIED)?.unwrap_or_default();
    applied.last = entry.id;
    let mut result = BatchResult::default();
    match entry.payload.ok_or_else(unknown)? {
        Payload::Blank(_) => {}
        Payload::Membership(membership) => {
            remember_removed(txn, applied.membership.unwrap_or_default(), &membership);
            applied.membership_id = entry.id;
            applied.membership = Some(membership);
        }
        Payload::Proposal(proposed) => result = proposal(txn, proposed)?,
    }
    txn.put(keys::APPLIED, &applied);
    Ok(result)
}

fn remember_removed(txn: &mut Transaction<'_>, before: Membership, after: &Membership) {
    for member in before.members.iter().filter(|member| after.members.iter().all(|kept| kept.id != member.id)) {
        txn.put(keys::removed().key(member.id.to_be_bytes()), member);
    }
}

fn proposal(txn: &mut Transaction<'_>, proposal: Proposal) -> io::Result<BatchResult> {
    let of_batch = if let Some(proposal::Kind::Batch(batch)) = &proposal.kind { batch.level } else { 0 };
    if proposal.level.max(of_batch) > varve_proto::LEVEL {
        return Err(unknown());
    }
    txn.now_ms = txn.raise(keys::CLOCK, proposal.time_ms)?;
    txn.uptime_ms = txn.raise(keys::UPTIME, proposal.uptime_ms)?;
    let mut result = BatchResult::default();
    match proposal.kind.ok_or_else(unknown)? {
        proposal::Kind::Batch(_) if txn.has(keys::RESTORING)? => result.restoring = true,
        proposal::Kind::Batch(batch) => result = sessions::batch(txn, batch)?,
        proposal::Kind::HashState(_) => {}
        proposal::Kind::Verified(verification) => txn.put(keys::VERIFICATION, &verification),
        proposal::Kind::Restore(step) => result.outcomes.push(outcome(txn, |txn| restore::step(txn, step).map(done))?),
    }
    Ok(result)
}

fn unknown() -> io::Error {
    io::Error::other("the log holds a command that this version of Varve does not know: upgrade this node")
}

/// Their audit records are written with them, as one chunk.
fn commands(txn: &mut Transaction<'_>, commands: Vec<Command>) -> io::Result<Vec<Outcome>> {
    let (mut outcomes, mut events) = (Vec::new(), Vec::new());
    for Command { kind, actor, audit, clearance } in commands {
        let kind = kind.ok_or_else(unknown)?;
        let Clearance { commit, after } = clearance.map_or_else(Clearance::default, |clearance| *clearance);
        (txn.actor, txn.audit, txn.judged) = (actor.unwrap_or_default(), audit, commit);
        let outcome = outcome(txn, |txn| {
            let done = dispatch(txn, kind)?;
            after.map_or(Ok(()), |order| hooks::order(txn, order)).map(|()| done)
        })?;
        events.extend(txn.audit.take().filter(|_| !matches!(outcome.kind, Some(outcome::Kind::Refused(_)))));
        outcomes.push(outcome);
    }
    audit::record(txn, events).map(|()| outcomes)
}

fn done((): ()) -> outcome::Kind {
    outcome::Kind::Done(Empty {})
}

fn outcome<'a>(
    txn: &mut Transaction<'a>,
    change: impl FnOnce(&mut Transaction<'a>) -> Result<outcome::Kind>,
) -> io::Result<Outcome> {
    let outcome = match txn.atomically(change) {
        Ok(outcome) => outcome,
        Err(Failure::Refused(refusal)) => outcome::Kind::Refused(refusal),
        Err(Failure::Storage(error)) => return Err(error),
    };
    Ok(Outcome { kind: Some(outcome) })
}

fn dispatch(txn: &mut Transaction<'_>, kind: command::Kind) -> Result<outcome::Kind> {
    use command::Kind as C;
    use outcome::Kind as O;
    match kind {
        C::Install(command) => installation::install(txn, command).map(O::Installation),
        C::Attach(command) => installation::attach(txn, command).map(done),
        C::RecordBackup(backup) => installation::record_backup(txn, backup).map(done),
        C::ChangeIdentities(command) => identities::change(txn, command).map(O::Identity),
        C::ChangeAudit(command) => audit::change(txn, command).map(O::AuditSegment),
        C::BeginRepository(command) => repositories::begin(txn, command).map(O::Repository),
        C::ActivateRepository(command) => repositories::activate(txn, command).map(O::Repository),
        C::DeleteRepository(command) => repositories::delete(txn, command).map(done),
        C::PurgeRepository(command) => repositories::purge(txn, command).map(done),
        C::SetProtection(command) => settings::set_protection(txn, command).map(done),
        C::ChangeMetadata(command) => settings::change_metadata(txn, command).map(done),
        C::CreateBranch(command) => refs::create_branch(txn, command).map(done),
        C::ForkBranch(command) => refs::fork_branch(txn, command).map(O::Commit),
        C::RestoreBranch(command) => refs::restore_branch(txn, command).map(O::Branch),
        C::DeleteBranch(command) => refs::delete_branch(txn, command).map(done),
        C::CreateTag(command) => refs::create_tag(txn, command).map(done),
        C::DeleteTag(command) => refs::delete_tag(txn, command).map(done),
        C::Stage(command) => staging::stage(txn, command).map(done),
        C::ChangeTables(command) => tables::change(txn, command).map(done),
        C::Seal(command) => staging::seal(txn, command).map(O::Branch),
        C::Land(command) => land::land(txn, command).map(done),
        C::OpenUpload(command) => uploads::open(txn, command).map(done),
        C::RecordPart(command) => uploads::record_part(txn, command).map(done),
        C::AbortUpload(command) => uploads::close(txn, command.repository, &command.upload, None).map(drop).map(done),
        C::CreatePullRequest(command) => pulls::create(txn, command).map(done),
        C::UpdatePullRequest(command) => pulls::update(txn, command).map(done),
        C::BeginActivity(command) => activities::begin(txn, command).map(done),
        C::ReportProgress(command) => activities::report(txn, command).map(done),
        C::CancelActivity(command) => activities::cancel(txn, command).map(done),
        C::LoadRefs(command) => activities::load_refs(txn, command).map(done),
        C::Propose(command) => hooks::propose(txn, command).map(done),
        C::Withdraw(command) => hooks::withdraw(txn, command).map(done),
        C::RecordRun(command) => hooks::record(txn, command).map(done),
        C::SetRetention(command) => collection::set_retention(txn, command).map(done),
        C::Collect(command) => collection::collect(txn, command),
        C::Migrate(command) => migration::migrate(txn, command).map(done),
        C::ClaimJob(command) => jobs::claim(txn, command).map(O::Job),
        C::FinishJob(command) => jobs::finish(txn, command).map(done),
    }
}
