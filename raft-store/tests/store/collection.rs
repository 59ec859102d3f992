//! The state machine's part in garbage collection and in migration. The races are in the engine's tests.

use insta::assert_snapshot;
use varve_proto::collect::{Expire, Step};
use varve_proto::command::Kind as C;
use varve_proto::query::Kind as Q;
use varve_proto::{self as pb, answer, load_page, migrate, outcome, proposal};

use crate::script::{DAY_MS, Script, command, commit, land, log_id, proposed, stage};

fn named(time_ms: u64) -> String {
    format!("data/00/{time_ms:013}-{}", "0".repeat(32))
}

fn put(repository: u64, path: &str, address: &str) -> pb::Stage {
    let mut stage = stage(repository, "main", path, "e");
    stage.changes[0].entry.as_mut().unwrap().address = address.into();
    stage
}

fn open(repository: u64, id: &str, address: String) -> C {
    let upload = pb::Upload { id: id.into(), branch: "main".into(), address, ..Default::default() };
    C::OpenUpload(pb::OpenUpload { repository, upload: Some(upload) })
}

/// A run whose job is claimed.
#[derive(Clone)]
struct Run(pb::Collect);

impl Run {
    fn begin(s: &mut Script, repository: u64, id: &str, dry_run: bool, min_age_ms: u64) -> Self {
        let kind = Some(pb::activity::Kind::Collection(pb::Collection { dry_run, min_age_ms }));
        let activity = pb::Activity { id: id.into(), kind, ..Default::default() };
        let begin = pb::BeginActivity { repository, activity: Some(activity), sources: Vec::new() };
        s.run(&format!("begin {id}"), C::BeginActivity(begin));
        Self(pb::Collect { repository, activity: id.into(), claim: 0, step: None })
    }

    fn claimed(&self, s: &mut Script) -> Self {
        let task =
            pb::Task { repository: self.0.repository, kind: Some(pb::task::Kind::Collect(self.0.activity.clone())) };
        let outcome::Kind::Job(job) = s.run("claim", C::ClaimJob(pb::ClaimJob { task: Some(task), renew: None }))
        else {
            panic!("{}", s.transcript)
        };
        Self(pb::Collect { claim: job.claim, ..self.0.clone() })
    }

    fn step(&self, step: Step) -> C {
        C::Collect(pb::Collect { step: Some(step), ..self.0.clone() })
    }

    fn plan(&self, s: &mut Script) {
        s.run("plan", self.step(Step::Plan(pb::Empty {})));
    }

    fn expire(&self, s: &mut Script, commits: &[u8]) {
        let step = self.step(Step::Expire(Expire { commits: commits.iter().map(|&n| vec![n]).collect() }));
        if let outcome::Kind::Count(count) = s.run(&format!("expire {commits:?}"), step) {
            s.transcript += &format!("  -> {count} expired\n");
        }
    }

    fn sweep(&self, s: &mut Script, now_ms: u64) -> pb::Sweep {
        let outcome::Kind::Sweep(sweep) = s.run("sweep", self.step(Step::BeginSweepMs(now_ms))) else {
            panic!("{}", s.transcript)
        };
        s.transcript += &format!("  -> floor {}\n", sweep.floor_ms);
        sweep
    }

    fn cancel(&self, s: &mut Script) {
        s.run(
            "cancel",
            C::CancelActivity(pb::CancelActivity { repository: self.0.repository, activity: self.0.activity.clone() }),
        );
    }
}

/// The trees and the addresses, read one record at a time.
fn roots(s: &Script, repository: u64, sweep: u64) -> Option<(Vec<u8>, Vec<String>)> {
    let (mut trees, mut addresses, mut from) = (Vec::new(), Vec::new(), Some(Vec::new()));
    while let Some(start) = from {
        let answer::Kind::Roots(page) = s.ask(Q::ReadRoots(pb::ReadRoots { repository, sweep, from: start, limit: 1 }))
        else {
            return None;
        };
        trees.extend(page.trees.into_iter().flat_map(|tree| tree.id));
        addresses.extend(page.addresses);
        from = page.resume;
    }
    trees.sort_unstable();
    trees.dedup();
    addresses.sort();
    Some((trees, addresses))
}

fn commits_up_to(s: &mut Script, repository: u64, last: u8) {
    for n in 2..=last {
        let sealed = s.seal(repository);
        s.run("land", C::Land(land(repository, &sealed, n)));
    }
    s.transcript.clear();
}

fn load(repository: u64, name: &str, page: pb::LoadPage) -> C {
    let step = migrate::Step::Load(pb::LoadPage { name: name.into(), ..page });
    C::Migrate(pb::Migrate { repository, step: Some(step) })
}

fn draft(base: &[u8], tree: u8) -> Option<pb::Draft> {
    Some(pb::Draft { base: base.to_vec(), tree: vec![tree], after: String::new() })
}

#[test]
fn the_floor_and_the_epoch_judge_uploads_and_copies() {
    let (mut s, repository) = Script::with_repository();
    s.run("open before", open(repository, "before", named(100)));
    let dry = Run::begin(&mut s, repository, "dry", true, 0);
    dry.plan(&mut s);
    dry.expire(&mut s, &[1]);
    dry.sweep(&mut s, 1000);
    dry.cancel(&mut s);
    let copy = |epoch| {
        let provenance = Some(pb::Provenance { epoch: Some(epoch), ..Default::default() });
        C::Stage(pb::Stage { provenance, ..put(repository, "copy", &named(1)) })
    };
    s.run("after a dry run, put 1", C::Stage(put(repository, "a", &named(1))));
    s.run("and copy from epoch 0", copy(0));

    // The gateway's clock is ahead.
    let run = Run::begin(&mut s, repository, "first", false, 300);
    run.sweep(&mut s, 9000);
    run.cancel(&mut s);
    Run::begin(&mut s, repository, "gentler", false, 900).sweep(&mut s, 1000);
    for time_ms in [699, 700] {
        s.run(&format!("put {time_ms}"), C::Stage(put(repository, "a", &named(time_ms))));
        s.run(&format!("open {time_ms}"), open(repository, "after", named(time_ms)));
    }
    s.run("put an imported file", C::Stage(put(repository, "a", &format!("/other/{}", named(1)))));
    (1..=2).for_each(|epoch| drop(s.run(&format!("copy from epoch {epoch}"), copy(epoch))));
    let complete =
        |time_ms| C::Stage(pb::Stage { upload: "before".into(), ..put(repository, "large", &named(time_ms)) });
    s.run("complete at another old address", complete(101));
    s.run("complete at its own", complete(100));
    s.run("and again", complete(100));
    assert_snapshot!(s.transcript, @r#"
    open before: ok
    begin dry: ok
    plan: ok
    expire [1]: Stale
    sweep: ok
      -> floor 1000
    cancel: ok
    after a dry run, put 1: ok
    and copy from epoch 0: ok
    begin first: ok
    sweep: ok
      -> floor 700
    cancel: ok
    begin gentler: ok
    sweep: ok
      -> floor 100
    put 699: BelowFloor
    open 699: BelowFloor
    put 700: ok
    open 700: ok
    put an imported file: ok
    copy from epoch 1: EarlierEpoch
    copy from epoch 2: ok
    complete at another old address: BelowFloor
    complete at its own: ok
    and again: UploadNotFound before
    "#);
}

#[test]
fn only_the_holder_of_a_current_plan_expires_and_only_what_no_ref_has_touched() {
    let (mut s, repository) = Script::with_repository();
    commits_up_to(&mut s, repository, 6);
    let tag = |n: u8| {
        C::CreateTag(pb::CreateTag {
            repository,
            tag: Some(pb::Tag { name: format!("v{n}"), commit: vec![n], migrated: false }),
        })
    };
    s.run("tag 1", tag(1));
    let slow = Run::begin(&mut s, repository, "run", false, 0).claimed(&mut s);
    Run::begin(&mut s, repository, "second", false, 0);
    slow.expire(&mut s, &[2]);
    slow.plan(&mut s);
    s.run("change the rules", C::SetRetention(pb::SetRetention { repository, rules: None }));
    slow.expire(&mut s, &[2]);

    s.time_ms += 11_000;
    let run = slow.claimed(&mut s);
    run.plan(&mut s);
    slow.expire(&mut s, &[2]);
    s.run("untag 1", C::DeleteTag(pb::DeleteTag { repository, name: "v1".into() }));
    s.run("tag 2", tag(2));
    let sealed = s.seal(repository);
    s.run("land 7", C::Land(land(repository, &sealed, 7)));
    run.expire(&mut s, &[1, 2, 3, 6, 7]);
    run.expire(&mut s, &[3, 4]);
    s.run("tag 3", tag(3));
    run.cancel(&mut s);
    run.expire(&mut s, &[5]);
    s.run("tag 5", tag(5));
    assert_snapshot!(s.transcript, @r#"
    tag 1: ok
    begin run: ok
    claim: ok
    begin second: CollectionUnderWay run
    expire [2]: Stale
    plan: ok
    change the rules: ok
    expire [2]: Stale
    claim: ok
    plan: ok
    expire [2]: JobTaken
    untag 1: ok
    tag 2: ok
    seal: ok
    land 7: ok
    expire [1, 2, 3, 6, 7]: ok
      -> 1 expired
    expire [3, 4]: ok
      -> 1 expired
    tag 3: Expired 03
    cancel: ok
    expire [5]: ActivityDone run
    tag 5: ok
    "#);
}

#[test]
fn every_holder_of_objects_is_a_root() {
    let (mut s, repository) = Script::with_repository();
    let whole = |n: u8| pb::Commit {
        id: vec![n; 32],
        tree: vec![n],
        generation: 2,
        parents: vec![vec![1]],
        ..Default::default()
    };
    let onto = |s: &mut Script, commit: pb::Commit| {
        let sealed = s.seal(repository);
        s.run(
            "land",
            C::Land(pb::Land { head: Some(pb::land::Head::NewCommit(commit)), ..land(repository, &sealed, 20) }),
        );
    };
    // The post-hooks of commit 10 are still due when it expires.
    let files = vec![pb::ActionFile { address: "action".into(), ..Default::default() }];
    let order = pb::RunOrder { repository, id: "run".into(), commit_id: "0a".repeat(32), files, ..Default::default() };
    s.clearance = Some(Box::new(pb::Clearance { commit: Vec::new(), after: Some(order) }));
    [whole(10), whole(11), commit(2)].into_iter().for_each(|commit| onto(&mut s, commit));
    let run = Run::begin(&mut s, repository, "run", false, 0);
    run.plan(&mut s);
    s.run("expire", run.step(Step::Expire(Expire { commits: vec![vec![10; 32], vec![11; 32]] })));

    s.run("propose", C::Propose(pb::Candidate { repository, attempt: "a".into(), commit: Some(whole(30)) }));
    s.run("draft", load(repository, "draft", pb::LoadPage { draft: draft(&[], 40), ..Default::default() }));
    s.run("put", C::Stage(put(repository, "a", "sealed")));
    s.seal(repository);
    s.run("put", C::Stage(put(repository, "a", "open")));
    s.run("open", open(repository, "upload", "upload".into()));
    let sweep = run.sweep(&mut s, 0).number;
    let addresses = ["action", "open", "sealed", "upload"].map(String::from).to_vec();
    assert_eq!(roots(&s, repository, sweep), Some((vec![1, 2, 10, 20, 30, 40], addresses)));
}

#[test]
fn the_snapshot_is_of_the_sweeps_own_entry_and_a_repeat_of_that_takes_no_other() {
    let (mut s, repository) = Script::with_repository();
    s.run("put", C::Stage(put(repository, "a", "before")));
    let run = Run::begin(&mut s, repository, "run", false, 0);
    let other = s.apply(pb::Batch::default()).session;
    let batch = |index, session, sequence, kind| {
        let batch = pb::Batch { level: 0, session, sequence, commands: vec![command(kind)] };
        proposed(log_id(index), 1000, 1000, proposal::Kind::Batch(batch))
    };
    let sweep = |index| batch(index, s.session, s.sequence + 1, run.step(Step::BeginSweepMs(0)));
    let entries = vec![sweep(100), batch(101, other, 1, C::Stage(put(repository, "a", "after"))), sweep(102)];
    let results = s.state.apply(entries).unwrap();
    assert_eq!(results[0], results[2]);
    let Some(outcome::Kind::Sweep(sweep)) = results[0].outcomes[0].kind else { panic!() };
    assert_eq!(roots(&s, repository, sweep.number), Some((vec![1], vec!["before".to_owned()])));
    assert_eq!(roots(&s, repository, sweep.number + 1), None);
}

#[test]
fn a_migration_is_guarded_like_any_other_change_and_holds_expiry_back() {
    let (mut s, repository) = Script::with_repository();
    commits_up_to(&mut s, repository, 4);
    let run = Run::begin(&mut s, repository, "run", false, 0);
    run.plan(&mut s);
    run.expire(&mut s, &[1]);
    run.sweep(&mut s, 1000);
    let page = |previous, draft| pb::LoadPage { previous, draft, ..Default::default() };
    let with = |provenance| pb::LoadPage { provenance: Some(provenance), ..page(None, draft(&[2], 50)) };
    s.run("on an expired base", load(repository, "5", page(None, draft(&[1], 50))));
    s.run(
        "from an expired commit",
        load(repository, "5", with(pb::Provenance { commits: vec![vec![1]], ..Default::default() })),
    );
    s.run(
        "from an earlier epoch",
        load(repository, "5", with(pb::Provenance { epoch: Some(0), ..Default::default() })),
    );
    s.run(
        "with an old file",
        load(repository, "5", with(pb::Provenance { named_ms: Some(999), ..Default::default() })),
    );
    s.run(
        "from a namespace",
        load(repository, "5", pb::LoadPage { sources: vec!["lake/data/".into()], ..with(Default::default()) }),
    );
    s.run("first page", load(repository, "5", page(None, draft(&[2], 50))));
    s.run("after another page", load(repository, "5", page(draft(&[2], 49), draft(&[2], 51))));
    run.plan(&mut s);
    run.expire(&mut s, &[2]);

    let set_branch = |overwrite| {
        let end = load_page::End::Branch(load_page::SetBranch { name: "main".into(), overwrite, ..Default::default() });
        load(repository, "main", pb::LoadPage { end: Some(end), ..page(None, draft(&[3], 33)) })
    };
    s.run("set a branch that was made here", set_branch(false));
    s.run("overwrite it", set_branch(true));
    s.run("set it again", set_branch(false));
    s.put(repository, "a", "e");
    s.run("set it once it has been written to", set_branch(false));
    s.run("overwrite it", set_branch(true));
    s.show();

    s.go_on_at(s.time_ms + 8 * DAY_MS);
    run.plan(&mut s);
    run.expire(&mut s, &[2]);
    run.sweep(&mut s, 1000);
    s.run("go on after a week", load(repository, "5", page(draft(&[2], 50), draft(&[2], 51))));
    assert_snapshot!(s.transcript, @r#"
    begin run: ok
    plan: ok
    expire [1]: ok
      -> 1 expired
    sweep: ok
      -> floor 1000
    on an expired base: Expired 01
    from an expired commit: Expired 01
    from an earlier epoch: EarlierEpoch
    with an old file: BelowFloor
    from a namespace: SourceInNamespace lake/data/
    first page: ok
    after another page: DraftMoved
    plan: ok
    expire [2]: ok
      -> 0 expired
    set a branch that was made here: ChangedSinceMigration main
    overwrite it: ok
    set it again: ok
    put a=e: ok
    set it once it has been written to: ChangedSinceMigration main
    overwrite it: ok
      -> main head [3], base [33], 0 sealed, staged []
    plan: ok
    expire [2]: ok
      -> 1 expired
    sweep: ok
      -> floor 1000
    go on after a week: DraftMoved
    "#);
}

#[test]
fn a_namespace_is_free_after_a_purge_only_if_one_gateway_did_it() {
    for is_taken_over in [false, true] {
        let (mut s, repository) = Script::with_repository();
        let from = pb::repository::State::Active.into();
        s.run(
            "delete",
            C::DeleteRepository(pb::DeleteRepository { repository, from, only_if_empty: false, purge: true }),
        );
        s.time_ms += 11_000;
        let (task, renew) = (Some(pb::Task::remove_repository(repository)), (!is_taken_over).then_some(0));
        s.run("claim", C::ClaimJob(pb::ClaimJob { task, renew }));
        s.run("purge", C::PurgeRepository(pb::PurgeRepository { repository }));
        assert_eq!(s.begin("next", "lake").is_none(), is_taken_over, "{}", s.transcript);
    }
}
