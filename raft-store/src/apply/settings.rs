//! A repository's protection rules and metadata.

use varve_model::limits::REPOSITORY_METADATA_BYTES;
use varve_model::text_bytes;
use varve_proto::refusal::Reason;
use varve_proto::{ChangeMetadata, Protection, RepositoryMetadata, SetProtection};

use super::access;
use crate::keys;
use crate::records::{Records, Result, refusal};
use crate::transaction::Transaction;

pub fn set_protection(txn: &mut Transaction<'_>, command: SetProtection) -> Result<()> {
    let mut repository = access::repository(txn, command.repository)?;
    let current = repository.protection.unwrap_or_default().version;
    if command.version.is_some_and(|expected| expected != current) {
        return Err(refusal(Reason::RulesChanged, ""));
    }
    let version = txn.next_number(&keys::repository_counter(repository.id))?;
    repository.protection = Some(Protection { patterns: command.patterns, version });
    txn.put(keys::repository(repository.id), &repository);
    Ok(())
}

pub fn change_metadata(txn: &mut Transaction<'_>, command: ChangeMetadata) -> Result<()> {
    let key = keys::repository_metadata(txn.repository(command.repository)?.id);
    let mut metadata = txn.get::<RepositoryMetadata>(&key)?.unwrap_or_default();
    for name in &command.remove {
        metadata.values.remove(name);
    }
    metadata.values.extend(command.set);
    if text_bytes(&metadata.values) > REPOSITORY_METADATA_BYTES {
        return Err(refusal(Reason::MetadataTooLarge, ""));
    }
    txn.put(key, &metadata);
    Ok(())
}
