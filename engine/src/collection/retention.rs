//! Which commits the rules keep.
//!
//! A branch's line is its head and that commit's first parents. A commit was the head from its own date until its
//! child's, so it is kept if either date is within the retention. A commit that is on no line starts one with the
//! default retention, as if its branch had been deleted as soon as it was made.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use varve_model::CommitId;
use varve_proto::Retention;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

pub struct Dated {
    pub id: CommitId,
    pub first_parent: Option<CommitId>,
    pub generation: u64,
    pub time_ms: i64,
}

#[derive(Default)]
pub struct History {
    pub commits: Vec<Dated>,
    /// Each branch's name with its head, and with each that it has lately been reset from.
    pub heads: Vec<(String, CommitId)>,
    /// Kept whatever their dates.
    pub held: HashSet<CommitId>,
}

/// What is known of a commit from the lines that have reached it.
#[derive(Clone, Copy)]
struct Reached {
    /// The start of the longest of their retentions.
    since_ms: i64,
    was_head: bool,
}

/// When a branch's retention begins, or the default one.
pub fn since_ms(rules: &Retention, branch: Option<&str>, now_ms: i64) -> i64 {
    match branch.and_then(|name| rules.branch_days.get(name)).copied().unwrap_or(rules.default_days) {
        // Not even a date from a clock that is ahead is within no days at all.
        0 => i64::MAX,
        days => now_ms - i64::from(days) * DAY_MS,
    }
}

impl History {
    pub fn unkept(mut self, rules: &Retention, now_ms: i64) -> Vec<CommitId> {
        let mut lines = HashMap::new();
        let reach = |lines: &mut HashMap<CommitId, Reached>, id, by: Reached| {
            let known = lines.entry(id).or_insert(by);
            *known = Reached { since_ms: known.since_ms.min(by.since_ms), was_head: known.was_head || by.was_head };
        };
        for (name, head) in &self.heads {
            reach(&mut lines, *head, Reached { since_ms: since_ms(rules, Some(name), now_ms), was_head: true });
        }

        // Children come before their parents.
        self.commits.sort_unstable_by_key(|commit| Reverse(commit.generation));
        let (mut unkept, dangling) = (Vec::new(), Reached { since_ms: since_ms(rules, None, now_ms), was_head: false });
        for Dated { id, first_parent, time_ms, .. } in self.commits {
            let Reached { since_ms, was_head } = lines.remove(&id).unwrap_or(dangling);
            let is_recent = time_ms > since_ms;
            if let Some(parent) = first_parent {
                reach(&mut lines, parent, Reached { since_ms, was_head: is_recent });
            }
            if !(was_head || is_recent || self.held.contains(&id)) {
                unkept.push(id);
            }
        }
        unkept
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const NOW_MS: i64 = 1000 * DAY_MS;

    /// Commit `n` has the `n`th first parent and age in hours.
    fn unkept(commits: &[(Option<u8>, i64)], heads: &[(u8, Option<u32>)], held: &[u8], default_days: u32) -> Vec<u8> {
        let id = |n: u8| CommitId([n; 32]);
        let dated = (0..).zip(commits).map(|(n, &(parent, hours))| Dated {
            id: id(n),
            first_parent: parent.map(id),
            generation: n.into(),
            time_ms: NOW_MS - hours * DAY_MS / 24,
        });
        let named = || heads.iter().enumerate().map(|(index, &(head, days))| (index.to_string(), id(head), days));
        let branch_days = named().filter_map(|(name, _, days)| Some((name, days?))).collect();
        let history = History {
            commits: dated.collect(),
            heads: named().map(|(name, head, _)| (name, head)).collect(),
            held: held.iter().copied().map(id).collect(),
        };
        let found = history.unkept(&Retention { default_days, branch_days }, NOW_MS);
        let mut found = Vec::from_iter(found.into_iter().map(|id| id.0[0]));
        found.sort_unstable();
        found
    }

    #[test]
    fn the_commit_that_was_the_head_when_the_retention_began_is_kept() {
        let line = [(None, 24 * 30), (Some(0), 24 * 20), (Some(1), 24 * 10), (Some(2), 24 * 5)];
        assert_eq!(unkept(&line, &[(3, None)], &[], 7), [0, 1]);
        assert_eq!(unkept(&line, &[(3, Some(15))], &[], 7), [0]);
        assert_eq!(unkept(&line, &[(3, Some(1))], &[0], 100), [1, 2]);
        assert_eq!(unkept(&line, &[(3, None), (1, None)], &[], 0), [0, 2]);
        assert_eq!(unkept(&line, &[], &[], 3), [0, 1, 2, 3]);
        assert_eq!(unkept(&[(None, -2), (Some(0), -1)], &[(1, None)], &[], 0), [0]);
    }

    #[test]
    fn it_is_the_same_as_walking_each_line() {
        for seed in 0..500 {
            let random = &mut StdRng::seed_from_u64(seed);
            let commits = Vec::from_iter(
                (0..20).map(|n| ((n > 0).then(|| random.random_range(0..n)), random.random_range(0..24 * 10))),
            );
            let heads =
                Vec::from_iter((0..3).map(|_| {
                    (random.random_range(0..20), random.random_bool(0.5).then(|| random.random_range(0..10)))
                }));
            let (held, default_days) = (random.random_range(0..20), random.random_range(0..10));

            let is_tip = |n: &u8| commits.iter().all(|it| it.0 != Some(*n)) && heads.iter().all(|it| it.0 != *n);
            let lines = heads.iter().map(|&(head, days)| (head, days.unwrap_or(default_days), true));
            let mut kept = HashSet::from([held]);
            for (tip, days, mut was_head) in lines.chain((0..20).filter(is_tip).map(|n| (n, default_days, false))) {
                for n in std::iter::successors(Some(tip), |&n| commits[usize::from(n)].0) {
                    let is_recent = commits[usize::from(n)].1 < 24 * i64::from(days);
                    kept.extend((was_head || is_recent).then_some(n));
                    was_head = is_recent;
                }
            }
            let expected = Vec::from_iter((0..20).filter(|n| !kept.contains(n)));
            assert_eq!(unkept(&commits, &heads, &[held], default_days), expected, "seed {seed}");
        }
    }
}
