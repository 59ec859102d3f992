//! Finding the Delta tables that a merge would tear, if it went file by file.
//!
//! Each commit of a table's log is written against all the earlier ones, and may name any data file. So the changes of
//! two sides fit together only if one side merely adds to the table as the other has left it. delta-rs counts on that
//! case: when its transaction's branch conflicts, it reads the new commits, takes the next version, and merges again.

use std::collections::{BTreeSet, HashSet};

use futures::future::try_join_all;
use varve_model::{ACTIONS_FOLDER, DELTA_LOG, Entry, KeyRange, LogFile, TABLES_FOLDER, TreeId};
use varve_ranges::{Comparison, Difference, Intent, Trees};

use crate::{Listed, Result};

/// Rows, and deletion vectors.
const DATA_ENDINGS: [&str; 2] = [".parquet", ".bin"];
/// They are no part of a table at the root.
const OWN_FOLDERS: [&str; 2] = [ACTIONS_FOLDER, TABLES_FOLDER];
/// To judge a folder may take a read from the blockstore.
const JUDGED_AT_ONCE: usize = 32;

pub(crate) struct Sides<'a> {
    pub trees: &'a Trees,
    pub base: TreeId,
    pub source: TreeId,
    pub destination: TreeId,
}

/// What one side has done to a table, and the other has not.
#[derive(Debug, Default)]
struct Footprint {
    /// The first and the last version that it has added.
    commits: Option<(u64, u64)>,
    adds_to_log: bool,
    removes_from_log: bool,
    removes_data: bool,
    /// It has dropped, replaced or rolled back the table. To clean old commits away is not that.
    rewrites_history: bool,
    /// It has changed one of the table's files that the other side has changed in another way.
    conflicts: bool,
    /// The other side has the version before the first one that this side has added, and this side has not cleaned a
    /// different one away.
    continues_other: bool,
}

impl Footprint {
    fn builds_on(&self, other: &Self) -> bool {
        let only_adds = !(self.removes_from_log || self.removes_data || self.rewrites_history);
        let follows = match (self.commits, other.commits) {
            // What looks like a cleaned log may be another table's, which a checkpoint of this one does not fit.
            (None, _) => !other.removes_from_log,
            (Some((first, _)), Some((_, last))) => self.continues_other && last < first,
            // It cannot have known of those removals, and may have brought the files back into use.
            (Some(_), None) => self.continues_other && !other.removes_data,
        };
        only_adds && (!self.adds_to_log || (follows && !other.rewrites_history))
    }
}

/// Each folder that a path is in, from the root down.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[..=at]))
}

fn possible_tables(path: &str) -> impl Iterator<Item = &str> {
    folders(path).take_while(|_| !OWN_FOLDERS.iter().any(|own| path.starts_with(own)))
}

/// A data file may have any name that a vacuum does not pass over.
fn may_be_data(path: &str) -> bool {
    path.split('/').all(|part| !part.is_empty() && (!part.starts_with(['_', '.']) || part.contains('=')))
}

/// `tree`, with what `other` has in the tables' folders.
pub(crate) async fn with_tables_of(trees: &Trees, tree: TreeId, other: TreeId, folders: &[String]) -> Result<TreeId> {
    let taken = trees.graft(tree, other, &Vec::from_iter(folders.iter().map(|it| KeyRange::prefix(it)))).await?;
    match folders.iter().any(String::is_empty) {
        true => Ok(trees.graft(taken, tree, &OWN_FOLDERS.map(KeyRange::prefix)).await?),
        false => Ok(taken),
    }
}

impl Sides<'_> {
    fn have_diverged(&self) -> bool {
        self.base != self.source && self.base != self.destination
    }

    /// Their folders, in order. Each side's walk leaps to where the other is, so the cost follows the overlap.
    pub async fn torn_tables(&self) -> Result<Vec<String>> {
        let mut torn = Vec::new();
        if !self.have_diverged() {
            return Ok(torn);
        }
        let changes = |side| self.trees.diff(self.base, side, KeyRange::all());
        let (mut low, mut high) = futures::try_join!(changes(self.source), changes(self.destination))?;
        // Each reads as far ahead as it has come. With no intent, a leap would start that count again.
        [&mut low, &mut high].into_iter().for_each(|side| side.intend(Intent::default()));
        let (mut at_low, mut at_high) = futures::try_join!(low.next(), high.next())?;
        // It and the folders above it have been judged.
        let mut judged = None::<String>;
        'walk: while let (Some(Difference { path: a, .. }), Some(Difference { path: b, .. })) = (&at_low, &at_high) {
            if a > b {
                (low, at_low, high, at_high) = (high, at_high, low, at_low);
                continue;
            }
            for folder in Vec::from_iter(folders(b).take_while(|folder| a.starts_with(folder))) {
                if judged.as_ref().is_some_and(|judged| judged.starts_with(folder)) {
                    continue;
                }
                judged = Some(folder.to_owned());
                // Each side is at its first change in the folder, and most names sort after the log's.
                let may_change_log = a[folder.len()..] < *DELTA_LOG || a[folder.len()..].starts_with(DELTA_LOG);
                if may_change_log && self.tears(folder).await? {
                    torn.push(folder.to_owned());
                    [&mut low, &mut high].into_iter().for_each(|side| side.seek(&KeyRange::past_prefix(folder)));
                    (at_low, at_high) = futures::try_join!(low.next(), high.next())?;
                    continue 'walk;
                }
            }
            low.seek(folders(b).find(|folder| !a.starts_with(folder)).unwrap_or(b).as_bytes());
            at_low = low.next().await?;
        }
        Ok(torn)
    }

    /// Marks as a conflict each change that is inside such a table.
    pub async fn mark(&self, changes: &mut [Listed<Comparison>]) -> Result<()> {
        if !self.have_diverged() {
            return Ok(());
        }
        let (mut above, mut torn) = (BTreeSet::new(), HashSet::new());
        for listed in &*changes {
            let Listed::Key(path, _) = listed else { continue };
            above.extend(possible_tables(path));
        }
        for some in Vec::from_iter(above).chunks(JUDGED_AT_ONCE) {
            torn.extend(try_join_all(some.iter().map(|folder| self.if_torn(folder))).await?.into_iter().flatten());
        }
        for listed in changes {
            let Listed::Key(path, Comparison { conflict, .. }) = listed else { continue };
            *conflict |= possible_tables(path).any(|folder| torn.contains(folder));
        }
        Ok(())
    }

    /// For a folder that the source has changed. Most often the destination has not, which is the quicker to see.
    async fn if_torn(&self, folder: &str) -> Result<Option<String>> {
        let is_untouched = self.trees.same(self.base, self.destination, KeyRange::prefix(folder)).await?;
        Ok((!is_untouched && self.tears(folder).await?).then(|| folder.to_owned()))
    }

    async fn tears(&self, folder: &str) -> Result<bool> {
        let keeps_log = |side| self.trees.same(self.base, side, KeyRange::prefix(&[folder, DELTA_LOG].concat()));
        if keeps_log(self.source).await? && keeps_log(self.destination).await? {
            return Ok(false);
        }
        let is_untouched = |side| self.trees.same(self.base, side, KeyRange::prefix(folder));
        if is_untouched(self.source).await? || is_untouched(self.destination).await? {
            return Ok(false);
        }
        let source = self.footprint(folder, self.source, self.destination).await?;
        let destination = self.footprint(folder, self.destination, self.source).await?;
        Ok(source.conflicts || !(source.builds_on(&destination) || destination.builds_on(&source)))
    }

    async fn footprint(&self, folder: &str, side: TreeId, other: TreeId) -> Result<Footprint> {
        let (log, mut footprint, mut last_removed) = ([folder, DELTA_LOG].concat(), Footprint::default(), None);
        let mut adds_checkpoint = false;
        let mut changes = self.trees.three_way(self.base, side, other, KeyRange::prefix(folder)).await?;
        while let Some(Comparison { change: Difference { path, left, right }, conflict }) = changes.next().await? {
            let in_log = path.strip_prefix(&log).filter(|name| !name.is_empty() && !name.ends_with('/'));
            let is_data = DATA_ENDINGS.iter().any(|ending| path.ends_with(ending))
                || (right.is_none() && may_be_data(&path[folder.len()..]));
            if Entry::alike(left.as_ref(), right.as_ref()) || !(in_log.is_some() || is_data) {
                continue;
            }
            footprint.conflicts |= conflict;
            footprint.removes_data |= in_log.is_none() && left.is_some();
            footprint.removes_from_log |= in_log.is_some() && right.is_none();
            footprint.adds_to_log |= in_log.is_some() && right.is_some();
            match (in_log.and_then(LogFile::named), left, right) {
                (Some(LogFile::Commit(version)), None, _) => {
                    footprint.commits.get_or_insert((version, version)).1 = version
                }
                (Some(LogFile::Commit(version)), _, None) => last_removed = Some(version),
                (Some(LogFile::Commit(_)), ..) => footprint.rewrites_history = true,
                (Some(LogFile::Checkpoint { .. }), _, Some(_)) => adds_checkpoint = true,
                _ => {}
            }
        }
        if let Some(removed) = last_removed {
            footprint.rewrites_history |= self.first_commit(&log, side).await?.is_none_or(|first| first < removed);
        }
        if let Some(previous) = footprint.commits.and_then(|(first, _)| first.checked_sub(1)) {
            let previous = log + &LogFile::commit_name(previous);
            let (own, others) = futures::try_join!(self.trees.get(side, &previous), self.trees.get(other, &previous))?;
            footprint.continues_other = others.is_some() && (own.is_some() || !adds_checkpoint);
        }
        Ok(footprint)
    }

    async fn first_commit(&self, log: &str, side: TreeId) -> Result<Option<u64>> {
        let mut files = self.trees.scan(side, KeyRange::prefix(log)).await?;
        while let Some((path, _)) = files.next().await? {
            if let Some(LogFile::Commit(version)) = LogFile::named(&path[log.len()..]) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use futures::{FutureExt, stream};
    use varve_blockstore::Blockstore;
    use varve_ranges::{Cache, Change, Shape};

    use super::*;

    const FOLDERS: usize = 300;
    const FILES: usize = 40;

    fn path(number: usize) -> String {
        format!("day={:03}/part-{number:05}.parquet", number / FILES)
    }

    async fn with(trees: &Trees, base: TreeId, numbers: impl Iterator<Item = usize>, size: u64) -> TreeId {
        let entry = || Some(Entry { size, etag: size.to_string(), ..Entry::default() });
        let changes = numbers.map(|number| Ok::<_, varve_ranges::Error>(Change { path: path(number), entry: entry() }));
        trees.apply(base, stream::iter(changes)).await.unwrap()
    }

    /// How often the work has to wait. The paused clock moves on only once every read that has begun is over.
    async fn waits(work: impl Future) -> usize {
        let (mut work, mut waits) = (pin!(work), 0);
        while work.as_mut().now_or_never().is_none() {
            waits += 1;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        waits
    }

    #[tokio::test(start_paused = true)]
    async fn folders_that_both_sides_have_changed_are_not_waited_for_one_by_one() {
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let store = Blockstore::open(&format!("file://{}", directory.path().display()), &Default::default()).unwrap();
        let shape = Shape { range_entries: 8, metarange_children: 4096 };
        let cold = || Trees::new(store.namespace("trees").unwrap(), Cache::new(64 << 20), shape);
        let (trees, one_in_each) = (&cold(), |first| (first..FOLDERS * FILES).step_by(FILES));
        let base = with(trees, TreeId::EMPTY, 0..FOLDERS * FILES, 1).await;
        let source = with(trees, base, one_in_each(10), 2).await;
        let destination = with(trees, base, one_in_each(30), 2).await;

        let sides = Sides { trees: &cold(), base, source, destination };
        let merging = waits(async { assert!(sides.torn_tables().await.unwrap().is_empty()) }).await;

        let (mut changes, mut page) =
            (trees.three_way(base, source, destination, KeyRange::all()).await.unwrap(), Vec::new());
        while let Some(found) = changes.next().await.unwrap() {
            page.push(Listed::Key(found.change.path.clone(), found));
        }
        let sides = Sides { trees: &cold(), ..sides };
        let marking = waits(async { sides.mark(&mut page).await.unwrap() }).await;
        assert!(merging.max(marking) < FOLDERS / 3, "{merging} and {marking}");
    }
}
