use std::collections::VecDeque;

use tokio::task::JoinSet;
use varve_model::{Entry, KeyRange, TreeId};

use crate::block::{Block, BlockDraft};
use crate::cursor::{Cursor, Item};
use crate::file::{Child, Draft, File};
use crate::record::{Encoder, Record};
use crate::{Result, Trees};

const UPLOADS_IN_FLIGHT: usize = 32;
const REMEMBERED_FILES: usize = 32;

/// Builds a tree from entries, whole blocks and whole subtrees, given in order.
pub struct Builder {
    encoder: Encoder,
    block: BlockDraft,
    files: Files,
    uploads: JoinSet<Result<()>>,
}

struct Files {
    trees: Trees,
    /// The unfinished file of each level.
    drafts: Vec<Draft>,
    /// Finished, and waiting for [`Builder::upload`].
    finished: Vec<File>,
    already_stored: VecDeque<TreeId>,
}

impl Files {
    fn push(&mut self, level: u8, key: &[u8], push: impl FnOnce(&mut Draft)) {
        if self.drafts.len() <= level as usize {
            self.drafts.resize_with(level as usize + 1, Draft::default);
        }
        let draft = &mut self.drafts[level as usize];
        push(draft);
        if self.trees.shape.cuts_file_after(level, key, draft.items(), draft.bytes()) {
            self.cut(level);
        }
    }

    fn push_block(&mut self, block: Block<'_>) {
        self.push(0, block.last, |draft| draft.push_block(block));
    }

    fn push_subtree(&mut self, child: &Child) {
        self.push(child.level + 1, &child.last, |draft| draft.push_child(child.clone()));
    }

    fn cut(&mut self, level: u8) {
        let file = self.drafts[level as usize].finish(level);
        let child = file.describe();
        if !self.already_stored.contains(&file.id) {
            self.finished.push(file);
        }
        self.push_subtree(&child);
    }

    /// Closes each level from the bottom, until all that remains is one subtree.
    fn close(&mut self) -> TreeId {
        while let Some(level) = self.drafts.iter().position(|draft| draft.items() > 0) {
            if let [root] = self.drafts[level].children()
                && self.drafts.iter().map(Draft::items).sum::<usize>() == 1
            {
                return root.id;
            }
            self.cut(level as u8);
        }
        TreeId::EMPTY
    }
}

fn push_record(block: &mut BlockDraft, files: &mut Files, record: Record<'_>) {
    block.push(record);
    if files.trees.shape.cuts_block_after(record.key, block.items(), block.bytes()) {
        files.push_block(block.finish());
    }
}

impl Builder {
    pub fn new(trees: &Trees) -> Self {
        let (drafts, finished, already_stored) = Default::default();
        let files = Files { trees: trees.clone(), drafts, finished, already_stored };
        Self { encoder: Encoder::default(), block: BlockDraft::default(), files, uploads: JoinSet::new() }
    }

    /// Notes a file of this repository, which a change that changes nothing would write again.
    pub fn note_stored(&mut self, id: TreeId) {
        self.files.already_stored.truncate(REMEMBERED_FILES);
        self.files.already_stored.push_front(id);
    }

    /// Whether a file at `level` would start here, so that one that started here before is still right.
    pub fn is_at_cut(&self, level: u8) -> bool {
        self.block.items() == 0 && self.files.drafts.iter().take(level as usize + 1).all(|draft| draft.items() == 0)
    }

    pub fn push_entry(&mut self, path: &str, entry: &Entry) {
        push_record(&mut self.block, &mut self.files, self.encoder.encode(path, entry));
    }

    /// The builder must be at a cut of the subtree's level, and the subtree must end at one.
    pub fn push_subtree(&mut self, child: &Child) {
        self.files.push_subtree(child);
    }

    /// Takes the entry that a cursor is at or, if it can, its whole block, provided that lies below `end`.
    pub fn take_entries(&mut self, cursor: &mut Cursor, end: &[u8]) {
        // The last block ends where its tree does, and not at a cut.
        let whole = cursor.block().filter(|block| self.block.items() == 0 && block.last < end && !cursor.is_at_last());
        if let Some(block) = whole {
            self.files.push_block(block);
            cursor.skip_block();
        } else if let Some(Item::Entry(record)) = cursor.item() {
            push_record(&mut self.block, &mut self.files, record);
            cursor.skip();
        }
    }

    /// Takes all that a tree holds in a range, and reads only the files that cannot be taken whole.
    pub async fn copy(&mut self, tree: TreeId, range: KeyRange) -> Result<()> {
        let (end, mut cursor) = (range.end.clone(), Cursor::open(&self.files.trees, tree, range).await?);
        self.note_stored(tree);
        while let Some(item) = cursor.item() {
            match item {
                Item::Entry(_) => self.take_entries(&mut cursor, &end),
                // The last file of a level ends where its tree does, and not at a cut.
                Item::Subtree(child) if cursor.covers(child) && self.is_at_cut(child.level) && !cursor.is_at_last() => {
                    self.push_subtree(child);
                    cursor.skip();
                }
                Item::Subtree(child) => {
                    self.note_stored(child.id);
                    cursor.descend().await?;
                }
            }
            self.upload().await?;
        }
        Ok(())
    }

    /// Starts to store the finished files, and waits only if too many are on their way.
    pub async fn upload(&mut self) -> Result<()> {
        while let Some(file) = self.files.finished.pop() {
            self.wait_for_uploads(UPLOADS_IN_FLIGHT - 1).await?;
            self.uploads.spawn(varve_telemetry::inherit(self.files.trees.clone().store(file)));
        }
        Ok(())
    }

    async fn wait_for_uploads(&mut self, at_most: usize) -> Result<()> {
        while self.uploads.len() > at_most
            && let Some(stored) = self.uploads.join_next().await
        {
            stored??;
        }
        Ok(())
    }

    /// Returns the root, once every file is durable, unless these trees defer that.
    pub async fn finish(mut self) -> Result<TreeId> {
        if self.block.items() > 0 {
            self.files.push_block(self.block.finish());
        }
        let mut root = self.files.close();
        self.upload().await?;
        self.wait_for_uploads(0).await?;
        // When all that is left is the old tree's right edge, it may be a chain of only children.
        while root != TreeId::EMPTY
            && let [only] = self.files.trees.load(root).await?.children()
        {
            root = only.id;
        }
        Ok(root)
    }
}
