//! Comparing the metadata of two Iceberg tables. No manifest is read.

use std::collections::{HashMap, HashSet};

use varve_model::{Invalid, TableName};

use super::Comparing;
use super::columns::{self, Column, Shape};
use crate::differ::{LogEntry, TableDiff};
use crate::iceberg::{Member, Metadata, Snapshot};
use crate::json::apart;
use crate::{Catalog, Error, Result, Table};

pub async fn diff(catalogs: [Catalog; 2], name: &TableName, comparing: &Comparing) -> Result<TableDiff> {
    let load = async |catalog: &Catalog| match catalog.table(name).await {
        Err(Error::NoTable(_)) => Ok(None),
        found => found.map(|(_, table)| Some(table)),
    };
    let (left, right) = futures::try_join!(load(&catalogs[0]), load(&catalogs[1]))?;
    match (&left, &right) {
        (None, None) => {
            return Err(Error::NotATable(format!("neither ref has an Iceberg table {:?}", name.to_string())));
        }
        (Some(left), Some(right)) if left.metadata == right.metadata => return Ok(columns::unchanged()),
        _ => {}
    }
    let (after, amount) = (comparing.after.clone(), comparing.amount);
    let parse = |side: Option<Table>| side.map(|table| table.parse()).transpose();
    let values = left.iter().chain(&right).map(Table::values).sum();
    apart(values, move || compare(parse(left)?.as_ref(), parse(right)?.as_ref(), &after, amount)).await
}

fn compare(left: Option<&Metadata>, right: Option<&Metadata>, after: &str, amount: usize) -> Result<TableDiff> {
    let related = left.zip(right).filter(|(left, right)| left.table_uuid == right.table_uuid);
    // Since they parted, the two may have given one id to different columns.
    let shared =
        related.iter().flat_map(|(left, right)| left.schemas_beside(right)).filter(|(_, is_shared)| *is_shared);
    let last_shared_id = shared.map(|(schema, _)| schema.last_id()).max().unwrap_or(-1);
    let shape = |side: Option<&Metadata>| side.map(|table| shape(table, last_shared_id)).transpose();
    let mut diff = columns::diff(shape(left)?, shape(right)?);
    count_rows([left, right].map(|side| side?.current_snapshot()), &mut diff);

    let snapshots = right.map_or(&[][..], |table| &table.snapshots);
    let known = related.map(|(left, _)| known_to(left, snapshots)).unwrap_or_default();
    let mut own = Vec::from_iter(snapshots.iter().filter(|it| !known.contains(&it.snapshot_id)));
    own.sort_by_key(|it| it.sequence_number);
    let kept = right.map(Metadata::snapshot_ids).unwrap_or_default();
    if own.iter().filter_map(|it| it.parent_snapshot_id).any(|id| !kept.contains(&id) && !known.contains(&id)) {
        diff.history_truncated = true;
        diff.notes.push("Some of the right's snapshots have expired, so they are not listed.".into());
    }
    let unknown = || Invalid::value("after", after, "it is not the id of a snapshot that this diff lists");
    let first = match after {
        "" => 0,
        _ => own.iter().position(|it| it.snapshot_id.to_string() == after).ok_or_else(unknown)? + 1,
    };
    diff.more = own.len() - first > amount;
    diff.entries = own[first..].iter().take(amount).map(|snapshot| entry(snapshot)).collect();
    Ok(diff)
}

fn shape(table: &Metadata, last_shared_id: i32) -> Result<Shape> {
    fn columns(members: Vec<Member<'_>>, last_shared_id: i32) -> Vec<Column> {
        let column = |Member { id, name, required, r#type }| Column {
            identity: if id <= last_shared_id { id.to_string() } else { format!("named {name}") },
            name: name.to_owned(),
            r#type: r#type.name().replace(' ', ""),
            nullable: !required,
            members: columns(r#type.members(), last_shared_id),
        };
        members.into_iter().map(column).collect()
    }
    let schema = table.schema()?;
    Ok(Shape { columns: columns(schema.members(), last_shared_id), partitioning: table.spec()?.describe(schema) })
}

/// The snapshots that a table has, or once had and has expired.
fn known_to(table: &Metadata, others: &[Snapshot]) -> HashSet<i64> {
    let parents: HashMap<_, _> =
        table.snapshots.iter().chain(others).map(|it| (it.snapshot_id, it.parent_snapshot_id)).collect();
    let mut known = HashSet::new();
    for snapshot in &table.snapshots {
        let mut next = Some(snapshot.snapshot_id);
        while let Some(id) = next.filter(|&id| known.insert(id)) {
            next = parents.get(&id).copied().flatten();
        }
    }
    known
}

fn count_rows([left, right]: [Option<&Snapshot>; 2], diff: &mut TableDiff) {
    if left == right {
        diff.row_count_change = Some(0);
        return;
    }
    let total = |side: Option<&Snapshot>, name: &str| match side {
        None => Some(0),
        Some(snapshot) => snapshot.summary.as_ref()?.get(name)?.parse::<i64>().ok().filter(|&total| total >= 0),
    };
    let has = |name| [left, right].into_iter().any(|side| total(side, name) > Some(0));
    let rows = |side| Some(total(side, "total-records")? - total(side, "total-position-deletes").unwrap_or(0));
    let change = || rows(right)?.checked_sub(rows(left)?);
    diff.row_count_change = change().filter(|_| !has("total-equality-deletes"));
    let note = match diff.row_count_change {
        None if change().is_some() => "Rows are not counted: an equality delete may remove any number of them.",
        None => "Rows are not counted: a snapshot's summary has no total-records.",
        Some(_) if has("total-position-deletes") => {
            "Each position delete counts as one row, even if it is left over from a file that has been rewritten."
        }
        Some(_) => return,
    };
    diff.notes.push(note.into());
}

fn entry(snapshot: &Snapshot) -> LogEntry {
    let mut summary = snapshot.summary.clone().unwrap_or_default();
    let operation = summary.remove("operation").unwrap_or_default();
    let is_metric =
        |name: &str| ["added-", "deleted-", "removed-", "changed-", "total-"].iter().any(|it| name.starts_with(it));
    let (metrics, parameters) = summary.into_iter().partition(|(name, _)| is_metric(name));
    let (id, version) = (snapshot.snapshot_id.to_string(), snapshot.sequence_number.unwrap_or(0));
    LogEntry { id, version, time_ms: snapshot.timestamp_ms, operation, parameters, metrics }
}
