//! A new table, as the updates that create it.

use serde::Deserialize;
use uuid::Uuid;
use varve_model::Invalid;

use super::metadata::{DEFAULT_FORMAT_VERSION, FORMAT_VERSIONS};
use super::updates::LAST_ADDED;
use super::{PartitionSpec, Properties, Schema, SortOrder, Update, or_empty};

const FORMAT_VERSION: &str = "format-version";

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct NewTable {
    location: Option<String>,
    schema: Schema,
    #[serde(default, deserialize_with = "or_empty")]
    partition_spec: PartitionSpec,
    #[serde(default, deserialize_with = "or_empty")]
    write_order: SortOrder,
    #[serde(default, deserialize_with = "or_empty")]
    properties: Properties,
}

pub fn new_uuid() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

impl NewTable {
    /// The ids that the client chose only tie the schema, the partition spec and the sort order together. `home` gives
    /// the location, if the client gave none.
    pub fn into_updates(self, home: impl FnOnce(Uuid) -> String) -> Result<Vec<Update>, Invalid> {
        let Self { location, mut schema, mut partition_spec, mut write_order, mut properties } = self;
        let version = |text: String| {
            let known = text.parse().ok().filter(|version| FORMAT_VERSIONS.contains(version));
            known.ok_or_else(|| Invalid::value(FORMAT_VERSION, &text, "it must be 1, 2 or 3"))
        };
        let format_version = properties.remove(FORMAT_VERSION).map_or(Ok(DEFAULT_FORMAT_VERSION), version)?;
        schema.check(format_version)?;
        let (new_ids, uuid) = (schema.renumber(), new_uuid());
        partition_spec.renumber(&new_ids)?;
        write_order.renumber(&new_ids)?;
        Ok(vec![
            Update::AssignUuid { uuid },
            Update::UpgradeFormatVersion { format_version },
            Update::AddSchema { schema, last_column_id: None },
            Update::SetCurrentSchema { schema_id: LAST_ADDED },
            Update::AddSpec { spec: partition_spec },
            Update::SetDefaultSpec { spec_id: LAST_ADDED },
            Update::AddSortOrder { sort_order: write_order },
            Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED },
            Update::SetLocation { location: location.filter(|given| !given.is_empty()).unwrap_or_else(|| home(uuid)) },
            Update::SetProperties { updates: properties },
        ])
    }
}
