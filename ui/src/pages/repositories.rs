//! The list of repositories, and one's refs and settings.

use serde_json::{Value, json};

use crate::browsing::Browsing;
use crate::failure::{Result, optional};

const COLLECTIONS_ON_A_PAGE: &str = "20";

pub async fn list(browsing: &Browsing) -> Result<Value> {
    let search = browsing.query.get("search").trim().to_lowercase();
    // One who may see none is shown how to get some, and not an error.
    Ok(json!({ "list": optional(browsing.page_after("after", &["repositories"], &[("search", &search)]).await)? }))
}

pub async fn branches(browsing: &Browsing) -> Result<Value> {
    let kind = if browsing.query.has("deleted") { "deleted_branches" } else { "branches" };
    Ok(json!({ "list": browsing.list(&[kind], &[("prefix", browsing.query.get("search"))]).await? }))
}

pub async fn tags(browsing: &Browsing) -> Result<Value> {
    Ok(json!({ "list": browsing.list(&["tags"], &[("prefix", browsing.query.get("search"))]).await? }))
}

pub async fn settings(browsing: &Browsing) -> Result<Value> {
    Ok(json!({ "rules": optional(browsing.get(&["settings", "branch_protection"], &[]).await)? }))
}

pub async fn retention(browsing: &Browsing) -> Result<Value> {
    let rules = match browsing.get(&["settings", "gc_rules"], &[]).await {
        Err(failure) if failure.status == http::StatusCode::NOT_FOUND => Value::Null,
        other => other?,
    };
    let runs = browsing.list(&["gc", "runs"], &[("amount", COLLECTIONS_ON_A_PAGE)]).await;
    Ok(json!({ "rules": rules, "list": optional(runs)? }))
}
