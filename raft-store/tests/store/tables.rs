//! The catalog's entries and the table store, which the state machine guards whatever a gateway sends.

use insta::assert_snapshot;
use varve_proto::change_tables::Edit;
use varve_proto::command::Kind as C;
use varve_proto::condition::Expect;
use varve_proto::{self as pb};

use crate::script::{Script, branch, commit, land, object, stage};

const STORE: &str = "_varve";

/// An empty ETag is nothing. With no `new`, it only checks.
fn edit(name: &str, expected: &str, new: Option<&str>) -> Edit {
    let expect = Some(object(expected).map_or(Expect::Absent(pb::Empty {}), Expect::Entry));
    Edit {
        change: Some(pb::Change { path: format!("_varve_tables/{name}"), entry: new.and_then(object) }),
        condition: Some(pb::Condition { expect, base: vec![1], found_in_base: None }),
        only_checks: new.is_none(),
    }
}

fn change(repository: u64, branch: &str, edits: Vec<Edit>) -> C {
    let store_commit = Some(pb::Commit { parents: Vec::new(), ..commit(9) });
    let files = vec![pb::Change { path: "_varve_tables/metadata".into(), entry: object("m") }];
    C::ChangeTables(pb::ChangeTables { repository, branch: branch.into(), edits, files, store_commit })
}

#[test]
fn a_change_is_whole_and_conditional() {
    let (mut s, repo) = Script::with_repository();
    s.run("create two", change(repo, "main", vec![edit("a", "", Some("1")), edit("b", "", Some("1"))]));
    s.run("the second has moved", change(repo, "main", vec![edit("a", "1", Some("2")), edit("b", "0", Some("2"))]));
    s.run("a check fails", change(repo, "main", vec![edit("a", "1", Some("2")), edit("b", "", None)]));
    s.show();
    s.run("a check holds", change(repo, "main", vec![edit("a", "1", Some("")), edit("b", "1", None)]));
    s.show();
    let sealed = s.seal(repo);
    s.run("commit", C::Land(land(repo, &sealed, 2)));
    s.run("read before the commit", change(repo, "main", vec![edit("b", "", Some("3"))]));
    let outside = Edit { change: Some(pb::Change { path: "plain".into(), entry: None }), ..edit("", "", Some("")) };
    s.run("outside", change(repo, "main", vec![outside]));
    s.run("in the store", change(repo, STORE, Vec::new()));
    assert_snapshot!(s.transcript, @r#"
    create two: ok
    the second has moved: ConditionFailed _varve_tables/b
    a check fails: ConditionFailed _varve_tables/b
      -> main head [1], base [1], 0 sealed, staged ["_varve_tables/a=1", "_varve_tables/b=1"]
    a check holds: ok
      -> main head [1], base [1], 0 sealed, staged ["_varve_tables/a=-", "_varve_tables/b=1"]
    seal: ok
    commit: ok
    read before the commit: Stale main
    outside: Malformed a path outside the catalog
    in the store: Reserved the ref "_varve" is reserved: it holds the files of tables, and can only be added to
    "#);
}

#[test]
fn plain_commands_cannot_touch_an_entry_or_harm_the_store() {
    let (mut s, repo) = Script::with_repository();
    s.run("a branch in its place", branch(repo, STORE));
    s.run("a branch in its way", branch(repo, "_varve/_varve_tables"));
    s.run("create", change(repo, "main", vec![edit("a", "", Some("1"))]));
    s.put(repo, "_varve_tables/a", "2");
    s.put(repo, "_varve_tables/a", "");
    let store = |path: &str, etag, expect| {
        let condition = Some(pb::Condition { expect, base: vec![9], found_in_base: None });
        C::Stage(pb::Stage { condition, ..stage(repo, STORE, path, etag) })
    };
    let is_absent = || store("_varve_tables/file", "3", Some(Expect::Absent(pb::Empty {})));
    s.run("store a plain file", store("plain", "1", None));
    s.run("store with no condition", C::Stage(stage(repo, STORE, "_varve_tables/file", "1")));
    s.run("store", store("_varve_tables/file", "1", None));
    s.run("store it again", store("_varve_tables/file", "1", None));
    s.run("replace it", store("_varve_tables/file", "2", None));
    s.run("delete it", store("_varve_tables/file", "", None));
    s.run("it is absent", is_absent());
    s.actor.force = true;
    s.run("replace it by force", store("_varve_tables/file", "2", None));
    s.run("delete it by force", store("_varve_tables/file", "", None));
    s.run("it is absent", is_absent());
    s.run("delete the store", C::DeleteBranch(pb::DeleteBranch { repository: repo, name: STORE.into() }));
    let reset =
        pb::Land { branch: STORE.into(), cause: pb::Cause::Reset.into(), ..land(repo, &pb::Branch::default(), 2) };
    s.run("reset the store", C::Land(reset));
    assert_snapshot!(s.transcript, @r#"
    a branch in its place: Reserved the ref "_varve" is reserved: it holds the files of tables, and can only be added to
    a branch in its way: Reserved the ref "_varve" is reserved: it holds the files of tables, and can only be added to
    create: ok
    put _varve_tables/a=2: Reserved "_varve_tables/a" is reserved: only the catalog changes what is under _varve_tables/
    delete _varve_tables/a: Reserved "_varve_tables/a" is reserved: only the catalog changes what is under _varve_tables/
    store a plain file: Reserved the ref "_varve" is reserved for the files of tables, under _varve_tables/
    store with no condition: Malformed a condition, for the table store
    store: ok
    store it again: ok
    replace it: Reserved "_varve_tables/file" exists, and a table's file is never replaced
    delete it: ok
    it is absent: ConditionFailed _varve_tables/file
    replace it by force: Reserved "_varve_tables/file" exists, and a table's file is never replaced
    delete it by force: ok
    it is absent: ok
    delete the store: Reserved the ref "_varve" is reserved: it holds the files of tables, and can only be added to
    reset the store: Reserved the ref "_varve" is reserved: it holds the files of tables, and can only be added to
    "#);
}
