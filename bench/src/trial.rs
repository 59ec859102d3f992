//! One run of one workload on one server: all that the workload is given, and all that it returns.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::lake::{Lake, mix, pick};
use crate::measure::usage::{self, Watched};
use crate::options::Options;
use crate::results::Run;
use crate::rig::Blockstore;
use crate::server::Server;
use crate::sizes::Sizes;

/// A run for each row that the workload fills.
pub type Rows = Vec<(String, Run)>;

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub server: &'a Server,
    pub options: &'a Options,
    pub lake: &'a Lake,
    pub sizes: &'a Sizes,
    pub blockstore: &'a Blockstore,
    pub work_dir: &'a Path,
    /// The processes of the servers that this one is compared with.
    pub bystanders: &'a [Watched],
    /// Of a timed loop.
    pub duration: Duration,
    pub settle_timeout: Duration,
    /// Decides the fixtures.
    pub seed: u64,
    /// Decides what this run reads and writes. Every server gets the same, and no two runs do, so that none finds its
    /// answers cached or its trees already stored.
    pub draw: u64,
}

impl Trial<'_> {
    /// The `number`th of this run's choices from `0..count`.
    pub fn pick(&self, number: usize, count: usize) -> usize {
        pick(self.draw, number, count)
    }

    /// The `number`th of this run's versions of an object.
    pub fn version(&self, number: usize) -> u64 {
        mix(!self.draw, number as u64)
    }

    pub async fn settle(&self) -> Result<()> {
        usage::settle(&[&self.server.processes, self.bystanders].concat(), self.work_dir, self.settle_timeout).await
    }
}
