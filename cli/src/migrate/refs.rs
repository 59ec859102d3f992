//! Making the gateway's branches and tags the source's.

use std::collections::HashSet;

use anyhow::{Context, bail};
use reqwest::{Method, StatusCode};
use serde_json::json;
use varve_model::TABLE_STORE;

use super::bytes::Loading;
use super::load::Draft;
use super::{Migration, changes};
use crate::remote::{Ref, Repository, is_passing, status_of, unless};

/// How often a branch is read, when it keeps changing meanwhile.
const TRIES: usize = 3;

/// A ref that has been set.
pub struct Migrated {
    /// `branches` or `tags`.
    pub kind: &'static str,
    pub name: String,
    pub commit: String,
}

#[derive(Default)]
pub struct Refs {
    pub set: Vec<Migrated>,
    /// The kind and name of each of the others.
    pub failed: Vec<(&'static str, String)>,
}

impl Migrated {
    pub fn subject(&self) -> String {
        subject(self.kind, &self.name)
    }
}

pub fn subject(kind: &str, name: &str) -> String {
    format!("{} {name:?}", if kind == "tags" { "tag" } else { "branch" })
}

/// Hidden ones too, but not the table store.
pub async fn every_ref(repository: &Repository, kind: &str) -> anyhow::Result<Vec<Ref>> {
    if kind == "tags" {
        return repository.refs(kind, &[]).await;
    }
    Ok(repository.refs(kind, &[("show_hidden", "true")]).await?.into_iter().filter(|it| it.id != TABLE_STORE).collect())
}

fn advise(error: anyhow::Error) -> anyhow::Error {
    let is_changed = status_of(&error) == Some(StatusCode::CONFLICT) && error.to_string().contains("last migrated");
    if is_changed { error.context("it is left as it is, unless --overwrite is given") } else { error }
}

impl Migration<'_> {
    pub(super) async fn migrate_refs(&self, default_branch: &str) -> anyhow::Result<Refs> {
        let (tags, mut branches) = (every_ref(&self.source, "tags").await?, every_ref(&self.source, "branches").await?);
        let shown = HashSet::<_>::from_iter(self.source.refs("branches", &[]).await?.into_iter().map(|it| it.id));
        // Its history is the one that the others fork from. It is set last: until then the repository is bare.
        branches.sort_by_key(|branch| branch.id != default_branch);
        self.load_history(&Vec::from_iter(branches.iter().chain(&tags).map(|it| it.commit_id.as_str()))).await?;

        // No ref may come before the files of its tables.
        self.migrate_table_store().await?;
        // These go first, since their names may be in the way.
        self.delete_others("branches", &branches).await?;
        self.delete_others("tags", &tags).await?;
        let (mut refs, total) = (Refs::default(), tags.len() + branches.len());
        for Ref { id: name, commit_id: commit } in tags {
            self.show("setting refs", || format!("{} of {total}", refs.set.len()));
            let body = json!({ "commit_id": commit, "overwrite": self.args.overwrite });
            let set = self.send::<()>(Method::PUT, &["migration", "tags", &name], &[], &body).await.map_err(advise);
            if self.or_problem(&subject("tags", &name), set)?.is_some() {
                self.tally(|summary| summary.tags += 1);
                refs.set.push(Migrated { kind: "tags", name, commit });
            } else {
                refs.failed.push(("tags", name));
            }
        }
        for Ref { id: name, commit_id: head } in branches.into_iter().rev() {
            let show = || self.show("setting refs", || format!("{} of {total}", refs.set.len()));
            let set = self.migrate_branch(&name, head, !shown.contains(&name), &show).await;
            match self.or_problem(&subject("branches", &name), set.map_err(advise))? {
                Some(Some(commit)) => {
                    self.tally(|summary| summary.branches += 1);
                    refs.set.push(Migrated { kind: "branches", name, commit });
                }
                Some(None) => {}
                None => refs.failed.push(("branches", name)),
            }
        }
        // A table may have been written meanwhile.
        self.migrate_table_store().await?;
        Ok(refs)
    }

    /// Those that the source no longer has. The gateway refuses for any that are its own, or have been changed there.
    async fn delete_others(&self, kind: &str, kept: &[Ref]) -> anyhow::Result<()> {
        let kept = HashSet::<_>::from_iter(kept.iter().map(|it| &it.id));
        for other in every_ref(&self.target, kind).await?.into_iter().filter(|it| !kept.contains(&it.id)) {
            match self.send::<()>(Method::DELETE, &["migration", kind, &other.id], &[], &()).await {
                Err(error) if matches!(status_of(&error), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND)) => {}
                other_result => drop(self.or_problem(&subject(kind, &other.id), other_result)?),
            }
        }
        Ok(())
    }

    /// Returns its head, unless it has been deleted meanwhile. Uncommitted changes mean something only beside the head
    /// that they were read at, so the head is read again after them.
    async fn migrate_branch(
        &self,
        name: &str,
        mut head: String,
        hidden: bool,
        show: &dyn Fn(),
    ) -> anyhow::Result<Option<String>> {
        let loading = Loading { reference: name.into(), is_commit: false, alike: &[name] };
        let (mut outcome, mut tries) = (None::<anyhow::Result<()>>, 0..TRIES);
        loop {
            let Some(Ref { commit_id: now, .. }) =
                unless(StatusCode::NOT_FOUND, self.source.get(&["branches", name], &[]).await)?
            else {
                return Ok(None);
            };
            let may_try = tries.next().is_some();
            match outcome.take() {
                Some(Ok(())) if now == head => return Ok(Some(head)),
                Some(Ok(())) if !may_try => bail!("it keeps getting commits at the source: run again when it is quiet"),
                Some(Err(error)) if !may_try || is_passing(&error) => return Err(error),
                _ => {}
            }
            if now != head {
                self.load_history(&[&now]).await.context("cannot load its newest commits")?;
                head = now;
            }
            let end = ("branch", json!({ "hidden": hidden, "overwrite": self.args.overwrite }));
            let draft = Draft { route: ["migration", "branches", name], base: Some(&head), after: None, end };
            let pages = changes::of_diff(&self.source, name, self.source.uncommitted(name), self.parallel());
            outcome = Some(self.load_pages(draft, &loading, pages, show).await);
        }
    }
}
