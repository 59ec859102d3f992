//! A table's snapshots, and its own branches and tags, which are not the repository's.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use varve_model::Invalid;

use super::{Metadata, OtherFields, Properties};
use crate::error::require;
use crate::{Error, Result};

pub const MAIN: &str = "main";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_number: Option<i64>,
    pub timestamp_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Properties>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    added_rows: Option<i64>,
    #[serde(flatten)]
    others: OtherFields,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotRef {
    pub snapshot_id: i64,
    r#type: RefType,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_ref_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_snapshots_to_keep: Option<i32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RefType {
    #[default]
    Branch,
    Tag,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotLogEntry {
    pub timestamp_ms: i64,
    pub snapshot_id: i64,
}

/// Of a table or of its partitions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Statistics {
    pub snapshot_id: i64,
    pub statistics_path: String,
    file_size_in_bytes: i64,
    #[serde(flatten)]
    others: OtherFields,
}

impl SnapshotRef {
    pub fn branch(snapshot_id: i64) -> Self {
        Self { snapshot_id, ..Self::default() }
    }

    pub fn check(&self, name: &str) -> std::result::Result<(), Invalid> {
        let of_branch = [self.max_snapshot_age_ms, self.min_snapshots_to_keep.map(Into::into)];
        let is_branch = self.r#type == RefType::Branch;
        require!(is_branch || name != MAIN, "a table's ref {MAIN:?} must be a branch");
        require!(is_branch || of_branch == [None, None], "the tag {name:?} cannot keep snapshots as a branch does");
        let are_positive = of_branch.into_iter().chain([self.max_ref_age_ms]).flatten().all(|number| number > 0);
        require!(are_positive, "the ages and counts of the ref {name:?} must be above 0");
        Ok(())
    }
}

impl Metadata {
    pub fn snapshot_ids(&self) -> HashSet<i64> {
        self.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect()
    }

    pub(super) fn add_snapshot(&mut self, mut snapshot: Snapshot) -> Result<()> {
        let (id, last) = (snapshot.snapshot_id, self.last_sequence_number);
        require!(self.snapshots.iter().all(|it| it.snapshot_id != id), "the table already has a snapshot {id}");
        require!(id >= 0 && snapshot.timestamp_ms >= 0, "a snapshot's id and time cannot be negative");
        require!(snapshot.manifest_list.is_some(), "the snapshot {id} has no manifest list");
        let names_operation = snapshot.summary.as_ref().is_none_or(|summary| summary.contains_key("operation"));
        require!(names_operation, "the summary of the snapshot {id} names no operation");
        let number = snapshot.sequence_number.unwrap_or(0);
        if self.format_version == 1 {
            snapshot.sequence_number = None;
        } else if number > last || (snapshot.parent_snapshot_id.is_none() && number >= 0) {
            self.last_sequence_number = last.max(number);
        } else {
            return Err(Error::Outdated(format!("the snapshot's sequence number {number} is not above {last}")));
        }
        if self.format_version >= 3 {
            let missing =
                || Invalid(format!("in format version 3, the snapshot {id} needs first-row-id and added-rows"));
            let (first, added) = snapshot.first_row_id.zip(snapshot.added_rows).ok_or_else(missing)?;
            let next = self.next_row_id.unwrap_or(0);
            if first < next {
                return Err(Error::Outdated(format!(
                    "the snapshot's first row id {first} is below the next one, {next}"
                )));
            }
            self.next_row_id = first.checked_add(added).filter(|_| added >= 0);
            require!(self.next_row_id.is_some(), "the snapshot {id} cannot have added {added} rows");
        }
        self.snapshots.push(snapshot);
        Ok(())
    }

    pub(super) fn remove_snapshots(&mut self, ids: &HashSet<i64>) {
        self.snapshots.retain(|it| !ids.contains(&it.snapshot_id));
        self.refs.retain(|_, it| !ids.contains(&it.snapshot_id));
        self.statistics.retain(|it| !ids.contains(&it.snapshot_id));
        self.partition_statistics.retain(|it| !ids.contains(&it.snapshot_id));
        // Across a gap, the log would give the wrong snapshot for a time.
        if let Some(gap) = self.snapshot_log.iter().rposition(|it| ids.contains(&it.snapshot_id)) {
            self.snapshot_log.drain(..=gap);
        }
    }
}
