use varve_model::{KeyRange, TreeId};

use crate::builder::Builder;
use crate::cursor::{Cursor, Item};
use crate::{Result, Trees};

impl Trees {
    /// Returns `stock` with what it holds in the ranges replaced by what `scion` holds there. Only the files at
    /// the ends of each range are read and written.
    pub async fn graft(&self, stock: TreeId, scion: TreeId, ranges: &[KeyRange]) -> Result<TreeId> {
        let ranges = KeyRange::union(ranges.iter().cloned());
        if stock == scion || ranges == [KeyRange::all()] {
            return Ok(scion);
        }
        let (mut builder, mut rest) = (Builder::new(self), KeyRange::all());
        for range in ranges {
            self.copy(stock, KeyRange { start: rest.start, end: range.start.clone() }, &mut builder).await?;
            rest.start = range.end.clone();
            self.copy(scion, range, &mut builder).await?;
        }
        self.copy(stock, rest, &mut builder).await?;
        builder.finish().await
    }

    async fn copy(&self, tree: TreeId, range: KeyRange, builder: &mut Builder) -> Result<()> {
        let mut cursor = Cursor::open(self, tree, range).await?;
        builder.note_stored(tree);
        while let Some(item) = cursor.item() {
            match item {
                Item::Entry { key, value } => builder.push_entry(key, value)?,
                // The last file of a level ends where its tree does, and not at a cut.
                Item::Subtree(child)
                    if cursor.covers(child) && builder.is_at_cut(child.level) && !cursor.is_at_last() =>
                {
                    builder.push_subtree(child)?
                }
                Item::Subtree(child) => {
                    builder.note_stored(child.id);
                    cursor.descend().await?;
                    continue;
                }
            }
            cursor.skip();
            builder.upload().await?;
        }
        Ok(())
    }
}
