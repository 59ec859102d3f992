//! Reads of the replicated state.

mod audit;
mod history;
pub mod identities;
mod reflog;
mod refs;
pub mod roots;
mod runs;
pub mod staged;
mod uploads;

use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{self as pb, Answer, Query, answer, query, repository};

use crate::keys;
use crate::records::{Failure, Records, Result, View, decode, refusal, required};
use crate::sweeps::Sweeps;

const DUE_JOBS: usize = 64;

pub fn answer(view: &View<'_>, sweeps: &Sweeps, query: Query, uptime_ms: u64) -> io::Result<Answer> {
    match required(query.kind, "query").and_then(|kind| dispatch(view, sweeps, kind, uptime_ms)) {
        Ok(kind) => Ok(Answer { kind: Some(kind) }),
        Err(Failure::Refused(refusal)) => Ok(Answer { kind: Some(answer::Kind::Refused(refusal)) }),
        Err(Failure::Storage(error)) => Err(error),
    }
}

fn dispatch(view: &View<'_>, sweeps: &Sweeps, kind: query::Kind, uptime_ms: u64) -> Result<answer::Kind> {
    use answer::Kind as A;
    use query::Kind as Q;
    Ok(match kind {
        Q::Installation(_) => A::Installation(view.get(keys::INSTALLATION)?.unwrap_or_default()),
        Q::Principal(name) => A::Principal(identities::principal(view, name)?),
        Q::Identity(name) => A::Identity(identities::find(view, &name)?),
        Q::ListIdentities(query) => A::Identities(identities::list(view, query)?),
        Q::ReadAudit(query) => A::Audit(audit::read(view, query)?),
        Q::Repository(name) => A::Repository(view.repository_named(&name)?),
        Q::RepositoryById(id) => {
            A::Repository(view.get(&keys::repository(id))?.ok_or_else(|| refusal(Reason::RepositoryNotFound, ""))?)
        }
        Q::ListRepositories(query) => A::Repositories(repositories(view, query)?),
        Q::Resolve(query) => A::Resolved(refs::resolve(view, query)?),
        Q::ListRefs(query) => A::Refs(refs::list(view, query)?),
        Q::ReadSealed(query) => A::Staged(staged::sealed(view, query)?),
        Q::ReadCommits(query) => A::Commits(history::commits(view, query)?),
        Q::ListCommits(query) => A::Commits(history::list(view, query)?),
        Q::ReadUpload(query) => A::Upload(uploads::read(view, query)?),
        Q::ListUploads(query) => A::Uploads(uploads::list(view, query)?),
        Q::RepositoryMetadata(id) => {
            A::RepositoryMetadata(view.get(&keys::repository_metadata(view.repository(id)?.id))?.unwrap_or_default())
        }
        Q::ReadReflog(query) => A::Reflog(reflog::read(view, query)?),
        Q::ListDeletedBranches(query) => {
            let (entries, resume) = list(view, keys::deleted_branches, query)?;
            A::Reflog(pb::Reflog { entries, resume })
        }
        Q::ListPullRequests(query) => {
            let (pull_requests, resume) = list(view, keys::pull_requests, query)?;
            A::PullRequests(pb::PullRequests { pull_requests, resume })
        }
        Q::ReadActivity(query) => {
            let mut activity = view.activity(query.repository, &query.id)?;
            if query.whole
                && let Some(import) = view.get(&keys::imports(query.repository).key(&query.id))?
            {
                activity.kind = Some(pb::activity::Kind::Import(import));
            }
            A::Activity(activity)
        }
        Q::ReadRun(query) => A::Run(runs::read(view, keys::runs, query)?),
        Q::ReadRunOrder(query) => A::RunOrder(runs::read(view, keys::run_orders, query)?),
        Q::ListRuns(query) => A::Runs(runs::list(view, query)?),
        Q::Retention(id) => {
            let rules = view.get(&keys::retention(view.repository(id)?.id))?;
            A::Retention(rules.ok_or_else(|| refusal(Reason::RetentionNotFound, ""))?)
        }
        Q::ListBranches(query) => {
            let (branches, resume) = list(view, keys::branches, query)?;
            A::Branches(pb::Branches { branches, resume })
        }
        Q::ListActivities(query) => {
            let (activities, resume) = list(view, keys::activities, query)?;
            A::Activities(pb::Activities { activities, resume })
        }
        Q::ReadRoots(query) => A::Roots(sweeps.read(query)?.ok_or_else(|| refusal(Reason::Stale, ""))?),
        Q::ReadDraft(query) => {
            let draft = view.get(&keys::drafts(query.repository).key(query.name))?;
            A::Draft(draft.ok_or_else(|| refusal(Reason::DraftMoved, ""))?)
        }
        Q::DueJobs(query) => {
            let schedule = keys::schedule(query.queue());
            let uptime_ms = uptime_ms.max(view.get(keys::UPTIME)?.unwrap_or(0));
            let due = schedule.key("")..schedule.key((uptime_ms + 1).to_be_bytes());
            let tasks = view.scan(due).map(|record| decode::<pb::Task>(&record?.1));
            let wanted = tasks.filter(|task| !task.as_ref().is_ok_and(|task| query.except.contains(&task.repository)));
            A::Jobs(pb::Jobs { tasks: wanted.take(DUE_JOBS).collect::<io::Result<_>>()? })
        }
    })
}

fn repositories(view: &View<'_>, query: pb::ListRepositories) -> Result<pb::Repositories> {
    let names = keys::repository_names();
    let page = view.page::<u64>(&names, names.range(&required(query.names, "names")?), query.limit)?;
    let mut repositories = Vec::new();
    for (_, id) in page.records {
        let found = view.get::<pb::Repository>(&keys::repository(id))?;
        repositories.extend(found.filter(|found| found.state() == repository::State::Active));
    }
    Ok(pb::Repositories { repositories, resume: page.resume })
}

/// A page of one of a repository's tables, and where to go on from.
fn list<M: prost::Message + Default>(
    view: &View<'_>,
    table: fn(u64) -> keys::Keys,
    query: pb::ListRecords,
) -> Result<(Vec<M>, Option<Vec<u8>>)> {
    let table = table(view.repository(query.repository)?.id);
    let mut page = view.page(&table, table.range(&required(query.names, "names")?), query.limit)?;
    let resume = page.resume.take();
    Ok((page.values(), resume))
}
