//! The retention rules, and beginning runs and asking about them.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use varve_model::limits::{RETENTION_DAYS, RETENTION_RULES};
use varve_model::{BranchName, Invalid, RepositoryName, now_ms};
use varve_proto::activity::Kind;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, CANCELED, Collected, Retention};

use super::report;
use crate::{Actor, Engine, Error, Page, PageQuery, Repository, Result};

/// It sets runs apart among a repository's activities.
const ID_PREFIX: &str = "gc-";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The gateway that started last decides this for all.
#[derive(Debug, Clone, Copy)]
pub struct CollectionSchedule {
    /// How often a run begins in every repository, if at all.
    pub interval: Option<Duration>,
    /// For those runs, and for any other that names none.
    pub min_age: Duration,
}

impl Default for CollectionSchedule {
    fn default() -> Self {
        Self { interval: None, min_age: DAY }
    }
}

impl From<CollectionSchedule> for pb::CollectionSchedule {
    fn from(CollectionSchedule { interval, min_age }: CollectionSchedule) -> Self {
        Self { interval_ms: interval.unwrap_or_default().as_millis() as u64, min_age_ms: min_age.as_millis() as u64 }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct NewCollection {
    pub dry_run: bool,
    pub min_age_ms: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct CollectionRun {
    pub id: String,
    pub dry_run: bool,
    pub min_age_ms: u64,
    /// Empty if the schedule began it.
    pub user: String,
    pub begun_ms: u64,
    pub updated_ms: u64,
    /// It has succeeded, failed or been cancelled.
    pub done: bool,
    pub is_cancelled: bool,
    pub error: Option<String>,
    pub totals: Collected,
    /// The URL of its report's folder.
    pub report: Option<String>,
}

impl CollectionRun {
    fn of(repository: &Repository, record: pb::Activity) -> Result<Self> {
        let pb::Activity { id, begun_ms, updated_ms, .. } = record;
        let Some(Kind::Collection(pb::Collection { dry_run, min_age_ms })) = record.kind else {
            return Err(Error::NotFound(format!("run {id:?}")));
        };
        let pb::Progress { done, error, collected, .. } = record.progress.unwrap_or_default();
        let (totals, is_cancelled) = (collected.unwrap_or_default(), error == CANCELED);
        Ok(Self {
            report: (totals.report_parts > 0).then(|| repository.url_of(&format!("{}/", report::folder(&id)))),
            user: record.actor.unwrap_or_default().user,
            error: Some(error).filter(|error| !error.is_empty() && !is_cancelled),
            id,
            dry_run,
            min_age_ms,
            begun_ms,
            updated_ms,
            done,
            is_cancelled,
            totals,
        })
    }
}

fn check_rules(rules: &Retention) -> Result<()> {
    if rules.branch_days.len() > RETENTION_RULES {
        return Err(Invalid(format!("a repository may have retention rules for {RETENTION_RULES} branches")).into());
    }
    rules.branch_days.keys().try_for_each(|name| name.parse::<BranchName>().map(drop))?;
    match rules.branch_days.values().chain([&rules.default_days]).find(|&&days| days > RETENTION_DAYS) {
        Some(days) => Err(Invalid(format!("invalid retention {days}: it must be 0 to {RETENTION_DAYS} days")).into()),
        None => Ok(()),
    }
}

impl Engine {
    pub async fn retention(&self, repository: &RepositoryName) -> Result<Option<Retention>> {
        self.retention_of(self.repository_id(repository).await?).await
    }

    pub(super) async fn retention_of(&self, repository: u64) -> Result<Option<Retention>> {
        match self.client.query(Query::Retention(repository)).await {
            Err(Error::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// With no rules, every commit that has not expired yet is kept.
    pub async fn set_retention(&self, actor: &Actor, name: &RepositoryName, rules: Option<Retention>) -> Result<()> {
        rules.iter().try_for_each(check_rules)?;
        let set = pb::SetRetention { repository: self.repository_id(name).await?, rules };
        self.client.execute_as(actor, Command::SetRetention(set)).await
    }

    /// The minimum age of a run that names none.
    pub async fn default_min_age_ms(&self) -> Result<u64> {
        Ok(self.installation().await?.collections.unwrap_or_else(|| self.collections.into()).min_age_ms)
    }

    /// Returns the run's id.
    pub async fn begin_collection(&self, actor: &Actor, name: &RepositoryName, new: NewCollection) -> Result<String> {
        let min_age_ms = match new.min_age_ms {
            Some(given) if u128::from(given) > (RETENTION_DAYS * DAY).as_millis() => {
                return Err(Invalid(format!("invalid minimum age: it may be at most {RETENTION_DAYS} days")).into());
            }
            Some(given) => given,
            None => self.default_min_age_ms().await?,
        };
        // Newer ones sort first.
        let id = format!("{ID_PREFIX}{:012x}{:08x}", (1 << 48) - now_ms(), rand::random::<u32>());
        let kind = Kind::Collection(pb::Collection { dry_run: new.dry_run, min_age_ms });
        let id = self.begin_activity_as(id, actor, &self.open_repository(name).await?, kind, Vec::new()).await?;
        self.collection_begun.notify_one();
        Ok(id)
    }

    pub async fn collection(&self, name: &RepositoryName, id: &str) -> Result<CollectionRun> {
        let repository = self.open_repository(name).await?;
        CollectionRun::of(&repository, self.read_activity(repository.id, id, false).await?)
    }

    /// Newest first.
    pub async fn collections(&self, name: &RepositoryName, after: &str, limit: usize) -> Result<Page<CollectionRun>> {
        let repository = &self.open_repository(name).await?;
        let fetch = |names, limit| async move {
            let list = pb::ListRecords { repository: repository.id, names: Some(names), limit };
            let page: pb::Activities = self.client.query(Query::ListActivities(list)).await?;
            let runs = page.activities.into_iter().map(|record| CollectionRun::of(repository, record));
            Ok((runs.collect::<Result<_>>()?, page.resume))
        };
        PageQuery { prefix: ID_PREFIX.into(), after: after.into(), limit, ..PageQuery::default() }.collect(fetch).await
    }

    /// What it has expired or deleted stays so. It may go on deleting the batch that it has begun, for a moment.
    pub async fn cancel_collection(&self, actor: &Actor, name: &RepositoryName, id: &str) -> Result<()> {
        self.collection(name, id).await?;
        self.cancel_activity(actor, self.repository_id(name).await?, id).await
    }

    pub(crate) async fn begin_scheduled_collections(&self) -> Result<()> {
        let mut repositories = pin!(self.repository_records());
        while let Some(record) = repositories.try_next().await? {
            match self.begin_collection(&Actor::default(), &record.name.parse()?, NewCollection::default()).await {
                Err(error @ (Error::Unavailable(_) | Error::Overloaded)) => return Err(error),
                Err(error) if error.outcome_is_unknown() => {
                    tracing::warn!(repository = record.name, "cannot collect its garbage: {error}");
                }
                // It is read-only or bare, has a run, or has gone.
                Ok(_) | Err(_) => {}
            }
        }
        Ok(())
    }
}
