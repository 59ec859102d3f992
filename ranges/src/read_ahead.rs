//! Fetching the files that a walk is about to need, so that it waits once for many of them.

use std::collections::VecDeque;

use varve_model::TreeId;

use crate::cursor::Cursor;
use crate::file::Child;

/// The most files of one level that one cursor has fetched ahead of need.
const FILES_AHEAD: usize = 32;

/// What a reader means to do with a walk. Without it, a walk reads as far ahead as it has come.
#[derive(Debug, Clone, Default)]
pub struct Intent {
    /// About how many items it will take.
    pub items: u64,
    /// If the delimiter is not empty, it seeks past the rest of a folder as soon as it has met one key there.
    pub prefix: String,
    pub delimiter: String,
}

/// How far a walk reads ahead.
#[derive(Default)]
pub struct Pace {
    pub intent: Option<Intent>,
    /// The items that it has met: since its start or, without an intent, since its last seek.
    pub progress: u64,
}

impl Pace {
    /// How many items to fetch beyond a file that will give `at_hand`.
    pub fn items_ahead(&self, at_hand: u64) -> u64 {
        match &self.intent {
            Some(intent) if self.progress <= intent.items => (intent.items - self.progress).saturating_sub(at_hand),
            // Its reader drops what it finds, so there is no telling how far it will go.
            Some(intent) => self.progress - intent.items,
            None => self.progress,
        }
    }

    /// About how many items a file gives. If `is_alone`, the other tree has nothing in its place.
    pub fn items_in(&self, child: &Child, is_alone: bool) -> u64 {
        if is_alone && self.folder_of(&child.last).is_none() { child.objects } else { 1 }
    }

    /// The same, but 0 for a file that lies wholly in the folder which the file before it ends in.
    pub fn worth(&self, before: &Child, child: &Child, is_alone: bool) -> u64 {
        let is_passed = self.folder_of(&child.last).is_some_and(|folder| before.last.starts_with(folder));
        if is_passed { 0 } else { self.items_in(child, is_alone) }
    }

    fn folder_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let Intent { prefix, delimiter, .. } = self.intent.as_ref().filter(|intent| !intent.delimiter.is_empty())?;
        let mut windows = key.strip_prefix(prefix.as_bytes())?.windows(delimiter.len());
        Some(&key[..prefix.len() + windows.position(|window| window == delimiter.as_bytes())? + delimiter.len()])
    }
}

/// What has been fetched ahead for one cursor, at each level.
#[derive(Default)]
pub struct ReadAhead(Vec<Level>);

struct Level {
    parent: TreeId,
    /// The children below this index have been judged.
    judged: usize,
    /// The index and worth of each that was fetched, and has not been reached.
    fetched: VecDeque<(usize, u64)>,
}

impl ReadAhead {
    /// Starts to fetch the siblings after the cursor's subtree, until those on their way are worth `items`.
    ///
    /// `worth` is given a sibling and the one before it. It returns about how many items the walk will find there,
    /// 0 if the walk will not open it, or `None` if that cannot be known yet.
    pub fn run(&mut self, cursor: &Cursor, items: u64, worth: impl Fn(&Child, &Child) -> Option<u64>) {
        let Some((file, index)) = cursor.open_files().next_back().filter(|_| items > 0) else { return };
        let fresh = || Level { parent: file.id, judged: 0, fetched: VecDeque::new() };
        if self.0.len() <= file.level.into() {
            self.0.resize_with(usize::from(file.level) + 1, fresh);
        }
        let level = &mut self.0[usize::from(file.level)];
        if level.parent != file.id {
            *level = fresh();
        }
        level.fetched.retain(|&(at, _)| at > index);
        level.judged = level.judged.max(index + 1);
        let mut coming = level.fetched.iter().fold(0, |sum: u64, &(_, worth)| sum.saturating_add(worth));
        while coming < items
            && level.fetched.len() < FILES_AHEAD
            && let Some([before, child]) = file.children().get(level.judged - 1..=level.judged)
            && child.first < cursor.range().end
            && let Some(worth) = worth(before, child)
        {
            if worth > 0 {
                cursor.trees.prefetch(child.id);
                level.fetched.push_back((level.judged, worth));
                coming = coming.saturating_add(worth);
            }
            level.judged += 1;
        }
    }
}

/// What a cursor's tree has in the place of another tree's `child`, as far as its open files show: the file of
/// that level which reaches the child's last key, or nothing.
pub fn counterpart<'a>(cursor: &'a Cursor, child: &Child) -> Option<Option<&'a Child>> {
    let is_shallow = cursor.open_files().next().is_none_or(|(root, _)| root.level <= child.level);
    if is_shallow || cursor.item().is_none_or(|item| item.first() > child.last.as_slice()) {
        return Some(None);
    }
    let (parent, _) = cursor.open_files().find(|(file, _)| file.level == child.level + 1)?;
    let found = parent.children().get(parent.search(&child.last))?;
    // One that reaches past both ends may well have nothing between them, which shows once it is open.
    let reaches_across = found.first < child.first && child.last < found.last;
    let is_known = !reaches_across || cursor.open_files().any(|(file, _)| file.id == found.id);
    is_known.then(|| Some(found).filter(|found| found.first <= child.last))
}
