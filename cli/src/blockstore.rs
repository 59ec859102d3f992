//! Opening the blockstore that the settings name.

use std::path::Path;

use anyhow::Context;
use varve_blockstore::Blockstore;

use crate::args::{BlockstoreUrl, Operator};

pub fn open(url: &str, allowed_locations: &[String]) -> anyhow::Result<Blockstore> {
    let allowed_locations = allowed_locations.iter().map(|url| url.trim().to_owned()).filter(|url| !url.is_empty());
    let environment =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let options = varve_blockstore::Options {
        allowed_locations: allowed_locations.collect(),
        environment: environment.collect(),
    };
    Blockstore::open(url, &options).context("cannot open the blockstore")
}

/// Where `varve serve` keeps it, unless it is told otherwise.
pub fn inside(data_dir: &Path) -> anyhow::Result<String> {
    let directory = data_dir.canonicalize().with_context(|| format!("cannot find {data_dir:?}"))?.join("blockstore");
    Ok(format!("file://{}", directory.to_str().context("the data directory's path must be UTF-8")?))
}

impl BlockstoreUrl {
    pub fn open(&self, operator: &Operator, allowed_locations: &[String]) -> anyhow::Result<Blockstore> {
        match (&self.blockstore, operator.local_data_dir()) {
            (Some(url), _) => open(url, allowed_locations),
            (None, Some(data_dir)) => open(&inside(data_dir)?, allowed_locations),
            (None, None) => anyhow::bail!("the blockstore is not named: give the gateways' --blockstore"),
        }
    }
}
