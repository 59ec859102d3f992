//! Three-way merge: what changed from the base to the source, judged against the destination.
//!
//! Where only the source has changed a subtree, a merge takes the source's whole, and neither reads nor writes it.

use futures::stream;
use varve_model::{Entry, KeyRange, TreeId};

use crate::apply::{Edit, Swap};
use crate::cursor::{Cursor, Item};
use crate::diff::{Place, Sides};
use crate::file::Child;
use crate::read_ahead::{ReadAhead, counterpart};
use crate::{Change, Diff, Difference, Error, Intent, Result, Trees};

/// The most conflicting paths that a failed merge names.
pub const NAMED_CONFLICTS: usize = 100;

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
    let (base, source) = (change.left.as_ref(), change.right.as_ref());
    let is_imported = |entry: Option<&Entry>| entry.is_some_and(|entry| Entry::is_foreign(&entry.address));
    // To put the same thing in another file than an imported one is a change, and yet it conflicts with no other.
    let (brings, conflict) = match () {
        () if Entry::same(source, destination) => (false, false),
        () if Entry::same(base, destination) => (true, false),
        () if Entry::alike(source, destination) => (is_imported(destination) && !is_imported(source), false),
        () if Entry::alike(base, source) => (false, false),
        () => (true, !Entry::alike(base, destination)),
    };
    brings.then_some(Comparison { change, conflict })
}

/// What a merge would bring, in order.
pub struct ThreeWay {
    /// From the base to the source.
    changes: Diff,
    destination: Cursor,
    ahead: ReadAhead,
}

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
enum Finding {
    Entry(Comparison),
    /// The destination has the base's subtree, and nothing else where the source has its own.
    Subtree(Swap),
}

/// The subtrees that the two sides are at, if they take each other's place and nothing else's.
fn swap_at(Diff { left, right, .. }: &Diff) -> Option<Swap> {
    let ends_before =
        |child: &Child, other: &Cursor| other.item().is_none_or(|item| child.last.as_slice() < item.first());
    let (old, new) = match (left.subtree(), right.subtree()) {
        (Some(old), Some(new)) if (old.level, &old.last) == (new.level, &new.last) => (Some(old), Some(new)),
        (Some(old), _) if ends_before(old, right) => (Some(old), None),
        (_, Some(new)) if ends_before(new, left) => (None, Some(new)),
        _ => return None,
    };
    // The last file of a level ends where its tree does, and not at a cut.
    (new.is_none() || !right.is_at_last()).then(|| Swap { old: old.cloned(), new: new.cloned() })
}

impl ThreeWay {
    /// Lets it read ahead from the start, and just as far as is of use.
    pub fn intend(&mut self, intent: Intent) {
        self.changes.intend(intent);
    }

    pub async fn next(&mut self) -> Result<Option<Comparison>> {
        Ok(match self.find(false).await? {
            Some(Finding::Entry(comparison)) => Some(comparison),
            _ => None,
        })
    }

    pub fn seek(&mut self, key: &[u8]) {
        self.changes.seek(key);
    }

    /// Gives a whole subtree only if `by_subtree`.
    async fn find(&mut self, by_subtree: bool) -> Result<Option<Finding>> {
        while let Some(place) = self.changes.skip_equal() {
            match place {
                Place::Entries(sides) => {
                    let Some(change) = self.changes.take(sides)? else { continue };
                    let found = self.destination.find(&change.path, |_| {}).await?;
                    if let Some(comparison) = compare(change, found.as_ref()) {
                        return Ok(Some(Finding::Entry(comparison)));
                    }
                }
                Place::Subtrees(sides) => {
                    let Some(swap) = swap_at(&self.changes) else {
                        self.descend(sides, by_subtree).await?;
                        continue;
                    };
                    let held = self.held_at(&swap).await?;
                    let is_held = |side: &Option<Child>| held == Some(side.as_ref().map(|child| child.id));
                    if !(is_held(&swap.new) || (by_subtree && is_held(&swap.old))) {
                        self.descend(sides, by_subtree).await?;
                        continue;
                    }
                    swap.old.iter().for_each(|_| self.changes.left.skip());
                    swap.new.iter().for_each(|_| self.changes.right.skip());
                    if !is_held(&swap.new) {
                        return Ok(Some(Finding::Subtree(swap)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// What the destination has from the first key of a swap to its last, if that is nothing or just one subtree.
    async fn held_at(&mut self, swap: &Swap) -> Result<Option<Option<TreeId>>> {
        let Some(Child { first, last, level, .. }) = swap.sides().min_by_key(|child| &child.first) else {
            return Ok(None);
        };
        self.destination.seek(first);
        loop {
            match self.destination.item().filter(|item| item.first() <= last.as_slice()) {
                None => return Ok(Some(None)),
                Some(Item::Subtree(child)) if (&child.level, &child.last) == (level, last) => {
                    return Ok(Some(Some(child.id)));
                }
                // It may have nothing there, if it only reaches across.
                Some(Item::Subtree(child)) if child.level > *level || (child.first < *first && child.last > *last) => {
                    self.destination.descend().await?;
                }
                Some(_) => return Ok(None),
            }
        }
    }

    /// Opens the destination's file for the same place at the same time.
    async fn descend(&mut self, sides: Sides, by_subtree: bool) -> Result<()> {
        let Self { changes: Diff { left, right, ahead: [left_ahead, right_ahead], pace, .. }, destination, ahead } =
            self;
        let Some(opening) = if sides.0 { &*left } else { &*right }.subtree() else { return Ok(()) };
        let lowest = [&*left, &*right].into_iter().filter_map(|side| Some(side.item()?.first())).min();
        destination.seek(lowest.unwrap_or_default());
        while destination.subtree().is_some_and(|child| child.level > opening.level && child.first <= opening.last) {
            destination.descend().await?;
        }
        let opens =
            destination.subtree().is_some_and(|child| child.level == opening.level && child.first <= opening.last);
        let worth = |before: &Child, child: &Child| {
            let [old, new, held] = [&*left, right, destination].map(|cursor| counterpart(cursor, child));
            let (old, new, held) = (old?, new?, held?);
            let same = |a: Option<&Child>, b: Option<&Child>| a.map(|child| child.id) == b.map(|child| child.id);
            let is_swap = old.zip(new).is_none_or(|(old, new)| old.last == new.last);
            let is_unread = same(old, new) || (is_swap && (same(held, new) || (by_subtree && same(held, old))));
            Some(if is_unread { 0 } else { pace.worth(before, child, old.is_none() || new.is_none()) })
        };
        let moving = [(sides.0, left_ahead, &*left), (sides.1, right_ahead, right), (opens, ahead, destination)];
        for (_, ahead, cursor) in moving.into_iter().filter(|(moves, ..)| *moves) {
            ahead.run(cursor, pace.items_ahead(1), worth);
        }
        let destination = async { if opens { self.destination.descend().await } else { Ok(()) } };
        futures::try_join!(self.changes.descend(sides), destination).map(drop)
    }

    /// The next edit to make, under the strategy.
    async fn next_edit(&mut self, strategy: Strategy) -> std::result::Result<Option<Edit>, Stop> {
        while let Some(finding) = self.find(true).await? {
            match (finding, strategy) {
                (Finding::Subtree(swap), _) => return Ok(Some(Edit::Subtree(swap.into()))),
                (Finding::Entry(Comparison { change, conflict: true }), Strategy::Refuse) => {
                    return Err(Stop::Conflict(change.path));
                }
                (Finding::Entry(Comparison { conflict: true, .. }), Strategy::DestinationWins) => {}
                (Finding::Entry(Comparison { change, .. }), _) => {
                    return Ok(Some(Edit::Entry(Change { path: change.path, entry: change.right })));
                }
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
        let destination = Cursor::open(self, if base == source { TreeId::EMPTY } else { destination }, range.clone());
        let (changes, destination) = futures::try_join!(self.diff(base, source, range), destination)?;
        Ok(ThreeWay { changes, destination, ahead: ReadAhead::default() })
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
        comparisons.intend(Intent { items: u64::MAX, ..Intent::default() });
        let edits = stream::try_unfold(&mut comparisons, |comparisons| async move {
            Ok(comparisons.next_edit(strategy).await?.map(|edit| (edit, comparisons)))
        });
        let mut paths = match self.edit(destination, edits).await {
            Ok(tree) => return Ok(MergeOutcome::Merged(tree)),
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Conflict(first)) => vec![first],
        };
        while let Some(finding) = comparisons.find(true).await? {
            let Finding::Entry(Comparison { change, conflict: true }) = finding else { continue };
            if paths.len() == NAMED_CONFLICTS {
                return Ok(MergeOutcome::Conflicts { paths, more: true });
            }
            paths.push(change.path);
        }
        Ok(MergeOutcome::Conflicts { paths, more: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_file_with_the_same_bytes_conflicts_with_nothing() {
        // The ETag, and then the address.
        let entry = |text: &str| {
            text.split_once(' ').map(|(etag, address)| Entry {
                etag: etag.into(),
                address: address.into(),
                ..Entry::default()
            })
        };
        for (base, source, destination, conflict) in [
            ("", "a /1", "a /2", None),
            ("", "a own", "a /2", Some(false)),
            ("", "a /1", "a own", None),
            ("a /0", "a /1", "a /0", Some(false)),
            ("a /0", "a /1", "b /2", None),
            ("a /0", "a /1", "", None),
            ("a /0", "b /1", "a /2", Some(false)),
            ("a /0", "", "a own", Some(false)),
            ("a /0", "b /1", "c /2", Some(true)),
            ("a /0", "b /1", "", Some(true)),
        ] {
            let change = Difference { path: "path".into(), left: entry(base), right: entry(source) };
            let found = compare(change, entry(destination).as_ref()).map(|brought| brought.conflict);
            assert_eq!(found, conflict, "{base:?}, {source:?}, {destination:?}");
        }
    }
}
