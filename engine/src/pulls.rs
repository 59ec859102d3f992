//! Pull requests: a proposal to merge one branch into another, which ends in the same step as the merge.

use std::sync::Arc;

use varve_model::limits::PULL_REQUEST_TEXT_BYTES;
use varve_model::{BranchName, Commit, Invalid, KeyRange, RefExpr, RepositoryName};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::refusal::Reason;
use varve_proto::{self as pb, Refusal};

use crate::{Actor, Engine, Merge, Page, PageQuery, PullRequest, PullRequestStatus, Result};

#[derive(Debug, Clone)]
pub struct NewPullRequest {
    pub title: String,
    pub description: String,
    pub source: BranchName,
    pub destination: BranchName,
}

#[derive(Debug, Clone, Default)]
pub struct PullRequestChange {
    pub title: Option<String>,
    pub description: Option<String>,
    pub status: Option<PullRequestStatus>,
}

fn check_text<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    if texts.into_iter().any(|text| text.len() > PULL_REQUEST_TEXT_BYTES) {
        Err(Invalid(format!("a title or description may have at most {PULL_REQUEST_TEXT_BYTES} bytes")))?;
    }
    Ok(())
}

/// Newer ones sort first, as in lakeFS.
fn new_id() -> String {
    format!("{:012x}{:08x}", (1 << 48) - varve_model::now_ms(), rand::random::<u32>())
}

impl Engine {
    /// Returns its id.
    pub async fn create_pull_request(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        new: NewPullRequest,
    ) -> Result<String> {
        let NewPullRequest { title, description, source, destination } = new;
        check_text([&title, &description])?;
        if source == destination {
            return Err(Invalid("source and destination branches are the same".into()).into());
        }
        let (id, source, destination) = (new_id(), source.to_string(), destination.to_string());
        let pull = PullRequest { id: id.clone(), title, description, source, destination, ..PullRequest::default() };
        let create =
            pb::CreatePullRequest { repository: self.repository_id(repository).await?, pull_request: Some(pull) };
        self.client.execute_as(actor, Command::CreatePullRequest(create)).await.map(|()| id)
    }

    pub async fn pull_request(&self, repository: &RepositoryName, id: &str) -> Result<PullRequest> {
        let (repository, names) = (self.repository_id(repository).await?, Some(KeyRange::only(id).into()));
        let mut page: pb::PullRequests =
            self.client.query(Query::ListPullRequests(pb::ListRecords { repository, names, limit: 1 })).await?;
        Ok(page.pull_requests.pop().ok_or_else(|| Refusal::new(Reason::PullRequestNotFound, id))?)
    }

    /// Only those that are open, or those that are not, if `open` is given.
    pub async fn pull_requests(
        &self,
        repository: &RepositoryName,
        query: &PageQuery,
        open: Option<bool>,
    ) -> Result<Page<PullRequest>> {
        let repository = self.repository_id(repository).await?;
        let fetch = |names, limit| async move {
            let list = pb::ListRecords { repository, names: Some(names), limit };
            let mut page: pb::PullRequests = self.client.query(Query::ListPullRequests(list)).await?;
            page.pull_requests
                .retain(|pull| open.is_none_or(|open| open == (pull.status() == PullRequestStatus::Open)));
            Ok((page.pull_requests, page.resume))
        };
        query.collect(fetch).await
    }

    /// One that Varve has merged stays so.
    pub async fn update_pull_request(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        id: &str,
        PullRequestChange { title, description, status }: PullRequestChange,
    ) -> Result<()> {
        check_text(title.iter().chain(&description))?;
        let (repository, id, status) = (self.repository_id(repository).await?, id.to_owned(), status.map(Into::into));
        let update = pb::UpdatePullRequest { repository, id, title, description, status };
        self.client.execute_as(actor, Command::UpdatePullRequest(update)).await
    }

    pub async fn merge_pull_request(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        id: &str,
    ) -> Result<Arc<Commit>> {
        let pull = self.pull_request(repository, id).await?;
        pull.require_open()?;
        let source: BranchName = pull.source.parse()?;
        // Only the branch will do, and not a tag that has taken its name since.
        let head = RefExpr::from(self.branch(repository, &source).await?);
        let message = Some(format!("Merge '{source}' into '{}'", pull.destination));
        let merge = Merge { message, pull_request: pull.id, source_name: Some(pull.source), ..Merge::default() };
        self.merge(actor, repository, &head, &pull.destination.parse()?, merge).await
    }
}
