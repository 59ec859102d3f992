//! Reads of the replicated state.

mod history;
mod refs;
pub mod staged;

use std::io;

use varve_proto::refusal::Reason;
use varve_proto::{self as pb, Answer, Query, answer, query, repository};

use crate::keys;
use crate::records::{Failure, Records, Result, View, refusal, required};

const DUE_JOBS: u32 = 64;
const OPEN_UPLOADS: u32 = 64;

pub fn answer(view: &View<'_>, query: Query, uptime_ms: u64) -> io::Result<Answer> {
    match required(query.kind, "query").and_then(|kind| dispatch(view, kind, uptime_ms)) {
        Ok(kind) => Ok(Answer { kind: Some(kind) }),
        Err(Failure::Refused(refusal)) => Ok(Answer { kind: Some(answer::Kind::Refused(refusal)) }),
        Err(Failure::Storage(error)) => Err(error),
    }
}

fn dispatch(view: &View<'_>, kind: query::Kind, uptime_ms: u64) -> Result<answer::Kind> {
    use answer::Kind as A;
    use query::Kind as Q;
    Ok(match kind {
        Q::Installation(_) => A::Installation(view.get(keys::INSTALLATION)?.unwrap_or_default()),
        Q::Credential(id) => A::Credential(pb::FoundCredential { credential: view.get(&keys::credentials().key(id))? }),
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
        Q::ReadUpload(query) => A::Upload(upload(view, query)?),
        Q::ListUploads(repository) => {
            let uploads = keys::uploads(repository);
            A::Uploads(pb::Uploads { uploads: view.page(&uploads, uploads.all(), OPEN_UPLOADS)?.values() })
        }
        Q::DueJobs(_) => {
            let (uptime_ms, schedule) = (uptime_ms.max(view.get(keys::UPTIME)?.unwrap_or(0)), keys::schedule());
            let due = schedule.key("")..schedule.key((uptime_ms + 1).to_be_bytes());
            A::Jobs(pb::Jobs { tasks: view.page(&schedule, due, DUE_JOBS)?.values() })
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

fn upload(view: &View<'_>, query: pb::ReadUpload) -> Result<pb::UploadParts> {
    let repository = view.repository_named(&query.repository)?;
    let upload = view.upload(repository.id, &query.upload)?;
    let parts = keys::parts(repository.id, &upload.id);
    let page = view.page(&parts, parts.key(query.first_part.to_be_bytes())..parts.all().end, query.limit)?;
    let more = page.resume.is_some();
    Ok(pb::UploadParts { repository: Some(repository), upload: Some(upload), parts: page.values(), more })
}
