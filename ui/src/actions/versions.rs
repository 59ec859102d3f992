//! Changing refs, objects and history.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};
use varve_model::format_count;

use super::{Done, go, stay};
use crate::api::{results, text};
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};
use crate::fields::{Fields, decode};

/// In pages of 1,000. A request must end, so a larger folder takes several, or `varve rm -r`.
const PAGES_DELETED: usize = 50;

pub async fn create_branch(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = form.typed("name").replace("..", "/");
    browsing.change(Method::POST, &["branches"], json!({ "name": name, "source": form.typed("from") })).await?;
    go(browsing.url("objects", &[("ref", &name)]), format_args!("Created the branch {name}."))
}

pub async fn delete_branch(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = form.exact("name")?;
    browsing.change(Method::DELETE, &["branches", &name], Value::Null).await?;
    go(browsing.url("branches", &[]), format_args!("Deleted the branch {name}. It can be restored from Deleted."))
}

pub async fn restore_branch(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = form.exact("name")?;
    browsing.change(Method::POST, &["branches", &name, "restore"], Value::Null).await?;
    go(browsing.url("branches", &[]), format_args!("Restored the branch {name}."))
}

pub async fn create_tag(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = form.typed("name");
    browsing.change(Method::POST, &["tags"], json!({ "id": name, "ref": form.typed("from") })).await?;
    go(browsing.url("tags", &[]), format_args!("Created the tag {name}."))
}

pub async fn delete_tag(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = form.exact("name")?;
    browsing.change(Method::DELETE, &["tags", &name], Value::Null).await?;
    stay(format_args!("Deleted the tag {name}."))
}

fn folder_around(browsing: &Browsing, branch: &str, path: &str) -> String {
    let name_at = path.strip_suffix('/').unwrap_or(path).rfind('/').map_or(0, |slash| slash + 1);
    browsing.url("objects", &[("ref", branch), ("path", &path[..name_at])])
}

pub async fn delete_object(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (branch, path) = (form.exact("branch")?, form.exact("path")?);
    let route = browsing.route(&["branches", &branch, "objects"]);
    browsing.client.change(Method::DELETE, &route, &[("path", &path)], Value::Null).await?;
    go(folder_around(browsing, &branch, &path), format_args!("Deleted {path}."))
}

pub async fn delete_folder(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (branch, folder) = (form.exact("branch")?, form.exact("path")?);
    if !folder.ends_with('/') {
        return Err(Failure::invalid("no folder is named"));
    }
    let (mut deleted, mut after) = (0, String::new());
    for _ in 0..PAGES_DELETED {
        let query = [("prefix", folder.as_str()), ("after", &after), ("amount", "1000"), ("user_metadata", "false")];
        let page = browsing.get(&["refs", &branch, "objects", "ls"], &query).await?;
        let paths = Vec::from_iter(results(&page).iter().map(|object| &object["path"]));
        let answer = browsing
            .change(Method::POST, &["branches", &branch, "objects", "delete"], json!({ "paths": paths }))
            .await?;
        let refused = answer["errors"].as_array().map_or(&[][..], Vec::as_slice);
        deleted += paths.len().saturating_sub(refused.len()) as u64;
        if let Some(first) = refused.first() {
            let message = format!("{}. {} of it went", text(&first["message"]), format_count(deleted, "object"));
            return Err(Failure::new(http::StatusCode::FORBIDDEN, message));
        }
        if page["pagination"]["has_more"] != true {
            let notice = format!("Deleted {folder}, which held {}.", format_count(deleted, "object"));
            return go(folder_around(browsing, &branch, &folder), notice);
        }
        after = text(&page["pagination"]["next_offset"]).to_owned();
    }
    stay(format_args!("Deleted {} of {folder}. More are left: delete it again.", format_count(deleted, "object")))
}

pub async fn discard(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (branch, path) = (form.exact("branch")?, form.exact("path")?);
    let (kind, notice) = match form.get("do") {
        "discard" => ("object", format!("Discarded the change to {path}.")),
        _ => ("common_prefix", "Discarded the changes.".to_owned()),
    };
    browsing.change(Method::PUT, &["branches", &branch], json!({ "type": kind, "path": path })).await?;
    stay(notice)
}

fn metadata(form: &Fields) -> Result<BTreeMap<&str, &str>> {
    let lines = form.get("metadata").lines().filter(|line| !line.trim().is_empty());
    let pairs = lines.map(|line| match line.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim(), value.trim())),
        _ => Err(Failure::invalid(format!("the metadata {line:?} is not written as key=value"))),
    });
    pairs.collect()
}

pub async fn commit(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (branch, message) = (form.exact("branch")?, form.typed("message"));
    if message.is_empty() {
        return Err(Failure::invalid("a commit needs a message"));
    }
    let mut body = json!({ "message": message, "metadata": metadata(form)? });
    // What is committed is what the page was showing.
    if form.has("chosen") {
        body["paths"] = form.all("chosen").map(decode).collect::<Result<Vec<_>>>()?.into();
    } else if browsing.query.has("prefix") {
        body["prefixes"] = json!([browsing.query.get("prefix")]);
    }
    let commit = browsing.change(Method::POST, &["branches", &branch, "commits"], body).await?;
    go(browsing.url("commit", &[("id", text(&commit["id"])), ("ref", &branch)]), format_args!("Committed to {branch}."))
}

pub async fn merge(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (source, branch) = (form.exact("source")?, form.exact("branch")?);
    let body = json!({
        "message": form.typed("message"), "metadata": metadata(form)?,
        "strategy": form.get("strategy"), "squash_merge": form.has("squash"),
    });
    let merged = browsing.change(Method::POST, &["refs", &source, "merge", &branch], body).await?;
    let to = browsing.url("commit", &[("id", text(&merged["reference"])), ("ref", &branch)]);
    go(to, format_args!("Merged {source} into {branch}."))
}

/// A revert, a cherry-pick or a rollback.
pub async fn replay(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (how, branch, message) = (form.get("do"), form.typed("branch"), form.typed("message"));
    let (commit, parent) = (form.exact("commit")?, form.get("parent").parse::<u32>().ok());
    let body = match how {
        "rollback" => json!({ "ref": commit, "message": message }),
        _ => json!({ "ref": commit, "parent_number": parent, "commit_overrides": { "message": message } }),
    };
    browsing.change(Method::POST, &["branches", &branch, how], body).await?;
    go(browsing.url("commits", &[("ref", &branch)]), format_args!("The {how} is now a commit on {branch}."))
}

pub async fn open_pull(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let body = json!({
        "title": form.typed("title"), "description": form.typed("description"),
        "source_branch": form.typed("source"), "destination_branch": form.typed("destination"),
    });
    let opened = browsing.change(Method::POST, &["pulls"], body).await?;
    go(browsing.url("pull", &[("id", text(&opened["id"]))]), "Opened the pull request.")
}

pub async fn update_pull(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (body, did) = match form.get("do") {
        "close-pull" => (json!({ "status": "closed" }), "Closed"),
        "reopen-pull" => (json!({ "status": "open" }), "Reopened"),
        _ => (json!({ "title": form.typed("title"), "description": form.typed("description") }), "Saved"),
    };
    browsing.change(Method::PATCH, &["pulls", &form.exact("id")?], body).await?;
    stay(format_args!("{did} the pull request."))
}

pub async fn merge_pull(browsing: &Browsing, form: &Fields) -> Result<Done> {
    browsing.change(Method::PUT, &["pulls", &form.exact("id")?, "merge"], Value::Null).await?;
    stay("Merged the pull request.")
}
