//! What Varve aims for, and whether a pair of series reaches it.

use super::Setup;
use crate::results::{MINIO, PEER, Series, Unit, VARVE};

/// How much longer an operation may take in a grown repository.
pub const GROWTH: f64 = 1.5;
pub const MEMORY_MIB: f64 = 512.0;
/// A cold commit's calls in a row, beyond one for each level of the tree.
pub const COLD_COMMIT_CALLS: f64 = 2.0;
/// The least calls for each one that is waited for. Reading file by file gives one.
pub const READ_AHEAD: f64 = 3.0;
/// Of its capacity, under overload and straight after.
pub const KEPT_THROUGHPUT: f64 = 0.8;
pub const RECOVERY_S: f64 = 1.0;
/// The least multiple of its capacity that counts as the overload having been offered.
pub const OVERLOAD: f64 = 9.0;
pub const COLLECTION_S: f64 = 120.0;
/// How much more memory ten times the entries may take. It allows for what two equal runs differ by.
pub const COLLECTION_MEMORY_GROWTH: f64 = 1.1;
/// How many times as fast `varve cp` uploads small files.
pub const AGAINST_AWS_CLI: f64 = 3.0;
const SHARE_OF_MINIO: f64 = 0.6;

/// What a row needs beside its ratio. No row is met if one of Varve's requests failed.
#[derive(Clone, Copy, PartialEq)]
pub enum Also {
    Nothing,
    P99NoHigher,
    /// Spelt out for the row that is about it.
    NoneFailed,
    NearMinio,
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    /// How many times better than the peer. A row without one gives context to another.
    pub target: Option<f64>,
    pub also: Also,
}

const fn aim(name: &'static str, title: &'static str, target: f64, also: Also) -> Row {
    Row { name, title, target: Some(target), also }
}

const fn context(name: &'static str, title: &'static str) -> Row {
    Row { name, title, target: None, also: Also::Nothing }
}

/// The titles give the sizes at scale 1.
pub const ROWS: &[Row] = &[
    aim("stat-branch", "Stat on a branch", 5.0, Also::P99NoHigher),
    aim("stat-commit", "Stat at a commit", 5.0, Also::P99NoHigher),
    aim("link", "Link an object", 5.0, Also::P99NoHigher),
    aim("create-branch", "Create a branch", 5.0, Also::P99NoHigher),
    aim("list", "List a page of 1,000", 3.0, Also::Nothing),
    aim("list-delimited", "List 1,000 folders, by delimiter", 3.0, Also::Nothing),
    aim("commit-one", "Commit one file", 10.0, Also::Nothing),
    aim("merge-one", "Merge one file", 10.0, Also::Nothing),
    context("commit-scattered", "Commit 1,000 scattered changes"),
    aim("diff-scattered", "Diff 1,000 scattered changes", 5.0, Also::Nothing),
    aim("merge-scattered", "Merge 1,000 scattered changes", 5.0, Also::Nothing),
    context("merge-scattered-both", "Merge them into 1,000 others"),
    context("stage-many", "Stage 500,000 entries"),
    aim("commit-staged", "Commit 500,000 staged entries", 3.0, Also::Nothing),
    aim("import", "Import 200,000 objects", 3.0, Also::Nothing),
    aim("contended-merges", "200 merges into one branch", 20.0, Also::NoneFailed),
    aim("list-after-deletes", "List after 500,000 deletes", 50.0, Also::Nothing),
    context("list-right-after-deletes", "List the moment the deletes end"),
    aim("history", "History under 10,000 commits", 20.0, Also::Nothing),
    aim("get-small", "S3 GET of 4 KiB", 1.5, Also::NearMinio),
    aim("put-small", "S3 PUT of 4 KiB", 1.5, Also::NearMinio),
    aim("get-large", "S3 GET of 1 GiB", 1.0, Also::Nothing),
    aim("put-large", "S3 PUT of 1 GiB", 1.0, Also::Nothing),
];

/// How many times better the first is.
pub fn advantage(series: &Series, other: &Series) -> f64 {
    if series.unit() == Unit::PerSecond { series.value() / other.value() } else { other.value() / series.value() }
}

pub struct Standing<'a> {
    pub row: &'static Row,
    pub varve: &'a Series,
    pub peer: Option<&'a Series>,
    /// MinIO by itself, if it is also the blockstore.
    minio: Option<&'a Series>,
}

impl<'a> Standing<'a> {
    pub(super) fn all(setup: &Setup<'a>) -> Vec<Self> {
        let of = |row: &'static Row| {
            let minio = setup.find(row.name, MINIO).filter(|_| setup.name.ends_with(MINIO));
            Some(Self { row, varve: setup.find(row.name, VARVE)?, peer: setup.find(row.name, PEER), minio })
        };
        ROWS.iter().filter_map(of).collect()
    }

    /// There is none between different data.
    pub fn ratio(&self) -> Option<f64> {
        let data = |series: &Series| (series.conditions.scale, series.conditions.seed);
        self.peer.filter(|peer| data(peer) == data(self.varve)).map(|peer| advantage(self.varve, peer))
    }

    pub fn target(&self) -> Option<String> {
        let also = match self.row.also {
            Also::P99NoHigher => ", p99 no higher".into(),
            Also::NoneFailed => ", none failed".into(),
            Also::NearMinio if self.minio.is_some() => format!(", {:.0}% of MinIO", SHARE_OF_MINIO * 100.0),
            Also::NearMinio | Also::Nothing => String::new(),
        };
        Some(format!("{}×{also}", self.row.target?))
    }

    /// What falls short, if there is a target and a peer to judge by.
    pub fn shortfalls(&self) -> Option<Vec<&'static str>> {
        let (ratio, target, peer) = (self.ratio()?, self.row.target?, self.peer?);
        let p99 = |series: &Series| series.median(|run| run.p99_ms);
        let far_from_minio = self.minio.is_some_and(|minio| advantage(self.varve, minio) < SHARE_OF_MINIO);
        let faults = [
            (ratio < target, "ratio"),
            (self.varve.timed_out(), "timeout"),
            (self.varve.failures() > 0, "failures"),
            (self.row.also == Also::P99NoHigher && p99(self.varve) > p99(peer), "p99"),
            (self.row.also == Also::NearMinio && far_from_minio, "share of MinIO"),
        ];
        Some(faults.into_iter().filter_map(|(found, name)| found.then_some(name)).collect())
    }

    pub fn ratio_text(&self) -> Option<String> {
        let bound = match (self.varve.timed_out(), self.peer?.timed_out()) {
            (false, false) => "",
            (false, true) => "more than ",
            (true, false) => "less than ",
            (true, true) => return None,
        };
        Some(format!("{bound}{}×", super::figures::number(self.ratio()?)))
    }
}
