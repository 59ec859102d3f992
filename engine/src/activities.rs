//! Long work that a user starts and asks about. The state machine holds its record and its job, so any gateway can
//! answer for it, and another takes it up if its own dies.

use std::sync::Arc;
use std::time::Duration;

use varve_model::{BranchName, Commit, RepositoryName, random_name};
use varve_proto::activity::Kind;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::refusal::Reason;
use varve_proto::{self as pb, Progress, Refusal};

use crate::{Actor, Engine, Error, RefsDump, Repository, Result};

/// Attempts in a row that may fail for want of the blockstore or the nodes. Each waits out a lease first.
const FAILURES: u32 = 5;
const HEARTBEAT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActivityKind {
    Import,
    Dump,
    Restore,
}

#[derive(Debug, Clone)]
pub struct ActivityStatus {
    /// It has succeeded, failed or been cancelled.
    pub done: bool,
    pub error: Option<String>,
    pub updated_ms: u64,
    /// What an import has found so far, and what it made.
    pub objects: u64,
    pub commit: Option<Arc<Commit>>,
    pub dumped: Option<RefsDump>,
}

/// An activity in the hands of this gateway.
pub(crate) struct Work {
    pub repository: Repository,
    pub id: String,
    /// On its job. The state machine refuses the work of any earlier one.
    pub claim: u64,
    pub actor: Actor,
    pub progress: Progress,
}

impl Engine {
    /// Returns its id.
    pub(crate) async fn begin_activity(
        &self,
        actor: &Actor,
        repository: &Repository,
        kind: Kind,
        sources: Vec<String>,
    ) -> Result<String> {
        let id = self.begin_activity_as(random_name(), actor, repository, kind, sources).await?;
        self.activity_begun.notify_one();
        Ok(id)
    }

    pub(crate) async fn begin_activity_as(
        &self,
        id: String,
        actor: &Actor,
        repository: &Repository,
        kind: Kind,
        sources: Vec<String>,
    ) -> Result<String> {
        let trigger = Some(actor.trigger());
        let activity = Some(pb::Activity { id: id.clone(), kind: Some(kind), trigger, ..pb::Activity::default() });
        let begin = pb::BeginActivity { repository: repository.id, activity, sources };
        self.client.execute_as::<()>(actor, Command::BeginActivity(begin)).await.map(|()| id)
    }

    pub(crate) async fn read_activity(&self, repository: u64, id: &str, whole: bool) -> Result<pb::Activity> {
        self.client.query(Query::ReadActivity(pb::ReadActivity { repository, id: id.to_owned(), whole })).await
    }

    async fn find_activity(&self, name: &RepositoryName, kind: ActivityKind, id: &str) -> Result<(Work, u64)> {
        let repository = self.open_repository(name).await?;
        let record = self.read_activity(repository.id, id, false).await?;
        match (&record.kind, kind) {
            (Some(Kind::Import(_)), ActivityKind::Import)
            | (Some(Kind::Dump(_)), ActivityKind::Dump)
            | (Some(Kind::Restore(_)), ActivityKind::Restore) => {
                Ok((Work::new(repository, &record, 0), record.updated_ms))
            }
            _ => Err(Refusal::new(Reason::ActivityNotFound, id).into()),
        }
    }

    pub async fn activity(&self, repository: &RepositoryName, kind: ActivityKind, id: &str) -> Result<ActivityStatus> {
        let (Work { repository, progress, .. }, updated_ms) = self.find_activity(repository, kind, id).await?;
        let commit = match progress.commit[..].try_into() {
            Ok(id) => Some(self.load_commit(&repository, id).await?),
            Err(_) => None,
        };
        let dumped = progress.dumped.map(RefsDump::try_from).transpose()?;
        let error = Some(progress.error).filter(|error| !error.is_empty());
        Ok(ActivityStatus { done: progress.done, error, updated_ms, objects: progress.objects, commit, dumped })
    }

    /// Waits for its end.
    pub async fn finished_activity(
        &self,
        repository: &RepositoryName,
        kind: ActivityKind,
        id: &str,
    ) -> Result<ActivityStatus> {
        loop {
            let status = self.activity(repository, kind, id).await?;
            if status.done {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Once this succeeds, the import will never land. It fails if the import has.
    pub async fn cancel_import(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        id: &str,
    ) -> Result<()> {
        let (work, _) = self.find_activity(repository, ActivityKind::Import, id).await?;
        // Once it is done its record names no branch, and nothing is left to cancel.
        if let Some(Kind::Import(import)) = self.read_activity(work.repository.id, id, true).await?.kind
            && !["", branch.as_str()].contains(&import.branch.as_str())
        {
            return Err(Refusal::new(Reason::ActivityNotFound, id).into());
        }
        match self.cancel_activity(actor, work.repository.id, id).await {
            Err(Error::ActivityDone) if self.activity(repository, ActivityKind::Import, id).await?.commit.is_none() => {
                Ok(())
            }
            other => other,
        }
    }

    pub(crate) async fn cancel_activity(&self, actor: &Actor, repository: u64, id: &str) -> Result<()> {
        let cancel = pb::CancelActivity { repository, activity: id.to_owned() };
        self.client.execute_as(actor, Command::CancelActivity(cancel)).await
    }

    pub(crate) async fn report(&self, work: &Work, sources: Vec<String>) -> Result<()> {
        let (repository, activity, progress) = (work.repository.id, work.id.clone(), Some(work.progress.clone()));
        let report = pb::ReportProgress { repository, activity, progress, sources, claim: work.claim };
        self.client.execute_as(&work.actor, Command::ReportProgress(report)).await
    }

    /// Shows whoever asks that the work goes on, until the activity is done, as by being cancelled, or is
    /// another gateway's.
    async fn beat(&self, repository: u64, id: &str, claim: u64) {
        let beat = Command::ReportProgress(pb::ReportProgress {
            repository,
            activity: id.to_owned(),
            claim,
            ..Default::default()
        });
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(Error::ActivityDone | Error::JobTaken | Error::RepositoryNotFound) =
                self.client.execute::<()>(beat.clone()).await
            {
                return;
            }
        }
    }

    /// Does what is left of an activity. An error leaves it to a later attempt.
    pub(crate) async fn carry_on(self: &Arc<Self>, repository: &pb::Repository, id: &str, claim: u64) -> Result<()> {
        let record = self.read_activity(repository.id, id, true).await?;
        let mut work = Work::new(self.open(repository)?, &record, claim);
        let kind = record.kind.ok_or_else(|| Error::bad_answer("an activity of an unknown kind"))?;
        let doing = async {
            match kind {
                _ if work.progress.done => Err(Error::ActivityDone),
                Kind::Import(import) => self.import(&mut work, import).await,
                Kind::Collection(run) => self.collect(&mut work, run).await,
                Kind::Dump(_) => self.dump(&mut work).await,
                Kind::Restore(dump) => self.restore(&work, dump.try_into()?).await,
            }
        };
        let result = tokio::select! {
            result = doing => result,
            () = self.beat(repository.id, id, claim) => return Ok(()),
        };
        let passing = matches!(result, Err(Error::Unavailable(_) | Error::Overloaded | Error::Stale));
        work.progress.failures += u32::from(passing);
        work.progress.done = !passing || work.progress.failures >= FAILURES;
        if let (Err(error), true) = (&result, work.progress.done) {
            work.progress.error = error.to_string();
        }
        match self.report(&work, Vec::new()).await {
            // It was cancelled or taken over, or its landing ended it.
            Err(Error::ActivityDone | Error::JobTaken) => Ok(()),
            Ok(()) if !work.progress.done => result,
            other => other,
        }
    }
}

impl Work {
    fn new(repository: Repository, record: &pb::Activity, claim: u64) -> Self {
        let stored_trigger = record.trigger.clone().map(Box::new);
        let actor = Actor { record: record.actor.clone().unwrap_or_default(), stored_trigger, ..Actor::default() };
        Self { repository, id: record.id.clone(), claim, actor, progress: record.progress.clone().unwrap_or_default() }
    }
}
