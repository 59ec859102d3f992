//! The object browser. A page costs the same however many objects its folder holds.

use serde_json::{Value, json};
use varve_model::{DELTA_LOG, TableName};

use crate::api::{results, results_mut, text};
use crate::browsing::{Browsing, PAGE_ITEMS};
use crate::failure::{Result, optional};
use crate::preview;

/// Each folder on the way to a path, and then its last part if it has one.
pub fn crumbs(path: &str) -> Vec<Value> {
    let mut end = 0;
    let crumb = |part: &str| {
        end += part.len();
        json!({ "name": part.strip_suffix('/').filter(|name| !name.is_empty()).unwrap_or(part), "path": &path[..end] })
    };
    path.split_inclusive('/').map(crumb).collect()
}

pub async fn folder(browsing: &Browsing) -> Result<Value> {
    let (reference, typed) =
        (browsing.reference("ref"), [browsing.query.get("path"), browsing.query.get("search")].concat());
    // A search may lead into a folder.
    let (folder, search) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let within = [("prefix", typed.as_str()), ("delimiter", "/")];
    let listing = [&within[..], &[("totals", "true"), ("user_metadata", "false")]].concat();
    let (mut list, branch, head, totals) = futures::try_join!(
        async { browsing.list(&["refs", reference, "objects", "ls"], &listing).await },
        browsing.branch(reference),
        async { optional(browsing.get(&["commits", reference], &[]).await) },
        async { browsing.get(&["refs", reference, "objects", "totals"], &[("prefix", &typed)]).await },
    )?;
    let (mut changes, mut is_dirty) = (Value::Null, false);
    if !branch.is_null() {
        let route = ["branches", reference, "diff"];
        changes = browsing.list(&route, &[&within[..], &[("amount", PAGE_ITEMS)]].concat()).await?;
        is_dirty =
            !results(&changes).is_empty() || !results(&browsing.get(&route, &[("amount", "1")]).await?).is_empty();
    }
    let (mut readme, mut is_delta) = (Value::Null, false);
    for listed in results_mut(&mut list) {
        let path = text(&listed["path"]).to_owned();
        let name = path.get(folder.len()..).unwrap_or(&path);
        // One that may not be read is listed with no address.
        if name.eq_ignore_ascii_case("readme.md") && !text(&listed["physical_address"]).is_empty() {
            readme = json!({ "path": path, "name": name, "preview": preview::of(browsing, reference, listed).await? });
        }
        is_delta |= name == DELTA_LOG;
        listed["name"] = name.into();
        listed["change"] = results(&changes).iter().find(|it| it["path"] == path).map(|it| it["type"].clone()).into();
    }
    // Across pages, only the order of the paths makes sense.
    if list["pagination"]["has_more"] != true && !browsing.query.has("after") {
        results_mut(&mut list).sort_by_key(|listed| listed["path_type"] == "object");
    }
    Ok(json!({
        "list": list, "folder": folder, "search": search, "crumbs": crumbs(folder), "branch": branch, "head": head,
        "totals": totals, "is_dirty": is_dirty, "readme": readme, "is_delta": is_delta,
    }))
}

pub async fn object(browsing: &Browsing) -> Result<Value> {
    let (reference, path) = (browsing.reference("ref"), browsing.query.get("path"));
    let object = browsing.get(&["refs", reference, "objects", "stat"], &[("path", path)]).await?;
    let (branch, preview) = futures::try_join!(browsing.branch(reference), preview::of(browsing, reference, &object))?;
    Ok(json!({
        "object": object, "crumbs": crumbs(path), "branch": branch, "preview": preview,
        "table": TableName::at(path).map(|name| name.to_string()),
    }))
}
