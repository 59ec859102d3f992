//! Beginning a sweep, and marking all that its snapshot reaches. Any error here ends the attempt before it deletes.

use std::collections::HashSet;
use std::io;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use varve_model::{CommitId, TreeId, now_ms};
use varve_proto::collect::Step;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Collected, Sweep};
use varve_ranges::Check;

use super::marks::Marks;
use super::{Collector, TRIES, is_stale};
use crate::engine::aside;
use crate::paging::RECORDS_AT_A_TIME;
use crate::{Error, Result};

/// A branch's turn can be held by hooks for hours. What lies hidden in it is then left to the next run.
const COMPACTION_WAIT: Duration = Duration::from_secs(3);

pub fn unspillable(error: io::Error) -> Error {
    Error::Unavailable(format!("cannot keep the marks in a file under {:?}: {error}", std::env::temp_dir()))
}

async fn spill_if_full(mut marks: Marks) -> Result<Marks> {
    if marks.is_full() { aside(|| marks.spill().map(|()| marks).map_err(unspillable)).await } else { Ok(marks) }
}

/// Whether an uncommitted object may lie under another, where it would be marked though nobody can read it.
fn has_layers(branch: &pb::Branch) -> bool {
    let staged = branch.generations().filter(|generation| generation.writes > 0).count();
    staged + usize::from(branch.base != branch.head_tree) > 1
}

impl Collector<'_> {
    /// The trees of the commits in `except` are marked only if something else holds them.
    pub(super) async fn mark(&mut self, except: &HashSet<CommitId>) -> Result<(Sweep, Marks)> {
        if !self.run.dry_run {
            self.flatten_branches().await?;
        }
        for _ in 1..TRIES {
            let result = self.mark_once(except).await;
            if !is_stale(&result) {
                return result;
            }
        }
        self.mark_once(except).await
    }

    async fn flatten_branches(&self) -> Result<()> {
        let repository = &self.work.repository;
        let mut branches = pin!(self.engine.branch_records(repository));
        while let Some(branch) = branches.try_next().await? {
            if has_layers(&branch) {
                let name = branch.name.parse()?;
                match tokio::time::timeout(COMPACTION_WAIT, self.engine.compact(repository.name(), &name)).await {
                    Ok(Err(Error::BranchNotFound(_))) | Err(_) => {}
                    Ok(compacted) => compacted?,
                }
            }
        }
        Ok(())
    }

    /// Fails with [`Error::Stale`] if the snapshot is lost.
    async fn mark_once(&mut self, except: &HashSet<CommitId>) -> Result<(Sweep, Marks)> {
        let mut marks = aside(|| Marks::new().map_err(unspillable)).await?;
        let sweep: Sweep = self.step(Step::BeginSweepMs(now_ms())).await?;
        self.reached("begun");
        let totals = self.totals();
        *totals = Collected { commits_kept: 0, tree_files_read: 0, entries_marked: 0, files_listed: 0, ..*totals };

        let (repository, mut trees) = (self.work.repository.id, Check::new(self.work.repository.trees.clone()));
        let mut from = Some(Vec::new());
        while let Some(start) = from {
            let query = pb::ReadRoots { repository, sweep: sweep.number, from: start, limit: RECORDS_AT_A_TIME };
            let roots: pb::Roots = self.engine.client.query(Query::ReadRoots(query)).await?;
            for pb::roots::Tree { id, commit } in roots.trees {
                let commit = CommitId::try_from(&commit[..]).ok();
                if commit.is_none_or(|commit| !except.contains(&commit)) {
                    let holder = commit.map_or("a branch or a hook".to_owned(), |commit| format!("commit {commit}"));
                    trees.add(TreeId::try_from(&id[..]).map_err(Error::bad_answer)?, &holder);
                    self.totals().commits_kept += u64::from(commit.is_some());
                }
            }
            roots.addresses.iter().for_each(|address| marks.add(address));
            self.totals().entries_marked += roots.addresses.len() as u64;
            (marks, from) = (spill_if_full(marks).await?, roots.resume);
        }

        while let Some(file) = trees.next().await? {
            let damaged = |fault| Error::Internal(format!("in {}, {fault}: run `varve fsck`", file.holder));
            let entries = file.found.map_err(damaged)?;
            entries.iter().for_each(|(_, entry)| marks.add(&entry.address));
            self.totals().tree_files_read += 1;
            self.totals().entries_marked += entries.len() as u64;
            marks = spill_if_full(marks).await?;
            self.show_progress().await?;
        }
        self.reached("marked");
        Ok((sweep, marks))
    }
}
