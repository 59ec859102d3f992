//! Finding out roughly where two trees differ, at a bounded cost.

use varve_model::{KeyRange, Outline, TreeId};

use crate::diff::{Place, Sides};
use crate::{Diff, Result, Trees};

/// How many times it may wait for files. After that it takes a subtree that differs as changed from end to end.
const DESCENTS: usize = 16;

impl Trees {
    pub async fn outline(&self, before: TreeId, after: TreeId) -> Result<Outline> {
        let (mut diff, mut outline) = (self.diff(before, after, KeyRange::all()).await?, Outline::default());
        let mut descents = 0;
        while let Some(place) = diff.skip_equal() {
            match place {
                Place::Entries(sides) => diff.take(sides)?.into_iter().for_each(|found| outline.add_path(found.path)),
                // Once it is no longer exact, the entries of a range would add little.
                Place::Subtrees(sides)
                    if descents < DESCENTS
                        && (matches!(outline, Outline::Paths(_)) || opens_metarange(&diff, sides)) =>
                {
                    descents += 1;
                    diff.descend(sides).await?;
                }
                Place::Subtrees(Sides(left, right)) => {
                    for (_, cursor) in
                        [(left, &mut diff.left), (right, &mut diff.right)].into_iter().filter(|side| side.0)
                    {
                        cursor.subtree().into_iter().for_each(|child| outline.add_span(&child.first, &child.last));
                        cursor.skip();
                    }
                }
            }
        }
        Ok(outline)
    }
}

fn opens_metarange(diff: &Diff, Sides(left, _): Sides) -> bool {
    if left { &diff.left } else { &diff.right }.subtree().is_some_and(|child| child.level > 0)
}
