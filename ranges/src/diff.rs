use std::cmp::Ordering;

use varve_model::{Entry, KeyRange, TreeId};

use crate::cursor::{Cursor, Item};
use crate::file::Child;
use crate::read_ahead::{Intent, Pace, ReadAhead, counterpart};
use crate::{Result, Trees};

/// A path whose entries on the two sides are not the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub path: String,
    pub left: Option<Entry>,
    pub right: Option<Entry>,
}

/// The differences between two trees, in order.
pub struct Diff {
    pub(crate) left: Cursor,
    pub(crate) right: Cursor,
    pub(crate) ahead: [ReadAhead; 2],
    pub(crate) pace: Pace,
    /// Entries with the same identity differ too, if their addresses do.
    pub(crate) shows_lookalikes: bool,
}

/// The entries of a tree, in order.
pub struct Scan(Diff);

/// Which of the left side and the right must move.
#[derive(Clone, Copy)]
pub(crate) struct Sides(pub bool, pub bool);

/// The next place where the trees may differ.
pub(crate) enum Place {
    Subtrees(Sides),
    Entries(Sides),
}

impl Trees {
    pub async fn diff(&self, left: TreeId, right: TreeId, range: KeyRange) -> Result<Diff> {
        let (left, right) = if left == right { (TreeId::EMPTY, TreeId::EMPTY) } else { (left, right) };
        let (left, right) =
            futures::try_join!(Cursor::open(self, left, range.clone()), Cursor::open(self, right, range))?;
        Ok(Diff { left, right, ahead: Default::default(), pace: Pace::default(), shows_lookalikes: false })
    }

    pub async fn scan(&self, tree: TreeId, range: KeyRange) -> Result<Scan> {
        self.diff(TreeId::EMPTY, tree, range).await.map(Scan)
    }

    /// Whether the trees hold the same things in the range.
    pub async fn same(&self, left: TreeId, right: TreeId, range: KeyRange) -> Result<bool> {
        Ok(self.diff(left, right, range).await?.next().await?.is_none())
    }
}

impl Diff {
    /// Lets it read ahead from the start, and just as far as is of use.
    pub fn intend(&mut self, intent: Intent) {
        self.pace.intent = Some(intent);
    }

    pub async fn next(&mut self) -> Result<Option<Difference>> {
        while let Some(place) = self.skip_equal() {
            match place {
                Place::Subtrees(sides) => {
                    self.read_ahead(sides);
                    self.descend(sides).await?;
                }
                Place::Entries(sides) => {
                    if let found @ Some(_) = self.take(sides)? {
                        return Ok(found);
                    }
                }
            }
        }
        Ok(None)
    }

    /// A quicker way through a listing: gives the next entries, for as long as they are at hand and below `end`, the left
    /// tree has no more, and `take` returns true.
    pub fn take_additions(&mut self, end: &[u8], mut take: impl FnMut(String, Entry) -> bool) -> Result<()> {
        let mut goes_on = self.left.item().is_none();
        while goes_on && matches!(self.right.item(), Some(Item::Entry(record)) if record.key < end) {
            let (path, entry) = self.right.take_entry()?;
            self.pace.progress += 1;
            goes_on = take(path, entry);
        }
        Ok(())
    }

    /// Passes everything below `key`, without reading anything.
    pub fn seek(&mut self, key: &[u8]) {
        self.left.seek(key);
        self.right.seek(key);
        if self.pace.intent.is_none() {
            self.pace.progress = 0;
        }
    }

    /// Passes all that is equal and needs no reading. A subtree is to be opened only when it cannot be equal to one on
    /// the other side.
    pub(crate) fn skip_equal(&mut self) -> Option<Place> {
        loop {
            let (left, right) = (self.left.item(), self.right.item());
            let order = match (left, right) {
                (None, None) => return None,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(left), Some(right)) => left.first().cmp(right.first()),
            };
            // Only a side that is at the lowest key can move.
            let skip = match (left.filter(|_| order.is_le()), right.filter(|_| order.is_ge())) {
                (Some(Item::Subtree(left)), Some(Item::Subtree(right))) if left.id == right.id => Cursor::skip,
                (Some(Item::Subtree(left)), Some(Item::Subtree(right))) => {
                    return Some(Place::Subtrees(Sides(left.level >= right.level, right.level >= left.level)));
                }
                (Some(Item::Subtree(_)), _) => return Some(Place::Subtrees(Sides(true, false))),
                (_, Some(Item::Subtree(_))) => return Some(Place::Subtrees(Sides(false, true))),
                (Some(Item::Entry(left)), Some(Item::Entry(right))) if left == right => {
                    let is_same_block = self.left.block().is_some_and(|left| Some(left) == self.right.block());
                    if is_same_block { Cursor::skip_block } else { Cursor::skip }
                }
                (left, right) => return Some(Place::Entries(Sides(left.is_some(), right.is_some()))),
            };
            skip(&mut self.left);
            skip(&mut self.right);
        }
    }

    /// `None` if the entries differ only in what is no part of their identity.
    pub(crate) fn take(&mut self, Sides(left, right): Sides) -> Result<Option<Difference>> {
        let (left_path, left) = left.then(|| self.left.take_entry()).transpose()?.unzip();
        let (right_path, right) = right.then(|| self.right.take_entry()).transpose()?.unzip();
        let is_moved = || left.as_ref().zip(right.as_ref()).is_some_and(|(left, right)| left.address != right.address);
        let path = left_path
            .or(right_path)
            .filter(|_| (self.shows_lookalikes && is_moved()) || !Entry::same(left.as_ref(), right.as_ref()));
        self.pace.progress += 1;
        Ok(path.map(|path| Difference { path, left, right }))
    }

    fn read_ahead(&mut self, Sides(left, right): Sides) {
        let Self { left: one, right: another, ahead: [left_ahead, right_ahead], pace, .. } = self;
        for (moves, ahead, cursor, other) in [(left, left_ahead, &*one, &*another), (right, right_ahead, another, one)]
        {
            let Some(opening) = cursor.subtree().filter(|_| moves) else { continue };
            let worth = |before: &Child, child: &Child| match counterpart(other, child)? {
                Some(found) if found.id == child.id => Some(0),
                found => Some(pace.worth(before, child, found.is_none())),
            };
            let mut at_hand = pace.items_in(opening, counterpart(other, opening) == Some(None));
            if cursor.range().start > opening.first {
                at_hand /= 2;
            }
            ahead.run(cursor, pace.items_ahead(at_hand), worth);
        }
    }

    pub(crate) async fn descend(&mut self, sides: Sides) -> Result<()> {
        match sides {
            Sides(true, true) => futures::try_join!(self.left.descend(), self.right.descend()).map(drop),
            Sides(true, false) => self.left.descend().await,
            Sides(false, _) => self.right.descend().await,
        }
    }
}

impl Scan {
    pub async fn next(&mut self) -> Result<Option<(String, Entry)>> {
        Ok(self.0.next().await?.and_then(|found| Some((found.path, found.right?))))
    }

    pub fn seek(&mut self, key: &[u8]) {
        self.0.seek(key);
    }
}
