//! Commits, diffs and merges of small changes to a large tree.
//!
//! Both sides of every merge have changed since their base, so no server can just take one side's tree.

use std::time::Instant;

use anyhow::{Result, ensure};
use http::StatusCode;

use crate::check;
use crate::client::answers::ChangeKind;
use crate::client::{Api, Failure};
use crate::fixtures::{self, Fixture};
use crate::lake::{Change, Object};
use crate::measure::{Meter, load};
use crate::sizes::CLIENTS;
use crate::trial::{Rows, Trial};

const MIN_ROUNDS: usize = 5;

/// A branch that only this run moves.
pub struct Line {
    pub branch: String,
    pub head: String,
}

impl Line {
    pub async fn start(api: &mut Api, lake: &Fixture, stem: &str) -> Result<Self> {
        Ok(Self { branch: lake.branch(api, stem).await?, head: lake.head.clone() })
    }

    /// A new branch on which `changes` are staged.
    pub async fn with_staged(trial: &Trial<'_>, lake: &Fixture, changes: &[Change]) -> Result<Self> {
        let line = Self::start(&mut trial.server.api(&lake.name), lake, "changes").await?;
        fixtures::stage(trial.server, &lake.name, &line.branch, changes).await?;
        Ok(line)
    }

    pub async fn commit(&mut self, api: &mut Api) -> Result<()> {
        let commit = api.commit(&self.branch, "changes").await?;
        check::parents(&commit, &[&self.head])?;
        self.head = commit.id;
        Ok(())
    }

    /// Checks that `merged` joins `source` to this line, and moves on to it.
    pub async fn follow_merge(&mut self, api: &mut Api, source: &Self, merged: String) -> Result<()> {
        check::parents(&api.get_commit(&merged).await?, &[&self.head, &source.head])?;
        self.head = merged;
        Ok(())
    }
}

/// Two branches. In each round, both commit one file and the first is merged into the second.
pub struct Pair<'a> {
    api: Api,
    objects: usize,
    lines: [Line; 2],
    pub commits: Meter<'a>,
    pub merges: Meter<'a>,
}

impl<'a> Pair<'a> {
    pub async fn start(trial: &Trial<'a>, lake: &Fixture) -> Result<Self> {
        let mut api = trial.server.api(&lake.name);
        let lines = [Line::start(&mut api, lake, "source").await?, Line::start(&mut api, lake, "target").await?];
        Ok(Self { api, objects: lake.objects, lines, commits: trial.server.meter(), merges: trial.server.meter() })
    }

    pub async fn round(&mut self, trial: &Trial<'_>, round: usize) -> Result<()> {
        // One side has the even objects and the other the odd ones, so they never conflict.
        let objects: [Object; 2] = std::array::from_fn(|side| {
            trial.lake.rewritten(2 * trial.pick(2 * round + side, self.objects / 2) + side, trial.version(round))
        });
        for (line, object) in self.lines.iter_mut().zip(&objects) {
            fixtures::write(&mut self.api, &line.branch, object).await?;
            self.commits.time(line.commit(&mut self.api)).await?;
        }
        let [source, target] = &mut self.lines;
        let merged = self.merges.time(self.api.merge(&source.branch, &target.branch)).await?;
        target.follow_merge(&mut self.api, source, merged).await?;
        for object in &objects {
            check::stat(&self.api.stat(&target.head, &object.path).await?, object)?;
        }
        Ok(())
    }

    pub async fn delete(&mut self) -> Result<()> {
        for line in &self.lines {
            self.api.delete_branch(&line.branch).await?;
        }
        Ok(())
    }
}

pub async fn one_file(trial: &Trial<'_>) -> Result<Rows> {
    let mut pair = Pair::start(trial, &fixtures::lake(trial).await?).await?;
    let (started, mut round) = (Instant::now(), 0);
    while round < MIN_ROUNDS || started.elapsed() < trial.duration {
        pair.round(trial, round).await?;
        round += 1;
    }
    pair.delete().await?;
    Ok(vec![("commit-one".into(), pair.commits.median_time()), ("merge-one".into(), pair.merges.median_time())])
}

pub async fn scattered(trial: &Trial<'_>) -> Result<Rows> {
    let lake = fixtures::lake(trial).await?;
    let count = trial.sizes.scattered_changes;
    let changes = trial.lake.scattered(lake.objects, count, 0, trial.draw);
    let mut source = Line::with_staged(trial, &lake, &changes).await?;
    let mut api = trial.server.api(&lake.name);
    let mut meter = trial.server.meter();
    meter.time(source.commit(&mut api)).await?;
    let mut rows = vec![("commit-scattered".into(), meter.median_time())];

    trial.settle().await?;
    let mut meter = trial.server.meter();
    if let Some(found) = meter.attempt(api.diff(&lake.head, &source.branch)).await? {
        check::diff(&found, &changes)?;
    }
    rows.push(("diff-scattered".into(), meter.median_time()));

    for (row, side, count) in [("merge-scattered", 1, 1), ("merge-scattered-both", 3, count)] {
        let others = trial.lake.scattered(lake.objects, count, side, trial.draw);
        let mut target = Line::with_staged(trial, &lake, &others).await?;
        target.commit(&mut api).await?;
        trial.settle().await?;
        let mut meter = trial.server.meter();
        if let Some(merged) = meter.attempt(api.merge(&source.branch, &target.branch)).await? {
            target.follow_merge(&mut api, &source, merged).await?;
            verify(trial, &lake, &target.head, [changes.as_slice(), &others].concat()).await?;
        }
        rows.push((row.into(), meter.median_time()));
        api.delete_branch(&target.branch).await?;
    }
    api.delete_branch(&source.branch).await?;
    Ok(rows)
}

/// That a commit is the lake with exactly these changes.
pub async fn verify(trial: &Trial<'_>, lake: &Fixture, commit: &str, mut changes: Vec<Change>) -> Result<()> {
    changes.sort_by(|a, b| a.object.path.cmp(&b.object.path));
    check::diff(&trial.server.api(&lake.name).diff(&lake.head, commit).await?, &changes)?;
    let read = async |api: &mut Api, index: usize| {
        let Change { kind, object } = &changes[index];
        let answer = api.stat(commit, &object.path).await;
        if *kind != ChangeKind::Removed {
            return check::stat(&answer?, object);
        }
        let absent = answer.is_err_and(|error| Failure::status_of(&error) == Some(StatusCode::NOT_FOUND));
        ensure!(absent, "{} was removed, and its stat is not a 404", object.path);
        Ok(())
    };
    load::each(&mut trial.server.apis(&lake.name, CLIENTS), changes.len(), read).await.map(drop)
}
