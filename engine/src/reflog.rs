//! Where branches have been, and bringing deleted ones back. Reading a branch as it was is part of `resolve`.

use std::fmt;
use std::str::FromStr;

use varve_model::{BranchName, CommitId, Invalid, RepositoryName};
use varve_proto as pb;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;

use crate::resolve::Branch;
use crate::{Actor, Change, Engine, Page, PageQuery, ReflogEntry, Result};

/// Names an entry of a branch's reflog, for paging.
#[derive(Debug, Clone, Copy)]
pub struct ReflogPosition {
    time_ms: u64,
    number: u64,
}

impl From<&ReflogEntry> for ReflogPosition {
    fn from(entry: &ReflogEntry) -> Self {
        Self { time_ms: entry.time_ms, number: entry.number }
    }
}

impl fmt::Display for ReflogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.time_ms, self.number)
    }
}

impl FromStr for ReflogPosition {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let parse =
            |(time, number): (&str, &str)| Some(Self { time_ms: time.parse().ok()?, number: number.parse().ok()? });
        text.split_once('-').and_then(parse).ok_or_else(|| Invalid::value("offset", text, "it is no reflog entry's id"))
    }
}

impl Engine {
    /// Newest first. The branch may have been deleted.
    pub async fn reflog(
        &self,
        repository: &RepositoryName,
        branch: &BranchName,
        after: Option<ReflogPosition>,
        limit: usize,
    ) -> Result<Page<ReflogEntry>> {
        let (time_ms, number) =
            after.map_or((u64::MAX, u64::MAX), |last| (last.time_ms, last.number.saturating_sub(1)));
        let (repository, branch) = (self.repository_id(repository).await?, branch.to_string());
        let query = pb::ReadReflog { repository, branch, time_ms, number, limit: limit as u32 };
        let page: pb::Reflog = self.client.query(Query::ReadReflog(query)).await?;
        Ok(Page { items: page.entries, more: page.resume.is_some() })
    }

    /// The deletion of each branch that can be restored, by name.
    pub async fn deleted_branches(
        &self,
        repository: &RepositoryName,
        query: &PageQuery,
        show_hidden: bool,
    ) -> Result<Page<ReflogEntry>> {
        let repository = self.repository_id(repository).await?;
        let fetch = |names, limit| async move {
            let list = pb::ListRecords { repository, names: Some(names), limit };
            let mut page: pb::Reflog = self.client.query(Query::ListDeletedBranches(list)).await?;
            // A record's key goes on after the name, so the range still holds that of `after` itself.
            page.entries.retain(|entry| entry.branch > query.after && (show_hidden || !entry.hidden));
            Ok((page.entries, page.resume))
        };
        query.collect(fetch).await
    }

    /// Creates a deleted branch again, at the head that it had. Its uncommitted changes are gone.
    pub async fn restore_branch(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        name: &BranchName,
    ) -> Result<CommitId> {
        let repository = self.open_repository(repository).await?;
        let restore = Command::RestoreBranch(pb::RestoreBranch { repository: repository.id, name: name.to_string() });
        let change = (Change::CreateBranch, name.as_str());
        let record: pb::Branch = self.change_ref(actor, &repository, change, None, restore).await?;
        Ok(Branch::try_from(record)?.head)
    }
}
