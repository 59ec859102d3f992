//! Imports and restores, whose workers may be cancelled, or may be two.

use insta::assert_snapshot;
use varve_proto as pb;
use varve_proto::activity::Kind;
use varve_proto::command::Kind as C;
use varve_proto::query::Kind as Q;

use crate::script::{DAY_MS, Script, commit, land, stage};

fn begin(repository: u64, id: &str, kind: Kind, sources: &[&str]) -> C {
    let activity = Some(pb::Activity { id: id.into(), kind: Some(kind), ..Default::default() });
    C::BeginActivity(pb::BeginActivity {
        repository,
        activity,
        sources: sources.iter().map(|&text| text.into()).collect(),
    })
}

fn import() -> Kind {
    Kind::Import(pb::Import { branch: "main".into(), ..Default::default() })
}

fn end(repository: u64, id: &str, error: &str) -> C {
    let progress = Some(pb::Progress { done: true, error: error.into(), ..Default::default() });
    C::ReportProgress(pb::ReportProgress { repository, activity: id.into(), progress, ..Default::default() })
}

#[test]
fn an_import_lands_once_and_never_after_it_is_cancelled() {
    let (mut s, repository) = Script::with_repository();
    let finish = |s: &mut Script, id: &str, n| {
        let sealed = s.seal(repository);
        s.run(&format!("land {id}"), C::Land(pb::Land { activity: id.into(), ..land(repository, &sealed, n) }));
        s.note(Q::ReadActivity(pb::ReadActivity { repository, id: id.into(), whole: false }));
    };
    s.run("begin a", begin(repository, "a", import(), &[]));
    s.run("begin b", begin(repository, "b", import(), &[]));
    [pb::Queue::Upkeep, pb::Queue::Activities].into_iter().for_each(|queue| s.note(Q::DueJobs(queue.into())));
    s.run("cancel a", end(repository, "a", "Canceled"));
    finish(&mut s, "a", 2);
    finish(&mut s, "b", 2);
    finish(&mut s, "b", 3);
    s.run("cancel b", end(repository, "b", "Canceled"));
    s.note(Q::DueJobs(pb::Queue::Activities.into()));
    s.show();
    assert_snapshot!(s.transcript, @r#"
    begin a: ok
    begin b: ok
      -> due []
      -> due [Activity("a"), Activity("b")]
    cancel a: ok
    seal: ok
    land a: ActivityDone a
      -> done true, error "Canceled", commit []
    seal: ok
    land b: ok
      -> done true, error "", commit [2]
    seal: ok
    land b: ActivityDone b
      -> done true, error "", commit [2]
    cancel b: ActivityDone b
      -> due []
      -> main head [2], base [2], 0 sealed, staged []
    "#);
}

#[test]
fn nothing_is_imported_or_linked_from_a_namespace_even_one_that_is_made_meanwhile() {
    let (mut s, repository) = Script::with_repository();
    for source in ["la", "lake/data/", "lakes/"] {
        s.run(source, begin(repository, "a", import(), &[source]));
    }
    s.begin("other", "lakes/deep");
    let (progress, sources) = (Some(pb::Progress::default()), vec!["lakes/".to_owned()]);
    s.run(
        "report",
        C::ReportProgress(pb::ReportProgress {
            repository,
            activity: "a".into(),
            progress,
            sources,
            ..Default::default()
        }),
    );
    for source in ["lakes/deep/data/x/", "lakes/x/"] {
        s.run("link", C::Stage(pb::Stage { source: source.into(), ..stage(repository, "main", "a", "1") }));
    }
    assert_snapshot!(s.transcript, @r"
    la: SourceInNamespace la
    lake/data/: SourceInNamespace lake/data/
    lakes/: ok
    begin other in lakes/deep: ok
    report: SourceInNamespace lakes/
    link: SourceInNamespace lakes/deep/data/x/
    link: ok
    ");
}

#[test]
fn a_restore_needs_a_bare_repository_and_can_be_repeated() {
    let mut s = Script::new();
    let repository = s.begin("lake", "lake").unwrap();
    s.run(
        "activate",
        C::ActivateRepository(pb::ActivateRepository { repository, first_commit: None, ..Default::default() }),
    );
    let restore = |id| begin(repository, id, Kind::Restore(Default::default()), &[]);
    let load = |commits: &[u8], head: u8| {
        let branches = vec![pb::CreateBranch { name: "main".into(), commit: vec![head], ..Default::default() }];
        let (commits, tags) = (
            commits.iter().copied().map(commit).collect(),
            vec![pb::Tag { name: "v".into(), commit: vec![1], ..Default::default() }],
        );
        C::LoadRefs(pb::LoadRefs { repository, activity: "a".into(), commits, branches, tags, last: false })
    };
    s.run("begin", restore("a"));
    s.run("begin another at once", restore("b"));
    s.run("a head whose parent is missing", load(&[1, 3], 3));
    s.run("load", load(&[1, 2, 4], 2));
    s.run("load again", load(&[1, 2, 4], 2));
    s.run("load another head", load(&[], 1));
    s.run("end", C::LoadRefs(pb::LoadRefs { repository, activity: "a".into(), last: true, ..Default::default() }));
    s.run("begin another", restore("b"));
    s.run("load late", load(&[3], 3));
    s.show();
    assert_snapshot!(s.transcript, @r"
    begin lake in lake: ok
    activate: ok
    begin: ok
    begin another at once: RepositoryNotBare
    a head whose parent is missing: CommitNotFound 03
    load: ok
    load again: ok
    load another head: BranchExists main
    end: ok
    begin another: RepositoryNotBare
    load late: ActivityDone a
      -> main head [2], base [2], 0 sealed, staged []
    ");
}

#[test]
fn a_status_is_kept_for_a_week_and_a_collections_for_ninety_days() {
    for (kind, days) in [(import(), 7), (Kind::Collection(Default::default()), 90)] {
        let (mut s, repository) = Script::with_repository();
        s.run("begin", begin(repository, "old", kind, &[]));
        s.run("end", end(repository, "old", ""));
        let due_ms = s.time_ms + days * DAY_MS;
        // What is due goes when another record is given a lifetime.
        let kept = [("early", due_ms), ("late", due_ms + 1)].map(|(id, time_ms)| {
            s.go_on_at(time_ms);
            s.run("begin", begin(repository, id, import(), &[]));
            s.run("end", end(repository, id, ""));
            s.note(Q::ReadActivity(pb::ReadActivity { repository, id: "old".into(), whole: false }));
            !s.transcript.ends_with("-> ActivityNotFound old\n")
        });
        assert_eq!(kept, [true, false], "{}", s.transcript);
    }
}
