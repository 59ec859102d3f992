//! What has happened to a table between two refs.

use varve_model::{TableName, format_count};

use super::Session;
use super::changes::Comparison;
use crate::output::{BOLD, DIM, GREEN, RED, YELLOW, number, paint, plain, table};
use crate::remote::{PAGE_ITEMS, Record};

const ENTRIES_IN_A_SUMMARY: u32 = 10;

/// With the entries of all its pages, up to a limit.
async fn fetch(comparison: &Comparison, kind: &str, name: &str, limit: Option<u32>) -> anyhow::Result<Record> {
    let Comparison { before, after, .. } = comparison;
    let (route, limit) =
        (["otf", "refs", &before.reference, "diff", after], limit.map_or(usize::MAX, |it| it as usize));
    let (mut entries, mut offset) = (Vec::new(), String::new());
    loop {
        let amount = (limit - entries.len()).min(PAGE_ITEMS).to_string();
        let query = [("type", kind), ("table_path", name), ("after", &offset), ("amount", &amount)];
        let mut diff: Record = before.repository.get(&route, &query).await?;
        let pagination = Record(diff.0["pagination"].clone());
        entries.extend(diff.records("results"));
        if !pagination.is("has_more") || entries.len() >= limit || pagination.text("next_offset") == offset {
            diff.0.as_object_mut().and_then(|fields| fields.remove("pagination"));
            diff.set("has_more", pagination.is("has_more"));
            diff.set("results", entries);
            return Ok(diff);
        }
        offset = pagination.text("next_offset").to_owned();
    }
}

fn title(kind: &str, name: &str) -> String {
    let name = match TableName::at(name) {
        Some(table) => table.to_string(),
        None => Some(name.trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or("/").to_owned(),
    };
    format!("Table {} ({})", paint(BOLD, name), plain(kind))
}

fn text(kind: &str, name: &str, diff: &Record) -> String {
    let rows = match diff.0["row_count_change"].as_i64() {
        Some(0) | None => String::new(),
        Some(rows @ 1..) => format!(", {}", paint(GREEN, format!("+{}", format_count(rows.unsigned_abs(), "row")))),
        Some(rows) => format!(", {}", paint(RED, format!("-{}", format_count(rows.unsigned_abs(), "row")))),
    };
    let mut lines = vec![format!("{}: {}{rows}", title(kind, name), plain(diff.text("diff_type")))];
    for it in diff.records("schema_changes") {
        let (column, before, after) = (it.text("column"), it.text("before"), it.text("after"));
        let said = match it.text("change") {
            "added" => paint(GREEN, format!("+ column {column}: {after}")),
            "removed" => paint(RED, format!("- column {column}: {before}")),
            _ => paint(YELLOW, format!("~ column {column}: {before} → {after}")),
        };
        lines.push(format!("  {said}"));
    }
    if let Some(change) = diff.0.get("partition_change").cloned().map(Record) {
        let [before, after] = ["before", "after"].map(|side| change.texts(side).join(", "));
        lines.push(format!("  {}", paint(YELLOW, format!("~ partitions: ({before}) → ({after})"))));
    }
    let entry = |it: &Record| {
        let parameters = paint(DIM, it.pairs("parameters").join(" "));
        [number(&it.0["version"]), plain(it.time("timestamp")), plain(it.text("operation")), parameters]
    };
    let entries = diff.records("results");
    if !entries.is_empty() {
        let log = table(["VERSION", "TIME", "OPERATION", "PARAMETERS"], entries.iter().map(entry));
        lines.extend(log.lines().map(|line| format!("  {line}")));
    }
    let more = diff.is("has_more").then_some("There are more entries, which --table can show");
    let cleaned = diff.is("history_truncated").then_some("Some entries have been cleaned from its log");
    lines.extend(
        more.into_iter().chain(cleaned).chain(diff.texts("notes")).map(|note| format!("  {}", paint(DIM, note))),
    );
    lines.join("\n")
}

/// A table that cannot be read must not hide the other changes.
pub async fn summary(comparison: &Comparison, kind: &str, name: &str) -> String {
    match fetch(comparison, kind, name, Some(ENTRIES_IN_A_SUMMARY)).await {
        Ok(diff) => text(kind, name, &diff) + "\n",
        Err(error) => format!("{}: {}\n", title(kind, name), plain(format_args!("{error:#}"))),
    }
}

/// Returns whether it has changed.
pub async fn print(
    session: &Session,
    comparison: &Comparison,
    kind: &str,
    name: &str,
    limit: Option<u32>,
) -> anyhow::Result<bool> {
    let diff = fetch(comparison, kind, name, limit).await?;
    session.output.show(&diff, |diff| text(kind, name, diff))?;
    Ok(diff.text("diff_type") != "unchanged")
}
