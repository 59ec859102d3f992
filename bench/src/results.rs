//! The results file. Each invocation adds to it, and replaces only what it has measured again.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::measure::{median, usage};

pub const VARVE: &str = "varve";
pub const PEER: &str = "peer";
pub const MINIO: &str = "minio";
pub const ETCD: &str = "etcd";

#[derive(Serialize, Deserialize, Clone, Copy, Default, PartialEq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Seconds,
    PerSecond,
    Ratio,
    Calls,
}

#[derive(Serialize, Deserialize, Clone, Default)]
pub struct Run {
    pub value: f64,
    pub unit: Unit,
    /// The work was given up, so it takes more than `value`.
    pub timed_out: bool,
    pub elapsed_s: f64,
    /// Those that succeeded.
    pub operations: usize,
    pub failures: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_failure: Option<String>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub server_cpu_s: Option<f64>,
    pub generator_cpu_s: f64,
    /// The rest of the machine: MinIO, the kernel's threads, and whatever disturbed the run.
    pub other_cpu_s: f64,
    /// By process. It covers the untimed preparation too.
    pub peak_mib: BTreeMap<String, f64>,
    /// Figures that only this kind of run has.
    pub details: BTreeMap<String, f64>,
}

impl Run {
    pub fn with(mut self, detail: &str, value: f64) -> Self {
        self.details.insert(detail.into(), value);
        self
    }
}

/// What all the series of one invocation share.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
pub struct Conditions {
    pub started: String,
    pub machine: String,
    pub scale: f64,
    pub seed: u64,
    pub duration_s: f64,
    pub timeout_s: f64,
}

/// The runs of one row of a table on one server.
#[derive(Serialize, Deserialize, Clone, Default)]
pub struct Series {
    /// Such as `serve on directory`.
    pub setup: String,
    pub row: String,
    pub side: String,
    pub version: String,
    pub conditions: Conditions,
    pub runs: Vec<Run>,
}

impl Series {
    pub fn median(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        median(self.runs.iter().filter_map(figure))
    }

    pub fn value(&self) -> f64 {
        self.median(|run| Some(run.value)).unwrap_or(f64::NAN)
    }

    pub fn detail(&self, name: &str) -> Option<f64> {
        self.median(|run| run.details.get(name).copied())
    }

    pub fn unit(&self) -> Unit {
        self.runs.first().map(|run| run.unit).unwrap_or_default()
    }

    /// Whether the median is only a lower bound.
    pub fn timed_out(&self) -> bool {
        2 * self.runs.iter().filter(|run| run.timed_out).count() >= self.runs.len()
    }

    pub fn failures(&self) -> usize {
        self.runs.iter().map(|run| run.failures).sum()
    }
}

#[derive(Serialize, Deserialize, Default)]
pub struct Results {
    pub series: Vec<Series>,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read the results in {}", path.display()))
    }

    pub fn merge(&mut self, newer: impl IntoIterator<Item = Series>) {
        for new in newer {
            match self
                .series
                .iter_mut()
                .find(|old| (&old.setup, &old.row, &old.side) == (&new.setup, &new.row, &new.side))
            {
                Some(old) => *old = new,
                None => self.series.push(new),
            }
        }
    }

    pub fn merge_into(&self, path: &Path) -> Result<()> {
        let mut all = if path.exists() { Self::read(path)? } else { Self::default() };
        all.merge(self.series.iter().cloned());
        let draft = path.with_extension("draft");
        fs::write(&draft, serde_json::to_string_pretty(&all)? + "\n")
            .and_then(|()| fs::rename(&draft, path))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn describe_machine() -> String {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(": "));
    format!(
        "{} cores of {}, {:.0} GiB, Linux {}",
        std::thread::available_parallelism().map_or(1, usize::from),
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        usage::mib("/proc/meminfo", "MemTotal:").unwrap_or_default() / 1024.0,
        read("/proc/sys/kernel/osrelease").split(['-', '\n']).next().unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_invocation_replaces_only_what_it_measured() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("results.json");
        let series = |setup: &str, side: &str, value| {
            let runs = vec![Run { value, ..Run::default() }];
            Series { setup: setup.into(), row: "link".into(), side: side.into(), runs, ..Series::default() }
        };
        Results { series: vec![series("a", VARVE, 1.0), series("a", PEER, 2.0)] }.merge_into(&path).unwrap();
        Results { series: vec![series("a", VARVE, 3.0), series("b", VARVE, 4.0)] }.merge_into(&path).unwrap();
        let values: Vec<_> = Results::read(&path).unwrap().series.iter().map(Series::value).collect();
        assert_eq!(values, [3.0, 2.0, 4.0]);
    }
}
