//! Iceberg's table metadata, in format versions 1 to 3, and the rules by which it changes. Nothing here does I/O.
//!
//! Each type names only the fields that some rule reads, and keeps the others as they came.

mod creation;
mod layout;
mod metadata;
mod requirements;
mod schema;
mod snapshots;
#[cfg(test)]
mod tests;
mod updates;

pub use creation::NewTable;
pub use layout::{PartitionSpec, SortOrder};
pub use metadata::Metadata;
pub use requirements::Requirement;
pub use schema::{Member, Schema, Type};
pub use snapshots::Snapshot;
pub use updates::{Update, apply};

pub type Properties = std::collections::BTreeMap<String, String>;
type OtherFields = serde_json::Map<String, serde_json::Value>;

/// Some clients send `null` for a list or a map that is empty.
pub fn or_empty<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(field).map(Option::unwrap_or_default)
}
