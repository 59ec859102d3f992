use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{Comparison, DiffKind, Difference, Listed, Page};
use varve_model::Invalid;

use super::call::Call;
use super::views::{self, List, PathType, TextMap};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(uncommitted)).routes(routes!(between))
}

#[derive(Serialize, ToSchema)]
struct Diff {
    r#type: DiffType,
    path: String,
    path_type: PathType,
    #[serde(skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right: Option<DiffObjectStat>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum DiffType {
    Added,
    Removed,
    Changed,
    Conflict,
    PrefixChanged,
}

#[derive(Serialize, ToSchema)]
struct DiffObjectStat {
    checksum: String,
    mtime: u64,
    content_type: String,
    metadata: TextMap,
}

fn view(listed: Listed<Comparison>, with_stats: bool) -> Diff {
    let Comparison { change: Difference { path, left, right }, conflict } = match listed {
        Listed::Key(_, comparison) => comparison,
        Listed::CommonPrefix(path) => {
            let (r#type, path_type) = (DiffType::PrefixChanged, PathType::CommonPrefix);
            return Diff { r#type, path, path_type, size_bytes: None, right: None };
        }
    };
    let r#type = match (&left, &right) {
        _ if conflict => DiffType::Conflict,
        (None, _) => DiffType::Added,
        (_, None) => DiffType::Removed,
        _ => DiffType::Changed,
    };
    // A removal is described by what was removed.
    let entry = right.or(left).unwrap_or_default();
    let stats = DiffObjectStat {
        checksum: entry.etag,
        mtime: entry.modified_ms / 1000,
        content_type: entry.attributes.content_type,
        metadata: TextMap(entry.attributes.metadata),
    };
    Diff { r#type, path, path_type: PathType::Object, size_bytes: Some(entry.size), right: with_stats.then_some(stats) }
}

fn list(page: Page<Listed<Comparison>>, with_stats: bool) -> List<Diff> {
    views::list(page, |listed| listed.key().to_owned(), |listed| view(listed, with_stats))
}

/// List a branch's uncommitted changes
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}/diff",
    operation_id = "diffBranch", tag = "commits",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("delimiter", Query)),
    responses((status = 200, body = List<Diff>)))]
async fn uncommitted(call: Call) -> Result<List<Diff>> {
    let mut page = call.engine.uncommitted(&call.repository()?, &call.branch()?, &call.delimited_page()?).await?;
    // As in lakeFS, an uncommitted removal has no size.
    for listed in &mut page.items {
        if let Listed::Key(_, Comparison { change: Difference { left: Some(removed), right: None, .. }, .. }) = listed {
            removed.size = 0;
        }
    }
    Ok(list(page, false))
}

/// List the differences between two refs
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/diff/{right}",
    operation_id = "diffRefs", tag = "commits",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("delimiter", Query), ("type", Query),
        ("include_right_stats", Query)),
    responses((status = 200, body = List<Diff>)))]
async fn between(call: Call) -> Result<List<Diff>> {
    let kind = match call.text("type") {
        None | Some("three_dot") => DiffKind::ThreeDot,
        Some("two_dot") => DiffKind::TwoDot,
        Some(other) => Err(Invalid::value("type", other, "it must be two_dot or three_dot"))?,
    };
    let (left, right) = (call.reference()?, call.segment("right")?);
    let (repository, query) = (call.repository()?, call.delimited_page()?);
    let mut page = call.engine.diff(&repository, &left, &right, kind, &query).await?;
    let readable = call.visit.readable(&repository, &query.prefix).await?;
    for listed in &mut page.items {
        if let Listed::Key(path, Comparison { change, .. }) = listed
            && !readable(path)
        {
            change.left.iter_mut().chain(&mut change.right).for_each(|entry| entry.attributes.metadata.clear());
        }
    }
    Ok(list(page, call.flag("include_right_stats", false)?))
}
