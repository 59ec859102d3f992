//! Refs that hooks must judge, candidates, and the orders and records of runs.

use insta::assert_snapshot;
use varve_model::KeyRange;
use varve_proto::command::Kind as C;
use varve_proto::query::Kind as Q;
use varve_proto::{self as pb, Cause, JOB_LEASE_MS, Queue, Task, WAITING_RUNS, answer, outcome};

use crate::script::{Script, command, commit, land};

const ACTION: &str = "_lakefs_actions/gate.yaml";

fn land_commit(s: &mut Script, repository: u64, n: u8, has_actions: bool) {
    let head = Some(pb::land::Head::NewCommit(pb::Commit { has_actions, ..commit(n) }));
    let sealed = s.seal(repository);
    s.run(&format!("land {n}"), C::Land(pb::Land { head, ..land(repository, &sealed, n) }));
}

fn fork(repository: u64, name: &str) -> C {
    C::ForkBranch(pb::ForkBranch { repository, name: name.into(), source: "main".into(), hidden: false })
}

fn tag(repository: u64, name: &str, commit: Vec<u8>) -> C {
    C::CreateTag(pb::CreateTag { repository, tag: Some(pb::Tag { name: name.into(), commit, ..Default::default() }) })
}

fn with_order(repository: u64, id: &str) -> Option<Box<pb::Clearance>> {
    let after = Some(pb::RunOrder { repository, id: id.into(), ..Default::default() });
    Some(Box::new(pb::Clearance { commit: Vec::new(), after }))
}

fn record(repository: u64, id: &str, branch: &str, commit: &str, error: &str) -> C {
    let [id, branch, commit_id, error] = [id, branch, commit, error].map(String::from);
    let run = Some(pb::Run { id, branch, commit_id, error, ..Default::default() });
    C::RecordRun(pb::RecordRun { repository, run, retention_ms: 60_000 })
}

fn claim(s: &mut Script, task: &Task) -> pb::Job {
    match s.run("claim", C::ClaimJob(pb::ClaimJob { task: Some(task.clone()), renew: None })) {
        outcome::Kind::Job(job) => job,
        other => panic!("{other:?}"),
    }
}

fn finish(s: &mut Script, pb::Job { task, claim, .. }: pb::Job) {
    s.run("finish", C::FinishJob(pb::FinishJob { task, claim }));
}

fn runs(s: &Script, repository: u64, branch: &str, commit: &str) -> String {
    let (ids, branch, commit_id) = (Some(KeyRange::all().into()), branch.into(), commit.into());
    let answer::Kind::Runs(found) = s.ask(Q::ListRuns(pb::ListRuns { repository, ids, limit: 9, branch, commit_id }))
    else {
        panic!()
    };
    found.runs.into_iter().map(|run| run.id + &run.error).collect()
}

#[test]
fn no_ref_comes_or_goes_unjudged_where_there_are_action_files() {
    let (mut s, repository) = Script::with_repository();
    land_commit(&mut s, repository, 2, true);
    let name = || "b".to_owned();
    for (what, change) in [
        ("create", fork(repository, "b")),
        ("delete", C::DeleteBranch(pb::DeleteBranch { repository, name: name() })),
        ("tag", tag(repository, "b", vec![2])),
        ("untag", C::DeleteTag(pb::DeleteTag { repository, name: name() })),
        ("restore", C::RestoreBranch(pb::RestoreBranch { repository, name: name() })),
    ] {
        for judged in [None, Some(1), Some(2)] {
            s.clearance = judged.map(|n| Box::new(pb::Clearance { commit: vec![n], after: None }));
            s.transcript.clear();
            s.run(what, change.clone());
            assert_eq!(s.transcript, format!("{what}: {}\n", if judged == Some(2) { "ok" } else { "Unjudged 02" }));
        }
    }
    s.transcript.clear();
    s.run("create again", fork(repository, "b"));
    s.run("tag an older commit", tag(repository, "old", vec![1]));
    assert_snapshot!(s.transcript, @"
    create again: BranchExists b
    tag an older commit: ok
    ");
}

#[test]
fn a_branch_may_have_actions_until_it_is_known_to_have_none() {
    let (mut s, repository) = Script::with_repository();
    s.put(repository, "_lakefs_actions/scripts/a.lua", "1");
    s.run("fork", fork(repository, "a"));
    let sealed = s.seal(repository);
    s.put(repository, ACTION, "1");
    s.run("fork", fork(repository, "b"));
    s.run("land what came before", C::Land(land(repository, &sealed, 2)));
    s.run("fork", fork(repository, "b"));
    land_commit(&mut s, repository, 3, false);
    s.run("fork", fork(repository, "b"));
    let sealed = s.seal(repository);
    s.run("rename", C::Land(pb::Land { head: None, cause: Cause::Rename.into(), ..land(repository, &sealed, 9) }));
    s.run("fork", fork(repository, "c"));
    let forks = Vec::from_iter(s.transcript.lines().filter_map(|line| line.strip_prefix("fork: ")));
    assert_eq!(forks, ["ok", "Unjudged 01", "Unjudged 02", "ok", "Unjudged 03"]);
}

#[test]
fn hooks_that_were_chosen_before_a_branch_was_protected_do_not_count() {
    let (mut s, repository) = Script::with_repository();
    let sealed = s.seal(repository);
    s.run("protect", C::SetProtection(pb::SetProtection { repository, patterns: vec!["main".into()], version: None }));
    for require_unprotected in [true, false] {
        let merge = pb::Land { cause: Cause::Merge.into(), require_unprotected, ..land(repository, &sealed, 2) };
        s.run("merge", C::Land(merge));
    }
    assert!(s.transcript.ends_with("merge: Stale main\nmerge: ok\n"), "{}", s.transcript);
}

#[test]
fn a_candidate_can_be_read_and_nothing_else() {
    let (mut s, repository) = Script::with_repository();
    let candidate = |attempt: &str| pb::Candidate { repository, attempt: attempt.into(), commit: Some(commit(2)) };
    let read = |s: &Script| match s.ask(Q::ReadCommits(pb::ReadCommits { repository, id: vec![2], limit: 1 })) {
        answer::Kind::Commits(found) => Some(found.commits[0].is_candidate),
        _ => None,
    };
    ["a", "b"].into_iter().for_each(|attempt| _ = s.run("propose", C::Propose(candidate(attempt))));
    s.run("tag", tag(repository, "t", vec![2]));
    s.run("withdraw one", C::Withdraw(candidate("a")));
    assert!(s.transcript.contains("tag: CommitNotFound 02"));
    assert_eq!(read(&s), Some(true));
    s.run("withdraw the other", C::Withdraw(candidate("b")));
    assert_eq!(read(&s), None);

    s.run("propose, and die", C::Propose(candidate("c")));
    s.go_on_at(s.time_ms + 25 * 60 * 60 * 1000);
    s.run("propose another", C::Propose(pb::Candidate { commit: Some(commit(7)), ..candidate("d") }));
    assert_eq!(read(&s), None);
    s.run("propose", C::Propose(candidate("e")));
    let sealed = s.seal(repository);
    s.run("land", C::Land(pb::Land { attempt: "e".into(), ..land(repository, &sealed, 2) }));
    assert_eq!(read(&s), Some(false));
}

#[test]
fn post_hooks_are_due_exactly_from_their_change_until_their_record() {
    let (mut s, repository) = Script::with_repository();
    let (sealed, task, due) =
        (s.seal(repository), Task::run_hooks(repository, "r"), || Q::DueJobs(Queue::Hooks.into()));
    for id in ["r", "refused"] {
        s.clearance = with_order(repository, id);
        s.run("land", C::Land(land(repository, &sealed, 2)));
    }
    s.note(due());
    claim(&mut s, &task);
    s.note(due());
    s.time_ms += JOB_LEASE_MS;
    let job = claim(&mut s, &task);
    assert_eq!(job.attempts, 2);
    finish(&mut s, job);
    s.time_ms += JOB_LEASE_MS;
    s.note(due());
    s.run("record", record(repository, "r", "main", "02", ""));
    s.run("record again", record(repository, "r", "main", "02", "!"));
    s.note(due());
    assert_eq!(runs(&s, repository, "", ""), "r");
    assert_snapshot!(s.transcript, @r#"
    seal: ok
    land: ok
    land: Stale main
      -> due [RunHooks("r")]
    claim: ok
      -> due []
    claim: ok
    finish: ok
      -> due [RunHooks("r")]
    record: ok
    record again: ok
      -> due []
    "#);
}

#[test]
fn a_change_is_refused_whole_while_too_many_runs_are_waiting() {
    let (mut s, repository) = Script::with_repository();
    let sealing = |n: u64| pb::Command {
        clearance: with_order(repository, &n.to_string()),
        ..command(C::Seal(pb::Seal { repository, branch: "main".into() }))
    };
    s.sequence += 1;
    s.apply(pb::Batch {
        level: 0,
        session: s.session,
        sequence: s.sequence,
        commands: (0..WAITING_RUNS).map(sealing).collect(),
    });
    for _ in 0..2 {
        s.clearance = with_order(repository, "one more");
        s.run("tag", tag(repository, "t", vec![1]));
        s.run("record", record(repository, "0", "", "", ""));
    }
    assert_eq!(s.transcript, "tag: TooManyRuns\nrecord: ok\ntag: ok\nrecord: ok\n");
}

#[test]
fn runs_are_listed_by_branch_and_commit_until_they_are_forgotten() {
    let (mut s, repository) = Script::with_repository();
    for (id, branch, commit) in [("a", "main", "01"), ("b", "main2", "01"), ("c", "main", "02"), ("d", "", "")] {
        s.run("record", record(repository, id, branch, commit, ""));
    }
    let lists =
        |s: &Script| [("", ""), ("main", ""), ("", "01"), ("main", "01")].map(|(b, c)| runs(s, repository, b, c));
    assert_eq!(lists(&s), ["abcd", "ac", "ab", "a"]);
    s.transcript.clear();
    s.run("claim", C::ClaimJob(pb::ClaimJob { task: Some(Task::forget_run(repository, "a")), renew: None }));
    assert_eq!(s.transcript, "claim: JobTaken\n");
    s.time_ms += 60_000;
    let job = claim(&mut s, &Task::forget_run(repository, "a"));
    finish(&mut s, job);
    assert_eq!(lists(&s), ["bcd", "c", "b", ""]);
}
