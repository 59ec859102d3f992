use axum::Json;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_model::DELTA_LOG;
use varve_tables::differ::{self, schema_change, table_diff};
use varve_tables::{Comparing, Subject};

use super::call::Asking;
use super::views::{List, TextMap};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(diff))
}

#[derive(Serialize, ToSchema)]
struct TableDiff {
    diff_type: TableDiffType,
    /// The entries that the right has and the left lacks, oldest first.
    #[serde(flatten)]
    #[schema(inline)]
    entries: List<TableLogEntry>,
    /// The right's rows less the left's. Absent if statistics do not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    row_count_change: Option<i64>,
    schema_changes: Vec<SchemaChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_change: Option<PartitionChange>,
    /// Entries may be missing, because old ones have been cleaned away.
    history_truncated: bool,
    /// What could not be told, and why.
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TableDiffType {
    Created,
    Dropped,
    Changed,
    Unchanged,
}

#[derive(Serialize, ToSchema)]
struct TableLogEntry {
    /// For Delta, the version. For Iceberg, the snapshot's id.
    id: String,
    /// For Iceberg, the sequence number.
    version: i64,
    timestamp: i64,
    operation: String,
    parameters: TextMap,
    /// Whole numbers, and otherwise texts.
    #[schema(value_type = Object)]
    metrics: serde_json::Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
struct SchemaChange {
    change: SchemaChangeType,
    column: String,
    /// Names if it was renamed, `nullable` or `required` for its nullability, and otherwise types.
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SchemaChangeType {
    Added,
    Removed,
    Renamed,
    Retyped,
    Nullability,
}

#[derive(Serialize, ToSchema)]
struct PartitionChange {
    before: Vec<String>,
    after: Vec<String>,
}

fn entry(differ::LogEntry { id, version, time_ms, operation, parameters, metrics }: differ::LogEntry) -> TableLogEntry {
    let metric = |(name, text): (String, String)| (name, text.parse::<i64>().map_or_else(|_| text.into(), Value::from));
    let (parameters, metrics) = (TextMap(parameters), metrics.into_iter().map(metric).collect());
    TableLogEntry { id, version, timestamp: time_ms / 1000, operation, parameters, metrics }
}

fn schema_change(found: differ::SchemaChange) -> SchemaChange {
    let change = match found.kind() {
        schema_change::Kind::Added => SchemaChangeType::Added,
        schema_change::Kind::Removed => SchemaChangeType::Removed,
        schema_change::Kind::Renamed => SchemaChangeType::Renamed,
        schema_change::Kind::Nullability => SchemaChangeType::Nullability,
        schema_change::Kind::Retyped | schema_change::Kind::Unspecified => SchemaChangeType::Retyped,
    };
    let [before, after] = [found.before, found.after].map(|text| Some(text).filter(|text| !text.is_empty()));
    SchemaChange { change, column: found.column, before, after }
}

fn view(diff: differ::TableDiff) -> TableDiff {
    let diff_type = match diff.r#type() {
        table_diff::Type::Created => TableDiffType::Created,
        table_diff::Type::Dropped => TableDiffType::Dropped,
        table_diff::Type::Unchanged => TableDiffType::Unchanged,
        table_diff::Type::Changed | table_diff::Type::Unspecified => TableDiffType::Changed,
    };
    let next_offset = diff.entries.last().filter(|_| diff.more).map(|last| last.id.clone());
    TableDiff {
        diff_type,
        entries: List::new(diff.entries.into_iter().map(entry).collect(), next_offset),
        row_count_change: diff.row_count_change,
        schema_changes: diff.schema_changes.into_iter().map(schema_change).collect(),
        partition_change: diff.partition_change.map(|it| PartitionChange { before: it.before, after: it.after }),
        history_truncated: diff.history_truncated,
        notes: diff.notes,
    }
}

/// Tell what has happened to a table between two refs
#[utoipa::path(get, path = "/repositories/{repository}/otf/refs/{ref}/diff/{right}",
    operation_id = "otfDiff", tag = "tables",
    params(("table_path", Query), ("type", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = TableDiff)))]
async fn diff(asking: Asking) -> Result<Json<TableDiff>> {
    let subject = asking.differs().subject(asking.text("type"), asking.required_text("table_path")?)?;
    let comparing = Comparing {
        repository: asking.repository()?,
        left: asking.reference()?,
        right: asking.segment("right")?,
        after: asking.text("after").unwrap_or_default().to_owned(),
        amount: asking.amount()?,
    };
    let Comparing { repository, left, right, .. } = &comparing;
    let read = match &subject {
        Subject::Delta { folder } => {
            Action::ReadObject.on_object(repository, &[folder, DELTA_LOG].concat()).as_prefix(true)
        }
        Subject::Plugged { folder, .. } => Action::ReadObject.on_object(repository, folder).as_prefix(true),
        Subject::Iceberg(name) => Action::ReadObject.on_object(repository, name.path().as_str()),
    };
    let needs = vec![Action::ListObjects.on_repository(repository).at(left), read.clone().at(left), read.at(right)];
    let call = asking.allow(needs).await?;
    Ok(Json(view(call.differs().diff(&call.engine, &subject, &comparing).await?)))
}
