//! What differs: on a branch since its last commit, between two refs, and inside one object.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};
use varve_model::{TableName, delta_table_of};

use super::tables;
use crate::api::{results, text};
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};
use crate::preview;

/// The others on a page are only linked to.
const TABLES_DESCRIBED: usize = 5;
const ENTRIES_IN_A_SUMMARY: &str = "10";

/// A page of the differences, with the tables among them. `left` is what the contents are compared with, and `against`
/// is that too, or a ref that `right` would be merged into.
pub async fn between(browsing: &Browsing, left: &str, right: &str, against: &str) -> Result<Value> {
    let kind = if against == left { "two_dot" } else { "three_dot" };
    let query = [("type", kind), ("prefix", browsing.query.get("prefix"))];
    let list = browsing.list(&["refs", against, "diff", right], &query).await?;
    let mut tables = BTreeSet::new();
    for path in results(&list).iter().map(|change| text(&change["path"])) {
        tables.extend(delta_table_of(path).map(|folder| ("delta", format!("/{folder}"))));
        tables.extend(TableName::at(path).map(|_| ("iceberg", path.to_owned())));
    }
    let describe = async |(number, (kind, table)): (usize, (&'static str, String))| {
        let mut described = json!({ "type": kind, "table": table, "name": tables::title(&table) });
        if number < TABLES_DESCRIBED {
            let query = [("type", kind), ("table_path", &table), ("amount", ENTRIES_IN_A_SUMMARY)];
            // One that cannot be read must not hide the other changes.
            match browsing.get(&["otf", "refs", left, "diff", right], &query).await {
                Ok(diff) => described["diff"] = diff,
                Err(failure) => described["failure"] = failure.message.into(),
            }
        }
        described
    };
    let tables = join_all(Vec::from_iter(tables.into_iter().enumerate().map(describe))).await;
    let has_conflicts = results(&list).iter().any(|change| change["type"] == "conflict");
    Ok(json!({ "list": list, "tables": tables, "left": left, "right": right, "has_conflicts": has_conflicts }))
}

/// What a merge of `source` would bring to `destination`.
pub async fn of_merge(browsing: &Browsing, source: &str, destination: &str) -> Result<Value> {
    let found = browsing.get(&["refs", source, "merge", destination], &[]).await?;
    let id = |name: &str| text(&found[format!("{name}_commit_id")]);
    let mut changes = between(browsing, id("base"), id("source"), id("destination")).await?;
    changes["destination"] = id("destination").into();
    Ok(changes)
}

pub async fn uncommitted(browsing: &Browsing) -> Result<Value> {
    let name = browsing.reference("ref");
    let branch = browsing.branch(name).await?;
    if branch.is_null() {
        return Ok(json!({ "branch": null }));
    }
    let head = text(&branch["commit_id"]);
    Ok(json!({ "changes": between(browsing, head, &format!("{name}$"), head).await?, "branch": branch }))
}

pub async fn compare(browsing: &Browsing) -> Result<Value> {
    let (base, source) = (browsing.reference("base"), browsing.reference("ref"));
    let changes = async {
        match (base == source, browsing.query.has("all")) {
            (true, _) => Ok(Value::Null),
            (_, false) => of_merge(browsing, source, base).await,
            (_, true) => {
                let commit = async |reference| browsing.get(&["commits", reference], &[]).await;
                let (left, right) = futures::try_join!(commit(base), commit(source))?;
                between(browsing, text(&left["id"]), text(&right["id"]), text(&left["id"])).await
            }
        }
    };
    let (changes, to, from) = futures::try_join!(changes, browsing.branch(base), browsing.branch(source))?;
    Ok(json!({ "base": base, "changes": changes, "base_is_branch": !to.is_null(), "ref_is_branch": !from.is_null() }))
}

pub async fn one_object(browsing: &Browsing) -> Result<Value> {
    let [left, right, path] = ["left", "right", "path"].map(|name| browsing.query.get(name));
    let is_absent = |failure: &Failure| failure.status == http::StatusCode::NOT_FOUND;
    let stat =
        async |reference: &str| match browsing.get(&["refs", reference, "objects", "stat"], &[("path", path)]).await {
            // The status is the same if it is the ref that is absent.
            Err(failure) if is_absent(&failure) => {
                match browsing.get(&["commits", reference.trim_end_matches('$')], &[]).await {
                    Err(failure) if is_absent(&failure) => Err(failure),
                    _ => Ok(Value::Null),
                }
            }
            other => other,
        };
    let (before, after) = futures::try_join!(stat(left), stat(right))?;
    if before.is_null() && after.is_null() {
        return Err(Failure::new(http::StatusCode::NOT_FOUND, format!("neither ref has {path:?}")));
    }
    let lines = preview::difference(browsing, path, [(left, &before), (right, &after)]).await?;
    Ok(json!({ "before": before, "after": after, "difference": lines }))
}
