//! Commits, their graph, and the moves of a branch.

use serde_json::{Value, json};
use varve_model::lanes::{Lanes, Row};

use super::{changes, objects};
use crate::api::{results_mut, text};
use crate::browsing::Browsing;
use crate::failure::Result;

const COMMITS_ON_A_PAGE: &str = "50";
/// Enough to tell the commits of one graph apart, and few enough for the next page's URL.
const ID_DIGITS: usize = 12;
/// In pixels. The style sheet gives a row the same height.
const ROW_HEIGHT: usize = 56;
const LANE_WIDTH: usize = 16;

fn x(lane: usize) -> usize {
    LANE_WIDTH / 2 + lane * LANE_WIDTH
}

/// The SVG paths of a row, each with the lane that gives it its colour.
fn lines(row: &Row) -> Vec<Value> {
    let (middle, bend) = (ROW_HEIGHT / 2, ROW_HEIGHT * 3 / 4 + 4);
    let line = |lane: usize, d: String| json!({ "lane": lane, "d": d });
    let curve = |from: usize, to: usize| {
        format!("M{0} {middle}C{0} {bend} {1} {2} {1} {ROW_HEIGHT}", x(from), x(to), middle + 8)
    };
    let from_above = row.above.iter().map(|&lane| {
        let ends = lane == row.lane || row.joined == Some(lane);
        line(lane, format!("M{} 0V{}", x(lane), if ends { middle } else { ROW_HEIGHT }))
    });
    let to_parents = row.parents.iter().map(|&lane| line(lane.max(row.lane), curve(row.lane, lane)));
    from_above.chain(to_parents).chain(row.joined.map(|lane| line(lane, curve(lane, row.lane)))).collect()
}

pub async fn log(browsing: &Browsing) -> Result<Value> {
    let (reference, path) = (browsing.reference("ref"), browsing.query.get("path"));
    let filter = [(if path.ends_with('/') { "prefixes" } else { "objects" }, path), ("amount", COMMITS_ON_A_PAGE)];
    let route = ["refs", reference, "commits"];
    let (mut list, branch) = futures::try_join!(browsing.list(&route, &filter), browsing.branch(reference))?;
    let (mut lanes, mut widest) = (Lanes::resuming(browsing.query.get("lanes")), 0);
    // The commits of one path are not each other's parents.
    for commit in results_mut(&mut list).iter_mut().filter(|_| path.is_empty()) {
        let short = |id| text(id).get(..ID_DIGITS).unwrap_or_default();
        let parents = Vec::from_iter(commit["parents"].as_array().into_iter().flatten().map(short));
        let row = lanes.place(short(&commit["id"]), &parents);
        widest = row.above.iter().chain(&row.below).fold(widest.max(row.lane), |most, &lane| most.max(lane));
        commit["graph"] = json!({ "lane": row.lane, "x": x(row.lane), "lines": lines(&row) });
    }
    let graph = json!({ "width": (widest + 1) * LANE_WIDTH, "height": ROW_HEIGHT, "lanes": lanes.awaited() });
    Ok(json!({ "list": list, "branch": branch, "graph": graph, "path": path, "crumbs": objects::crumbs(path) }))
}

pub async fn commit(browsing: &Browsing) -> Result<Value> {
    let commit = browsing.get(&["commits", browsing.query.get("id")], &[]).await?;
    let changes = match commit["parents"][0].as_str() {
        Some(parent) => changes::between(browsing, parent, text(&commit["id"]), parent).await?,
        None => Value::Null,
    };
    Ok(json!({ "commit": commit, "changes": changes }))
}

pub async fn reflog(browsing: &Browsing) -> Result<Value> {
    Ok(json!({ "list": browsing.list(&["branches", browsing.reference("ref"), "reflog"], &[]).await? }))
}
