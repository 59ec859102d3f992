use varve_model::format_time;
use varve_proto::refusal::Reason;
use varve_proto::{Commit, ReadReflog, Reflog, ReflogEntry};

use crate::keys;
use crate::records::{Records, Result, View, refusal};

pub fn read(view: &View<'_>, query: ReadReflog) -> Result<Reflog> {
    let log = log_of(view, view.repository(query.repository)?.id, &query.branch)?;
    let mut page = view.page(&log, log.key(keys::moment(query.time_ms, query.number))..log.all().end, query.limit)?;
    Ok(Reflog { resume: page.resume.take(), entries: page.values() })
}

/// The branch may have been deleted since.
pub fn head_at(view: &View<'_>, repository: u64, branch: &str, time_ms: u64) -> Result<Commit> {
    let log = log_of(view, repository, branch)?;
    match view.first::<ReflogEntry>(log.key(keys::moment(time_ms, u64::MAX))..log.all().end)? {
        Some(entry) if !entry.after.is_empty() => view.commit(repository, &entry.after),
        _ => Err(refusal(Reason::NoHeadAtTime, format!("{branch}@{}", format_time(time_ms)))),
    }
}

fn log_of(view: &View<'_>, repository: u64, branch: &str) -> Result<keys::Keys> {
    let log = keys::reflog(repository, branch);
    view.first::<ReflogEntry>(log.all())?.map(|_| log).ok_or_else(|| refusal(Reason::BranchNotFound, branch))
}
