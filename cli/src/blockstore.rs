//! Opening the blockstore that the settings name.

use std::path::Path;

use anyhow::Context;
use varve_blockstore::{Blockstore, Options};

use crate::args::{ApiSettings, BlockstoreUrl, Operator};

/// Adds the environment to the options.
pub fn open(url: &str, options: Options) -> anyhow::Result<Blockstore> {
    let allowed_locations =
        options.allowed_locations.iter().map(|url| url.trim().to_owned()).filter(|url| !url.is_empty());
    let environment =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let options =
        Options { allowed_locations: allowed_locations.collect(), environment: environment.collect(), ..options };
    Blockstore::open(url, &options).context("cannot open the blockstore")
}

impl ApiSettings {
    pub fn open_blockstore(&self, url: &str) -> anyhow::Result<Blockstore> {
        let options = Options {
            allowed_locations: self.locations.allowed_locations.clone(),
            encryption: self.encryption.s3_encryption.clone(),
            presign_endpoint: self.presign_endpoint.clone(),
            ..Options::default()
        };
        open(url, options)
    }
}

/// Where `varve serve` keeps it, unless it is told otherwise.
pub fn inside(data_dir: &Path) -> anyhow::Result<String> {
    let directory = data_dir.canonicalize().with_context(|| format!("cannot find {data_dir:?}"))?.join("blockstore");
    Ok(format!("file://{}", directory.to_str().context("the data directory's path must be UTF-8")?))
}

/// A client may import any file in those places, and so could read the secret and the state.
pub fn refuse_around(blockstore: &Blockstore, data_dir: &Path) -> anyhow::Result<()> {
    let data_dir = data_dir.canonicalize().with_context(|| format!("cannot find {data_dir:?}"))?;
    match blockstore.directories().find(|place| place.canonicalize().is_ok_and(|place| data_dir.starts_with(place))) {
        Some(place) => {
            anyhow::bail!("the blockstore and --allowed-locations may not hold the data directory, as {place:?} does")
        }
        None => Ok(()),
    }
}

impl BlockstoreUrl {
    pub fn open(&self, operator: &Operator, options: Options) -> anyhow::Result<Blockstore> {
        match (&self.blockstore, operator.local_data_dir()) {
            (Some(url), _) => open(url, options),
            (None, Some(data_dir)) => open(&inside(data_dir)?, options),
            (None, None) => anyhow::bail!("the blockstore is not named: give the gateways' --blockstore"),
        }
    }
}
