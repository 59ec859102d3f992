//! Comparing every ref's listing on both sides.

use std::collections::{BTreeMap, HashSet};

use anyhow::{bail, ensure};
use futures::TryStreamExt;
use reqwest::StatusCode;
use reqwest::header::RANGE;

use super::Migration;
use super::address::may_lack_bytes;
use super::changes::side_by_side;
use super::refs::{Migrated, Refs, every_ref, subject};
use crate::remote::{self, Ref, Repository, status_of};

const NAMED_PATHS: usize = 3;

async fn is_clean(repository: &Repository, branch: &str) -> anyhow::Result<bool> {
    Ok(repository.uncommitted(branch).try_next().await?.is_none_or(|page| page.is_empty()))
}

/// By kind and name. They are listed, because lakeFS has tags that it cannot be asked for, such as `100%`.
async fn heads(repository: &Repository) -> anyhow::Result<BTreeMap<(&'static str, String), String>> {
    let mut heads = BTreeMap::new();
    for kind in ["branches", "tags"] {
        let refs = every_ref(repository, kind).await?;
        heads.extend(refs.into_iter().map(|Ref { id, commit_id }| ((kind, id), commit_id)));
    }
    Ok(heads)
}

/// Why the object's first byte cannot be read, if it cannot.
async fn why_unreadable(repository: &Repository, reference: &str, path: &str) -> anyhow::Result<Option<String>> {
    let read = || remote::send(repository.read(reference, path).header(RANGE, "bytes=0-0"));
    match repository.server.patiently(read).await {
        Err(error) if status_of(&error) == Some(StatusCode::GONE) => Ok(Some(error.to_string())),
        other => other.map(|_| None),
    }
}

impl Migration<'_> {
    pub(super) async fn verify(&self, Refs { set: refs, failed }: &Refs) -> anyhow::Result<()> {
        let (mut equal, mut verified) = (HashSet::new(), Vec::new());
        for (index, migrated) in refs.iter().enumerate() {
            let show =
                |objects| self.show("verifying", || format!("ref {} of {}, {objects} objects", index + 1, refs.len()));
            let compared = self.verify_ref(migrated, &mut equal, &show).await;
            verified.extend(self.or_problem(&migrated.subject(), compared)?.map(|()| migrated));
        }
        // Last, so that what has changed during a long comparison is seen too.
        let (theirs, ours) = futures::try_join!(heads(&self.source), heads(&self.target))?;
        for Migrated { kind, name, commit } in verified {
            let key = (*kind, name.clone());
            if theirs.get(&key) != Some(commit) {
                self.problem(format!(
                    "{}: it has moved at the source since it was read: run again",
                    subject(kind, name)
                ));
            } else if ours.get(&key) != Some(commit) {
                self.problem(format!("{}: it has moved in Varve since it was set", subject(kind, name)));
            } else {
                self.tally(|summary| summary.refs_verified += 1);
            }
        }
        let read = HashSet::<_>::from_iter(
            refs.iter().map(|it| (it.kind, &it.name)).chain(failed.iter().map(|(kind, name)| (*kind, name))),
        );
        for (kind, name) in theirs.keys().filter(|(kind, name)| !read.contains(&(*kind, name))) {
            self.problem(format!("{}: it is new at the source: run again", subject(kind, name)));
        }
        Ok(())
    }

    /// `equal` has the commits whose listings have been compared already.
    async fn verify_ref(
        &self,
        Migrated { kind, name, commit }: &Migrated,
        equal: &mut HashSet<String>,
        show: &dyn Fn(u64),
    ) -> anyhow::Result<()> {
        if !equal.contains(commit) {
            self.compare(commit, show).await?;
            equal.insert(commit.clone());
        }
        if *kind == "branches" && !(is_clean(&self.source, name).await? && is_clean(&self.target, name).await?) {
            self.compare(name, show).await.map_err(|error| error.context("if it is being written to, run again"))?;
        }
        Ok(())
    }

    async fn compare(&self, reference: &str, show: &dyn Fn(u64)) -> anyhow::Result<()> {
        let mut sides = side_by_side(self.source.objects(reference, "", ""), self.target.objects(reference, "", ""));
        let (mut objects, mut unequal, mut named, mut has_read) = (0, 0, Vec::new(), false);
        while let Some(pair) = sides.try_next().await? {
            objects += 1;
            show(objects);
            let fault = match pair {
                (Some(theirs), Some(ours)) if theirs.is_same(&ours) => {
                    // One read shows that the gateway can reach the source's files at all.
                    if theirs.size_bytes == 0 || (has_read && !may_lack_bytes(&theirs, &ours, self.args.copy)) {
                        continue;
                    }
                    let Some(cause) = why_unreadable(&self.target, reference, &ours.path).await? else {
                        has_read = true;
                        continue;
                    };
                    if why_unreadable(&self.source, reference, &ours.path).await?.is_some() {
                        continue;
                    }
                    bail!("Varve cannot read {:?}, and the source can: {cause}", ours.path)
                }
                (Some(theirs), Some(_)) => format!("{:?} differs", theirs.path),
                (Some(theirs), None) => format!("{:?} is only at the source", theirs.path),
                (None, ours) => format!("{:?} is only in Varve", ours.map(|ours| ours.path).unwrap_or_default()),
            };
            unequal += 1;
            named.extend((named.len() < NAMED_PATHS).then_some(fault));
        }
        ensure!(unequal == 0, "its listings differ at {unequal} paths: {}", named.join(", "));
        Ok(())
    }
}
