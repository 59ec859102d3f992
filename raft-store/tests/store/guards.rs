//! What the state machine refuses even though the gateway saw nothing wrong: things changed in between.

use insta::assert_snapshot;
use varve_model::{KeyRange, TreeId};
use varve_proto::command::Kind as C;
use varve_proto::pull_request::Status;
use varve_proto::query::Kind as Q;
use varve_proto::repository::State;
use varve_proto::{self as pb, Cause, outcome};

use crate::script::{Script, branch, commit, land, stage};

fn open_upload(repository: u64) -> C {
    let upload = pb::Upload { id: "u".into(), branch: "main".into(), ..Default::default() };
    C::OpenUpload(pb::OpenUpload { repository, upload: Some(upload) })
}

#[test]
fn protection_holds_from_the_moment_that_it_is_set() {
    let (mut s, repository) = Script::with_repository();
    let protect = |version| C::SetProtection(pb::SetProtection { repository, patterns: vec!["ma*".into()], version });
    s.run("open an upload", open_upload(repository));
    s.put(repository, "a", "1");
    let sealed = s.seal(repository);
    s.run("protect", protect(Some(0)));
    s.run("protect, from the same version", protect(Some(0)));
    s.actor.force = true;
    s.put(repository, "a", "2");
    s.run("complete it", C::Stage(pb::Stage { upload: "u".into(), ..stage(repository, "main", "b", "1") }));
    s.run("open another", open_upload(repository));
    for cause in [Cause::Commit, Cause::Reset, Cause::HardReset, Cause::Rename, Cause::Merge] {
        s.run(cause.as_str_name(), C::Land(pb::Land { cause: cause.into(), ..land(repository, &sealed, 2) }));
    }
    s.run("create dev", branch(repository, "dev"));
    s.run("write to dev", C::Stage(stage(repository, "dev", "a", "1")));
    assert_snapshot!(s.transcript, @r"
    open an upload: ok
    put a=1: ok
    seal: ok
    protect: ok
    protect, from the same version: RulesChanged
    put a=2: WriteToProtected
    complete it: WriteToProtected
    open another: WriteToProtected
    COMMIT: CommitToProtected
    RESET: WriteToProtected
    HARD_RESET: WriteToProtected
    RENAME: WriteToProtected
    MERGE: ok
    create dev: ok
    write to dev: ok
    ");
}

#[test]
fn a_read_only_repository_takes_only_forced_commands() {
    let mut s = Script::new();
    let record =
        pb::Repository { name: "lake".into(), default_branch: "main".into(), read_only: true, ..Default::default() };
    let outcome::Kind::Repository(record) =
        s.run("", C::BeginRepository(pb::BeginRepository { repository: Some(record) }))
    else {
        panic!()
    };
    let (repository, name) = (record.id, || "dev".to_owned());
    s.run(
        "",
        C::ActivateRepository(pb::ActivateRepository {
            repository,
            first_commit: Some(commit(1)),
            ..Default::default()
        }),
    );
    let commands = [
        C::Land(pb::Land { cause: Cause::Merge.into(), ..land(repository, &s.seal(repository), 2) }),
        C::Stage(stage(repository, "main", "a", "1")),
        open_upload(repository),
        branch(repository, "dev"),
        C::DeleteBranch(pb::DeleteBranch { repository, name: name() }),
        C::RestoreBranch(pb::RestoreBranch { repository, name: name() }),
        C::CreateTag(pb::CreateTag {
            repository,
            tag: Some(pb::Tag { name: name(), commit: vec![1], ..Default::default() }),
        }),
        C::DeleteTag(pb::DeleteTag { repository, name: name() }),
        C::SetProtection(pb::SetProtection { repository, ..Default::default() }),
        C::DeleteRepository(pb::DeleteRepository {
            repository,
            from: State::Active.into(),
            only_if_empty: false,
            ..Default::default()
        }),
    ];
    for command in commands {
        s.transcript.clear();
        for (what, force) in [("plain", false), ("forced", true)] {
            s.actor.force = force;
            s.run(what, command.clone());
        }
        assert_eq!(s.transcript, "plain: ReadOnly\nforced: ok\n", "{command:?}");
    }
}

#[test]
fn a_rename_does_not_land_over_a_later_write_to_its_paths() {
    let (mut s, repository) = Script::with_repository();
    s.put(repository, "old/a", "1");
    let sealed = s.seal(repository);
    let rename = |quiet: [&str; 2]| {
        let require_quiet = quiet.map(|prefix| KeyRange::prefix(prefix).into()).into();
        C::Land(pb::Land { require_quiet, head: None, ..land(repository, &sealed, 2) })
    };
    s.put(repository, "new/a", "2");
    s.run("to new/", rename(["old/", "new/"]));
    s.show();
    s.run("to other/", rename(["old/", "other/"]));
    s.show();
    assert_snapshot!(s.transcript, @r#"
    put old/a=1: ok
    seal: ok
    put new/a=2: ok
    to new/: Contended main
      -> main head [1], base [1], 1 sealed, staged ["new/a=2", "old/a=1"]
    to other/: ok
      -> main head [1], base [2], 0 sealed, staged ["new/a=2"]
    "#);
}

#[test]
fn a_pull_request_and_its_merge_end_together_or_not_at_all() {
    let (mut s, repository) = Script::with_repository();
    let [id, source, destination] = ["p", "dev", "main"].map(String::from);
    let pull_request = Some(pb::PullRequest { id, source, destination, ..Default::default() });
    let create = C::CreatePullRequest(pb::CreatePullRequest { repository, pull_request });
    let set = |status: Status| {
        C::UpdatePullRequest(pb::UpdatePullRequest {
            repository,
            id: "p".into(),
            status: Some(status.into()),
            ..Default::default()
        })
    };
    let merge = |sealed: pb::Branch, n| C::Land(pb::Land { pull_request: "p".into(), ..land(repository, &sealed, n) });
    s.run("open it too soon", create.clone());
    s.run("create dev", branch(repository, "dev"));
    s.run("open it", create);
    let sealed = s.seal(repository);
    s.run("close it", set(Status::Closed));
    s.run("merge it", merge(sealed.clone(), 2));
    s.show();
    s.run("reopen it", set(Status::Open));
    s.run("merge it", merge(sealed, 2));
    let sealed = s.seal(repository);
    s.run("merge it again", merge(sealed, 3));
    s.run("reopen it", set(Status::Open));
    s.note(Q::ListPullRequests(pb::ListRecords { repository, names: Some(KeyRange::all().into()), limit: 9 }));
    assert_snapshot!(s.transcript, @r"
    open it too soon: BranchNotFound dev
    create dev: ok
    open it: ok
    seal: ok
    close it: ok
    merge it: PullRequestNotOpen closed
      -> main head [1], base [1], 0 sealed, staged []
    reopen it: ok
    merge it: ok
    seal: ok
    merge it again: PullRequestNotOpen merged
    reopen it: PullRequestNotOpen merged
      -> [(Merged, [2])]
    ");
}

#[test]
fn a_bucket_is_deleted_only_while_it_is_empty() {
    let empty = TreeId::EMPTY.to_vec();
    let tag = |repository| {
        C::CreateTag(pb::CreateTag {
            repository,
            tag: Some(pb::Tag { name: "v".into(), commit: vec![1], ..Default::default() }),
        })
    };
    let mut results = Vec::new();
    for case in 0..6 {
        let mut s = Script::new();
        let repository = s.begin("lake", "lake").unwrap();
        let first_commit = Some(pb::Commit { tree: empty.clone(), ..commit(1) });
        s.run("", C::ActivateRepository(pb::ActivateRepository { repository, first_commit, ..Default::default() }));
        let sealed = s.seal(repository);
        let empty_commit = Some(pb::land::Head::NewCommit(pb::Commit { tree: empty.clone(), ..commit(2) }));
        let changes = [
            C::Stage(stage(repository, "main", "deleted", "")),
            C::Stage(stage(repository, "main", "written", "1")),
            C::Land(pb::Land { head: None, ..land(repository, &sealed, 2) }),
            C::Land(pb::Land { head: empty_commit, base: empty.clone(), ..land(repository, &sealed, 2) }),
            branch(repository, "dev"),
            tag(repository),
        ];
        s.run("", changes[case].clone());
        let delete =
            pb::DeleteRepository { repository, from: State::Active.into(), only_if_empty: true, ..Default::default() };
        results.push(matches!(s.run("", C::DeleteRepository(delete)), outcome::Kind::Done(_)));
    }
    assert_eq!(results, [true, false, false, false, false, false]);
}
