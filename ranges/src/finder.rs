use varve_model::{Entry, KeyRange, TreeId};

use crate::cursor::{Cursor, Item};
use crate::file::Child;
use crate::read_ahead::ReadAhead;
use crate::{Result, Trees};

/// Looks up many paths in one tree, in order. It reads nothing before the first.
pub struct Finder {
    trees: Trees,
    tree: TreeId,
    cursor: Option<Cursor>,
    ahead: ReadAhead,
    /// It reads ahead for as many lookups as it has made, so a short page fetches little.
    lookups: u64,
}

impl Trees {
    pub fn finder(&self, tree: TreeId) -> Finder {
        Finder { trees: self.clone(), tree, cursor: None, ahead: ReadAhead::default(), lookups: 0 }
    }
}

impl Finder {
    /// `first_from` gives the least path that will be asked for later and is not below a key.
    pub async fn get<'p>(
        &mut self,
        path: &str,
        first_from: impl Fn(&[u8]) -> Option<&'p [u8]>,
    ) -> Result<Option<Entry>> {
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            none => none.insert(Cursor::open(&self.trees, self.tree, KeyRange::all()).await?),
        };
        let holds_any = |_: &Child, child: &Child| Some(u64::from(first_from(&child.first)? <= child.last.as_slice()));
        let found = cursor.find(path, |cursor| self.ahead.run(cursor, self.lookups, holds_any)).await;
        self.lookups += 1;
        found
    }
}

impl Cursor {
    /// Seeks to a path, and takes its entry if it has one. `before_reading` is called at each file on the way.
    pub async fn find(&mut self, path: &str, mut before_reading: impl FnMut(&Self)) -> Result<Option<Entry>> {
        self.seek(path.as_bytes());
        loop {
            match self.item().filter(|item| item.first() <= path.as_bytes()) {
                Some(Item::Subtree(_)) => {
                    before_reading(self);
                    self.descend().await?;
                }
                Some(Item::Entry(_)) => return Ok(Some(self.take_entry()?.1)),
                None => return Ok(None),
            }
        }
    }
}
