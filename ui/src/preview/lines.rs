//! The lines that differ between two texts.

use std::time::Duration;

use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::text::{LINES, shortened};

const CONTEXT_LINES: usize = 3;
const LINE_BYTES: usize = 2000;
/// After this, the result is still right, and may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn difference(old: &str, new: &str) -> Value {
    if old != new && old.lines().eq(new.lines()) {
        return json!({ "kind": "none", "why": "only the ends of its lines differ" });
    }
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    let groups = diff.grouped_ops(CONTEXT_LINES);
    let mut rows = groups.iter().enumerate().flat_map(|(number, group)| {
        let lines = group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let kind = match change.tag() {
                ChangeTag::Equal => "same",
                ChangeTag::Delete => "removed",
                ChangeTag::Insert => "added",
            };
            let [old, new] = [change.old_index(), change.new_index()].map(|index| index.map(|index| index + 1));
            let text = shortened(change.value().trim_end_matches(['\r', '\n']), LINE_BYTES);
            json!({ "kind": kind, "old": old, "new": new, "text": text })
        });
        (number > 0).then(|| json!({ "kind": "gap" })).into_iter().chain(lines)
    });
    match Vec::from_iter(rows.by_ref().take(LINES)) {
        shown if shown.is_empty() => json!({ "kind": "none", "why": "its text is the same" }),
        shown => json!({ "kind": "lines", "rows": shown, "is_cut": rows.next().is_some() }),
    }
}
