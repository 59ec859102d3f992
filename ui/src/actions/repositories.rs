//! Creating and deleting a repository, and its settings.

use http::Method;
use serde_json::{Value, json};

use super::{Done, go, stay};
use crate::ROOT;
use crate::api::text;
use crate::browsing::{Browsing, url_in};
use crate::failure::{Failure, Result};
use crate::fields::Fields;

const RETENTION: [&str; 2] = ["settings", "gc_rules"];

pub async fn create(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let body = json!({
        "name": form.typed("name"), "default_branch": form.typed("branch"), "storage_namespace": form.typed("namespace"),
        "sample_data": form.has("sample"),
    });
    let created = browsing.client.change(Method::POST, &["repositories"], &[], body).await?;
    go(url_in(text(&created["id"]), "objects", &[]), format_args!("Created {}.", text(&created["id"])))
}

pub async fn delete(browsing: &Browsing, form: &Fields) -> Result<Done> {
    if form.typed("name") != browsing.repository {
        return Err(Failure::invalid("that is not the repository's name, so nothing was deleted"));
    }
    let purge = [("purge", if form.has("purge") { "true" } else { "false" })];
    browsing.client.change(Method::DELETE, &browsing.route(&[]), &purge, Value::Null).await?;
    go(ROOT.to_owned(), format_args!("Deleted {}.", browsing.repository))
}

pub async fn protect(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (method, pattern, did) = match form.get("do") {
        "protect" => (Method::POST, form.typed("pattern"), "Added"),
        _ => (Method::DELETE, form.exact("rule")?, "Removed"),
    };
    browsing.change(method, &["branch_protection"], json!({ "pattern": pattern })).await?;
    stay(format_args!("{did} the rule {pattern}."))
}

pub async fn set_retention(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let days = |whose: &str, text: &str| {
        text.trim().parse::<u32>().map_err(|_| Failure::invalid(format!("the days for {whose} must be a whole number")))
    };
    let named = form.all("branch").map(str::trim).zip(form.all("days")).filter(|(branch, _)| !branch.is_empty());
    let rules = named.map(|(branch, text)| Ok(json!({ "branch_id": branch, "retention_days": days(branch, text)? })));
    let body = json!({
        "default_retention_days": days("other branches", form.get("default"))?, "branches": rules.collect::<Result<Vec<_>>>()?,
    });
    browsing.change(Method::PUT, &RETENTION, body).await?;
    stay("Saved the retention rules. They apply from the next run.")
}

pub async fn clear_retention(browsing: &Browsing, _: &Fields) -> Result<Done> {
    browsing.change(Method::DELETE, &RETENTION, Value::Null).await?;
    stay("Removed the retention rules, so no more commits expire.")
}

pub async fn collect(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let dry_run = form.get("do") != "collect";
    browsing.change(Method::POST, &["gc", "runs"], json!({ "dry_run": dry_run })).await?;
    stay(if dry_run { "Started a dry run, which deletes nothing." } else { "Started to collect garbage." })
}

pub async fn cancel_collection(browsing: &Browsing, form: &Fields) -> Result<Done> {
    browsing.change(Method::DELETE, &["gc", "runs", &form.exact("id")?], Value::Null).await?;
    stay("Cancelled the run.")
}
