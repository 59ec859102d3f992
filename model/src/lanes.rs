//! Laying a log out as a graph, a row at a time. Each lane is a line that waits for one commit.

use std::collections::HashSet;

/// Lines that would need more are left out.
const LANES: usize = 16;

#[derive(Debug, Default)]
pub struct Lanes {
    awaited: Vec<Option<String>>,
    /// Dates can put a commit before one of its children, whose line would then never end.
    placed: HashSet<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// The commit's.
    pub lane: usize,
    /// The lanes that come into the row from above, and those that leave it below.
    pub above: Vec<usize>,
    pub below: Vec<usize>,
    /// The lanes that lead from the commit to its parents.
    pub parents: Vec<usize>,
    /// A lane that waits for the commit's first parent too, and goes on in the commit's.
    pub joined: Option<usize>,
}

impl Lanes {
    /// Goes on from what [`Self::awaited`] gave.
    pub fn resuming(awaited: &str) -> Self {
        let ids = awaited.split('.').take(LANES).map(|id| (!id.is_empty()).then(|| id.to_owned()));
        Self { awaited: ids.collect(), placed: HashSet::new() }
    }

    pub fn awaited(&self) -> String {
        Vec::from_iter(self.awaited.iter().map(|id| id.as_deref().unwrap_or_default())).join(".")
    }

    fn lane_of(&self, id: &str) -> Option<usize> {
        self.awaited.iter().position(|awaited| awaited.as_deref() == Some(id))
    }

    fn in_use(&self) -> Vec<usize> {
        (0..self.awaited.len()).filter(|&lane| self.awaited[lane].is_some()).collect()
    }

    fn free_lane(&mut self) -> usize {
        self.awaited.iter().position(Option::is_none).unwrap_or_else(|| {
            self.awaited.push(None);
            self.awaited.len() - 1
        })
    }

    pub fn place(&mut self, id: &str, parents: &[&str]) -> Row {
        let (above, lane) = (self.in_use(), self.lane_of(id).unwrap_or_else(|| self.free_lane()));
        let mut row = Row { lane, above, ..Row::default() };
        self.awaited[lane] = None;
        self.placed.insert(id.to_owned());
        for (number, &parent) in parents.iter().enumerate() {
            let to = match self.lane_of(parent) {
                _ if self.placed.contains(parent) => continue,
                // The line of first parents keeps to the left.
                Some(other) if number == 0 && other > lane => {
                    (self.awaited[other], row.joined) = (None, Some(other));
                    lane
                }
                Some(other) => other,
                None if number == 0 => lane,
                None => self.free_lane(),
            };
            if to < LANES {
                self.awaited[to] = Some(parent.to_owned());
                row.parents.push(to);
            }
        }
        Row { below: self.in_use(), ..row }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// Commit `n` has parents with higher numbers. The log is also cut into pages.
        #[test]
        fn the_lines_lead_from_each_commit_to_exactly_its_parents(
            gaps in prop::collection::vec(prop::collection::btree_set(1..6usize, 0..3), 1..40),
            page in 1..10usize,
        ) {
            let parents_of = |commit: usize| gaps[commit].iter().map(move |gap| commit + gap).filter(|&it| it < gaps.len());
            let (mut lanes, mut children) = (Lanes::default(), BTreeMap::<usize, BTreeSet<usize>>::new());
            for commit in 0..gaps.len() {
                if commit % page == 0 {
                    lanes = Lanes::resuming(&lanes.awaited());
                }
                let parents = Vec::from_iter(parents_of(commit).map(|parent| parent.to_string()));
                let row = lanes.place(&commit.to_string(), &Vec::from_iter(parents.iter().map(String::as_str)));
                prop_assert_eq!(&row.above, &Vec::from_iter(children.keys().copied()));
                let expected = BTreeSet::from_iter((0..commit).filter(|&child| parents_of(child).any(|it| it == commit)));
                prop_assert_eq!(children.remove(&row.lane).unwrap_or_default(), expected);
                if let Some(joined) = row.joined.and_then(|lane| children.remove(&lane)) {
                    children.insert(row.lane, joined);
                }
                row.parents.iter().for_each(|&lane| _ = children.entry(lane).or_default().insert(commit));
                prop_assert_eq!(&row.below, &Vec::from_iter(children.keys().copied()));
            }
            prop_assert!(children.is_empty());
        }
    }

    #[test]
    fn a_wide_history_stays_within_its_lanes() {
        let mut lanes = Lanes::default();
        let rows = (0..100).map(|n| lanes.place(&format!("m{n}"), &[&format!("m{}", n + 1), &format!("side{n}")]));
        assert_eq!(rows.last().unwrap().below.len(), LANES);
    }
}
