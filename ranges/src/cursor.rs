use std::sync::Arc;

use varve_model::{Entry, KeyRange, TreeId};

use crate::block::{Block, Position};
use crate::file::{Child, File};
use crate::record::Record;
use crate::{Result, Trees};

/// What a cursor is at.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// Not yet read: [`Cursor::skip`] passes it, and [`Cursor::descend`] opens it.
    Subtree(&'a Child),
    Entry(Record<'a>),
}

impl<'a> Item<'a> {
    pub fn first(self) -> &'a [u8] {
        match self {
            Self::Subtree(child) => &child.first,
            Self::Entry(record) => record.key,
        }
    }
}

struct Frame {
    file: Arc<File>,
    /// Of a child, or in a range of a block.
    index: usize,
}

/// A position in a tree. Only [`Cursor::descend`] reads a file.
pub struct Cursor {
    pub trees: Trees,
    range: KeyRange,
    /// From the root down. Every frame but the last is at the child that is open.
    frames: Vec<Frame>,
    /// In the last frame's block, if that frame is a range's.
    position: Position,
}

impl Cursor {
    pub async fn open(trees: &Trees, tree: TreeId, range: KeyRange) -> Result<Self> {
        let mut cursor = Self { trees: trees.clone(), range, frames: Vec::new(), position: Position::default() };
        if tree != TreeId::EMPTY && !cursor.range.is_empty() {
            cursor.enter(tree).await?;
        }
        Ok(cursor)
    }

    #[inline]
    pub fn item(&self) -> Option<Item<'_>> {
        let Frame { file, index } = self.frames.last()?;
        let item = match file.children().get(*index) {
            Some(child) => Item::Subtree(child),
            None => Item::Entry(self.position.record(file.block(*index))),
        };
        (item.first() < self.range.end.as_slice()).then_some(item)
    }

    pub fn subtree(&self) -> Option<&Child> {
        if let Item::Subtree(child) = self.item()? { Some(child) } else { None }
    }

    /// The block, if the cursor is at its first entry. It may reach past the range.
    #[inline]
    pub fn block(&self) -> Option<Block<'_>> {
        let Frame { file, index } = self.frames.last().filter(|frame| frame.file.level == 0)?;
        self.position.is_first().then(|| file.block(*index))
    }

    pub fn range(&self) -> &KeyRange {
        &self.range
    }

    /// Whether all of a subtree lies in the range.
    pub fn covers(&self, child: &Child) -> bool {
        self.range.start <= child.first && child.last < self.range.end
    }

    /// Whether nothing in the tree comes after the subtree, or the entry's block.
    pub fn is_at_last(&self) -> bool {
        self.frames.iter().all(|frame| frame.index + 1 == frame.file.len())
    }

    /// The files that are open, from the root down, each with the index that the cursor is at.
    pub fn open_files(&self) -> impl DoubleEndedIterator<Item = (&File, usize)> {
        self.frames.iter().map(|frame| (&*frame.file, frame.index))
    }

    pub fn skip(&mut self) {
        match self.frames.last() {
            Some(Frame { file, index }) if file.level == 0 && self.position.advance(file.block(*index)) => {}
            _ => self.skip_block(),
        }
    }

    /// Passes the rest of the entry's block, or the subtree.
    pub fn skip_block(&mut self) {
        if let Some(frame) = self.frames.last_mut() {
            frame.index += 1;
        }
        self.settle();
    }

    /// Decodes the entry that the cursor is at, and passes it.
    #[inline]
    pub fn take_entry(&mut self) -> Result<(String, Entry)> {
        let Frame { file, index } = self.frames.last().expect("the cursor is at an entry");
        let entry = file.decode(self.position.record(file.block(*index)))?;
        self.skip();
        Ok(entry)
    }

    pub async fn descend(&mut self) -> Result<()> {
        match self.subtree() {
            Some(child) => self.enter(child.id).await,
            None => Ok(()),
        }
    }

    /// Passes everything below `key`. It never goes back.
    pub fn seek(&mut self, key: &[u8]) {
        self.range.advance(key);
        let start = self.range.start.as_slice();
        // The highest file whose open child ends below the key is the only one that must be searched.
        let is_passed = |Frame { file, index }: &Frame| match file.children().get(*index) {
            Some(child) => child.last.as_slice() < start,
            None => file.block(*index).last < start,
        };
        if let Some(depth) = self.frames.iter().position(is_passed) {
            self.frames.truncate(depth + 1);
            let frame = &mut self.frames[depth];
            frame.index = frame.file.search(start).max(frame.index + 1);
            self.settle();
        }
        self.seek_in_block();
    }

    async fn enter(&mut self, id: TreeId) -> Result<()> {
        // A walk through cached files never waits, and would keep its thread from other requests.
        tokio::task::consume_budget().await;
        let file = self.trees.load(id).await?;
        self.frames.push(Frame { index: file.search(&self.range.start), file });
        self.settle();
        self.seek_in_block();
        Ok(())
    }

    fn seek_in_block(&mut self) {
        if let Some(Frame { file, index }) = self.frames.last().filter(|frame| frame.file.level == 0)
            && !self.position.seek(file.block(*index), &self.range.start)
        {
            self.skip_block();
        }
    }

    /// After a move to another block or child: leaves the files that are finished, or starts on the block.
    fn settle(&mut self) {
        while self.frames.pop_if(|frame| frame.index >= frame.file.len()).is_some() {
            if let Some(parent) = self.frames.last_mut() {
                parent.index += 1;
            }
        }
        if let Some(Frame { file, index }) = self.frames.last().filter(|frame| frame.file.level == 0) {
            self.position.start(file.block(*index));
        }
    }
}
