//! A repository of real files in a directory blockstore, which knows those that are garbage and those that are not.
//!
//! Each file is written straight to an address that Varve has issued, and then linked.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::check;
use crate::client::Api;
use crate::client::answers::Collection;
use crate::fixtures::{MAIN, STEP_TIMEOUT};
use crate::lake::{Object, md5, mix, noise, pick, written};
use crate::measure::load;
use crate::rig::Varve;
use crate::server::{Server, unique};
use crate::sizes::CLIENTS;

const RETENTION_DAYS: u32 = 7;
const BACKDATED_S: i64 = 30 * 24 * 3600;
/// For each object. With the drafts, a fifth of all files is garbage.
const ABANDONED_SHARE: f64 = 0.05;
/// Of the objects that follow a commit that expires, those that it held a draft of.
const DRAFTED_SHARE: f64 = 0.4;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Garbage,
}

/// What the next collection must do.
#[derive(Default)]
struct Expected {
    kept: HashSet<PathBuf>,
    garbage_files: usize,
    garbage_bytes: u64,
    expiring_commits: usize,
}

pub struct Landfill {
    name: String,
    server: Server,
    namespace_url: String,
    namespace: PathBuf,
    seed: u64,
    /// How often all objects have moved.
    moves: usize,
    pub objects: usize,
    pub commits: usize,
    expected: Expected,
}

impl Landfill {
    /// A line of commits, each of which adds as many objects. The older half expires, and each of those also holds
    /// drafts, which the next overwrites.
    pub async fn make(varve: &Varve, seed: u64, objects: usize, commits: usize) -> Result<Self> {
        let (name, server) = (unique("landfill"), Server { timeout: STEP_TIMEOUT, ..varve.server() });
        let mut api = server.create_repository(&name).await?;
        api.set_retention(RETENTION_DAYS).await?;
        let namespace_url = api.namespace().await?;
        let (namespace, expected) = (varve.path_of(&namespace_url)?, Expected::default());
        let mut landfill = Self { name, server, namespace_url, namespace, seed, moves: 0, objects, commits, expected };

        let (mut clients, now_s) = (landfill.clients(), chrono::Utc::now().timestamp());
        let batch = |commit: usize| commit * objects / commits..(commit + 1) * objects / commits;
        landfill.expected.expiring_commits = commits / 2;
        for commit in 0..commits {
            landfill.write(&mut clients, MAIN, batch(commit), Fate::Kept).await?;
            if commit < commits / 2 {
                let next = batch(commit + 1);
                let drafts = next.start..next.start + (next.len() as f64 * DRAFTED_SHARE).round() as usize;
                landfill.write(&mut clients, MAIN, drafts, Fate::Garbage).await?;
            }
            // The newest of the backdated commits was the head until now, so it is retained.
            let date_s = if commit <= commits / 2 { now_s - BACKDATED_S } else { now_s };
            api.commit_dated(MAIN, &format!("batch {commit}"), date_s).await?;
        }
        landfill.abandon_uploads().await?;
        Ok(landfill)
    }

    pub fn api(&self) -> Api {
        self.server.api(&self.name)
    }

    fn clients(&self) -> Vec<Api> {
        self.server.apis(&self.name, CLIENTS)
    }

    fn prefix(&self) -> String {
        format!("zone-{:02}/", self.moves)
    }

    async fn write(&mut self, clients: &mut [Api], branch: &str, numbers: Range<usize>, fate: Fate) -> Result<()> {
        let (prefix, version) = (self.prefix(), mix(self.seed, fate as u64));
        let write = async |api: &mut Api, index: usize| {
            let number = numbers.start + index;
            let content = noise(mix(version, number as u64), 32 + pick(version, number, 256));
            let path = written(&prefix, self.seed, number).path;
            let object = Object { path, size: content.len() as u64, checksum: md5(&content) };
            let url = api.issue_address(branch, &object.path).await?;
            let address = url.strip_prefix(&self.namespace_url).context("an address is outside the namespace")?;
            let file = self.namespace.join(address.trim_start_matches('/'));
            if fs::write(&file, &content).is_err() {
                fs::create_dir_all(file.parent().context("a file has no folder")?)?;
                fs::write(&file, &content)?;
            }
            check::stat(&api.link(branch, &object, &url).await?, &object)?;
            Ok((file, object.size))
        };
        let files = load::each(clients, numbers.len(), write).await?;
        if fate == Fate::Kept {
            self.expected.kept.extend(files.into_iter().map(|(file, _)| file));
        } else {
            self.expected.garbage_files += files.len();
            self.expected.garbage_bytes += files.iter().map(|(_, size)| size).sum::<u64>();
        }
        Ok(())
    }

    /// Leaves files that were never committed, on a branch that is then deleted.
    async fn abandon_uploads(&mut self) -> Result<()> {
        let (branch, count) = (unique("abandoned"), (self.objects as f64 * ABANDONED_SHARE) as usize);
        self.api().create_branch(&branch, MAIN).await?;
        self.write(&mut self.clients(), &branch, 0..count, Fate::Garbage).await?;
        self.api().delete_branch(&branch).await
    }

    /// Each move of all objects is a retained commit that shares no tree file with another, and adds no object's file.
    pub async fn move_and_commit(&mut self, times: usize) -> Result<()> {
        for _ in 0..times {
            let from = self.prefix();
            (self.moves, self.commits) = (self.moves + 1, self.commits + 1);
            self.api().rename_prefix(MAIN, &from, &self.prefix()).await?;
            self.api().commit(MAIN, &format!("move {}", self.moves)).await?;
        }
        self.abandon_uploads().await
    }

    /// That a run has deleted exactly the garbage, and says so.
    pub fn check(&mut self, run: &Collection) -> Result<()> {
        let entries = self.objects * (self.moves + 1);
        ensure!(run.entries_marked >= entries, "there are at least {entries} entries to mark, and the run is {run:?}");
        self.expected.check(&self.namespace.join("data"), run)?;
        self.expected = Expected { kept: std::mem::take(&mut self.expected.kept), ..Expected::default() };
        Ok(())
    }

    pub async fn remove(self) -> Result<()> {
        self.api().delete_repository().await?;
        Ok(fs::remove_dir_all(self.namespace.join("data"))?)
    }
}

impl Expected {
    fn check(&self, data: &Path, run: &Collection) -> Result<()> {
        let mut left = 0;
        for shard in fs::read_dir(data)? {
            for file in fs::read_dir(shard?.path())? {
                let file = file?.path();
                ensure!(self.kept.contains(&file), "{} is garbage, and is still there", file.display());
                left += 1;
            }
        }
        ensure!(left == self.kept.len(), "{} files that commits hold are gone", self.kept.len() - left);
        let totals = (left + self.garbage_files, self.garbage_files, self.garbage_bytes);
        let right = (run.files_listed, run.files_deleted, run.bytes_deleted) == totals;
        ensure!(right, "expected the files, deleted files and deleted bytes {totals:?}, and got {run:?}");
        let commits = self.expiring_commits;
        ensure!(run.commits_expired >= commits, "expected {commits} commits to expire, and got {run:?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_must_leave_exactly_what_is_kept_and_count_the_rest() {
        let accepts = |left: &[&str], spoil: fn(&mut Collection)| {
            let data = tempfile::tempdir().unwrap();
            let shard = data.path().join("00");
            fs::create_dir(&shard).unwrap();
            left.iter().for_each(|name| fs::write(shard.join(name), "").unwrap());
            let kept = [shard.join("a"), shard.join("b")].into();
            let mut run = Collection {
                commits_expired: 1,
                files_listed: 3,
                files_deleted: 1,
                bytes_deleted: 9,
                ..Collection::default()
            };
            spoil(&mut run);
            Expected { kept, garbage_files: 1, garbage_bytes: 9, expiring_commits: 1 }.check(data.path(), &run).is_ok()
        };
        assert!(accepts(&["a", "b"], |_| ()));
        assert!(!accepts(&["a"], |_| ()) && !accepts(&["a", "x"], |_| ()) && !accepts(&["a", "b", "x"], |_| ()));
        assert!(!accepts(&["a", "b"], |run| run.files_deleted = 2));
        assert!(!accepts(&["a", "b"], |run| run.bytes_deleted = 8));
        assert!(!accepts(&["a", "b"], |run| run.commits_expired = 0));
    }
}
