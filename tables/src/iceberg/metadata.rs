//! A table's metadata file.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;
use varve_model::Invalid;

use super::layout::BEFORE_PARTITION_IDS;
use super::snapshots::{MAIN, SnapshotLogEntry, SnapshotRef, Statistics};
use super::{OtherFields, PartitionSpec, Properties, Schema, Snapshot, SortOrder, or_empty};
use crate::error::require;
use crate::limits::METADATA_VALUES;

pub const FORMAT_VERSIONS: std::ops::RangeInclusive<u8> = 1..=3;
pub const DEFAULT_FORMAT_VERSION: u8 = 2;
/// Before format version 3, it stands for no snapshot.
const NO_SNAPSHOT: i64 = -1;
const UNSET: i32 = -1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub format_version: u8,
    pub table_uuid: Option<Uuid>,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    #[serde(default)]
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    #[serde(default)]
    pub default_spec_id: i32,
    pub partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub last_partition_id: i32,
    #[serde(default)]
    pub default_sort_order_id: i32,
    #[serde(default, deserialize_with = "or_empty")]
    pub sort_orders: Vec<SortOrder>,
    #[serde(default, deserialize_with = "or_empty")]
    pub properties: Properties,
    /// It only repeats the head of the main branch, and so is set only in a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "or_empty")]
    pub refs: BTreeMap<String, SnapshotRef>,
    #[serde(default, deserialize_with = "or_empty")]
    pub snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "or_empty")]
    pub statistics: Vec<Statistics>,
    #[serde(default, deserialize_with = "or_empty")]
    pub partition_statistics: Vec<Statistics>,
    #[serde(default, deserialize_with = "or_empty")]
    pub snapshot_log: Vec<SnapshotLogEntry>,
    #[serde(default, deserialize_with = "or_empty")]
    pub metadata_log: Vec<MetadataLogEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub encryption_keys: Vec<EncryptionKey>,
    #[serde(flatten)]
    others: OtherFields,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MetadataLogEntry {
    pub timestamp_ms: i64,
    pub metadata_file: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EncryptionKey {
    pub key_id: String,
    encrypted_key_metadata: String,
    #[serde(flatten)]
    others: OtherFields,
}

/// The first writers gave only the current schema and partition spec.
fn with_lists(json: &[u8]) -> serde_json::Result<Value> {
    let mut table: OtherFields = serde_json::from_slice(json)?;
    if let (None, Some(schema)) = (table.get("schemas"), table.get("schema").cloned()) {
        table.insert("current-schema-id".into(), schema.get("schema-id").cloned().unwrap_or(0.into()));
        table.insert("schemas".into(), json!([schema]));
    }
    if let (None, Some(fields)) = (table.get("partition-specs"), table.get("partition-spec").cloned()) {
        table.insert("partition-specs".into(), json!([{ "fields": fields }]));
    }
    Ok(table.into())
}

impl Metadata {
    /// What the updates that create a table start from.
    pub(super) fn blank(format_version: u8) -> Self {
        Self {
            format_version,
            current_schema_id: UNSET,
            default_spec_id: UNSET,
            default_sort_order_id: UNSET,
            last_partition_id: BEFORE_PARTITION_IDS,
            ..Self::default()
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self, Invalid> {
        crate::json::check(json, METADATA_VALUES)?;
        let table = serde_json::from_slice(json).or_else(|_| with_lists(json).and_then(serde_json::from_value));
        let mut table: Self = table.map_err(|error| Invalid(format!("it is not Iceberg table metadata: {error}")))?;
        table.others.retain(|name, _| name != "schema" && name != "partition-spec");
        for spec in &mut table.partition_specs {
            table.last_partition_id = spec.number_fields(BEFORE_PARTITION_IDS)?.max(table.last_partition_id);
        }
        if table.sort_orders.is_empty() {
            table.sort_orders.push(SortOrder::default());
        }
        if let Some(id) = table.current_snapshot_id.take().filter(|&id| id != NO_SNAPSHOT) {
            let main = table.refs.entry(MAIN.into()).or_insert_with(|| SnapshotRef::branch(id)).snapshot_id;
            require!(main == id, "its current snapshot is not the head of its main branch");
        }
        table.check_links().map(|()| table)
    }

    pub fn into_json(mut self) -> Vec<u8> {
        let none = (self.format_version < 3).then_some(NO_SNAPSHOT);
        self.current_snapshot_id = self.head(MAIN).or(none);
        self.next_row_id = (self.format_version >= 3).then(|| self.next_row_id.unwrap_or(0));
        if self.format_version == 1 {
            let (schema, spec) = (json!(self.schema().ok()), json!(self.spec().ok().map(|spec| &spec.fields)));
            self.others.extend([("schema".into(), schema), ("partition-spec".into(), spec)]);
        }
        serde_json::to_vec(&self).expect("every key is text")
    }

    pub fn schema(&self) -> Result<&Schema, Invalid> {
        let found = self.schemas.iter().find(|schema| schema.schema_id == self.current_schema_id);
        found.ok_or_else(|| {
            Invalid(format!("the table has no schema {}, to be its current one", self.current_schema_id))
        })
    }

    /// Each of its schemas, and whether `other` has the same one under that id.
    pub fn schemas_beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Schema, bool)> {
        let others: HashMap<_, _> = other.schemas.iter().map(|schema| (schema.schema_id, schema)).collect();
        self.schemas.iter().map(move |schema| (schema, others.get(&schema.schema_id) == Some(&schema)))
    }

    /// How many items an update may have to pass.
    pub(super) fn items(&self) -> usize {
        let of_layout = self.schemas.len() + self.partition_specs.len() + self.sort_orders.len();
        let of_snapshots = self.snapshots.len() + self.refs.len() + self.snapshot_log.len();
        of_layout + of_snapshots + self.statistics.len() + self.partition_statistics.len() + self.encryption_keys.len()
    }

    pub fn spec(&self) -> Result<&PartitionSpec, Invalid> {
        let found = self.partition_specs.iter().find(|spec| spec.spec_id == self.default_spec_id);
        found.ok_or_else(|| {
            Invalid(format!("the table has no partition spec {}, to be its default", self.default_spec_id))
        })
    }

    pub(super) fn sort_order(&self) -> Result<&SortOrder, Invalid> {
        let id = self.default_sort_order_id;
        let found = self.sort_orders.iter().find(|order| order.order_id == id);
        found.ok_or_else(|| Invalid(format!("the table has no sort order {id}, to be its default")))
    }

    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        let id = self.head(MAIN)?;
        self.snapshots.iter().rfind(|snapshot| snapshot.snapshot_id == id)
    }

    /// The snapshot of one of the table's own branches or tags.
    pub(super) fn head(&self, name: &str) -> Option<i64> {
        self.refs.get(name).map(|it| it.snapshot_id)
    }

    /// Whatever it names, it has.
    pub(super) fn check_links(&self) -> Result<(), Invalid> {
        let version = self.format_version;
        require!(FORMAT_VERSIONS.contains(&version), "format version {version} is not supported: use 1, 2 or 3");
        require!(version == 1 || self.table_uuid.is_some(), "the table has no UUID");
        self.schema().and(self.spec()).and(self.sort_order())?;
        let ids = self.snapshot_ids();
        for (name, SnapshotRef { snapshot_id, .. }) in &self.refs {
            require!(ids.contains(snapshot_id), "the table has no snapshot {snapshot_id}, for its ref {name:?}");
        }
        Ok(())
    }
}
