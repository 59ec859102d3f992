//! Read-only repositories and protected branches. Gateways check these early, and only this check counts.

use varve_proto::{Branch, Cause, Repository};

use crate::records::{Records, Result};
use crate::transaction::Transaction;

/// An active repository that the command's actor may change.
pub fn repository(txn: &Transaction<'_>, id: u64) -> Result<Repository> {
    let repository = txn.repository(id)?;
    txn.actor.check_read_only(repository.read_only)?;
    Ok(repository)
}

/// A branch that the command's actor may change in this way, or write to if there is no cause.
pub fn branch(
    txn: &Transaction<'_>,
    repository: u64,
    name: &str,
    cause: Option<Cause>,
) -> Result<(Repository, Branch)> {
    let repository = txn.repository(repository)?;
    let branch = txn.branch_of(&repository, name)?;
    if let Some(cause) = cause {
        varve_proto::check_landing(name, cause)?;
    }
    txn.actor.check_change(cause, repository.protects(name), repository.read_only)?;
    Ok((repository, branch))
}
