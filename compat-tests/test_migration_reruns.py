"""Running a migration again: after a crash, after changes on either side, and when the sides differ."""

import json

import pytest

from harness.garbage import collect, retain
from harness.hooks import stage
from harness.migration import MODES, Pair, assert_same, editing
from harness.migration_relay import Recorder

in_both_modes = pytest.mark.parametrize("mode", MODES.values(), ids=MODES.keys())
LONG_AGO = 1_000_000_000


@pytest.fixture(scope="module")
def pair(module_sandbox):
    return Pair(module_sandbox)


def is_page_of(commit):
    return lambda call: call.method == "POST" and call.path.endswith(f"/migration/commits/{commit}")


@in_both_modes
def test_a_second_run_brings_only_what_is_new(pair, mode):
    theirs, ours = pair.new()
    theirs.commit("main", {"a": b"1"})
    for name in ["deleted", "reset", "folder"]:
        theirs.branch(name)
    theirs.commit("reset", {"b": b"2"})
    theirs.tag("moved")
    theirs.tag("dropped")
    stage(theirs, "main", {"waits": b"3", "undone": b"4"})
    theirs.protect("release*")
    retain(theirs, 7)
    pair.migrate(theirs, *mode)
    again = pair.migrate(theirs, *mode)
    assert (again["commits"], again["objects_copied"]) == (0, 0)

    theirs.delete("main", "undone")
    theirs.commit("main", {"a": b"5"})
    stage(theirs, "main", {"a": None})
    theirs.call("PUT", "/branches/reset/hard_reset", 204, ref="reset~1")
    for route in ["/branches/deleted", "/branches/folder", "/tags/dropped", "/tags/moved", "/settings/gc_rules"]:
        theirs.call("DELETE", route, 204)
    theirs.branch("folder/inside")
    theirs.tag("moved")
    theirs.tag("deleted")
    theirs.protect()
    assert pair.migrate(theirs, *mode)["commits"] == 1
    assert_same(theirs, ours)
    assert ours.call("GET", "/settings/branch_protection") == []
    ours.call("GET", "/settings/gc_rules", 404)


def test_refs_that_were_changed_here_stay_unless_they_are_overwritten(pair):
    theirs, ours = pair.new()
    first = theirs.commit("main", {"a": b"1"})
    for name in ["committed", "written", "abandoned"]:
        theirs.branch(name)
    theirs.tag("moved")
    pair.migrate(theirs)
    head = ours.commit("committed", {"ours": b"2"})
    for name in ["written", "abandoned"]:
        ours.upload(name, "ours", b"3")
    ours.call("DELETE", "/tags/moved", 204)
    ours.tag("moved", head)
    ours.branch("own")
    theirs.call("DELETE", "/branches/abandoned", 204)
    newest = theirs.commit("main", {"a": b"4"})

    problems = pair.problems(theirs)
    subjects = ['branch "committed"', 'branch "written"', 'tag "moved"']
    assert sorted(problem.partition(":")[0] for problem in problems) == subjects
    assert all("unless --overwrite is given" in problem for problem in problems)
    assert [ours.head(name) for name in ["main", "committed", "moved"]] == [newest, head, head]
    assert ours.uncommitted("written") == {"ours": "added"}

    pair.migrate(theirs, "--overwrite")
    assert [ours.head(name) for name in ["committed", "moved", "own"]] == [first] * 3
    assert ours.uncommitted("written") == {}
    assert ours.read("abandoned", "ours") == b"3"


def test_rules_that_were_changed_here_stay_unless_they_are_overwritten(pair):
    def rules(repo):
        return [repo.call("GET", f"/settings/{kind}") for kind in ["branch_protection", "gc_rules"]]

    theirs, ours = pair.new()
    theirs.protect("main")
    retain(theirs, 7)
    pair.migrate(theirs)
    ours.protect("main", "release*")
    retain(ours, 7, main=365)
    changed = rules(ours)

    problems = pair.problems(theirs)
    assert [problem.partition(":")[0] for problem in problems] == ["its protection rules", "its retention rules"]
    assert all("unless --overwrite is given" in problem for problem in problems)
    assert rules(ours) == changed

    pair.migrate(theirs, "--overwrite")
    assert rules(ours) == rules(theirs)


@pytest.mark.parametrize("is_head", [True, False])
def test_a_killed_run_goes_on_in_the_middle_of_a_commit(pair, is_head):
    theirs, ours = pair.new()
    large = pair.import_many(theirs, 1200)
    if not is_head:
        theirs.commit("main", {"later": b"1"})
    pair.kill_after(is_page_of(large), theirs)
    assert ours.call("GET", f"/migration/commits/{large}")["after"] == "many/00999"
    assert ours.results("/branches") == []

    with Recorder(pair.target.address) as target:
        pair.migrate(theirs, "--endpoint", target.url)
    (page,) = [json.loads(call.body) for call in filter(is_page_of(large), target.calls)]
    assert len(page["changes"]) == 200
    assert_same(theirs, ours, with_bytes=False)
    assert [ours.read(large, f"many/{number:05}") for number in [999, 1000]] == [b"999", b"1000"]


@pytest.mark.parametrize("ms", [(300, 700), (700, 300)])
def test_commits_of_one_second_keep_their_order_through_a_kill(pair, ms):
    theirs, ours = pair.new()
    root, first, second, merge = theirs.head(), "a" * 64, "b" * 64, "c" * 64
    for id, parents, date, rest in [
        (first, [root], LONG_AGO, ms[0]),
        (second, [root], LONG_AGO, ms[1]),
        (merge, [first, second], LONG_AGO + 1, 0),
    ]:
        commit = {
            "parents": parents,
            "committer": "me",
            "message": "",
            "creation_date": date,
            "creation_subsecond_ms": rest,
        }
        theirs.call("POST", f"/migration/commits/{id}", 204, json={"changes": [], "commit": commit})
    theirs.branch("merged", merge)
    pair.kill_after(is_page_of(first), theirs)
    pair.migrate(theirs)
    assert ours.log("merged") == theirs.log("merged")


def test_a_collection_keeps_what_a_killed_run_has_loaded(pair):
    theirs, ours = pair.new()
    retain(theirs, 0)
    pair.migrate(theirs, "--copy")
    old = theirs.commit("main", {"old": b"old"})
    cut = theirs.commit("main", {"old": None} | {name: name.encode() for name in "abcd"})
    theirs.commit("main", {"e": b"e"})

    def shorten(page):
        if len(page["results"]) > 2:
            page["results"] = page["results"][:2]
            page["pagination"] |= {"has_more": True, "next_offset": page["results"][-1]["path"]}

    with editing(pair.source, "/diff/", shorten) as source:
        pair.kill_after(is_page_of(cut), theirs, "--from", source.url, "--copy")
    run = collect(ours)
    assert (run["commits_expired"], run["files_deleted"]) == (0, 0)
    assert pair.our_files(ours) == [b"a", b"b", b"old"]

    assert pair.migrate(theirs, "--copy")["objects_copied"] == 3
    assert_same(theirs, ours)
    assert collect(ours)["commits_expired"] == 2
    assert pair.our_files(ours) == [b"a", b"b", b"c", b"d", b"e"]
    ours.call("GET", f"/refs/{old}/objects", 410, path="old")


def test_the_commits_of_a_ref_that_was_not_set_do_not_expire(pair):
    theirs, ours = pair.new()
    retain(theirs, 0)
    pair.migrate(theirs, "--copy")
    ours.upload("main", "ours", b"1")
    theirs.commit("main", {"theirs": b"2"}, date=LONG_AGO)
    assert len(pair.problems(theirs, "--copy")) == 1
    assert collect(ours)["commits_expired"] == 0
    pair.migrate(theirs, "--copy", "--overwrite")
    assert ours.contents() == {"theirs": b"2"}


def test_a_new_commit_may_follow_one_that_has_expired_here(pair):
    theirs, ours = pair.new()
    old = theirs.commit("main", {"file": b"old"}, date=LONG_AGO)
    theirs.commit("main", {"file": b"new"}, date=LONG_AGO + 1)
    retain(theirs, 0)
    pair.migrate(theirs, "--copy")
    assert collect(ours)["files_deleted"] == 1

    theirs.branch("revived", old)
    theirs.commit("revived", {"more": b"more"})
    theirs.commit("revived", {"more": None})
    theirs.tag("too-late", old)
    (problem,) = pair.problems(theirs, "--copy")
    assert problem.startswith(f'tag "too-late": commit {old} has expired')
    assert ours.contents("revived") == {"file": b"old"}


def test_a_page_whose_answer_is_lost_is_not_loaded_twice(pair):
    theirs, ours = pair.new()
    large = pair.import_many(theirs, 2100)
    lost = []

    def lose_the_second(call, answer):
        if is_page_of(large)(call) and json.loads(call.body)["after"] and not lost:
            lost.append(call)
            answer.status = 503

    with Recorder(pair.target.address, lose_the_second) as target:
        pair.migrate(theirs, "--endpoint", target.url)
    assert lost
    assert_same(theirs, ours, with_bytes=False)


def test_a_branch_that_is_committed_to_while_it_is_read_arrives_whole(pair):
    theirs, ours = pair.new()
    theirs.upload("main", "file", b"1")
    commits = []

    def commit_once(call, _):
        if call.path.endswith("/branches/main/diff") and not commits:
            commits.append(theirs.commit("main"))

    with Recorder(pair.source.address, commit_once) as source:
        pair.migrate(theirs, "--from", source.url, "--copy")
    assert [ours.head()] == commits
    assert_same(theirs, ours)


CHANGES_BEFORE_VERIFYING = {
    '"file" differs': lambda theirs, _: theirs.upload("main", "file", b"other"),
    '"new" is only at the source': lambda theirs, _: theirs.upload("main", "new", b"2"),
    '"new" is only in Varve': lambda _, ours: ours.upload("main", "new", b"2"),
    "it has moved at the source": lambda theirs, _: theirs.commit("main", allow_empty=True),
    "it has moved in Varve": lambda _, ours: ours.commit("main", allow_empty=True),
    'tag "late": it is new at the source': lambda theirs, _: theirs.tag("late"),
}


@pytest.mark.parametrize("reason", CHANGES_BEFORE_VERIFYING)
def test_verifying_fails_when_the_sides_differ(pair, reason):
    theirs, ours = pair.new()
    theirs.commit("main", {"file": b"1"})

    def change(call, _):
        if call.path.endswith("/migration/finish"):
            CHANGES_BEFORE_VERIFYING[reason](theirs, ours)

    with Recorder(pair.target.address, change) as target:
        (problem,) = pair.problems(theirs, "--endpoint", target.url)
    assert reason in problem


def test_verifying_fails_when_a_commit_was_loaded_wrongly(pair):
    theirs, _ = pair.new()
    theirs.commit("main", {"file": b"1"})
    with editing(pair.source, "/objects/ls", lambda page: page["results"].clear()) as source:
        pair.migrate(theirs, "--from", source.url)
    assert pair.problems(theirs) == ['branch "main": its listings differ at 1 paths: "file" is only at the source']


def test_verifying_fails_when_only_the_source_can_read_its_files(pair):
    theirs, _ = pair.new()
    theirs.commit("main", {"file": b"1"})

    def misplace(page):
        for entry in page["results"]:
            entry["physical_address"] += "-absent"

    with editing(pair.source, "/objects/ls", misplace) as source:
        (problem,) = pair.problems(theirs, "--from", source.url)
    assert 'Varve cannot read "file", and the source can' in problem
