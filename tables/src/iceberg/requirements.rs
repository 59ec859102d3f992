//! What a writer has counted on.

use std::fmt::Display;

use serde::Deserialize;
use uuid::Uuid;

use super::Metadata;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Requirement {
    AssertCreate,
    AssertTableUuid {
        uuid: Uuid,
    },
    /// With no snapshot, that there is no such ref.
    AssertRefSnapshotId {
        r#ref: String,
        snapshot_id: Option<i64>,
    },
    AssertLastAssignedFieldId {
        last_assigned_field_id: i32,
    },
    AssertCurrentSchemaId {
        current_schema_id: i32,
    },
    AssertLastAssignedPartitionId {
        last_assigned_partition_id: i32,
    },
    AssertDefaultSpecId {
        default_spec_id: i32,
    },
    AssertDefaultSortOrderId {
        default_sort_order_id: i32,
    },
}

/// Engines' own tests, and some of their users, look for the first words.
fn same<T: PartialEq + Display>(what: &str, expected: Option<T>, found: Option<T>) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let [expected, found] = [expected, found].map(|it| it.map_or("none".to_owned(), |it| it.to_string()));
    Err(Error::Outdated(format!("Requirement failed: {what}: expected {expected}, found {found}")))
}

impl Requirement {
    /// For a table that exists.
    pub fn check(&self, table: &Metadata) -> Result<()> {
        let id = |what, expected: &i32, found| same(&format!("{what} changed"), Some(*expected), Some(found));
        match self {
            Self::AssertCreate => Err(Error::Outdated("Requirement failed: table already exists".into())),
            Self::AssertTableUuid { uuid } => same("UUID does not match", Some(*uuid), table.table_uuid),
            Self::AssertRefSnapshotId { r#ref: name, snapshot_id } => {
                same(&format!("the snapshot of {name:?} has changed"), *snapshot_id, table.head(name))
            }
            Self::AssertLastAssignedFieldId { last_assigned_field_id: expected } => {
                id("last assigned field id", expected, table.last_column_id)
            }
            Self::AssertCurrentSchemaId { current_schema_id } => {
                id("current schema", current_schema_id, table.current_schema_id)
            }
            Self::AssertLastAssignedPartitionId { last_assigned_partition_id: expected } => {
                id("last assigned partition id", expected, table.last_partition_id)
            }
            Self::AssertDefaultSpecId { default_spec_id } => {
                id("default partition spec", default_spec_id, table.default_spec_id)
            }
            Self::AssertDefaultSortOrderId { default_sort_order_id } => {
                id("default sort order", default_sort_order_id, table.default_sort_order_id)
            }
        }
    }
}
