//! `varve du`. What is committed is counted from a few tree files, so its cost follows the uncommitted changes.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::json;
use varve_model::format_number;

use super::Session;
use super::objects::is_folder;
use crate::args::Du;
use crate::output::{BLUE, BOLD, number, paint, size, table};
use crate::remote::{Lookup, Place, Record, each};

#[derive(Serialize, Default, Clone, Copy)]
struct Usage {
    objects: i64,
    size_bytes: i64,
}

impl Usage {
    fn of(totals: &Record) -> Self {
        Self { objects: totals.number("objects") as i64, size_bytes: totals.number("size_bytes") as i64 }
    }

    fn add(&mut self, more: Self) {
        (self.objects, self.size_bytes) = (self.objects + more.objects, self.size_bytes + more.size_bytes);
    }
}

/// Hands over what each uncommitted change adds, which may be less than nothing.
async fn count_uncommitted(place: &Place, head: &Place, mut count: impl FnMut(&str, Usage)) -> anyhow::Result<()> {
    let (mut changes, mut committed) = (place.uncommitted(None), Lookup::new(head));
    while let Some(change) = changes.try_next().await? {
        let (path, mut usage) = (change.text("path"), Usage::default());
        if change.text("type") != "removed" {
            usage.add(Usage { objects: 1, size_bytes: change.number("size_bytes") as i64 });
        }
        if change.text("type") != "added"
            && let Some(before) = committed.find(path).await?
        {
            usage.add(Usage { objects: -1, size_bytes: -(before.size_bytes as i64) });
        }
        count(path, usage);
    }
    Ok(())
}

pub async fn du(session: &Session, Du { at, summarize }: Du) -> anyhow::Result<()> {
    let place = at.address.locate(&session.server).await?.completed().await?;
    let (total, mut folders) = match place.is_folder() {
        true => count(&place, summarize).await?,
        false => (Usage { objects: 1, size_bytes: place.object("").await?.size_bytes as i64 }, BTreeMap::new()),
    };
    if total.objects == 0 && !place.path.is_empty() {
        return Err(place.nothing_there());
    }
    folders.retain(|_, usage| usage.objects > 0);
    let record = |path: &str, it: &Usage| json!({ "path": path, "objects": it.objects, "size_bytes": it.size_bytes });
    let mut report = record(&place.path, &total);
    report["folders"] = folders.iter().map(|(path, usage)| record(path, usage)).collect();
    let row = |name, Usage { objects, size_bytes }| {
        [number(size(size_bytes.max(0) as u64)), number(format_number(objects.max(0) as u64)), name]
    };
    let rows = folders.iter().map(|(path, &usage)| row(paint(BLUE.bold(), &path[place.path.len()..]), usage));
    session.done(report, table(["SIZE", "OBJECTS", "FOLDER"], rows.chain([row(paint(BOLD, "total"), total)])))
}

async fn count(place: &Place, summarize: bool) -> anyhow::Result<(Usage, BTreeMap<String, Usage>)> {
    let route = ["refs", &place.reference, "objects", "totals"];
    let committed: Record = place.repository.get(&route, &[("prefix", &place.path)]).await?;
    let (mut total, mut folders) = (Usage::of(&committed), BTreeMap::new());
    let head = Place { reference: committed.text("commit_id").to_owned(), ..place.clone() };
    let mut listed = each(head.listing(&[("delimiter", "/"), ("totals", "true"), ("user_metadata", "false")], None));
    while !summarize && let Some(it) = listed.try_next().await? {
        if is_folder(&it) && it.text("path").starts_with(&place.path) {
            folders.insert(it.text("path").to_owned(), Usage::of(&Record(it.0["totals"].clone())));
        }
    }
    count_uncommitted(place, &head, |path, change| {
        let inside = path.strip_prefix(&place.path).and_then(|rest| rest.split_once('/')).filter(|_| !summarize);
        let folder = inside.map(|(name, _)| folders.entry(format!("{}{name}/", place.path)).or_default());
        folder.into_iter().chain([&mut total]).for_each(|usage| usage.add(change));
    })
    .await?;
    Ok((total, folders))
}
