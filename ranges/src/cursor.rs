use std::sync::Arc;

use varve_model::{Entry, KeyRange, TreeId};

use crate::encoding::Child;
use crate::file::File;
use crate::{Result, Trees};

/// The most files that one cursor fetches ahead of need.
pub const READ_AHEAD: usize = 8;

/// What a cursor is at.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// Not yet read: [`Cursor::skip`] passes it, and [`Cursor::descend`] opens it.
    Subtree(&'a Child),
    Entry {
        key: &'a [u8],
        value: &'a [u8],
    },
}

impl<'a> Item<'a> {
    pub fn first(self) -> &'a [u8] {
        match self {
            Self::Subtree(child) => &child.first,
            Self::Entry { key, .. } => key,
        }
    }
}

struct Frame {
    file: Arc<File>,
    index: usize,
    /// The children below this index have been considered for read-ahead.
    considered: usize,
}

/// A position in a tree. Only [`Cursor::descend`] reads a file.
pub struct Cursor {
    trees: Trees,
    range: KeyRange,
    /// From the root down. Every frame but the last is at the child that is open.
    frames: Vec<Frame>,
}

impl Cursor {
    pub async fn open(trees: &Trees, tree: TreeId, range: KeyRange) -> Result<Self> {
        let mut cursor = Self { trees: trees.clone(), range, frames: Vec::new() };
        if tree != TreeId::EMPTY && !cursor.range.is_empty() {
            cursor.enter(tree).await?;
        }
        Ok(cursor)
    }

    pub fn item(&self) -> Option<Item<'_>> {
        let Frame { file, index, .. } = self.frames.last()?;
        let item = file.children().get(*index).map(Item::Subtree).unwrap_or_else(|| {
            let (key, value) = file.record(*index);
            Item::Entry { key, value }
        });
        (item.first() < self.range.end.as_slice()).then_some(item)
    }

    /// Whether all of a subtree lies in the range.
    pub fn covers(&self, child: &Child) -> bool {
        self.range.start <= child.first && child.last < self.range.end
    }

    /// Whether nothing in the tree comes after the item.
    pub fn is_at_last(&self) -> bool {
        self.frames.iter().all(|frame| frame.index + 1 == frame.file.len())
    }

    /// The files that are open, from the root down.
    pub fn open_files(&self) -> impl Iterator<Item = &Arc<File>> {
        self.frames.iter().map(|frame| &frame.file)
    }

    pub fn skip(&mut self) {
        if let Some(frame) = self.frames.last_mut() {
            frame.index += 1;
        }
        self.leave_finished_files();
    }

    /// Decodes the entry that the cursor is at, and passes it.
    pub fn take_entry(&mut self) -> Result<(String, Entry)> {
        let frame = self.frames.last().expect("the cursor is at an entry");
        let entry = frame.file.entry(frame.index)?;
        self.skip();
        Ok(entry)
    }

    pub async fn descend(&mut self) -> Result<()> {
        match self.item() {
            Some(Item::Subtree(child)) => self.enter(child.id).await,
            _ => Ok(()),
        }
    }

    /// Passes everything below `key`. It never goes back.
    pub fn seek(&mut self, key: &[u8]) {
        self.range.advance(key);
        for depth in 0..self.frames.len() {
            let frame = &mut self.frames[depth];
            let index = frame.file.search(&self.range.start);
            if index > frame.index {
                frame.index = index;
                self.frames.truncate(depth + 1);
                break;
            }
        }
        self.leave_finished_files();
    }

    /// Starts to fetch the first `count` siblings after the item that are `wanted`.
    pub fn read_ahead(&mut self, count: usize, mut wanted: impl FnMut(&Child) -> bool) {
        let Some(Frame { file, index, considered }) = self.frames.last_mut() else { return };
        let siblings = file.children().iter().enumerate().skip(*index + 1);
        let in_range = siblings.take_while(|(_, child)| child.first < self.range.end);
        for (at, child) in in_range.filter(|(_, child)| wanted(child)).take(count) {
            if at >= *considered {
                self.trees.prefetch(child.id);
                *considered = at + 1;
            }
        }
    }

    async fn enter(&mut self, id: TreeId) -> Result<()> {
        let file = self.trees.load(id).await?;
        self.frames.push(Frame { index: file.search(&self.range.start), file, considered: 0 });
        self.leave_finished_files();
        Ok(())
    }

    fn leave_finished_files(&mut self) {
        while self.frames.pop_if(|frame| frame.index >= frame.file.len()).is_some() {
            if let Some(parent) = self.frames.last_mut() {
                parent.index += 1;
            }
        }
    }
}
