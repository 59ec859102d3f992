use std::collections::VecDeque;
use std::pin::pin;

use futures::{Stream, StreamExt};
use varve_model::{KeyRange, TreeId};

use crate::builder::Builder;
use crate::cursor::{Cursor, Item, READ_AHEAD};
use crate::encoding::{Child, encode_entry};
use crate::{Change, Error, Trees};

/// How many changes are held, to see which files will be needed.
const LOOK_AHEAD: usize = 512;

impl Trees {
    /// Returns the tree that `base` becomes with the changes, which must be in order.
    pub async fn apply<E: From<Error>>(
        &self,
        base: TreeId,
        changes: impl Stream<Item = Result<Change, E>>,
    ) -> Result<TreeId, E> {
        let mut changes = pin!(changes.fuse());
        let mut upcoming = VecDeque::new();
        refill(&mut upcoming, &mut changes).await?;
        if upcoming.is_empty() {
            return Ok(base);
        }
        let mut cursor = Cursor::open(self, base, KeyRange::all()).await?;
        let mut builder = Builder::new(self);
        builder.note_stored(base);
        loop {
            let next = upcoming.front().map(|change| change.path.as_bytes());
            match cursor.item() {
                Some(Item::Subtree(child)) => {
                    // The last file of a level ends where the tree does, and not at a cut.
                    let touched = next.is_some_and(|next| next <= child.last.as_slice() || cursor.is_at_last());
                    if touched || !builder.is_at_cut(child.level) {
                        builder.note_stored(child.id);
                        cursor.read_ahead(READ_AHEAD, |sibling| holds_any(sibling, &upcoming));
                        cursor.descend().await?;
                    } else {
                        builder.push_subtree(child)?;
                        cursor.skip();
                    }
                }
                Some(Item::Entry { key, value }) if next.is_none_or(|next| key < next) => {
                    builder.push_entry(key, value)?;
                    cursor.skip();
                }
                item => {
                    let replaces = item.map(Item::first) == next;
                    refill(&mut upcoming, &mut changes).await?;
                    let Some(Change { path, entry }) = upcoming.pop_front() else { break };
                    if replaces {
                        cursor.skip();
                    }
                    if let Some(entry) = entry {
                        builder.push_entry(path.as_bytes(), &encode_entry(&entry))?;
                    }
                }
            }
            builder.upload().await?;
        }
        Ok(builder.finish().await?)
    }
}

async fn refill<E: From<Error>>(
    upcoming: &mut VecDeque<Change>,
    changes: &mut (impl Stream<Item = Result<Change, E>> + Unpin),
) -> Result<(), E> {
    while upcoming.len() < LOOK_AHEAD
        && let Some(change) = changes.next().await.transpose()?
    {
        if upcoming.back().is_some_and(|last| last.path >= change.path) {
            return Err(Error::Unordered.into());
        }
        upcoming.push_back(change);
    }
    Ok(())
}

fn holds_any(child: &Child, changes: &VecDeque<Change>) -> bool {
    let first_inside = changes.partition_point(|change| change.path.as_bytes() < child.first.as_slice());
    changes.get(first_inside).is_some_and(|change| change.path.as_bytes() <= child.last.as_slice())
}
