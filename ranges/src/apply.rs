use std::collections::VecDeque;
use std::pin::pin;

use futures::{Stream, StreamExt, TryStreamExt};
use varve_model::{KeyRange, TreeId};

use crate::builder::Builder;
use crate::cursor::{Cursor, Item};
use crate::file::Child;
use crate::read_ahead::ReadAhead;
use crate::{Change, Error, Trees};

/// How many edits are held, to see which files will be needed.
const LOOK_AHEAD: usize = 512;

#[expect(clippy::large_enum_variant, reason = "nearly all are entries")]
pub(crate) enum Edit {
    Entry(Change),
    /// Puts another tree's subtree, or nothing, in the place of one of this tree's, or where it has nothing. The new
    /// one ends at a cut.
    Subtree(Box<Swap>),
}

pub(crate) struct Swap {
    pub old: Option<Child>,
    pub new: Option<Child>,
}

impl Swap {
    pub fn sides(&self) -> impl Iterator<Item = &Child> {
        self.old.iter().chain(&self.new)
    }
}

impl Edit {
    /// Where in the old tree it takes effect.
    fn key(&self) -> &[u8] {
        match self {
            Self::Entry(change) => change.path.as_bytes(),
            Self::Subtree(swap) => swap.sides().next().map_or(&[], |child| &child.first),
        }
    }

    fn replaces(&self, item: Item<'_>) -> bool {
        match (self, item) {
            (Self::Entry(change), Item::Entry(record)) => change.path.as_bytes() == record.key,
            (Self::Subtree(swap), Item::Subtree(child)) => swap.old.as_ref().is_some_and(|old| old.id == child.id),
            _ => false,
        }
    }
}

impl Trees {
    /// Returns the tree that `base` becomes with the changes, which must be in order.
    pub async fn apply<E: From<Error>>(
        &self,
        base: TreeId,
        changes: impl Stream<Item = Result<Change, E>>,
    ) -> Result<TreeId, E> {
        self.edit(base, changes.map_ok(Edit::Entry)).await
    }

    pub(crate) async fn edit<E: From<Error>>(
        &self,
        base: TreeId,
        edits: impl Stream<Item = Result<Edit, E>>,
    ) -> Result<TreeId, E> {
        let (mut edits, mut upcoming) = (pin!(edits.fuse()), VecDeque::new());
        refill(&mut upcoming, &mut edits).await?;
        if upcoming.is_empty() {
            return Ok(base);
        }
        let (mut cursor, mut ahead) = (Cursor::open(self, base, KeyRange::all()).await?, ReadAhead::default());
        let (mut builder, end) = (Builder::new(self), KeyRange::all().end);
        builder.note_stored(base);
        loop {
            let (item, edit) = (cursor.item(), upcoming.front());
            let replaces = item.zip(edit).is_some_and(|(item, edit)| edit.replaces(item));
            let next = edit.map_or(end.as_slice(), Edit::key);
            match item.filter(|item| !replaces && item.first() <= next) {
                Some(Item::Subtree(child)) => {
                    // The last file of a level ends where the tree does, and not at a cut.
                    let touched = next <= child.last.as_slice() || (edit.is_some() && cursor.is_at_last());
                    if touched || !builder.is_at_cut(child.level) {
                        builder.note_stored(child.id);
                        ahead.run(&cursor, u64::MAX, |before, sibling| will_open(before, sibling, &upcoming));
                        cursor.descend().await?;
                    } else {
                        builder.push_subtree(child);
                        cursor.skip();
                    }
                }
                Some(Item::Entry(_)) => builder.take_entries(&mut cursor, next),
                None => {
                    if replaces {
                        cursor.skip();
                    }
                    refill(&mut upcoming, &mut edits).await?;
                    match upcoming.pop_front() {
                        Some(Edit::Entry(Change { path, entry: Some(entry) })) => builder.push_entry(&path, &entry),
                        Some(Edit::Entry(_)) => {}
                        Some(Edit::Subtree(swap)) => match swap.new {
                            _ if swap.old.is_some() && !replaces => {
                                Err(Error::Corrupt(base, "its keys are out of order"))?
                            }
                            Some(new) if builder.is_at_cut(new.level) => builder.push_subtree(&new),
                            Some(new) => builder.copy(new.id, KeyRange::all()).await?,
                            None => {}
                        },
                        None => break,
                    }
                }
            }
            builder.upload().await?;
        }
        Ok(builder.finish().await?)
    }
}

async fn refill<E: From<Error>>(
    upcoming: &mut VecDeque<Edit>,
    edits: &mut (impl Stream<Item = Result<Edit, E>> + Unpin),
) -> Result<(), E> {
    while upcoming.len() < LOOK_AHEAD
        && let Some(edit) = edits.next().await.transpose()?
    {
        if upcoming.back().is_some_and(|last| last.key() >= edit.key()) {
            return Err(Error::Unordered.into());
        }
        upcoming.push_back(edit);
    }
    Ok(())
}

/// A path between two files joins the later one.
fn will_open(before: &Child, child: &Child, edits: &VecDeque<Edit>) -> Option<u64> {
    let edit = edits.get(edits.partition_point(|edit| edit.key() <= before.last.as_slice()))?;
    Some(u64::from(edit.key() <= child.last.as_slice() && !edit.replaces(Item::Subtree(child))))
}
