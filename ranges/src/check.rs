//! Reading whole trees, to find files that are missing or damaged.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::task::JoinSet;
use varve_model::{Entry, TreeId};

use crate::block::Position;
use crate::file::{Child, File};
use crate::{Error, Result, Trees};

const FILES_AT_ONCE: usize = 16;

/// Reads each file of any number of trees once, from the blockstore and never from the cache.
pub struct Check {
    trees: Trees,
    seen: HashSet<TreeId>,
    /// A stack, so that it stays about as small as the roots that were added.
    waiting: Vec<Wanted>,
    reading: JoinSet<(Wanted, Result<File>)>,
}

struct Wanted {
    id: TreeId,
    /// What its parent says of it.
    described: Option<Child>,
    holder: Arc<str>,
}

/// One file.
pub struct Checked {
    /// What was given with the first tree that led here.
    pub holder: Arc<str>,
    /// A range's entries, none for a metarange, or what is wrong.
    pub found: std::result::Result<Vec<(String, Entry)>, String>,
}

impl Check {
    pub fn new(trees: Trees) -> Self {
        Self { trees, seen: HashSet::from([TreeId::EMPTY]), waiting: Vec::new(), reading: JoinSet::new() }
    }

    pub fn add(&mut self, tree: TreeId, holder: &str) {
        self.want(Wanted { id: tree, described: None, holder: holder.into() });
    }

    fn want(&mut self, wanted: Wanted) {
        if self.seen.insert(wanted.id) {
            self.waiting.push(wanted);
        }
    }

    /// `None` once every tree that was added has been read. An error means that the blockstore did not answer.
    pub async fn next(&mut self) -> Result<Option<Checked>> {
        while self.reading.len() < FILES_AT_ONCE
            && let Some(wanted) = self.waiting.pop()
        {
            let (trees, id) = (self.trees.clone(), wanted.id);
            self.reading.spawn(async move { (wanted, trees.fetch(id).await) });
        }
        let Some((wanted, file)) = self.reading.join_next().await.transpose()? else { return Ok(None) };
        let found = match file.and_then(|file| self.inspect(&file, &wanted)) {
            Err(damage @ Error::Corrupt(..)) => Err(damage.to_string()),
            other => Ok(other?),
        };
        Ok(Some(Checked { holder: wanted.holder, found }))
    }

    fn inspect(&mut self, file: &File, wanted: &Wanted) -> Result<Vec<(String, Entry)>> {
        if wanted.described.as_ref().is_some_and(|described| *described != file.describe()) {
            return Err(Error::Corrupt(file.id, "it is not what its parent says"));
        }
        let (children, entries) = (file.children(), if file.level == 0 { entries(file)? } else { Vec::new() });
        let apart = children.is_sorted_by(|a, b| a.last < b.first);
        if !apart || children.iter().any(|child| child.first > child.last) || !entries.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::Corrupt(file.id, "its keys are out of order"));
        }
        for child in file.children() {
            self.want(Wanted { id: child.id, described: Some(child.clone()), holder: wanted.holder.clone() });
        }
        Ok(entries)
    }
}

fn entries(range: &File) -> Result<Vec<(String, Entry)>> {
    let (mut entries, mut position) = (Vec::new(), Position::default());
    for block in (0..range.len()).map(|index| range.block(index)) {
        let start = entries.len();
        position.start(block);
        entries.push(range.decode(position.record(block))?);
        while position.advance(block) {
            entries.push(range.decode(position.record(block))?);
        }
        let sizes = entries[start..].iter().map(|(_, entry)| entry.size).fold(0, u64::saturating_add);
        if position.record(block).key != block.last || sizes != block.totals().1 {
            return Err(Error::Corrupt(range.id, "a block is not what its range says"));
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use varve_blockstore::Blockstore;

    use super::*;
    use crate::block::{Block, BlockDraft};
    use crate::file::Draft;
    use crate::record::Encoder;
    use crate::{Cache, Shape};

    fn range(keys: &[&str]) -> File {
        range_ending(keys, keys[keys.len() - 1])
    }

    fn range_ending(keys: &[&str], last: &str) -> File {
        let (mut block, mut draft) = (BlockDraft::default(), Draft::default());
        keys.iter().for_each(|key| block.push(Encoder::default().encode(key, &Entry::default())));
        draft.push_block(Block { last: last.as_bytes(), ..block.finish() });
        draft.finish(0)
    }

    /// Stores a metarange over the ranges, each under its true hash, and returns what the check finds wrong.
    async fn faults(ranges: Vec<File>, change: fn(&mut Child)) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let store = Blockstore::open(&format!("file://{}", directory.path().display()), &Default::default()).unwrap();
        let (trees, mut root) = (Trees::new(store.root(), Cache::new(1 << 20), Shape::default()), Draft::default());
        for range in ranges {
            let mut child = range.describe();
            change(&mut child);
            root.push_child(child);
            trees.clone().store(range).await.unwrap();
        }
        let (root, mut check, mut faults) = (root.finish(1), Check::new(trees.clone()), Vec::new());
        check.add(root.id, "a commit");
        trees.store(root).await.unwrap();
        while let Some(file) = check.next().await.unwrap() {
            faults.extend(file.found.err().map(|fault| fault.rsplit(": ").next().unwrap().to_owned()));
        }
        faults
    }

    #[tokio::test]
    async fn a_tree_that_was_written_wrongly_is_found_although_its_hashes_match() {
        assert!(faults(vec![range(&["a", "b"]), range(&["c"])], |_| {}).await.is_empty());
        assert_eq!(faults(vec![range(&["a"])], |child| child.objects += 1).await, ["it is not what its parent says"]);
        assert_eq!(faults(vec![range_ending(&["a", "b"], "c")], |_| {}).await, ["a block is not what its range says"]);
        assert_eq!(faults(vec![range(&["a", "c", "b", "d"])], |_| {}).await, ["its keys are out of order"]);
        assert_eq!(faults(vec![range(&["a", "c"]), range(&["b", "d"])], |_| {}).await, ["its keys are out of order"]);
    }
}
