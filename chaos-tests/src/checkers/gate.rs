//! Hooks: every commit of main was passed by its pre-hook and announced by its post-hook, and no other was announced.

use std::collections::HashSet;

use serde::Deserialize;

use super::log::{self, Logged};
use crate::history::{Call, Record};
use crate::rig::witness::Heard;

pub const GOOD: &str = "good";
/// The pre-hook's message.
pub const REFUSAL: &str = "the file is bad";
/// The message of the commit that brings the action files.
pub const OPENING: &str = "opening";

#[derive(Debug, Clone, Deserialize)]
pub struct Run {
    pub event_type: String,
    pub commit_id: String,
    pub status: String,
}

pub struct Final {
    /// Without the repository's first commit.
    pub log: Vec<Logged>,
    /// What each of those holds.
    pub files: Vec<String>,
    pub runs: Vec<Run>,
    /// With this repository's announcements only.
    pub heard: Heard,
}

fn with_run<'a>(end: &'a Final, event: &str, status: &str) -> HashSet<&'a str> {
    let such = end.runs.iter().filter(|run| run.event_type == event && run.status == status);
    such.map(|run| run.commit_id.as_str()).collect()
}

/// Those that the witness has not heard of, or that have no completed run.
pub fn without_post_hooks(end: &Final) -> impl Iterator<Item = &Logged> {
    let announced: HashSet<_> = end.heard.announced.iter().map(|(_, id)| id.as_str()).collect();
    let recorded = with_run(end, "post-commit", "completed");
    end.log.iter().filter(move |commit| !announced.contains(&*commit.id) || !recorded.contains(&*commit.id))
}

pub fn check_final(records: &[&Record], end: &Final) -> Vec<String> {
    let mut violations = Vec::new();
    let requests = records.iter().filter_map(|&record| match &record.call {
        Call::Commit { message, .. } if message != OPENING => Some((message.as_str(), record)),
        _ => None,
    });
    let asked_for: Vec<_> = end.log.iter().filter(|commit| commit.message != OPENING).collect();
    log::check(&asked_for, &Vec::from_iter(requests), &mut violations);

    let (passed, refused) = (with_run(end, "pre-commit", "completed"), with_run(end, "pre-commit", "failed"));
    for (Logged { id, message }, file) in end.log.iter().zip(&end.files) {
        if !file.starts_with(GOOD) {
            violations.push(format!("{message} ({id}) has landed, and holds {file:?}"));
        }
        if end.heard.refused.contains(id) || refused.contains(id.as_str()) {
            violations.push(format!("{message} ({id}) has landed, and its pre-hook refused it"));
        }
        if !end.heard.passed.contains(id) || !passed.contains(id.as_str()) {
            violations.push(format!("{message} ({id}) has landed, and no pre-hook passed it"));
        }
    }
    let lost = |Logged { id, message }: &Logged| format!("{message} ({id}) has landed, and its post-hook has not run");
    violations.extend(without_post_hooks(end).map(lost));
    let landed: HashSet<_> = end.log.iter().map(|commit| &commit.id).collect();
    let invented = end.heard.announced.iter().filter(|(_, id)| !landed.contains(id));
    violations.extend(invented.map(|(_, id)| format!("a post-hook announced {id}, which has not landed")));
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::history::Outcome;

    fn run(event: &str, commit: &str, status: &str) -> Run {
        Run { event_type: event.into(), commit_id: commit.into(), status: status.into() }
    }

    /// `a` landed and `b` was refused, before `spoil`.
    fn judge(spoil: impl FnOnce(&mut Final)) -> Vec<String> {
        let records = [at(0..1, commit("main", "a"), ok("A")), at(2..3, commit("main", "b"), Outcome::Refused)];
        let (passed, refused) = (["A".into()].into(), ["B".into()].into());
        let mut end = Final {
            log: vec![logged("a")],
            files: vec!["good-1".into()],
            runs: vec![run("post-commit", "A", "completed"), run("pre-commit", "A", "completed")],
            heard: Heard { passed, refused, announced: [("r".into(), "A".into())].into() },
        };
        spoil(&mut end);
        check_final(&Vec::from_iter(&records), &end)
    }

    #[test]
    fn each_way_around_a_hook_is_found() {
        assert_accepts(judge(|_| {}));
        assert_rejects(judge(|end| end.files[0] = "bad-2".into()), "holds \"bad-2\"");
        assert_rejects(judge(|end| end.log.push(logged("b"))), "failed for certain");
        assert_rejects(judge(|end| _ = end.heard.refused.insert("A".into())), "refused it");
        assert_rejects(judge(|end| end.runs.push(run("pre-commit", "A", "failed"))), "refused it");
        assert_rejects(judge(|end| end.heard.passed.clear()), "no pre-hook passed it");
        assert_rejects(judge(|end| end.runs.truncate(1)), "no pre-hook passed it");
        assert_rejects(judge(|end| end.heard.announced.clear()), "post-hook has not run");
        assert_rejects(judge(|end| end.runs[0].status = "failed".into()), "post-hook has not run");
        assert_rejects(judge(|end| _ = end.heard.announced.insert(("r".into(), "B".into()))), "announced B");
    }
}
