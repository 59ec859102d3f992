use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use varve_proto::refusal::Reason;
use varve_proto::{Commits, ListCommits, ReadCommits};

use crate::keys;
use crate::records::{Budget, Records, Result, View, refusal, required};

/// Reads ahead for a gateway that is walking history, so that it needs one call a page and not one a commit.
pub fn commits(view: &View<'_>, query: ReadCommits) -> Result<Commits> {
    view.repository(query.repository)?;
    let first = view.readable_commit(query.repository, &query.id)?;
    let first = first.ok_or_else(|| refusal(Reason::CommitNotFound, hex::encode(&query.id)))?;
    let mut frontier = BTreeMap::from([((first.generation, query.id), first)]);
    let (mut commits, mut seen, mut budget) = (Vec::new(), BTreeSet::new(), Budget::new(query.limit));
    while let Some((_, commit)) = frontier.pop_last().filter(|(_, commit)| budget.admit(commit.encoded_len())) {
        for id in commit.parents.iter().filter(|&id| seen.insert(id.clone())) {
            let parent = view.commit(query.repository, id)?;
            frontier.insert((parent.generation, id.clone()), parent);
        }
        commits.push(commit);
    }
    Ok(Commits { commits, resume: None })
}

pub fn list(view: &View<'_>, query: ListCommits) -> Result<Commits> {
    let table = keys::commits(view.repository(query.repository)?.id);
    let mut page = view.page(&table, table.range(&required(query.ids, "ids")?), query.limit)?;
    Ok(Commits { resume: page.resume.take(), commits: page.values() })
}
