//! The catalog's Iceberg tables, the Delta tables among a ref's folders, and what has happened to either.

use std::collections::VecDeque;

use futures::future::try_join_all;
use serde_json::{Value, json};
use varve_model::{DELTA_LOG, TABLES_FOLDER, TableName};

use crate::api::{results, text};
use crate::browsing::{Browsing, PAGE_ITEMS};
use crate::failure::Result;

/// Nothing records where Delta tables are, so they are looked for, from the top, in this many folders.
const FOLDERS_SEARCHED: usize = 64;
const FOLDERS_AT_ONCE: usize = 8;
const SNAPSHOTS_ON_A_PAGE: usize = 25;

/// For a Delta table's folder, or the path of an Iceberg table's entry.
pub fn title(table: &str) -> String {
    let folder = || Some(table.trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or("/").to_owned();
    TableName::at(table).map_or_else(folder, |name| name.to_string())
}

/// Whether it is a table, the folders in it, and whether those are all.
async fn look_into(browsing: &Browsing, folder: &str) -> Result<(bool, Vec<String>, bool)> {
    let (route, log) = (["refs", browsing.reference("ref"), "objects", "ls"], [folder, DELTA_LOG].concat());
    let query = [("prefix", folder), ("delimiter", "/"), ("amount", PAGE_ITEMS), ("user_metadata", "false")];
    let list = browsing.get(&route, &query).await?;
    let paths =
        results(&list).iter().filter(|it| it["path_type"] == "common_prefix").map(|it| text(&it["path"]).to_owned());
    let (inside, is_all) = (Vec::from_iter(paths), list["pagination"]["has_more"] != true);
    let is_table = inside.contains(&log)
        || (!is_all && !results(&browsing.get(&route, &[("prefix", &log), ("amount", "1")]).await?).is_empty());
    Ok((is_table, inside, is_all))
}

async fn find_delta_tables(browsing: &Browsing) -> Result<Value> {
    let under = browsing.query.get("under").trim().trim_end_matches('/');
    let mut waiting = VecDeque::from([if under.is_empty() { String::new() } else { format!("{under}/") }]);
    let (mut found, mut searched, mut is_all) = (Vec::new(), 0, true);
    while !waiting.is_empty() && searched < FOLDERS_SEARCHED {
        let folders =
            Vec::from_iter(waiting.drain(..waiting.len().min(FOLDERS_AT_ONCE).min(FOLDERS_SEARCHED - searched)));
        let looks = try_join_all(Vec::from_iter(folders.iter().map(|folder| look_into(browsing, folder)))).await?;
        searched += folders.len();
        for (folder, (is_table, inside, saw_all)) in folders.into_iter().zip(looks) {
            if is_table {
                found.push(folder);
                continue;
            }
            // Hive's partitions, and Varve's own folders, hold no tables.
            let may_hold = |path: &String| {
                path.get(folder.len()..).is_some_and(|name| !name.contains('=') && !name.starts_with('_'))
            };
            is_all &= saw_all || inside.is_empty();
            waiting.extend(inside.into_iter().filter(may_hold));
        }
    }
    found.sort();
    let found = Vec::from_iter(found.iter().map(|folder| json!({ "name": title(folder), "folder": folder })));
    Ok(json!({ "found": found, "searched": searched, "is_all": is_all && waiting.is_empty() }))
}

pub async fn list(browsing: &Browsing) -> Result<Value> {
    let route = ["refs", browsing.reference("ref"), "objects", "ls"];
    let (list, delta) =
        futures::try_join!(browsing.list(&route, &[("prefix", TABLES_FOLDER)]), find_delta_tables(browsing))?;
    let table = |entry: &Value| {
        let name = TableName::at(text(&entry["path"]))?;
        Some(
            json!({ "namespace": name.namespace().to_string(), "name": name.name(), "path": entry["path"], "mtime": entry["mtime"] }),
        )
    };
    Ok(json!({ "iceberg": Vec::from_iter(results(&list).iter().filter_map(table)), "list": list, "delta": delta }))
}

fn type_name(field_type: &Value) -> String {
    let inside = |name: &str| type_name(&field_type[name]);
    match text(&field_type["type"]) {
        "list" => format!("list<{}>", inside("element")),
        "map" => format!("map<{}, {}>", inside("key"), inside("value")),
        "struct" => {
            let field = |field: &Value| format!("{}: {}", text(&field["name"]), type_name(&field["type"]));
            format!("struct<{}>", Vec::from_iter(items(&field_type["fields"]).map(field)).join(", "))
        }
        _ => text(field_type).to_owned(),
    }
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub async fn one(browsing: &Browsing) -> Result<Value> {
    let name: TableName = browsing.query.get("path").parse()?;
    let warehouse = format!("{}/{}", browsing.repository, browsing.reference("ref"));
    let config = browsing.client.get_from_catalog(&["config"], &[("warehouse", &warehouse)]).await?;
    let namespace = name.namespace().levels().join("\u{1f}");
    let route = [text(&config["overrides"]["prefix"]), "namespaces", &namespace, "tables", name.name()];
    let table = &browsing.client.get_from_catalog(&route, &[]).await?["metadata"];

    let current = |list: &str, id: &str, wanted: &str| {
        items(&table[list]).find(|it| it[id] == table[wanted]).unwrap_or(&Value::Null)
    };
    let column = |it: &Value| json!({ "name": it["name"], "type": type_name(&it["type"]), "required": it["required"], "doc": it["doc"] });
    let columns = Vec::from_iter(items(&current("schemas", "schema-id", "current-schema-id")["fields"]).map(column));
    let snapshot = |it: &Value| {
        let count = |name: &str| text(&it["summary"][name]).parse::<u64>().ok();
        json!({
            "id": it["snapshot-id"].to_string(), "time": it["timestamp-ms"].as_u64().unwrap_or(0) / 1000,
            "operation": text(&it["summary"]["operation"]), "is_current": it["snapshot-id"] == table["current-snapshot-id"],
            "added": count("added-records"), "deleted": count("deleted-records"), "rows": count("total-records"),
            "files": count("total-data-files"), "bytes": count("total-files-size"),
        })
    };
    let skipped = browsing.query.get("after").parse().unwrap_or(0usize);
    let mut newest_first = items(&table["snapshots"]).rev().skip(skipped);
    let shown = Vec::from_iter(newest_first.by_ref().take(SNAPSHOTS_ON_A_PAGE).map(snapshot));
    let pagination =
        json!({ "has_more": newest_first.next().is_some(), "next_offset": skipped.saturating_add(shown.len()) });
    Ok(json!({
        "name": name.to_string(), "path": name.path().as_str(), "columns": columns,
        "partitions": current("partition-specs", "spec-id", "default-spec-id")["fields"],
        "format": table["format-version"], "location": table["location"], "properties": table["properties"],
        "current": snapshot(current("snapshots", "snapshot-id", "current-snapshot-id")),
        "list": { "results": shown, "pagination": pagination },
    }))
}

pub async fn diff(browsing: &Browsing) -> Result<Value> {
    let (left, right, table) = (browsing.reference("left"), browsing.reference("right"), browsing.query.get("table"));
    let query = [("type", browsing.query.get("type")), ("table_path", table)];
    let diff = browsing.list(&["otf", "refs", left, "diff", right], &query).await?;
    Ok(json!({ "name": title(table), "left": left, "right": right, "diff": diff }))
}
