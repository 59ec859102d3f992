//! The lines of a commit and the rows of a checkpoint, as far as a diff needs them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::differ::LogEntry;
use crate::iceberg::or_empty;

/// No file that a writer makes has a longer name.
const NAME_CHARACTERS: usize = 255;

/// A hash of a data file's path and its deletion vector, which together are what a log adds and removes.
pub type FileKey = [u64; 2];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// With its rows that are not deleted, if its statistics tell.
    Add(FileKey, Option<i64>),
    Remove(FileKey),
    Metadata(Box<Metadata>),
    Protocol(Box<Protocol>),
    Info(Box<Info>),
    /// The name of another file of the same checkpoint.
    Sidecar(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    pub schema_string: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub partition_columns: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u32,
    #[serde(default, deserialize_with = "or_empty")]
    pub reader_features: Vec<String>,
}

/// A writer may put anything here.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Info(Value);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    add: Option<DataFile>,
    remove: Option<DataFile>,
    meta_data: Option<Box<Metadata>>,
    protocol: Option<Box<Protocol>>,
    commit_info: Option<Box<Info>>,
    sidecar: Option<DataFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataFile {
    path: String,
    stats: Option<String>,
    #[serde(rename = "stats_parsed")]
    stats_parsed: Option<Statistics>,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statistics {
    num_records: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
    offset: Option<i64>,
    cardinality: i64,
}

impl DataFile {
    /// Writers differ in which characters of a path they escape.
    fn decoded_path(&self) -> String {
        percent_encoding::percent_decode_str(&self.path).decode_utf8_lossy().into()
    }

    /// Its path may be a URL, with whichever branch it was written on.
    fn name(&self) -> String {
        self.decoded_path().rsplit('/').next().unwrap_or_default().chars().take(NAME_CHARACTERS).collect()
    }

    fn key(&self) -> FileKey {
        let vector = self.deletion_vector.as_ref().map(|it| (&it.storage_type, &it.path_or_inline_dv, it.offset));
        let hash = blake3::hash(format!("{}\0{vector:?}", self.decoded_path()).as_bytes());
        let (words, _) = hash.as_bytes().as_chunks();
        [u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])]
    }

    fn rows(&self) -> Option<i64> {
        let of_text = || serde_json::from_str::<Statistics>(self.stats.as_ref()?).ok()?.num_records;
        let stored = self.stats_parsed.as_ref().and_then(|parsed| parsed.num_records).or_else(of_text)?;
        stored.checked_sub(self.deletion_vector.as_ref().map_or(0, |it| it.cardinality)).filter(|&rows| rows >= 0)
    }
}

impl Line {
    pub fn into_actions(self) -> impl Iterator<Item = Action> {
        let actions = [
            self.remove.map(|file| Action::Remove(file.key())),
            self.add.map(|file| Action::Add(file.key(), file.rows())),
            self.meta_data.map(Action::Metadata),
            self.protocol.map(Action::Protocol),
            self.commit_info.map(Action::Info),
            self.sidecar.map(|file| Action::Sidecar(file.name())),
        ];
        actions.into_iter().flatten()
    }
}

fn texts(object: &Value) -> BTreeMap<String, String> {
    let given = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))).collect()
}

impl Info {
    pub fn describe(&self, entry: &mut LogEntry) {
        let Self(info) = self;
        entry.time_ms = info["inCommitTimestamp"].as_i64().or(info["timestamp"].as_i64()).unwrap_or(entry.time_ms);
        entry.operation = info["operation"].as_str().unwrap_or_default().to_owned();
        (entry.parameters, entry.metrics) = (texts(&info["operationParameters"]), texts(&info["operationMetrics"]));
    }
}
