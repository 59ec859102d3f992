//! Finding the commits that the gateway lacks. The walk stops at those that it has, which have all their ancestors.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::Migration;
use crate::remote::{Commit, PAGE_ITEMS};

/// Most refs add few commits to those of the others. Each further page of one ref's log is four times as long.
const FIRST_COMMITS: usize = 16;
/// The last second of the year 9999.
pub const LAST_DATE: i64 = 253_402_300_799;

/// What the gateway has of a commit.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    Absent,
    Partial { base: Option<String>, after: String },
    Loaded,
    Expired,
}

pub struct Missing {
    pub commit: Commit,
    /// The rest of its date, where that is needed.
    pub ms: u16,
    pub state: State,
}

#[derive(Default)]
pub struct History {
    /// Parents first.
    pub missing: Vec<Missing>,
    /// Those that the gateway has, and can make nothing from.
    pub expired: HashSet<String>,
}

enum Visit {
    Enter(String),
    Leave(Box<Missing>),
}

/// A date that the gateway will refuse must not overflow before it does.
fn start_ms(date: i64) -> u64 {
    date.clamp(0, LAST_DATE) as u64 * 1000
}

impl Migration<'_> {
    pub(super) async fn state(&self, commit: &str) -> anyhow::Result<State> {
        self.target.get(&["migration", "commits", commit], &[]).await
    }

    pub(super) async fn find_history(&self, tips: &[&str]) -> anyhow::Result<History> {
        let (mut history, mut seen) = (History::default(), HashSet::new());
        for &tip in tips {
            let (mut visits, mut fetched, mut amount) =
                (vec![Visit::Enter(tip.to_owned())], HashMap::new(), FIRST_COMMITS);
            while let Some(visit) = visits.pop() {
                let id = match visit {
                    Visit::Enter(id) if seen.insert(id.clone()) => id,
                    Visit::Enter(_) => continue,
                    Visit::Leave(missing) => {
                        history.missing.push(*missing);
                        continue;
                    }
                };
                let state = self.state(&id).await?;
                if let State::Loaded | State::Expired = state {
                    history.expired.extend((state == State::Expired).then_some(id));
                    continue;
                }
                if !fetched.contains_key(&id) {
                    let log = self.source.log(&id, amount, &[]).await?;
                    let new = Vec::from_iter(log.into_iter().filter(|it| it.id == id || !seen.contains(&it.id)));
                    // The log of a merged branch soon runs into what has been seen.
                    amount = (4 * new.len()).clamp(FIRST_COMMITS, PAGE_ITEMS);
                    fetched.extend(new.into_iter().map(|commit| (commit.id.clone(), commit)));
                }
                let commit = fetched.remove(&id).with_context(|| format!("the log of {id} does not start with it"))?;
                let parents = Vec::from_iter(commit.parents.iter().rev().cloned().map(Visit::Enter));
                visits.push(Visit::Leave(Box::new(Missing { commit, ms: 0, state })));
                visits.extend(parents);
                self.show("reading its history", || format!("{} commits", seen.len()));
            }
        }
        self.order_within_seconds(&mut history.missing).await?;
        Ok(history)
    }

    /// A log goes by dates, which the API gives in whole seconds. Commits of one second that are not simply each other's
    /// parents would change places without the rest.
    async fn order_within_seconds(&self, missing: &mut [Missing]) -> anyhow::Result<()> {
        let taken = self.seconds_loaded(missing).await?;
        let mut seconds = BTreeMap::<i64, Vec<&mut Missing>>::new();
        missing.iter_mut().for_each(|it| seconds.entry(it.commit.creation_date).or_default().push(it));
        let is_chain = |group: &Vec<&mut Missing>| group.is_sorted_by(|a, b| b.commit.parents.contains(&a.commit.id));
        let tied = Vec::from_iter(
            seconds
                .into_iter()
                .filter(|(second, group)| taken.contains(second) || !is_chain(group))
                .flat_map(|it| it.1),
        );
        let (count, mut done) = (tied.len(), 0);
        let mut dated = stream::iter(tied).map(|it| self.find_ms(it)).buffer_unordered(self.parallel());
        while dated.try_next().await?.is_some() {
            done += 1;
            self.show("reading exact dates", || format!("{done} of {count} commits"));
        }
        Ok(())
    }

    /// The dates of the latest commits that an earlier run loaded, and that these will share a log with.
    async fn seconds_loaded(&self, missing: &[Missing]) -> anyhow::Result<HashSet<i64>> {
        let ids = HashSet::<_>::from_iter(missing.iter().map(|it| &it.commit.id));
        let parents = missing.iter().flat_map(|it| &it.commit.parents);
        let loaded = HashSet::<_>::from_iter(parents.filter(|id| !ids.contains(id)));
        let oldest = missing.iter().map(|it| it.commit.creation_date).min().unwrap_or_default();
        let (since, mut seconds) = (varve_model::format_time(start_ms(oldest)), HashSet::new());
        for id in loaded {
            let log = self.target.log(id, PAGE_ITEMS, &[("since", &since)]).await?;
            seconds.extend(log.into_iter().map(|commit| commit.creation_date));
        }
        Ok(seconds)
    }

    /// A log's `since` is compared with the whole date.
    async fn find_ms(&self, missing: &mut Missing) -> anyhow::Result<()> {
        let (start_ms, mut too_late) = (start_ms(missing.commit.creation_date), 1000);
        while missing.ms + 1 < too_late {
            let middle = missing.ms.midpoint(too_late);
            let since = varve_model::format_time(start_ms + u64::from(middle));
            let log = self.source.log(&missing.commit.id, 1, &[("since", &since)]).await?;
            *if log.is_empty() { &mut too_late } else { &mut missing.ms } = middle;
        }
        Ok(())
    }
}
