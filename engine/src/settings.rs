//! A repository's protection rules and metadata.

use varve_model::limits::{PROTECTION_CHARACTERS, PROTECTION_RULES, REPOSITORY_METADATA_BYTES};
use varve_model::{BranchPattern, Invalid, Metadata, RepositoryName, text_bytes};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::refusal::Reason;
use varve_proto::{self as pb, Refusal};

use crate::landing::ATTEMPTS;
use crate::{Actor, Engine, Error, Protection, Result};

impl Engine {
    pub async fn protection(&self, repository: &RepositoryName) -> Result<Protection> {
        Ok(self.repository_record(repository).await?.protection.unwrap_or_default())
    }

    /// Replaces the rules, if they still have this version. They hold for every change that is applied later.
    pub async fn set_protection(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        mut patterns: Vec<String>,
        version: Option<u64>,
    ) -> Result<()> {
        patterns.sort();
        patterns.dedup();
        let sizes =
            patterns.iter().take(PROTECTION_RULES).map(|pattern| Ok(pattern.parse::<BranchPattern>()?.characters()));
        if sizes.sum::<Result<usize>>()? > PROTECTION_CHARACTERS || patterns.len() > PROTECTION_RULES {
            let limit = format!("{PROTECTION_RULES} protection rules, of {PROTECTION_CHARACTERS} characters in all");
            return Err(Invalid(format!("a repository may have at most {limit} with their braces written out")).into());
        }
        let set = pb::SetProtection { repository: self.repository_id(repository).await?, patterns, version };
        self.client.execute_as(actor, Command::SetProtection(set)).await
    }

    /// Changes the rules without losing a change that another makes meanwhile.
    pub async fn edit_protection(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        edit: impl Fn(&mut Vec<String>) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let Protection { mut patterns, version } = self.protection(repository).await?;
            edit(&mut patterns)?;
            match self.set_protection(actor, repository, patterns, Some(version)).await {
                Err(Error::RulesChanged) => {}
                other => return other,
            }
        }
        Err(Error::Stale)
    }

    pub async fn repository_metadata(&self, repository: &RepositoryName) -> Result<Metadata> {
        let query = Query::RepositoryMetadata(self.repository_id(repository).await?);
        Ok(self.client.query::<pb::RepositoryMetadata>(query).await?.values)
    }

    /// Other keys keep their values.
    pub async fn change_repository_metadata(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        set: Metadata,
        remove: Vec<String>,
    ) -> Result<()> {
        // The state machine judges the result. This keeps the command itself small.
        if text_bytes(&set) + remove.iter().map(|key| key.len().max(1)).sum::<usize>() > REPOSITORY_METADATA_BYTES {
            return Err(Refusal::new(Reason::MetadataTooLarge, "").into());
        }
        let change = pb::ChangeMetadata { repository: self.repository_id(repository).await?, set, remove };
        self.client.execute_as(actor, Command::ChangeMetadata(change)).await
    }
}
