use std::cmp::Ordering;

use varve_model::{Entry, KeyRange, TreeId};

use crate::cursor::{Cursor, Item, READ_AHEAD};
use crate::encoding::Child;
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
    left: Cursor,
    right: Cursor,
    /// Ranges opened since the last seek. Read-ahead grows with it, so a short page fetches little.
    streak: usize,
}

/// The entries of a tree, in order.
pub struct Scan(Diff);

enum Step {
    SkipBoth,
    /// For the left side and the right.
    Descend(bool, bool),
    Take(bool, bool),
}

impl Trees {
    pub async fn diff(&self, left: TreeId, right: TreeId, range: KeyRange) -> Result<Diff> {
        let (left, right) = if left == right { (TreeId::EMPTY, TreeId::EMPTY) } else { (left, right) };
        let (left, right) =
            futures::try_join!(Cursor::open(self, left, range.clone()), Cursor::open(self, right, range))?;
        Ok(Diff { left, right, streak: 0 })
    }

    pub async fn scan(&self, tree: TreeId, range: KeyRange) -> Result<Scan> {
        self.diff(TreeId::EMPTY, tree, range).await.map(Scan)
    }

    /// Whether the trees hold the same things in the range.
    pub async fn same(&self, left: TreeId, right: TreeId, range: KeyRange) -> Result<bool> {
        Ok(self.diff(left, right, range).await?.next().await?.is_none())
    }
}

/// Opens a subtree only when it cannot be equal to one on the other side.
fn decide(left: Option<Item<'_>>, right: Option<Item<'_>>) -> Option<Step> {
    let order = match (left, right) {
        (None, None) => return None,
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (Some(left), Some(right)) => left.first().cmp(right.first()),
    };
    // Only a side that is at the lowest key can move.
    Some(match (left.filter(|_| order.is_le()), right.filter(|_| order.is_ge())) {
        (Some(Item::Subtree(left)), Some(Item::Subtree(right))) if left.id == right.id => Step::SkipBoth,
        (Some(Item::Subtree(left)), Some(Item::Subtree(right))) => {
            Step::Descend(left.level >= right.level, right.level >= left.level)
        }
        (Some(Item::Subtree(_)), _) => Step::Descend(true, false),
        (_, Some(Item::Subtree(_))) => Step::Descend(false, true),
        (Some(Item::Entry { value: left, .. }), Some(Item::Entry { value: right, .. })) if left == right => {
            Step::SkipBoth
        }
        (left, right) => Step::Take(left.is_some(), right.is_some()),
    })
}

/// Whether what `other` has open already shows that it does not hold `child`.
fn lacks(other: &Cursor, child: &Child) -> bool {
    let Some(parent) = other.open_files().find(|file| file.level == child.level + 1) else {
        return other.item().is_none();
    };
    parent.children().get(parent.search(&child.last)).is_some_and(|found| found.id != child.id)
}

impl Diff {
    pub async fn next(&mut self) -> Result<Option<Difference>> {
        while let Some(step) = decide(self.left.item(), self.right.item()) {
            match step {
                Step::SkipBoth => {
                    self.left.skip();
                    self.right.skip();
                }
                Step::Descend(left, right) => self.descend(left, right).await?,
                Step::Take(left, right) => {
                    let (left_path, left) = left.then(|| self.left.take_entry()).transpose()?.unzip();
                    let (right_path, right) = right.then(|| self.right.take_entry()).transpose()?.unzip();
                    if let Some(path) = left_path.or(right_path).filter(|_| !Entry::same(left.as_ref(), right.as_ref()))
                    {
                        return Ok(Some(Difference { path, left, right }));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Passes everything below `key`, without reading anything.
    pub fn seek(&mut self, key: &[u8]) {
        self.left.seek(key);
        self.right.seek(key);
        self.streak = 0;
    }

    async fn descend(&mut self, left: bool, right: bool) -> Result<()> {
        let count = (2 * self.streak).min(READ_AHEAD);
        let moving = if left { &self.left } else { &self.right };
        self.streak += usize::from(matches!(moving.item(), Some(Item::Subtree(child)) if child.level == 0));
        if left {
            self.left.read_ahead(count, |child| lacks(&self.right, child));
        }
        if right {
            self.right.read_ahead(count, |child| lacks(&self.left, child));
        }
        match (left, right) {
            (true, true) => futures::try_join!(self.left.descend(), self.right.descend()).map(drop),
            (true, false) => self.left.descend().await,
            (false, _) => self.right.descend().await,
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
