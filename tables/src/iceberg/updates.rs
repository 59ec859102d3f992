//! The changes that a writer asks for, and the metadata that they lead to.

use std::collections::HashSet;

use serde::Deserialize;
use uuid::Uuid;
use varve_model::Invalid;

use super::layout::BEFORE_PARTITION_IDS;
use super::metadata::{DEFAULT_FORMAT_VERSION, EncryptionKey, MetadataLogEntry};
use super::snapshots::{MAIN, SnapshotLogEntry, SnapshotRef, Statistics};
use super::{Metadata, PartitionSpec, Properties, Schema, Snapshot, SortOrder};
use crate::Result;
use crate::error::require;
use crate::limits::{UPDATE_STEPS, UPDATES};

/// In place of an id, it means the one that the same change has last added.
pub const LAST_ADDED: i32 = -1;
const LOGGED_FILES: (&str, usize) = ("write.metadata.previous-versions-max", 100);
/// Engines refuse a table whose logs go back in time by more than a minute.
const CLOCK_SKEW_MS: i64 = 60_000;

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AssignUuid {
        uuid: Uuid,
    },
    UpgradeFormatVersion {
        format_version: u8,
    },
    AddSchema {
        schema: Schema,
        last_column_id: Option<i32>,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    RemoveSchemas {
        schema_ids: HashSet<i32>,
    },
    AddSpec {
        spec: PartitionSpec,
    },
    SetDefaultSpec {
        spec_id: i32,
    },
    RemovePartitionSpecs {
        spec_ids: HashSet<i32>,
    },
    AddSortOrder {
        sort_order: SortOrder,
    },
    SetDefaultSortOrder {
        sort_order_id: i32,
    },
    AddSnapshot {
        snapshot: Snapshot,
    },
    RemoveSnapshots {
        snapshot_ids: HashSet<i64>,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        target: SnapshotRef,
    },
    RemoveSnapshotRef {
        ref_name: String,
    },
    SetLocation {
        location: String,
    },
    SetProperties {
        #[serde(alias = "updated")]
        updates: Properties,
    },
    RemoveProperties {
        #[serde(alias = "removed")]
        removals: HashSet<String>,
    },
    SetStatistics {
        statistics: Statistics,
    },
    RemoveStatistics {
        snapshot_id: i64,
    },
    SetPartitionStatistics {
        partition_statistics: Statistics,
    },
    RemovePartitionStatistics {
        snapshot_id: i64,
    },
    AddEncryptionKey {
        encryption_key: EncryptionKey,
    },
    RemoveEncryptionKey {
        key_id: String,
    },
}

struct Draft {
    table: Metadata,
    added_schema: Option<i32>,
    added_spec: Option<i32>,
    added_order: Option<i32>,
}

/// The id of an equal item if the list has one, or else the next that is free, under which the item is then added.
fn add<T>(
    list: &mut Vec<T>,
    mut new: T,
    first: i32,
    id: fn(&mut T) -> &mut i32,
    equal: fn(&T, &T) -> bool,
) -> Result<i32> {
    if let Some(old) = list.iter_mut().find(|old| equal(old, &new)) {
        return Ok(*id(old));
    }
    let last = list.iter_mut().map(|old| *id(old)).fold(first - 1, i32::max);
    require!(last < i32::MAX, "the table has used up its ids");
    *id(&mut new) = last + 1;
    list.push(new);
    Ok(last + 1)
}

fn chosen(what: &str, id: i32, added: Option<i32>) -> Result<i32> {
    require!(id != LAST_ADDED || added.is_some(), "the change has added no {what}, so it cannot choose the last one");
    Ok(added.filter(|_| id == LAST_ADDED).unwrap_or(id))
}

fn replace(list: &mut Vec<Statistics>, snapshot_id: i64, new: Option<Statistics>) {
    list.retain(|old| old.snapshot_id != snapshot_id);
    list.extend(new);
}

impl Draft {
    fn apply(&mut self, update: Update) -> Result<()> {
        let table = &mut self.table;
        match update {
            Update::AssignUuid { uuid } => {
                require!(*table.table_uuid.get_or_insert(uuid) == uuid, "a table's UUID cannot be changed");
            }
            Update::UpgradeFormatVersion { format_version: new } => {
                let old = std::mem::replace(&mut table.format_version, new);
                require!(old <= new, "a table cannot go back from format version {old} to {new}");
            }
            Update::AddSchema { schema, last_column_id } => {
                table.last_column_id = table.last_column_id.max(schema.last_id()).max(last_column_id.unwrap_or(0));
                self.added_schema = Some(add(&mut table.schemas, schema, 0, |it| &mut it.schema_id, Schema::is_like)?);
            }
            Update::SetCurrentSchema { schema_id } => {
                table.current_schema_id = chosen("schema", schema_id, self.added_schema)?;
            }
            Update::RemoveSchemas { schema_ids } => table.schemas.retain(|it| !schema_ids.contains(&it.schema_id)),
            Update::AddSpec { spec } => self.add_spec(spec)?,
            Update::SetDefaultSpec { spec_id } => {
                table.default_spec_id = chosen("partition spec", spec_id, self.added_spec)?;
            }
            Update::RemovePartitionSpecs { spec_ids } => {
                table.partition_specs.retain(|it| !spec_ids.contains(&it.spec_id))
            }
            Update::AddSortOrder { sort_order } => self.add_sort_order(sort_order)?,
            Update::SetDefaultSortOrder { sort_order_id } => {
                table.default_sort_order_id = chosen("sort order", sort_order_id, self.added_order)?;
            }
            Update::AddSnapshot { snapshot } => table.add_snapshot(snapshot)?,
            Update::RemoveSnapshots { snapshot_ids } => table.remove_snapshots(&snapshot_ids),
            Update::SetSnapshotRef { ref_name, target } => {
                target.check(&ref_name)?;
                table.refs.insert(ref_name, target);
            }
            Update::RemoveSnapshotRef { ref_name } => _ = table.refs.remove(&ref_name),
            Update::SetLocation { location } => table.location = location.trim_end_matches('/').to_owned(),
            Update::SetProperties { updates } => table.properties.extend(updates),
            Update::RemoveProperties { removals } => removals.iter().for_each(|name| _ = table.properties.remove(name)),
            Update::SetStatistics { statistics: new } => replace(&mut table.statistics, new.snapshot_id, Some(new)),
            Update::RemoveStatistics { snapshot_id } => replace(&mut table.statistics, snapshot_id, None),
            Update::SetPartitionStatistics { partition_statistics: new } => {
                replace(&mut table.partition_statistics, new.snapshot_id, Some(new));
            }
            Update::RemovePartitionStatistics { snapshot_id } => {
                replace(&mut table.partition_statistics, snapshot_id, None)
            }
            Update::AddEncryptionKey { encryption_key: new } => {
                if table.encryption_keys.iter().all(|old| old.key_id != new.key_id) {
                    table.encryption_keys.push(new);
                }
            }
            Update::RemoveEncryptionKey { key_id } => table.encryption_keys.retain(|it| it.key_id != key_id),
        }
        Ok(())
    }

    fn add_spec(&mut self, mut spec: PartitionSpec) -> Result<()> {
        let table = &mut self.table;
        if table.format_version == 1 {
            for (field, id) in spec.fields.iter_mut().zip(BEFORE_PARTITION_IDS + 1..) {
                let is_in_order = *field.field_id.get_or_insert(id) == id;
                require!(is_in_order, "in format version 1, the ids of partition fields must count up from 1000");
            }
        }
        table.last_partition_id = spec.number_fields(table.last_partition_id)?;
        let specs = &mut table.partition_specs;
        self.added_spec = Some(add(specs, spec, 0, |it| &mut it.spec_id, |a, b| a.fields == b.fields)?);
        Ok(())
    }

    /// The id 0 always means unsorted.
    fn add_sort_order(&mut self, order: SortOrder) -> Result<()> {
        let orders = &mut self.table.sort_orders;
        if order.fields.is_empty() && orders.iter().all(|old| old.order_id != 0) {
            orders.insert(0, SortOrder::default());
        }
        self.added_order = Some(add(orders, order, 1, |it| &mut it.order_id, |a, b| a.fields == b.fields)?);
        Ok(())
    }
}

/// Judges only what has changed, so that a table which came from elsewhere with some fault can still be written.
fn check(table: &Metadata, before: &Metadata) -> std::result::Result<(), Invalid> {
    table.check_links()?;
    require!(!table.location.is_empty(), "the table has no location");
    let mut added = table.schemas_beside(before).filter(|(_, is_old)| !is_old);
    added.try_for_each(|(schema, _)| schema.check(table.format_version))?;
    let layout = |it: &Metadata| (it.current_schema_id, it.default_spec_id, it.default_sort_order_id);
    if layout(table) != layout(before) {
        table.spec()?.check(table.schema()?)?;
        table.sort_order()?.check(table.schema()?)?;
    }
    Ok(())
}

/// The log has only what a reader could have seen, and so nothing that was current only within one change.
fn log_current_snapshot(table: &mut Metadata, before: &Metadata, now_ms: i64) {
    let Some(snapshot) = table.current_snapshot().filter(|it| Some(it.snapshot_id) != before.head(MAIN)) else {
        return;
    };
    let snapshot_id = snapshot.snapshot_id;
    let is_new = before.snapshots.iter().all(|old| old.snapshot_id != snapshot_id);
    // Users travel to a snapshot by its own time, but a writer's clock must not put the log out of order.
    let own_ms = if is_new { snapshot.timestamp_ms.min(now_ms.saturating_add(CLOCK_SKEW_MS / 2)) } else { now_ms };
    let timestamp_ms = own_ms.max(table.snapshot_log.last().map_or(0, |last| last.timestamp_ms));
    table.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
    table.last_updated_ms = table.last_updated_ms.max(timestamp_ms);
}

/// `base` is the table and its file, unless the updates create it. The result is `None` if they change nothing.
pub fn apply(base: Option<(&Metadata, &str)>, mut updates: Vec<Update>, now_ms: i64) -> Result<Option<Metadata>> {
    let first_version = updates.iter().find_map(|update| match update {
        Update::UpgradeFormatVersion { format_version } => Some(*format_version),
        _ => None,
    });
    let blank = Metadata::blank(first_version.unwrap_or(DEFAULT_FORMAT_VERSION));
    let before = base.map_or(&blank, |(table, _)| table);
    // Some engines expire each snapshot with an update of its own.
    updates.dedup_by(|next, last| {
        let (Update::RemoveSnapshots { snapshot_ids: next }, Update::RemoveSnapshots { snapshot_ids: last }) =
            (next, last)
        else {
            return false;
        };
        last.extend(next.drain());
        true
    });
    let most = UPDATES.min(UPDATE_STEPS / before.items().max(1));
    require!(updates.len() <= most, "one change to this table may have {most} updates");
    let mut draft = Draft { table: before.clone(), added_schema: None, added_spec: None, added_order: None };
    updates.into_iter().try_for_each(|update| draft.apply(update))?;
    let mut table = draft.table;
    if base.is_some() && table == *before {
        return Ok(None);
    }
    table.table_uuid.get_or_insert_with(super::creation::new_uuid);
    check(&table, before)?;
    table.last_updated_ms = now_ms.max(before.last_updated_ms);
    log_current_snapshot(&mut table, before, now_ms);
    if let Some((_, file)) = base {
        table
            .metadata_log
            .push(MetadataLogEntry { timestamp_ms: before.last_updated_ms, metadata_file: file.to_owned() });
        let kept = table.properties.get(LOGGED_FILES.0).and_then(|most| most.parse().ok()).unwrap_or(LOGGED_FILES.1);
        table.metadata_log.drain(..table.metadata_log.len().saturating_sub(kept.max(1)));
    }
    Ok(Some(table))
}
