//! Each check of the state machine, in a scenario that would go wrong without it.

use insta::assert_snapshot;
use varve_model::KeyRange;
use varve_proto::command::Kind as C;
use varve_proto::condition::Expect;
use varve_proto::query::Kind as Q;
use varve_proto::repository::State;
use varve_proto::{self as pb, JOB_LEASE_MS, Task, outcome};

use crate::script::{DAY_MS, Script, branch, command, commit, entry, land, object, put, stage};

fn read_sealed(repository: u64, sealed: &pb::Branch) -> Q {
    let (version, through) = (sealed.version, sealed.sealed.last().unwrap().number);
    Q::ReadSealed(pb::ReadSealed {
        repository,
        branch: "main".into(),
        version,
        through,
        range: Some(KeyRange::all().into()),
        limit: 9,
    })
}

#[test]
fn a_commit_takes_what_was_sealed_and_a_stale_one_takes_nothing() {
    let (mut s, repo) = Script::with_repository();
    s.put(repo, "a", "1");
    s.put(repo, "b", "1");
    let first = s.seal(repo);
    s.put(repo, "a", "2");
    let second = s.seal(repo);
    s.put(repo, "b", "");
    s.show();
    s.note(read_sealed(repo, &first));
    s.note(read_sealed(repo, &second));
    s.run("land the first", C::Land(land(repo, &first, 2)));
    s.show();
    s.note(read_sealed(repo, &second));
    s.run("land the second", C::Land(land(repo, &second, 3)));
    s.show();
    assert_snapshot!(s.transcript, @r#"
    put a=1: ok
    put b=1: ok
    seal: ok
    put a=2: ok
    seal: ok
    delete b: ok
      -> main head [1], base [1], 2 sealed, staged ["a=2", "b=-"]
      -> sealed ["a=1", "b=1"]
      -> sealed ["a=2", "b=1"]
    land the first: ok
      -> main head [2], base [2], 1 sealed, staged ["a=2", "b=-"]
      -> Stale main
    land the second: Stale main
      -> main head [2], base [2], 1 sealed, staged ["a=2", "b=-"]
    "#);
}

#[test]
fn a_merge_is_refused_whole_if_anything_was_staged_after_its_seal() {
    let (mut s, repo) = Script::with_repository();
    s.put(repo, "a", "1");
    let sealed = s.seal(repo);
    let merge = || C::Land(pb::Land { require_clean: true, ..land(repo, &sealed, 2) });
    s.put(repo, "b", "1");
    s.run("merge over an open write", merge());
    s.seal(repo);
    s.run("merge over a later sealed write", merge());
    s.show();
    assert_snapshot!(s.transcript, @r#"
    put a=1: ok
    seal: ok
    put b=1: ok
    merge over an open write: DirtyBranch main
    seal: ok
    merge over a later sealed write: DirtyBranch main
      -> main head [1], base [1], 2 sealed, staged ["a=1", "b=1"]
    "#);
}

#[test]
fn a_link_of_a_chain_lands_only_onto_its_commit_with_nothing_uncommitted() {
    let (mut s, repo) = Script::with_repository();
    let onto = |head: u8, n| C::Land(pb::Land { onto: vec![head], ..land(repo, &pb::Branch::default(), n) });
    s.run("3 onto 2, too early", onto(2, 3));
    s.run("2 onto 1", onto(1, 2));
    s.run("3 onto 2", onto(2, 3));
    s.run("2 onto 1, again", onto(1, 2));
    s.put(repo, "a", "1");
    s.run("over an open write", onto(3, 4));
    let sealed = s.seal(repo);
    s.run("over a sealed write", onto(3, 4));
    s.run("compact", C::Land(pb::Land { head: None, ..land(repo, &sealed, 9) }));
    s.run("over a compacted write", onto(3, 4));
    s.show();
    assert_snapshot!(s.transcript, @r"
    3 onto 2, too early: Stale main
    2 onto 1: ok
    3 onto 2: ok
    2 onto 1, again: Stale main
    put a=1: ok
    over an open write: Stale main
    seal: ok
    over a sealed write: Stale main
    compact: ok
    over a compacted write: Stale main
      -> main head [3], base [9], 0 sealed, staged []
    ");
}

#[test]
fn a_fork_takes_the_head_that_its_source_has_then_and_nothing_uncommitted() {
    let (mut s, repository) = Script::with_repository();
    let fork = |name: &str, source: &str| {
        C::ForkBranch(pb::ForkBranch { repository, name: name.into(), source: source.into(), hidden: false })
    };
    let sealed = s.seal(repository);
    s.run("", C::Land(pb::Land { base: vec![9], ..land(repository, &sealed, 2) }));
    s.put(repository, "a", "1");
    s.transcript.clear();
    assert_eq!(s.run("fork", fork("dev", "main")), outcome::Kind::Commit(vec![2]));
    s.run("again", fork("dev", "main"));
    s.run("below another", fork("dev/x", "main"));
    s.run("from nothing", fork("other", "absent"));
    let candidates = vec![pb::resolve::Candidate { name: "dev".into(), ..Default::default() }];
    let staged = Some(pb::resolve::Staged::Range(KeyRange::all().into()));
    s.note(Q::Resolve(pb::Resolve { repository: "lake".into(), candidates, staged, limit: 9, ..Default::default() }));
    assert_snapshot!(s.transcript, @r"
    fork: ok
    again: BranchExists dev
    below another: NameClash dev
    from nothing: BranchNotFound absent
      -> dev head [2], base [2], 0 sealed, staged []
    ");
}

#[test]
fn a_reset_clears_every_generation_and_stops_a_commit_in_progress() {
    let (mut s, repo) = Script::with_repository();
    s.put(repo, "x/a", "1");
    s.put(repo, "y", "1");
    let sealed = s.seal(repo);
    s.put(repo, "x/b", "1");
    let discard = Some(KeyRange::prefix("x/").into());
    s.run("reset x/", C::Land(pb::Land { discard, consumed: 0, head: None, ..land(repo, &sealed, 1) }));
    s.run("land the commit", C::Land(land(repo, &sealed, 2)));
    s.show();
    assert_snapshot!(s.transcript, @r#"
    put x/a=1: ok
    put y=1: ok
    seal: ok
    put x/b=1: ok
    reset x/: ok
    land the commit: Stale main
      -> main head [1], base [1], 1 sealed, staged ["y=1"]
    "#);
}

#[test]
fn a_branch_that_is_made_again_has_a_new_version() {
    let (mut s, repository) = Script::with_repository();
    s.run("create", branch(repository, "dev"));
    let outcome::Kind::Branch(old) = s.run("seal", C::Seal(pb::Seal { repository, branch: "dev".into() })) else {
        panic!()
    };
    s.run("delete", C::DeleteBranch(pb::DeleteBranch { repository, name: "dev".into() }));
    s.run("create", branch(repository, "dev"));
    s.run("land", C::Land(pb::Land { branch: "dev".into(), ..land(repository, &old, 2) }));
    assert!(s.transcript.ends_with("create: ok\nland: Stale dev\n"), "{}", s.transcript);
}

#[test]
fn a_condition_is_judged_by_the_newest_change_and_else_by_a_current_finding() {
    let (mut s, repo) = Script::with_repository();
    let put_if = |s: &mut Script, what: &str, path: &str, expect: Expect, base: u8, found: &str| {
        let condition = Some(pb::Condition { expect: Some(expect), base: vec![base], found_in_base: object(found) });
        s.run(what, C::Stage(pb::Stage { condition, ..stage(repo, "main", path, "new") }));
    };
    let absent = || Expect::Absent(pb::Empty {});
    put_if(&mut s, "absent, and not in the base", "a", absent(), 1, "");
    let sealed = s.seal(repo);
    put_if(&mut s, "absent, but sealed", "a", absent(), 1, "");
    put_if(&mut s, "absent, but in the base", "b", absent(), 1, "old");
    s.put(repo, "b", "");
    put_if(&mut s, "etag of a deleted object", "b", Expect::Etag("old".into()), 1, "old");
    s.run("land", C::Land(land(repo, &sealed, 2)));
    put_if(&mut s, "absent, by the base before the commit", "a", absent(), 1, "");
    put_if(&mut s, "absent, by a delete that outranks any base", "b", absent(), 1, "old");
    put_if(&mut s, "wrong etag", "a", Expect::Etag("other".into()), 2, "new");
    put_if(&mut s, "right etag", "a", Expect::Etag("new".into()), 2, "new");
    assert_snapshot!(s.transcript, @r"
    absent, and not in the base: ok
    seal: ok
    absent, but sealed: ConditionFailed a
    absent, but in the base: ConditionFailed b
    delete b: ok
    etag of a deleted object: ConditionFailedAbsent b
    land: ok
    absent, by the base before the commit: Stale main
    absent, by a delete that outranks any base: ok
    wrong etag: ConditionFailed a
    right etag: ok
    ");
}

#[test]
fn an_upload_that_is_open_for_a_week_is_due_to_be_aborted() {
    let (mut s, repository) = Script::with_repository();
    let upload = Some(pb::Upload { id: "u".into(), branch: "main".into(), ..Default::default() });
    s.run("open", C::OpenUpload(pb::OpenUpload { repository, upload }));
    for wait_ms in [7 * DAY_MS - 1, 1] {
        s.go_on_at(s.time_ms + wait_ms);
        s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    }
    assert_snapshot!(s.transcript, @r#"
    open: ok
      -> due []
      -> due [ExpireUpload("u")]
    "#);
}

#[test]
fn an_upload_closes_once_and_only_with_its_write() {
    let (mut s, repository) = Script::with_repository();
    let upload = Some(pb::Upload { id: "u".into(), branch: "main".into(), ..Default::default() });
    s.run("open", C::OpenUpload(pb::OpenUpload { repository, upload }));
    let complete =
        |condition| C::Stage(pb::Stage { upload: "u".into(), condition, ..stage(repository, "main", "a", "1") });
    let present = pb::Condition { expect: Some(Expect::Present(pb::Empty {})), base: vec![1], found_in_base: None };
    s.run("complete if present", complete(Some(present)));
    s.time_ms += 8 * 24 * 60 * 60 * 1000;
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    s.run("complete", complete(None));
    s.run("complete", complete(None));
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    assert_snapshot!(s.transcript, @r#"
    open: ok
    complete if present: ConditionFailedAbsent a
      -> due [ExpireUpload("u")]
    complete: ok
    complete: UploadNotFound u
      -> due []
    "#);
}

#[test]
fn names_never_nest_and_resolve_in_order() {
    let (mut s, repository) = Script::with_repository();
    let tag = |name: &str| {
        C::CreateTag(pb::CreateTag {
            repository,
            tag: Some(pb::Tag { name: name.into(), commit: vec![1], ..Default::default() }),
        })
    };
    let resolve = |names: &[&str]| {
        let candidates =
            names.iter().map(|&name| pb::resolve::Candidate { name: name.into(), ..Default::default() }).collect();
        Q::Resolve(pb::Resolve { repository: "lake".into(), candidates, ..Default::default() })
    };
    s.run("branch 01/b", branch(repository, "01/b"));
    s.run("branch 01", branch(repository, "01"));
    s.run("tag 01/b/c", tag("01/b/c"));
    s.run("tag v/1", tag("v/1"));
    s.run("branch v", branch(repository, "v"));
    s.run("tag main", tag("main"));
    let sealed = s.seal(repository);
    s.run("land", C::Land(land(repository, &sealed, 2)));
    for names in [&["01", "01/b"][..], &["01", "01/c"], &["02", "02/c"], &["0"], &["main"], &["v", "v/1"], &["03"]] {
        s.note(resolve(names));
    }
    assert_snapshot!(s.transcript, @r"
    branch 01/b: ok
    branch 01: NameClash 01/b
    tag 01/b/c: NameClash 01/b
    tag v/1: ok
    branch v: NameClash v/1
    tag main: ok
    seal: ok
    land: ok
      -> 01/b head [1], base [1], 0 sealed, staged []
      -> RefNotFound 01
      -> commit [2]
      -> AmbiguousPrefix 0
      -> main head [2], base [2], 0 sealed, staged []
      -> commit [1]
      -> RefNotFound 03
    ");
}

#[test]
fn a_repository_is_whole_or_absent() {
    let mut s = Script::new();
    let delete = |repository, from: State| {
        C::DeleteRepository(pb::DeleteRepository {
            repository,
            from: from.into(),
            only_if_empty: false,
            ..Default::default()
        })
    };
    let activate = |repository| {
        C::ActivateRepository(pb::ActivateRepository {
            repository,
            first_commit: Some(commit(1)),
            ..Default::default()
        })
    };
    let first = s.begin("lake", "a/b").unwrap();
    s.show();
    for (name, namespace) in [("lake", "c"), ("other", "a"), ("other", "a/b/c")] {
        s.begin(name, namespace);
    }
    s.time_ms += JOB_LEASE_MS;
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    s.run("abandon", delete(first, State::Initial));
    s.run("activate late", activate(first));
    let second = s.begin("lake", "a/bc").unwrap();
    s.run("activate", activate(second));
    s.run("abandon an active one", delete(second, State::Initial));
    s.run("purge an active one", C::PurgeRepository(pb::PurgeRepository { repository: second }));
    s.run("delete the first again", delete(first, State::Deleting));
    s.run("purge the first", C::PurgeRepository(pb::PurgeRepository { repository: first }));
    s.put(first, "a", "1");
    s.show();
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    s.begin("other", "a/b");
    assert_snapshot!(s.transcript, @r"
    begin lake in a/b: ok
      -> RepositoryNotFound lake
    begin lake in c: RepositoryExists lake
    begin other in a: NamespaceInUse a
    begin other in a/b/c: NamespaceInUse a/b/c
      -> due [RemoveRepository(Empty)]
    abandon: ok
    activate late: RepositoryNotFound
    begin lake in a/bc: ok
    activate: ok
    abandon an active one: RepositoryNotFound
    purge an active one: RepositoryNotFound
    delete the first again: ok
    purge the first: ok
    put a=1: RepositoryNotFound
      -> main head [1], base [1], 0 sealed, staged []
      -> due []
    begin other in a/b: ok
    ");
}

#[test]
fn a_repository_keeps_its_job_until_it_is_purged() {
    let mut s = Script::new();
    let repository = s.begin("lake", "lake").unwrap();
    let task = Some(Task::remove_repository(repository));
    s.time_ms += JOB_LEASE_MS;
    let claimed = s.run("claim", C::ClaimJob(pb::ClaimJob { task: task.clone(), renew: None }));
    let outcome::Kind::Job(pb::Job { claim, .. }) = claimed else { panic!() };
    s.run(
        "its creator gives up",
        C::DeleteRepository(pb::DeleteRepository {
            repository,
            from: State::Initial.into(),
            only_if_empty: false,
            ..Default::default()
        }),
    );
    s.run("finish", C::FinishJob(pb::FinishJob { task, claim }));
    s.time_ms += JOB_LEASE_MS;
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    assert!(s.transcript.ends_with("finish: ok\n  -> due [RemoveRepository(Empty)]\n"), "{}", s.transcript);
}

#[test]
fn a_job_has_one_holder_until_its_lease_ends_and_time_never_goes_back() {
    let (mut s, repository) = Script::with_repository();
    let changes = (0..5000).map(|n| pb::Change { path: n.to_string(), entry: None }).collect();
    s.run("many deletes", C::Stage(pb::Stage { changes, ..stage(repository, "main", "", "") }));
    let task = Some(Task::compact_branch(repository, "main"));
    let claim = |renew| C::ClaimJob(pb::ClaimJob { task: task.clone(), renew });
    let outcome::Kind::Job(first) = s.run("claim", claim(None)) else { panic!() };
    s.run("claim while leased", claim(None));
    s.time_ms += JOB_LEASE_MS;
    s.seal(repository);
    s.time_ms = 0;
    let outcome::Kind::Job(second) = s.run("claim under a leader with a slow clock", claim(None)) else { panic!() };
    s.run("renew the lost claim", claim(Some(first.claim)));
    s.run("finish the lost claim", C::FinishJob(pb::FinishJob { task: task.clone(), claim: first.claim }));
    s.run(
        "finish with the deletes still there",
        C::FinishJob(pb::FinishJob { task: task.clone(), claim: second.claim }),
    );
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    assert_snapshot!(s.transcript, @r#"
    many deletes: ok
    claim: ok
    claim while leased: JobTaken
    seal: ok
    claim under a leader with a slow clock: ok
    renew the lost claim: JobTaken
    finish the lost claim: JobTaken
    finish with the deletes still there: ok
      -> due [CompactBranch("main")]
    "#);
}

#[test]
fn a_clock_that_jumps_neither_ends_nor_prolongs_a_lease() {
    let (mut s, repository) = (Script::new(), 2);
    s.begin("lake", "lake");
    let claim = || C::ClaimJob(pb::ClaimJob { task: Some(Task::remove_repository(repository)), renew: None });
    s.clock_jump_ms = 365 * 24 * 60 * 60 * 1000;
    s.apply(pb::Batch::default());
    s.run("claim a year later by one leader's clock, in the same session", claim());
    s.clock_jump_ms = 0;
    s.time_ms += JOB_LEASE_MS;
    s.run("claim a lease later, under a leader whose clock is right", claim());
    assert_snapshot!(s.transcript, @r"
    begin lake in lake: ok
    claim a year later by one leader's clock, in the same session: JobTaken
    claim a lease later, under a leader whose clock is right: ok
    ");
}

#[test]
fn backups_come_due_however_often_gateways_start() {
    let mut s = Script::new();
    let attach = |id: &str, backup_interval_ms| {
        C::Attach(pb::Attach {
            id: id.into(),
            backup_interval_ms,
            audit_archive_interval_ms: 1 << 40,
            ..Default::default()
        })
    };
    let wait = |s: &mut Script, ms| {
        s.time_ms += ms;
        s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    };
    s.run("install", C::Install(pb::Install { id: "ours".into() }));
    s.run("attach to another installation", attach("theirs", 100));
    s.run("attach, with a long interval", attach("ours", 9000));
    s.run("attach, with a short one", attach("ours", 100));
    wait(&mut s, 60);
    s.run("attach again", attach("ours", 100));
    wait(&mut s, 40);
    let task = Some(Task::back_up());
    let claimed = s.run("claim", C::ClaimJob(pb::ClaimJob { task: task.clone(), renew: None }));
    let outcome::Kind::Job(pb::Job { claim, .. }) = claimed else { panic!() };
    s.run("attach while it runs", attach("ours", 100));
    s.run("finish", C::FinishJob(pb::FinishJob { task, claim }));
    wait(&mut s, 99);
    wait(&mut s, 1);
    s.run("attach, with none", attach("ours", 0));
    wait(&mut s, 9000);
    assert_snapshot!(s.transcript, @r"
    install: ok
    attach to another installation: Stale theirs
    attach, with a long interval: ok
    attach, with a short one: ok
      -> due []
    attach again: ok
      -> due [BackUp(Empty)]
    claim: ok
    attach while it runs: ok
    finish: ok
      -> due []
      -> due [BackUp(Empty)]
    attach, with none: ok
      -> due []
    ");
}

#[test]
fn a_batch_applies_once_however_often_it_arrives() {
    let (mut s, repo) = Script::with_repository();
    let other = s.apply(pb::Batch::default()).session;
    let batch = pb::Batch {
        level: 0,
        session: other,
        sequence: 1,
        commands: vec![put(repo, "main", "a", "1"), command(branch(repo, "dev"))],
    };
    let first = s.apply(batch.clone());
    s.put(repo, "a", "2");
    assert_eq!(s.apply(batch.clone()), first, "the branch did not exist the first time");
    assert!(!s.apply(pb::Batch { level: 0, session: other, sequence: 2, commands: Vec::new() }).expired);
    assert!(s.apply(batch.clone()).expired, "the session has moved on");

    s.time_ms += 2 * 60 * 60 * 1000;
    assert!(s.apply(pb::Batch::default()).session > other);
    assert!(s.apply(pb::Batch { sequence: 3, ..batch }).expired, "the session was idle");
    s.show();
    assert!(s.transcript.ends_with("staged [\"a=2\"]\n"), "{}", s.transcript);
}

#[test]
fn an_unknown_command_stops_the_node_and_applies_nothing() {
    let (mut s, repo) = Script::with_repository();
    let batch = pb::Batch {
        level: 0,
        session: s.session,
        sequence: 99,
        commands: vec![put(repo, "main", "a", "1"), pb::Command::default()],
    };
    assert!(s.state.apply(vec![entry(pb::LogId::default(), 0, batch)]).unwrap_err().to_string().contains("upgrade"));
    s.show();
    assert!(s.transcript.ends_with("staged []\n"), "{}", s.transcript);
}
