//! Three-way merge: what changed from the base to the source, judged against the destination.

use std::collections::VecDeque;

use futures::future::try_join_all;
use futures::stream;
use varve_model::{Entry, KeyRange, TreeId};

use crate::{Change, Diff, Difference, Error, Result, Trees};

/// The most conflicting paths that a failed merge names.
const NAMED_CONFLICTS: usize = 100;
/// The most paths that are looked up in the destination at once.
const LOOKUPS: usize = 64;

/// What to do about a path that both sides changed differently.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Refuse,
    SourceWins,
    DestinationWins,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MergeOutcome {
    Merged(TreeId),
    /// The first of the conflicting paths, and whether there are more.
    Conflicts {
        paths: Vec<String>,
        more: bool,
    },
}

/// A change from the base (left) to the source (right) that the destination does not have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comparison {
    pub change: Difference,
    /// The destination changed the path too, in another way.
    pub conflict: bool,
}

/// The three-way rule. The same change on both sides is nothing to merge.
fn compare(change: Difference, destination: Option<&Entry>) -> Option<Comparison> {
    let conflict = !Entry::same(change.left.as_ref(), destination);
    (!Entry::same(change.right.as_ref(), destination)).then_some(Comparison { change, conflict })
}

/// What a merge would bring, in order.
pub struct ThreeWay {
    trees: Trees,
    changes: Diff,
    destination: TreeId,
    ready: VecDeque<Comparison>,
    /// Doubles with each round, so that a short page looks up little.
    lookups: usize,
}

impl ThreeWay {
    pub async fn next(&mut self) -> Result<Option<Comparison>> {
        while self.ready.is_empty() {
            let mut changes = Vec::new();
            while changes.len() < self.lookups
                && let Some(change) = self.changes.next().await?
            {
                changes.push(change);
            }
            if changes.is_empty() {
                break;
            }
            let lookups: Vec<_> = changes.iter().map(|change| self.trees.get(self.destination, &change.path)).collect();
            let found = try_join_all(lookups).await?;
            self.ready
                .extend(changes.into_iter().zip(found).filter_map(|(change, found)| compare(change, found.as_ref())));
            self.lookups = (2 * self.lookups).min(LOOKUPS);
        }
        Ok(self.ready.pop_front())
    }

    pub fn seek(&mut self, key: &[u8]) {
        self.ready.retain(|ready| ready.change.path.as_bytes() >= key);
        self.changes.seek(key);
        self.lookups = 1;
    }

    /// The next change to make, under the strategy.
    async fn next_change(&mut self, strategy: Strategy) -> std::result::Result<Option<Change>, Stop> {
        while let Some(Comparison { change, conflict }) = self.next().await? {
            match strategy {
                Strategy::Refuse if conflict => return Err(Stop::Conflict(change.path)),
                Strategy::DestinationWins if conflict => {}
                _ => return Ok(Some(Change { path: change.path, entry: change.right })),
            }
        }
        Ok(None)
    }
}

enum Stop {
    Conflict(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Trees {
    pub async fn three_way(
        &self,
        base: TreeId,
        source: TreeId,
        destination: TreeId,
        range: KeyRange,
    ) -> Result<ThreeWay> {
        let changes = self.diff(base, source, range).await?;
        Ok(ThreeWay { trees: self.clone(), changes, destination, ready: VecDeque::new(), lookups: 1 })
    }

    pub async fn merge(
        &self,
        base: TreeId,
        source: TreeId,
        destination: TreeId,
        strategy: Strategy,
    ) -> Result<MergeOutcome> {
        if destination == base {
            return Ok(MergeOutcome::Merged(source));
        }
        let mut comparisons = self.three_way(base, source, destination, KeyRange::all()).await?;
        let changes = stream::try_unfold(&mut comparisons, |comparisons| async move {
            Ok(comparisons.next_change(strategy).await?.map(|change| (change, comparisons)))
        });
        let mut paths = match self.apply(destination, changes).await {
            Ok(tree) => return Ok(MergeOutcome::Merged(tree)),
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Conflict(first)) => vec![first],
        };
        while let Some(comparison) = comparisons.next().await? {
            if comparison.conflict && paths.len() == NAMED_CONFLICTS {
                return Ok(MergeOutcome::Conflicts { paths, more: true });
            } else if comparison.conflict {
                paths.push(comparison.change.path);
            }
        }
        Ok(MergeOutcome::Conflicts { paths, more: false })
    }
}
