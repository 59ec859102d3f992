use std::collections::VecDeque;

use tokio::task::JoinSet;
use varve_model::TreeId;

use crate::encoding::{Child, encode_child};
use crate::file::{Draft, File};
use crate::{Result, Trees};

const UPLOADS_IN_FLIGHT: usize = 8;
const REMEMBERED_FILES: usize = 32;

/// Builds a tree from entries and whole subtrees, given in order.
pub struct Builder {
    trees: Trees,
    /// The unfinished file of each level.
    drafts: Vec<Draft>,
    /// The latest subtree that was added to any draft.
    latest: TreeId,
    /// Finished, and waiting for [`Self::upload`].
    finished: Vec<File>,
    uploads: JoinSet<Result<()>>,
    already_stored: VecDeque<TreeId>,
}

impl Builder {
    pub fn new(trees: &Trees) -> Self {
        Self {
            trees: trees.clone(),
            drafts: Vec::new(),
            latest: TreeId::EMPTY,
            finished: Vec::new(),
            uploads: JoinSet::new(),
            already_stored: VecDeque::new(),
        }
    }

    /// Notes a file of this repository, which a change that changes nothing would write again.
    pub fn note_stored(&mut self, id: TreeId) {
        self.already_stored.truncate(REMEMBERED_FILES);
        self.already_stored.push_front(id);
    }

    /// Whether a file at `level` would start here, so that one that started here before is still right.
    pub fn is_at_cut(&self, level: u8) -> bool {
        self.drafts.iter().take(level as usize + 1).all(|draft| draft.items() == 0)
    }

    pub fn push_entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push(0, key, value)
    }

    pub fn push_subtree(&mut self, child: &Child) -> Result<()> {
        self.latest = child.id;
        self.push(child.level + 1, &child.last, &encode_child(child))
    }

    fn push(&mut self, level: u8, key: &[u8], value: &[u8]) -> Result<()> {
        if self.drafts.len() <= level as usize {
            self.drafts.resize_with(level as usize + 1, Draft::default);
        }
        let draft = &mut self.drafts[level as usize];
        draft.push(key, value);
        if self.trees.shape.cuts_after(level, key, draft.items(), draft.bytes()) { self.cut(level) } else { Ok(()) }
    }

    fn cut(&mut self, level: u8) -> Result<()> {
        let file = std::mem::take(&mut self.drafts[level as usize]).finish(level)?;
        let child = file.describe();
        if !self.already_stored.contains(&file.id) {
            self.finished.push(file);
        }
        self.push_subtree(&child)
    }

    /// Starts to store the finished files, and waits only if too many are on their way.
    pub async fn upload(&mut self) -> Result<()> {
        while let Some(file) = self.finished.pop() {
            self.wait_for_uploads(UPLOADS_IN_FLIGHT - 1).await?;
            self.uploads.spawn(self.trees.clone().store(file));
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

    /// Returns the root, once every file is durable.
    pub async fn finish(mut self) -> Result<TreeId> {
        // Close each level from the bottom, until all that remains is one subtree.
        while let Some(level) = self.drafts.iter().position(|draft| draft.items() > 0) {
            if level > 0 && self.drafts.iter().map(Draft::items).sum::<usize>() == 1 {
                break;
            }
            self.cut(level as u8)?;
        }
        self.upload().await?;
        self.wait_for_uploads(0).await?;
        // When all that is left is the old tree's right edge, it may be a chain of only children.
        let mut root = self.latest;
        while root != TreeId::EMPTY
            && let [only] = self.trees.load(root).await?.children()
        {
            root = only.id;
        }
        Ok(root)
    }
}
