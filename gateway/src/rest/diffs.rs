use axum::Json;
use serde::Serialize;
use varve_engine::{Comparison, DiffKind, Difference, Listed, Page};
use varve_model::{Invalid, Metadata};

use super::Result;
use super::call::Call;
use super::views::{self, COMMON_PREFIX, List, OBJECT};

#[derive(Serialize)]
pub struct DiffView {
    r#type: &'static str,
    path: String,
    path_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right: Option<RightStats>,
}

#[derive(Serialize)]
struct RightStats {
    checksum: String,
    mtime: u64,
    content_type: String,
    metadata: Metadata,
}

fn view(listed: Listed<Comparison>, with_stats: bool) -> DiffView {
    let Comparison { change: Difference { path, left, right }, conflict } = match listed {
        Listed::Key(_, comparison) => comparison,
        Listed::CommonPrefix(path) => {
            return DiffView {
                r#type: "prefix_changed",
                path,
                path_type: COMMON_PREFIX,
                size_bytes: None,
                right: None,
            };
        }
    };
    let r#type = match (&left, &right) {
        _ if conflict => "conflict",
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    };
    // A removal is described by what was removed.
    let entry = right.or(left).unwrap_or_default();
    let stats = RightStats {
        checksum: entry.etag,
        mtime: entry.modified_ms / 1000,
        content_type: entry.attributes.content_type,
        metadata: entry.attributes.metadata,
    };
    DiffView { r#type, path, path_type: OBJECT, size_bytes: Some(entry.size), right: with_stats.then_some(stats) }
}

fn list(page: Page<Listed<Comparison>>, with_stats: bool) -> Json<List<DiffView>> {
    views::list(page, |listed| listed.key().to_owned(), |listed| view(listed, with_stats))
}

pub async fn uncommitted(call: Call) -> Result<Json<List<DiffView>>> {
    Ok(list(call.engine.uncommitted(&call.repository()?, &call.branch()?, &call.delimited_page()?).await?, false))
}

pub async fn between(call: Call) -> Result<Json<List<DiffView>>> {
    let kind = match call.text("type") {
        None | Some("three_dot") => DiffKind::ThreeDot,
        Some("two_dot") => DiffKind::TwoDot,
        Some(other) => Err(Invalid::value("type", other, "it must be two_dot or three_dot"))?,
    };
    let (left, right) = (call.reference()?, call.segment("right")?);
    let page = call.engine.diff(&call.repository()?, &left, &right, kind, &call.delimited_page()?).await?;
    Ok(list(page, call.flag("include_right_stats", false)?))
}
