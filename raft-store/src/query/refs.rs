use varve_model::CommitId;
use varve_proto::list_refs::Kind;
use varve_proto::refs::Ref;
use varve_proto::refusal::Reason;
use varve_proto::resolve::{self, Only};
use varve_proto::resolved::Target;
use varve_proto::{Branch, Commit, KeyRange, ListRefs, Refs, Resolve, Resolved, Staged, Tag};

use super::{reflog, staged};
use crate::keys;
use crate::records::{Records, Result, View, refusal, required, text};

pub fn resolve(view: &View<'_>, query: Resolve) -> Result<Resolved> {
    let repository = view.repository_named(&query.repository)?;
    let (candidate, target) = find(view, repository.id, &query)?;
    let staged = match (&target, &query.staged) {
        (Target::Branch(branch), Some(resolve::Staged::Key(key))) => {
            let path = required(key.get(query.candidates[candidate].path_offset as usize..), "path offset")?;
            Some(Staged {
                changes: staged::newest(view, repository.id, branch, path)?.into_iter().collect(),
                resume: None,
            })
        }
        (Target::Branch(branch), Some(resolve::Staged::Range(paths))) => {
            Some(staged::merged(view, repository.id, branch.generations(), paths, query.limit)?)
        }
        _ => None,
    };
    Ok(Resolved { repository: Some(repository), candidate: candidate as u32, target: Some(target), staged })
}

fn find(view: &View<'_>, repository: u64, query: &Resolve) -> Result<(usize, Target)> {
    let (first, only) = (&required(query.candidates.first(), "candidates")?.name, query.only());
    if only == Only::Any
        && query.candidates[0].time_ms.is_none()
        && let Ok(id) = first.parse::<CommitId>()
        && let Some(commit) = view.readable_commit(repository, &id.0)?
    {
        return Ok((0, Target::Commit(commit)));
    }
    for (index, candidate) in query.candidates.iter().enumerate() {
        if let Some(time_ms) = candidate.time_ms {
            return Ok((index, Target::Commit(reflog::head_at(view, repository, &candidate.name, time_ms)?)));
        }
        if only != Only::Tag
            && let Some(branch) = view.get(&keys::branches(repository).key(&candidate.name))?
        {
            return Ok((index, Target::Branch(branch)));
        }
        if only != Only::Branch
            && let Some(tag) = view.get::<Tag>(&keys::tags(repository).key(&candidate.name))?
        {
            return Ok((index, Target::Commit(view.commit(repository, &tag.commit)?)));
        }
    }
    match only {
        Only::Any => Ok((0, Target::Commit(by_prefix(view, repository, first)?))),
        Only::Branch => Err(refusal(Reason::BranchNotFound, first)),
        Only::Tag => Err(refusal(Reason::TagNotFound, first)),
    }
}

fn by_prefix(view: &View<'_>, repository: u64, prefix: &str) -> Result<Commit> {
    // A directory of refs wins over an id prefix too, or `db/` would one day list some commit.
    for names in [keys::branches(repository), keys::tags(repository)] {
        if view.scan(names.starting_with(&format!("{prefix}/"))).next().transpose()?.is_some() {
            return Err(refusal(Reason::RefNotFound, prefix));
        }
    }
    let commits = keys::commits(repository);
    let page = view.page(&commits, commits.starting_with(&prefix.to_ascii_lowercase()), 1)?;
    if page.resume.is_some() {
        return Err(refusal(Reason::AmbiguousPrefix, prefix));
    }
    page.values().pop().ok_or_else(|| refusal(Reason::RefNotFound, prefix))
}

pub fn list(view: &View<'_>, query: ListRefs) -> Result<Refs> {
    let (repository, kind) = (view.repository_named(&query.repository)?.id, query.kind());
    let names = required(query.names, "names")?;
    match kind {
        Kind::Branches => {
            let table = keys::branches(repository);
            let page = view.page::<Branch>(&table, table.range(&names), query.limit)?;
            let to_ref =
                |(_, branch): (_, Branch)| Ref { name: branch.name, commit: branch.head, hidden: branch.hidden };
            Ok(Refs { refs: page.records.into_iter().map(to_ref).collect(), resume: page.resume })
        }
        Kind::Tags => {
            let table = keys::tags(repository);
            let page = view.page::<Tag>(&table, table.range(&names), query.limit)?;
            let to_ref = |(_, tag): (_, Tag)| Ref { name: tag.name, commit: tag.commit, hidden: false };
            Ok(Refs { refs: page.records.into_iter().map(to_ref).collect(), resume: page.resume })
        }
        Kind::BranchFolders => folders(view, repository, names, query.limit),
    }
}

fn folders(view: &View<'_>, repository: u64, mut names: KeyRange, limit: u32) -> Result<Refs> {
    let table = keys::branch_folders(repository);
    // The range may start inside a branch, whose folder then sorts before it.
    for end in 1..names.start.len() {
        if names.start[end - 1] == b'/' && view.has(&table.key(&names.start[..end]))? {
            names.start.truncate(end);
            break;
        }
    }
    let page = view.page::<bool>(&table, table.range(&names), limit)?;
    let mut refs = Vec::new();
    for (folder, hidden) in page.records {
        refs.push(Ref { name: text(&folder)?.trim_end_matches('/').to_owned(), commit: Vec::new(), hidden });
    }
    Ok(Refs { refs, resume: page.resume })
}
