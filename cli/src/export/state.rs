//! The file in which an export says what it holds. Spark and Hive pass over a name that starts with an underscore.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::destination::Destination;

pub const FILE: &str = "_varve_export.json";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    format: u32,
    repository: String,
    pub prefix: String,
    /// The last that was exported to its end.
    pub commit: Option<String>,
    /// While this is there, the files are a mixture of two commits'.
    pub unfinished: Option<Unfinished>,
    /// Commits whose export was given up. A path may still be as one of them has it.
    pub abandoned: Vec<String>,
    /// Each path that could not be exported, and why. Every run tries them again.
    pub left_out: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unfinished {
    pub commit: String,
    /// Every path up to this one is as that commit has it.
    pub after: String,
}

impl State {
    pub async fn load(destination: &Destination, repository: &str, prefix: &str) -> anyhow::Result<Self> {
        let file = match destination.files.read(FILE).await {
            Err(varve_blockstore::Error::NotFound(_)) => {
                ensure!(destination.is_empty().await?, "it has files, and no {FILE}: choose an empty place");
                let (repository, prefix) = (repository.to_owned(), prefix.to_owned());
                return Ok(Self { format: FORMAT, repository, prefix, ..Self::default() });
            }
            other => other?,
        };
        let state: Self = serde_json::from_slice(&file).with_context(|| format!("its {FILE} cannot be read"))?;
        ensure!(state.format == FORMAT, "its {FILE} has the format {}: upgrade Varve", state.format);
        let is_same = (state.repository.as_str(), state.prefix.as_str()) == (repository, prefix);
        ensure!(is_same, "it is an export of {:?}", format!("{}/{}", state.repository, state.prefix));
        Ok(state)
    }

    pub async fn save(&self, destination: &Destination) -> anyhow::Result<()> {
        let file = serde_json::to_string_pretty(self)? + "\n";
        destination.files.write(FILE, file.into()).await.with_context(|| format!("cannot write {FILE}"))
    }
}
