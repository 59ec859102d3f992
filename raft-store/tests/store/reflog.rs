//! The reflog, and the other records that are kept for a time.

use insta::assert_snapshot;
use varve_model::KeyRange;
use varve_proto::command::Kind as C;
use varve_proto::query::Kind as Q;
use varve_proto::{self as pb, Cause};

use crate::script::{Script, branch, land, stage};

const RETENTION_MS: u64 = 10_000;

fn start() -> (Script, u64) {
    let (mut s, repository) = Script::with_repository();
    s.run("attach", C::Attach(pb::Attach { reflog_retention_ms: RETENTION_MS, ..Default::default() }));
    s.transcript.clear();
    (s, repository)
}

fn commit_at(s: &mut Script, repository: u64, time_ms: u64, n: u8) {
    s.time_ms = time_ms;
    let length = s.transcript.len();
    let sealed = s.seal(repository);
    s.transcript.truncate(length);
    s.run(
        &format!("commit {n} at {time_ms}"),
        C::Land(pb::Land { cause: Cause::Commit.into(), ..land(repository, &sealed, n) }),
    );
}

fn at(name: &str, time_ms: u64) -> Q {
    let candidates = vec![pb::resolve::Candidate { name: name.into(), path_offset: 0, time_ms: Some(time_ms) }];
    Q::Resolve(pb::Resolve { repository: "lake".into(), candidates, ..Default::default() })
}

fn log(repository: u64, branch: &str) -> Q {
    Q::ReadReflog(pb::ReadReflog { repository, branch: branch.into(), time_ms: u64::MAX, number: u64::MAX, limit: 9 })
}

#[test]
fn a_branch_can_be_read_as_of_any_time_within_the_retention() {
    let (mut s, repository) = start();
    commit_at(&mut s, repository, 2000, 2);
    commit_at(&mut s, repository, 2000, 3);
    commit_at(&mut s, repository, 5000, 4);
    [999, 1000, 1999, 2000, 4999, u64::MAX].into_iter().for_each(|time_ms| s.note(at("main", time_ms)));
    // Commit 3 is older than the retention, and was the head within it.
    commit_at(&mut s, repository, 14_000, 5);
    s.note(log(repository, "main"));
    [1999, 4000].into_iter().for_each(|time_ms| s.note(at("main", time_ms)));
    s.note(at("mai", 4000));
    assert_snapshot!(s.transcript, @r"
    commit 2 at 2000: ok
    commit 3 at 2000: ok
    commit 4 at 5000: ok
      -> NoHeadAtTime main@1970-01-01T00:00:00.999Z
      -> commit [1]
      -> commit [1]
      -> commit [3]
      -> commit [3]
      -> commit [4]
    commit 5 at 14000: ok
      -> [main Commit [4]→[5] at 14000, main Commit [3]→[4] at 5000, main Commit [2]→[3] at 2000]
      -> NoHeadAtTime main@1970-01-01T00:00:01.999Z
      -> commit [3]
      -> BranchNotFound mai
    ");
}

#[test]
fn a_deleted_branch_can_be_restored_until_it_expires_or_its_name_is_used() {
    let (mut s, repository) = start();
    let delete = || C::DeleteBranch(pb::DeleteBranch { repository, name: "dev".into() });
    let restore = || C::RestoreBranch(pb::RestoreBranch { repository, name: "dev".into() });
    let deleted =
        || Q::ListDeletedBranches(pb::ListRecords { repository, names: Some(KeyRange::all().into()), limit: 9 });
    s.run("restore", restore());
    s.run("create", branch(repository, "dev"));
    s.time_ms = 2000;
    s.run("delete", delete());
    s.time_ms = 3000;
    s.run("restore", restore());
    s.run("restore", restore());
    s.note(deleted());
    [1500, 2500, 3500].into_iter().for_each(|time_ms| s.note(at("dev", time_ms)));
    s.time_ms = 9000;
    s.run("delete", delete());
    // The first deletion expires, and must not take the second with it.
    commit_at(&mut s, repository, 13_000, 2);
    s.note(deleted());
    commit_at(&mut s, repository, 20_000, 3);
    s.note(deleted());
    s.note(log(repository, "dev"));
    s.run("restore", restore());
    assert_snapshot!(s.transcript, @r"
    restore: BranchNotFound dev
    create: ok
    delete: ok
    restore: ok
    restore: BranchExists dev
      -> []
      -> commit [1]
      -> NoHeadAtTime dev@1970-01-01T00:00:02.500Z
      -> commit [1]
    delete: ok
    commit 2 at 13000: ok
      -> [dev Delete [1]→[] at 9000]
    commit 3 at 20000: ok
      -> []
      -> BranchNotFound dev
    restore: BranchNotFound dev
    ");
}

#[test]
fn a_clock_that_jumps_ahead_expires_nothing() {
    let (mut s, repository) = start();
    commit_at(&mut s, repository, 2000, 2);
    s.clock_jump_ms = 100 * RETENTION_MS;
    commit_at(&mut s, repository, 3000, 3);
    s.note(at("main", 1500));
    assert!(s.transcript.ends_with("-> commit [1]\n"), "{}", s.transcript);
}

#[test]
fn a_completed_upload_is_remembered_for_a_while_and_cannot_be_completed_twice() {
    let (mut s, repository) = start();
    let upload = Some(pb::Upload { id: "u".into(), branch: "main".into(), ..Default::default() });
    let complete = || C::Stage(pb::Stage { upload: "u".into(), ..stage(repository, "main", "a", "1") });
    let read = || Q::ReadUpload(pb::ReadUpload { repository: "lake".into(), upload: "u".into(), ..Default::default() });
    s.run("open", C::OpenUpload(pb::OpenUpload { repository, upload }));
    s.run("complete", complete());
    s.run("complete", complete());
    commit_at(&mut s, repository, 3_600_000, 2);
    s.note(read());
    commit_at(&mut s, repository, 3_602_000, 3);
    s.note(read());
    assert_snapshot!(s.transcript, @r"
    open: ok
    complete: ok
    complete: UploadNotFound u
    commit 2 at 3600000: ok
      -> completed true
    commit 3 at 3602000: ok
      -> UploadNotFound u
    ");
}

#[test]
fn a_shorter_retention_leaves_no_gap_for_an_older_head_to_fill() {
    let (mut s, repository) = start();
    commit_at(&mut s, repository, 2000, 2);
    s.run("attach", C::Attach(pb::Attach { reflog_retention_ms: 100, ..Default::default() }));
    commit_at(&mut s, repository, 3000, 3);
    commit_at(&mut s, repository, 4000, 4);
    s.note(at("main", 2500));
    assert!(s.transcript.contains("-> NoHeadAtTime"), "{}", s.transcript);
}
