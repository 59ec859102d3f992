use serde_json::{Value, json};

use super::changes;
use crate::api::text;
use crate::browsing::Browsing;
use crate::failure::{Result, optional};
use crate::preview::markdown;

pub async fn list(browsing: &Browsing) -> Result<Value> {
    let status = if browsing.query.has("closed") { "closed" } else { "open" };
    Ok(json!({ "list": browsing.list(&["pulls"], &[("status", status)]).await? }))
}

pub async fn one(browsing: &Browsing) -> Result<Value> {
    let pull = browsing.get(&["pulls", browsing.query.get("id")], &[]).await?;
    let (source, destination) = (text(&pull["source_branch"]), text(&pull["destination_branch"]));
    let changes = async {
        let Some(merged) = pull["merged_commit_id"].as_str() else {
            return changes::of_merge(browsing, source, destination).await;
        };
        let before = format!("{merged}^1");
        changes::between(browsing, &before, merged, &before).await
    };
    let links = markdown::Links { repository: &browsing.repository, reference: source, path: "" };
    let description = markdown::sanitized(text(&pull["description"]), &links);
    Ok(json!({ "changes": optional(changes.await)?, "description": description, "pull": pull }))
}
