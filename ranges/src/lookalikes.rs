//! A lookalike is another file at a path, with the same identity, so no diff shows it. An ETag can be stated, or made
//! to collide, so the bytes may differ.

use futures::stream;
use varve_model::{Entry, KeyRange, TreeId};

use crate::diff::Diff;
use crate::{Change, Difference, Error, Result, Trees};

async fn next_undoing(mut diff: Diff) -> Result<Option<(Change, Diff)>> {
    while let Some(Difference { path, left, right }) = diff.next().await? {
        if Entry::same(left.as_ref(), right.as_ref()) {
            return Ok(Some((Change { path, entry: left }, diff)));
        }
    }
    Ok(None)
}

impl Trees {
    /// `after`, with the files of `before` wherever a diff of the two shows nothing.
    pub async fn without_lookalikes(&self, before: TreeId, after: TreeId) -> Result<TreeId> {
        let diff = Diff { shows_lookalikes: true, ..self.diff(before, after, KeyRange::all()).await? };
        self.apply::<Error>(after, stream::try_unfold(diff, next_undoing)).await
    }
}
