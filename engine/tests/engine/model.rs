//! Version control in plain maps, by brute force.

use std::collections::{BTreeMap, BTreeSet};

use varve_engine::{PageQuery, Rename, Strategy};
use varve_model::{CommitId, KeyRange};

/// Sizes by path.
pub type Files = BTreeMap<String, u64>;

pub struct Commit {
    pub files: Files,
    pub parents: Vec<CommitId>,
}

#[derive(Clone)]
pub struct Branch {
    pub head: CommitId,
    pub files: Files,
}

#[derive(Default)]
pub struct Model {
    pub commits: BTreeMap<CommitId, Commit>,
    pub branches: BTreeMap<String, Branch>,
    /// Every head that each name has had, in order.
    pub heads: BTreeMap<String, Vec<CommitId>>,
}

/// A path, and its sizes on the left and the right.
pub type Change = (String, Option<u64>, Option<u64>);

pub fn diff(left: &Files, right: &Files) -> Vec<Change> {
    let paths: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    let changes = paths.into_iter().map(|path| (path.clone(), left.get(path).copied(), right.get(path).copied()));
    changes.filter(|(_, left, right)| left != right).collect()
}

/// The source's changes that the destination lacks, each with whether it conflicts.
pub fn three_way(base: &Files, source: &Files, destination: &Files) -> Vec<(Change, bool)> {
    let lacking = diff(base, source).into_iter().filter(|(path, _, right)| destination.get(path) != right.as_ref());
    lacking.map(|change| (change.clone(), destination.get(&change.0) != change.1.as_ref())).collect()
}

/// The merged files, or the paths in conflict.
pub fn merge(base: &Files, source: &Files, destination: &Files, strategy: Strategy) -> Result<Files, Vec<String>> {
    let (mut files, mut conflicts) = (destination.clone(), Vec::new());
    for ((path, _, size), conflict) in three_way(base, source, destination) {
        match (conflict, strategy, size) {
            (true, Strategy::Refuse, _) => conflicts.push(path),
            (true, Strategy::DestinationWins, _) => {}
            (_, _, Some(size)) => drop(files.insert(path, size)),
            (_, _, None) => drop(files.remove(&path)),
        }
    }
    if conflicts.is_empty() { Ok(files) } else { Err(conflicts) }
}

/// `stock`, but as `scion` is in the ranges.
pub fn graft(stock: &Files, scion: &Files, ranges: &[KeyRange]) -> Files {
    let inside = |path: &str| ranges.iter().any(|range| range.contains(path));
    let kept = stock.clone().into_iter().filter(|(path, _)| !inside(path));
    kept.chain(scion.clone().into_iter().filter(|(path, _)| inside(path))).collect()
}

/// The files afterwards, if any would move, and whether one would replace another.
pub fn rename(files: &Files, Rename { from, to, is_prefix, .. }: &Rename) -> (Option<Files>, bool) {
    let moves = |(path, _): &(String, u64)| if *is_prefix { path.starts_with(from) } else { path == from };
    let (moving, mut after): (Files, Files) = files.clone().into_iter().partition(moves);
    after.extend(moving.iter().map(|(path, &size)| (format!("{to}{}", &path[from.len()..]), size)));
    let collides = after.len() < files.len();
    ((!moving.is_empty()).then_some(after), collides)
}

/// What a listing shows of the items: a common prefix has no value.
pub fn rolled_up<T>(items: impl IntoIterator<Item = (String, T)>, query: &PageQuery) -> Vec<(String, Option<T>)> {
    let mut shown = BTreeMap::new();
    for (key, value) in items {
        let Some(rest) = key.strip_prefix(&query.prefix) else { continue };
        match rest.split_once(&query.delimiter).filter(|_| !query.delimiter.is_empty()) {
            Some((first, _)) => shown.insert(format!("{}{first}{}", query.prefix, query.delimiter), None),
            None => shown.insert(key, Some(value)),
        };
    }
    shown.into_iter().filter(|(key, _)| *key > query.after).collect()
}

impl Model {
    /// With the commit itself.
    pub fn ancestors(&self, id: CommitId) -> BTreeSet<CommitId> {
        let (mut found, mut next) = (BTreeSet::new(), vec![id]);
        while let Some(id) = next.pop() {
            if found.insert(id) {
                next.extend(&self.commits[&id].parents);
            }
        }
        found
    }

    /// The common ancestors that are not ancestors of another.
    pub fn merge_bases(&self, a: CommitId, b: CommitId) -> BTreeSet<CommitId> {
        let common = &self.ancestors(a) & &self.ancestors(b);
        let below: BTreeSet<_> = common.iter().flat_map(|id| self.commits[id].parents.clone()).collect();
        &common - &below
    }

    pub fn is_dirty(&self, branch: &str) -> bool {
        self.branches[branch].files != self.commits[&self.branches[branch].head].files
    }

    pub fn point(&mut self, branch: &str, head: CommitId) {
        self.heads.entry(branch.to_owned()).or_default().push(head);
        self.branches.insert(branch.to_owned(), Branch { head, files: self.commits[&head].files.clone() });
    }
}
