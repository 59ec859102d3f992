//! Comparing the logs of two Delta tables. No data file is read.
//!
//! The `log`'s listing tells which commits the two share. Each side's `state` is replayed from its last checkpoint, since
//! only that tells how many rows a removed file had.

mod actions;
pub mod checkpoint_reader;
mod log;
#[cfg(test)]
mod mutations;
mod reading;
mod schema;
mod state;

use futures::{StreamExt, TryStreamExt, stream};
use varve_model::Invalid;

use self::actions::Action;
use self::log::Log;
use self::state::State;
use super::folder::{File, Folder};
use super::{Comparing, columns};
use crate::differ::{LogEntry, TableDiff};
use crate::limits::DIFF_BYTES;
use crate::{Error, Result};

const FILES_AT_A_TIME: usize = 16;

pub async fn diff([left_folder, right_folder]: [Folder<'_>; 2], comparing: &Comparing) -> Result<TableDiff> {
    let version = |text: &str| text.parse().map_err(|_| Invalid::value("after", text, "it must be a version"));
    let after: Option<u64> = Some(comparing.after.as_str()).filter(|text| !text.is_empty()).map(version).transpose()?;
    let (left, right) = futures::try_join!(Log::list(&left_folder), Log::list(&right_folder))?;
    if left.is_none() && right.is_none() {
        let path = left_folder.table_path();
        return Err(Error::NotATable(format!(
            "neither ref has a Delta table at {path:?}: it has no _delta_log with a commit"
        )));
    }
    let left_state = State::of(&left_folder, left.as_ref()).await?;
    if left.as_ref().zip(right.as_ref()).is_some_and(|(left, right)| left.ends_as(right)) {
        return Ok(columns::unchanged());
    }
    let right_state = State::of(&right_folder, right.as_ref()).await?;
    let mut diff = columns::diff(left_state.shape.clone(), right_state.shape.clone());
    match left_state.rows_to(&right_state) {
        Ok(change) => diff.row_count_change = Some(change),
        Err(cause) => diff.notes.push(format!("Rows are not counted: {cause}.")),
    }
    if left_state.has_outside_commits || right_state.has_outside_commits {
        diff.notes.push("A catalog manages the table, and may hold commits that are not in its log yet.".into());
    }
    let Some(right) = right else { return Ok(diff) };
    let (first, cleaned) = right.own_history(left.as_ref(), left_state.id == right_state.id);
    diff.history_truncated = cleaned.is_some();
    diff.notes.extend(cleaned);
    let first = first.max(after.map_or(0, |after| after.saturating_add(1)));
    let commits = Vec::from_iter(right.commits.range(first..).take(comparing.amount + 1));
    let page = Vec::from_iter(
        commits.iter().take(comparing.amount).map(|(version, file)| entry(&right_folder, **version, file)),
    );
    let (mut entries, mut bytes) = (stream::iter(page).buffered(FILES_AT_A_TIME), 0);
    while bytes < DIFF_BYTES
        && let Some(entry) = entries.try_next().await?
    {
        bytes += varve_model::text_bytes(&entry.parameters)
            + varve_model::text_bytes(&entry.metrics)
            + entry.operation.len();
        diff.entries.push(entry);
    }
    diff.more = commits.len() > diff.entries.len();
    Ok(diff)
}

/// A commit need not say what it did.
async fn entry(folder: &Folder<'_>, version: u64, file: &File) -> Result<LogEntry> {
    let mut entry = LogEntry {
        id: version.to_string(),
        version: version as i64,
        time_ms: file.modified_ms as i64,
        ..LogEntry::default()
    };
    let describe = |action| {
        let Action::Info(info) = action else { return true };
        info.describe(&mut entry);
        false
    };
    reading::read(folder, file, describe).await?;
    Ok(entry)
}
