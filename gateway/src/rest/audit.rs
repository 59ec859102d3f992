//! Reading the audit log, as pages of JSON or as one CSV file.

use std::collections::BTreeMap;
use std::io;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::Serialize;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::routes;
use varve_engine::{AUDIT_TEXTS, AuditFilter, AuditPage};
use varve_model::{Invalid, format_time, parse_time};

use super::call::Call;
use super::views::List;
use super::{Result, Routes};
use crate::headers::text;

/// Each is a parameter, and the text of a record that must equal it.
const FILTERS: [&str; 7] = ["user", "repository", "action", "resource", "outcome", "request_id", "access_key_id"];
const EXPORTED_AT_A_TIME: usize = 20_000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(search))
}

#[derive(Serialize)]
struct AuditRecord {
    sequence: u64,
    time: String,
    time_ms: u64,
    #[serde(flatten)]
    texts: BTreeMap<&'static str, String>,
}

impl PartialSchema for AuditRecord {
    fn schema() -> RefOr<Schema> {
        let numbers = ["sequence", "time_ms"].into_iter().map(|name| (name, Type::Integer));
        let fields = numbers.chain(["time"].into_iter().chain(AUDIT_TEXTS).map(|name| (name, Type::String)));
        let add = |object: ObjectBuilder, (name, kind)| {
            object.property(name, ObjectBuilder::new().schema_type(kind)).required(name)
        };
        fields.fold(ObjectBuilder::new(), add).into()
    }
}

impl ToSchema for AuditRecord {}

fn view(varve_engine::AuditRecord { sequence, time_ms, texts }: varve_engine::AuditRecord) -> AuditRecord {
    AuditRecord { sequence, time: format_time(time_ms), time_ms, texts: AUDIT_TEXTS.into_iter().zip(texts).collect() }
}

fn filter(call: &Call) -> Result<AuditFilter> {
    let time = |name| {
        let rule = "it must be a time such as 2026-12-01T10:00:00.250Z, or a date";
        call.text(name).map(|text| parse_time(text).ok_or_else(|| Invalid::value(name, text, rule))).transpose()
    };
    if let Some(other) = call.text("outcome").filter(|outcome| !["allowed", "denied"].contains(outcome)) {
        return Err(Invalid::value("outcome", other, "it must be allowed or denied").into());
    }
    let equal = FILTERS.into_iter().filter_map(|name| Some((name, call.text(name)?.to_owned()))).collect();
    Ok(AuditFilter { equal, times_ms: time("since")?.unwrap_or(0)..time("until")?.unwrap_or(u64::MAX) })
}

/// List audit records, newest first
#[utoipa::path(get, path = "/audit",
    operation_id = "listAuditRecords", tag = "audit",
    params(("user", Query), ("repository", Query), ("action", Query), ("resource", Query), ("outcome", Query),
        ("request_id", Query), ("access_key_id", Query), ("since", Query), ("until", Query), ("after", Query),
        ("amount", Query), ("format", Query)),
    responses((status = 200, content((List<AuditRecord> = "application/json"), (String = "text/csv")))))]
async fn search(call: Call) -> Result<Response> {
    let offset =
        |text: &str| text.parse().map_err(|_| Invalid::value("after", text, "it must be a page's next_offset"));
    let (filter, below) = (filter(&call)?, call.text("after").map(offset).transpose()?);
    let as_csv = match call.text("format") {
        None => text(&call.headers, "accept").is_some_and(|types| types.starts_with("text/csv")),
        Some(format @ ("json" | "csv")) => format == "csv",
        Some(other) => Err(Invalid::value("format", other, "it must be json or csv"))?,
    };
    if as_csv {
        return export(call, filter, below).await;
    }
    let AuditPage { records, next } = call.engine.search_audit(&filter, below, call.amount()?).await?;
    Ok(List::new(records.into_iter().map(view).collect(), next.map(|next| next.to_string())).into_response())
}

/// A failure after the first page breaks the connection, so that a part of the file cannot pass for the whole.
async fn export(Call { engine, .. }: Call, filter: AuditFilter, below: Option<u64>) -> Result<Response> {
    let mut page = engine.search_audit(&filter, below, EXPORTED_AT_A_TIME).await?;
    let file = async_stream::try_stream! {
        // Without the mark, Excel does not read UTF-8.
        yield format!("\u{FEFF}sequence,time,{}\r\n", AUDIT_TEXTS.join(",")).into_bytes();
        loop {
            yield rows(&page.records)?;
            let Some(below) = page.next else { break };
            page = engine.search_audit(&filter, Some(below), EXPORTED_AT_A_TIME).await.map_err(io::Error::other)?;
        }
    };
    let headers =
        [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=\"audit.csv\"")];
    Ok((headers, Body::from_stream(futures::TryStreamExt::map_err(file, |error: io::Error| error))).into_response())
}

/// Every field is quoted, for spreadsheets that split at commas and at other characters too.
fn rows(records: &[varve_engine::AuditRecord]) -> io::Result<Vec<u8>> {
    let mut rows = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    for record in records {
        let numbers = [record.sequence.to_string(), format_time(record.time_ms)];
        rows.write_record(numbers.into_iter().chain(record.texts.iter().map(|text| inert(text))))?;
    }
    rows.into_inner().map_err(|error| error.into_error())
}

/// A spreadsheet would run text that starts like a formula. One that splits at semicolons or tabs, and not at commas,
/// sees no quotes, and so starts a cell after each of those, and after each line break.
fn inert(text: &str) -> String {
    let mut inert = String::from(if text.starts_with(char::is_control) { "'" } else { "" });
    for cell in text.split_inclusive([';', '\t', '\r', '\n']) {
        let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        inert.extend(start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']).then_some('\''));
        inert.push_str(cell);
    }
    inert
}
