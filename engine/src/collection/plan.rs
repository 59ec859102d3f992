//! Reading the history, and expiring the commits that the rules do not keep.

use std::collections::HashSet;
use std::pin::pin;

use futures::TryStreamExt;
use varve_model::{CommitId, KeyRange, TreeId, now_ms};
use varve_proto::collect::{Expire, Step};
use varve_proto::list_refs::Kind;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Cause, pull_request};

use super::retention::{Dated, History, since_ms};
use super::{Collector, TRIES, is_stale};
use crate::paging::{RECORDS_AT_A_TIME, records};
use crate::{Error, Result};

const EXPIRED_AT_A_TIME: usize = 256;

fn commit_id(bytes: &[u8]) -> Result<CommitId> {
    bytes.try_into().map_err(Error::bad_answer)
}

impl Collector<'_> {
    /// A dry run expires nothing, and gets the commits that another would have.
    pub(super) async fn expire(&mut self) -> Result<HashSet<CommitId>> {
        for _ in 1..TRIES {
            let result = self.expire_once().await;
            if !is_stale(&result) {
                return result;
            }
        }
        self.expire_once().await
    }

    async fn expire_once(&mut self) -> Result<HashSet<CommitId>> {
        let pb::Planning { awaits_migration } = self.step(Step::Plan(pb::Empty {})).await?;
        self.totals().awaits_migration = awaits_migration;
        let unkept = if awaits_migration { Vec::new() } else { self.plan().await? };
        if self.run.dry_run {
            self.totals().commits_expired = unkept.len() as u64;
            return Ok(unkept.into_iter().collect());
        }
        self.reached("planned");
        for commits in unkept.chunks(EXPIRED_AT_A_TIME) {
            let commits = commits.iter().map(|id| id.to_vec()).collect();
            let count: u64 = self.step(Step::Expire(Expire { commits })).await?;
            self.totals().commits_expired += count;
        }
        self.reached("expired");
        Ok(HashSet::new())
    }

    async fn plan(&self) -> Result<Vec<CommitId>> {
        let (engine, repository) = (self.engine, &self.work.repository);
        let Some(rules) = engine.retention_of(repository.id).await? else { return Ok(Vec::new()) };
        let (mut history, now_ms) = (History::default(), now_ms() as i64);

        let mut branches = pin!(engine.branch_records(repository));
        while let Some(branch) = branches.try_next().await? {
            let left = self.heads_left(&branch.name, since_ms(&rules, Some(&branch.name), now_ms)).await?;
            let heads = left.into_iter().chain([commit_id(&branch.head)?]);
            history.heads.extend(heads.map(|head| (branch.name.clone(), head)));
        }
        let mut tags = pin!(engine.all_refs(repository, Kind::Tags));
        while let Some(tag) = tags.try_next().await? {
            history.held.insert(commit_id(&tag.commit)?);
        }
        history.held.extend(self.deleted_under_pull_requests().await?);

        let mut commits = pin!(engine.commit_records(repository));
        while let Some(commit) = commits.try_next().await? {
            let (id, generation, time_ms) = (commit_id(&commit.id)?, commit.generation, commit.time_ms);
            let first_parent = commit.parents.first().map(|parent| commit_id(parent)).transpose()?;
            history.commits.push(Dated { id, first_parent, generation, time_ms });
            // There is nothing to gain.
            history.held.extend((commit.expired || commit.tree == TreeId::EMPTY.0).then_some(id));
        }
        Ok(history.unkept(&rules, now_ms))
    }

    /// The heads that a hard reset has taken a branch away from since then, which no commit's date tells.
    async fn heads_left(&self, branch: &str, since_ms: i64) -> Result<Vec<CommitId>> {
        let (repository, limit, mut heads) = (self.work.repository.id, RECORDS_AT_A_TIME, Vec::new());
        let mut from = (since_ms < i64::MAX).then_some((u64::MAX, u64::MAX));
        while let Some((time_ms, number)) = from {
            let query = pb::ReadReflog { repository, branch: branch.to_owned(), time_ms, number, limit };
            let page: pb::Reflog = match self.engine.client.query(Query::ReadReflog(query)).await {
                Err(Error::BranchNotFound(_)) => break,
                other => other?,
            };
            let is_recent = |entry: &&pb::ReflogEntry| entry.time_ms as i64 > since_ms;
            for entry in page.entries.iter().filter(is_recent).filter(|entry| entry.cause() == Cause::HardReset) {
                heads.push(commit_id(&entry.before)?);
            }
            let last = page.entries.last().filter(is_recent).filter(|_| page.resume.is_some());
            from = last.map(|last| (last.time_ms, last.number.saturating_sub(1)));
        }
        Ok(heads)
    }

    /// The last head of each deleted branch that an open pull request names, so that it can be restored and merged.
    async fn deleted_under_pull_requests(&self) -> Result<Vec<CommitId>> {
        let (client, repository) = (&self.engine.client, self.work.repository.id);
        let mut pulls = pin!(records(move |names, limit| async move {
            let query = Query::ListPullRequests(pb::ListRecords { repository, names: Some(names), limit });
            client.query(query).await.map(|page: pb::PullRequests| (page.pull_requests, page.resume))
        }));
        let (mut names, mut heads) = (HashSet::new(), Vec::new());
        while let Some(pull) = pulls.try_next().await? {
            if pull.status() == pull_request::Status::Open {
                names.extend([pull.source, pull.destination]);
            }
        }
        for name in names {
            let names = Some(KeyRange::prefix(&format!("{name}\0")).into());
            let query = Query::ListDeletedBranches(pb::ListRecords { repository, names, limit: 1 });
            for deletion in client.query::<pb::Reflog>(query).await?.entries {
                heads.push(commit_id(&deletion.before)?);
            }
        }
        Ok(heads)
    }
}
