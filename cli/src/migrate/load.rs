//! Loading commits, parents first, each as its changes from its first parent.

use std::collections::{HashSet, VecDeque};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Migration;
use super::bytes::Loading;
use super::changes::{self, Change, Pages};
use super::history::{History, LAST_DATE, Missing, State};
use crate::output::size;
use crate::remote::status_of;

/// How many commits' diffs are read while an earlier one is loaded.
const COMMITS_AHEAD: usize = 8;
const TRIES: usize = 3;

/// Where pages go, and what they are changes from.
pub struct Draft<'a> {
    pub route: [&'a str; 3],
    pub base: Option<&'a str>,
    /// The last path that the gateway has, if it has any page.
    pub after: Option<String>,
    /// The field that goes with the last page.
    pub end: (&'a str, Value),
}

/// How a commit is to be read.
struct Plan<'a> {
    missing: &'a Missing,
    base: Option<&'a str>,
    /// A diff does not show a file that was replaced by one with the same bytes, and the source may since have collected
    /// the first. So a commit that a ref names is read whole.
    is_whole: bool,
}

impl<'a> Plan<'a> {
    fn new(missing: &'a Missing, history: &History, tips: &HashSet<&str>) -> Self {
        let base =
            missing.commit.parents.first().map(String::as_str).filter(|&parent| !history.expired.contains(parent));
        Self { missing, base, is_whole: base.is_none() || tips.contains(missing.commit.id.as_str()) }
    }

    fn after(&self, state: &State) -> Option<String> {
        match state {
            State::Partial { base, after } if base.as_deref() == self.base => Some(after.clone()),
            _ => None,
        }
    }
}

impl Migration<'_> {
    /// Loads all that leads to these commits.
    pub(super) async fn load_history(&self, tips: &[&str]) -> anyhow::Result<()> {
        let (history, tips) = (self.find_history(tips).await?, tips.iter().copied().collect());
        let mut plans = history.missing.iter().map(|missing| Plan::new(missing, &history, &tips));
        let (mut started, total) =
            (VecDeque::new(), self.tally(|summary| summary.commits) + history.missing.len() as u64);
        loop {
            while started.len() < COMMITS_AHEAD
                && let Some(plan) = plans.next()
            {
                // One that is read whole is compared with its parent in the gateway, which may not be there yet.
                let pages = (!plan.is_whole).then(|| self.changes(&plan, &plan.missing.state));
                started.push_back((plan, pages));
            }
            let Some((plan, pages)) = started.pop_front() else { return Ok(()) };
            let loaded = self.load_commit(&plan, pages, &history, total).await;
            loaded.with_context(|| format!("cannot load commit {}", plan.missing.commit.id))?;
            self.tally(|summary| summary.commits += 1);
        }
    }

    fn changes(&self, plan: &Plan<'_>, state: &State) -> Pages {
        let (id, after) = (&plan.missing.commit.id, plan.after(state).unwrap_or_default());
        changes::read_ahead(match plan.base {
            Some(base) if !plan.is_whole => {
                changes::of_diff(&self.source, id, self.source.diff(base, id, "", &after), self.parallel())
            }
            base => {
                let below = base.map_or(stream::empty().boxed(), |base| self.target.objects(base, "", &after));
                changes::of_listings(self.source.objects(id, "", &after), below, self.args.copy)
            }
        })
    }

    async fn load_commit(
        &self,
        plan: &Plan<'_>,
        mut pages: Option<Pages>,
        history: &History,
        total: u64,
    ) -> anyhow::Result<()> {
        let Missing { commit, ms, state } = plan.missing;
        let alike = Vec::from_iter(
            commit.parents.iter().skip(1).filter(|&id| !history.expired.contains(id)).map(String::as_str),
        );
        let loading = Loading { reference: commit.id.as_str().into(), is_commit: true, alike: &alike };
        let (mut described, mut state, mut tries) = (serde_json::to_value(commit)?, state.clone(), 1..TRIES);
        described["creation_subsecond_ms"] = (*ms).into();
        let show = || {
            let (commits, changes, bytes) = self.tally(|it| (it.commits + 1, it.changes, size(it.bytes_copied)));
            self.show("loading", || format!("commit {commits} of {total}, {changes} changes, {bytes} copied"));
        };
        loop {
            let (route, end) = (["migration", "commits", &commit.id], ("commit", described.clone()));
            let draft = Draft { route, base: plan.base, after: plan.after(&state), end };
            let pages = pages.take().unwrap_or_else(|| self.changes(plan, &state));
            match self.load_pages(draft, &loading, pages, &show).await {
                // A page was sent twice, or another migration is at work.
                Err(error) if status_of(&error) == Some(StatusCode::CONFLICT) && tries.next().is_some() => {
                    state = self.state(&commit.id).await?;
                }
                other => return other,
            }
        }
    }

    pub(super) async fn load_pages(
        &self,
        Draft { route, base, mut after, end: (field, end) }: Draft<'_>,
        loading: &Loading<'_>,
        mut pages: Pages,
        show: &dyn Fn(),
    ) -> anyhow::Result<()> {
        let mut next = pages.try_next().await?;
        loop {
            show();
            let page = std::mem::replace(&mut next, pages.try_next().await?).unwrap_or_default();
            let last = page.last().map(|(path, _)| path.clone());
            let changes = stream::iter(page).map(|change| self.as_json(loading, change)).buffered(self.parallel());
            let changes: Vec<_> = changes.inspect_ok(|_| show()).try_collect().await?;
            let (count, mut body) = (changes.len() as u64, json!({ "base": base, "after": after, "changes": changes }));
            if next.is_none() {
                body[field] = end.clone();
            }
            self.send::<()>(Method::POST, &route, &[], &body).await?;
            self.tally(|summary| summary.changes += count);
            after = last.or(after);
            if next.is_none() {
                return Ok(());
            }
        }
    }

    async fn as_json(&self, loading: &Loading<'_>, (path, object): Change) -> anyhow::Result<Value> {
        let Some(object) = object else { return Ok(json!({ "path": path })) };
        let mut described = serde_json::to_value(&object)?;
        // lakeFS keeps whatever a client says, even milliseconds, and an old commit cannot be mended.
        described["mtime"] = object.mtime.min(LAST_DATE).into();
        described["bytes"] = serde_json::to_value(self.bytes(loading, &object).await?)?;
        Ok(json!({ "path": path, "object": described }))
    }
}
