"""Which hooks each change runs, what they are told, and what their refusal leaves."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.hook_fixtures import repo as repo
from harness.hook_fixtures import serve as serve
from harness.hooks import ALLOWED, FOLDER, action, hook, lua, outputs, refused_commit, runs, stage, webhook
from harness.imports import Import, prefix
from harness.local_tree import write_tree
from harness.racing import at_once
from harness.rest import put
from harness.serve import Serve

SUBJECTS = "commit merge revert cherry-pick create-branch delete-branch create-tag delete-tag"
PRE, POST = ([f"{phase}-{subject}" for subject in SUBJECTS.split()] for phase in ["pre", "post"])
REFUSE = lua('require("hook").fail("not today")')
NO_BAD_FILE = """
local status = require("lakefs").stat_object(action.repository_id, action.source_ref, "bad")
assert(status == 404, "there is a bad file")
"""


def importable(serve, name):
    folder = serve.lake.new_name()
    write_tree(serve.data_dir / "blockstore" / folder, {name: b"imported"})
    return f"local://{folder}/"


def told(receiver, change, count=2):
    """What the hooks of a change are told, but for what is the same in all."""
    receiver.requests.clear()
    result = change()
    same = {"event_time", "run_id", "action_name", "hook_id", "repository_id"}
    events = [request.json for request in receiver.got(count)]
    assert all(same <= event.keys() for event in events)
    return result, [{name: value for name, value in event.items() if name not in same} for event in events]


def test_what_the_hooks_of_commits_and_merges_are_told(repo, receiver):
    events = "prepare-commit pre-commit post-commit pre-merge post-merge"
    base, _ = told(receiver, lambda: repo.commit("main", action(events, webhook(receiver.url))), 3)
    repo.branch("team/a")
    commit, heard = told(receiver, lambda: repo.commit("team/a", {"f": b"1"}, message="é", metadata={"k": "v"}), 3)
    facts = {"branch_id": "team/a", "commit_message": "é", "committer": "admin", "commit_metadata": {"k": "v"}}
    moving = facts | {"source_ref": commit, "previous_commit_id": base}
    assert heard == [
        facts | {"event_type": "prepare-commit", "source_ref": "team/a"},
        moving | {"event_type": "pre-commit", "candidate_id": commit},
        moving | {"event_type": "post-commit", "commit_id": commit},
    ]

    merged, heard = told(receiver, lambda: repo.merge("team/a", "main", message="in")["reference"])
    facts = {"branch_id": "main", "merge_source": "team/a", "commit_id": merged, "previous_commit_id": base}
    facts |= {"commit_message": "in", "committer": "admin", "commit_metadata": {".lakefs.merge.strategy": "default"}}
    assert heard == [
        facts | {"event_type": "pre-merge", "source_ref": commit, "candidate_id": merged},
        facts | {"event_type": "post-merge", "source_ref": merged},
    ]


def test_what_the_hooks_of_branches_and_tags_are_told(repo, receiver):
    head = repo.commit("main", action(" ".join(PRE[4:] + POST[4:]), webhook(receiver.url)))
    of_branch, of_tag = {"branch_id": "b", "source_ref": head}, {"tag_id": "t", "source_ref": head, "commit_id": head}
    for subject, change, facts in [
        ("create-branch", lambda: repo.branch("b"), of_branch | {"source_ref": "main", "commit_id": head}),
        ("delete-branch", lambda: repo.call("DELETE", "/branches/b", 204), of_branch),
        ("create-branch", lambda: repo.call("POST", "/branches/b/restore", 201), of_branch | {"commit_id": head}),
        ("create-tag", lambda: repo.tag("t"), of_tag),
        ("delete-tag", lambda: repo.call("DELETE", "/tags/t", 204), of_tag),
    ]:
        assert told(receiver, change)[1] == [facts | {"event_type": f"{phase}-{subject}"} for phase in ["pre", "post"]]

    # Clients create a branch before each write, and expect this answer.
    receiver.requests.clear()
    repo.call("POST", "/branches", 409, json={"name": "b", "source": "main"})
    repo.call("DELETE", "/branches/main", 403)
    assert receiver.requests == []


def moves(serve, repo):
    """Each way to put the file `bad` on main: a route and a body, or a source to import."""
    repo.branch("dev")
    bad = repo.commit("dev", {"bad": b"1"})
    removal = repo.commit("dev", {"bad": None})
    repo.branch("dirty", bad)
    pull = repo.call("POST", "/pulls", 201, json={"title": "t", "source_branch": "dirty", "destination_branch": "main"})
    return {
        "merge": lambda: repo.send("POST", "/refs/dirty/merge/main"),
        "squash": lambda: repo.send("POST", "/refs/dirty/merge/main", json={"squash_merge": True}),
        "pull request": lambda: repo.send("PUT", f"/pulls/{pull['id']}/merge"),
        "cherry-pick": lambda: repo.send("POST", "/branches/main/cherry-pick", json={"ref": bad}),
        "revert": lambda: repo.send("POST", "/branches/main/revert", json={"ref": removal, "parent_number": 0}),
        "rollback": lambda: repo.send("POST", "/branches/main/rollback", json={"ref": bad}),
        "hard reset": lambda: repo.send("PUT", "/branches/main/hard_reset", ref=bad),
        "metarange": lambda: repo.send(
            "POST",
            "/branches/main/commits",
            json={"message": "m"},
            source_metarange=repo.get_commit(bad)["meta_range_id"],
        ),
        "import": lambda: Import(repo, prefix(importable(serve, "bad") + "bad", "bad") | {"type": "object"}),
    }


EVENT_OF = {
    "merge": "merge",
    "squash": "merge",
    "pull request": "merge",
    "cherry-pick": "cherry-pick",
    "revert": "revert",
}
MOVES = [*EVENT_OF, "rollback", "hard reset", "metarange", "import"]


def refusal(result):
    if isinstance(result, Import):
        return result.error()
    assert result.status == 412, result.data
    return result.json()["message"]


@pytest.mark.parametrize("move", MOVES)
def test_every_move_of_a_head_runs_its_hooks(serve, repo, move):
    repo.commit("main", action(" ".join(PRE[:4] + POST[:4]), lua("print(action.pre_run_id)"), branches=["main"]))
    runs(repo, 2)
    result = moves(serve, repo)[move]()
    assert result.completed() if move == "import" else result.status < 300
    post, pre = runs(repo, 2, commit=repo.head(), branch="main")
    subject = EVENT_OF.get(move, "commit")
    assert (pre["event_type"], post["event_type"]) == (f"pre-{subject}", f"post-{subject}")
    assert (pre["user"], post["user"], outputs(repo, post)) == ("admin", "admin", {"script": pre["run_id"] + "\n"})


def test_a_gate_for_commits_and_merges_stops_every_move(serve, repo):
    repo.commit("main", action("pre-commit pre-merge", lua(NO_BAD_FILE), branches=["main"]))
    all_moves = moves(serve, repo)
    before = repo.state(), repo.reflog()
    for name, move in all_moves.items():
        assert "there is a bad file" in refusal(move()), name
    assert (repo.state(), repo.reflog()) == before
    assert [pull["status"] for pull in repo.results("/pulls")] == ["open"]


def test_a_protected_branchs_merge_gate_stops_every_move(serve, repo):
    repo.commit("main", action("pre-merge", lua(NO_BAD_FILE), branches=["main"]))
    all_moves, head = moves(serve, repo), repo.head()
    repo.protect("main")
    for name, move in all_moves.items():
        if name in ("hard reset", "metarange"):
            assert move().status == 403
        else:
            assert refusal(move()).startswith("pre-merge hook aborted"), name
    assert repo.head() == head


GATE_SCRIPT = f"{FOLDER}scripts/gate.lua"
TAMPERINGS = {
    "deleted": {f"{FOLDER}check.yaml": None},
    "emptied": action("pre-merge", lua("return")),
    "aimed elsewhere": action("pre-merge", hook("lua", "gate", script_path=GATE_SCRIPT), branches=["other"]),
    "script replaced": {GATE_SCRIPT: b"return"},
    "outranked": action("pre-cherry-pick", lua("return"), name="first"),
}


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_a_source_cannot_remove_a_protected_branchs_gate(repo, tampering):
    gate = action("pre-merge", hook("lua", "gate", script_path=GATE_SCRIPT)) | {GATE_SCRIPT: NO_BAD_FILE.encode()}
    repo.commit("main", gate)
    repo.branch("dev")
    sneaky = repo.commit("dev", TAMPERINGS[tampering] | {"bad": b"1"})
    repo.protect("main")
    assert "there is a bad file" in repo.merge("dev", "main", 412, strategy="source-wins")["message"]
    assert (
        "there is a bad file" in repo.call("POST", "/branches/main/cherry-pick", 412, json={"ref": sneaky})["message"]
    )

    # The gate itself can be changed, by a merge that it passes.
    repo.commit("dev", {"bad": None})
    repo.merge("dev", "main")


def test_a_gate_runs_once_if_both_sides_have_it_and_runs_if_only_the_destination_does(repo):
    repo.branch("old")
    repo.commit("main", action("pre-merge", lua(NO_BAD_FILE)))
    repo.commit("old", {"bad": b"1"})
    repo.merge("old", "main", 412)

    repo.branch("new")
    repo.commit("new", {"good": b"1"})
    repo.protect("main")
    (run,) = runs(repo, commit=repo.merge("new", "main")["reference"])
    assert len(repo.results(f"/actions/runs/{run['run_id']}/hooks")) == 1


def test_an_unprotected_branchs_gate_goes_with_a_commit_or_merge_that_deletes_it(repo):
    repo.commit("main", action("pre-merge", REFUSE) | action("pre-commit", lua(NO_BAD_FILE), name="other"))
    repo.branch("dev")
    repo.commit("dev", {f"{FOLDER}check.yaml": None, f"{FOLDER}other.yaml": None, "bad": b"1"})
    repo.merge("dev", "main")


def test_a_rollback_past_the_action_files_does_not_go_unnoticed(repo, receiver):
    first = repo.commit("main", {"f": b"1"})
    told(receiver, lambda: repo.commit("main", action("pre-commit post-commit", webhook(receiver.url))))
    _, heard = told(receiver, lambda: repo.call("POST", "/branches/main/rollback", 201, json={"ref": first}))
    assert [event["event_type"] for event in heard] == ["pre-commit", "post-commit"]
    assert repo.paths() == ["f"]


def test_refs_are_refused_too(repo):
    repo.branch("old")
    repo.call("DELETE", "/branches/old", 204)
    repo.commit("main", action(" ".join(PRE[4:]), lua('assert(action.branch_id .. action.tag_id ~= "no", "not that")')))
    for route, body in [("/branches", {"name": "no", "source": "main"}), ("/tags", {"id": "no", "ref": "main"})]:
        assert "not that" in repo.call("POST", route, 412, json=body)["message"]
    repo.branch("b")
    repo.commit("b", action(" ".join(PRE[5::2]), REFUSE))
    repo.tag("t", "b")
    before = repo.state()
    for route in ["/branches/b", "/tags/t"]:
        assert repo.call("DELETE", route, 412)["message"].endswith("hook 'script': not today")
    assert repo.state() == before


@pytest.mark.parametrize("how", ["uploaded", "renamed"])
def test_uncommitted_action_files_count_for_a_commits_preparation_and_for_a_new_branch(repo, how):
    ((path, text),) = action("prepare-commit pre-create-branch", REFUSE).items()
    repo.upload("main", path if how == "uploaded" else "draft", text)
    if how == "renamed":
        repo.call(
            "POST",
            "/branches/main/objects/rename",
            204,
            json={"source": "draft", "destination": path, "type": "object"},
        )
    assert refused_commit(repo, "main").startswith("prepare-commit hook aborted, run id '")
    repo.call("POST", "/branches", 412, json={"name": "b", "source": "main"})
    repo.branch("b", "main@")


def test_what_a_prepare_commit_hook_changes_is_in_the_commit(repo):
    script = (
        'assert(require("lakefs").update_object_user_metadata(action.repository_id, "main", "f", {by = "hook"}) == 201)'
    )
    commit = repo.commit("main", action("prepare-commit", lua(script)) | {"f": b"1"})
    assert (repo.stat(commit, "f")["metadata"], repo.uncommitted()) == ({"by": "hook"}, {})


def test_a_pre_hook_judges_exactly_what_lands_whatever_is_written_meanwhile(repo, receiver):
    listing = """
    for change in require("hook").changes() do print(change.path) end
    print(select(2, require("lakefs").diff_branch(action.repository_id, action.branch_id)).results[1].path)
    """
    head = repo.commit("main", action("pre-commit", webhook(f"{receiver.url}/hold"), lua(listing)))
    repo.upload("main", "judged", b"first")
    with ThreadPoolExecutor() as pool:
        with receiver.holding("/hold"):
            committing = pool.submit(repo.commit, "main")
            candidate = receiver.got(2)[1].json["source_ref"]
            stage(repo, "main", {"judged": None, "a later one": b"2"})
            assert (repo.head(), repo.read(candidate, "judged")) == (head, b"first")
            assert repo.log(candidate)[:2] == [candidate, head]
            # It can be read, and nothing else.
            repo.call("POST", "/tags", 404, json={"id": "t", "ref": candidate})
            repo.call("POST", "/branches", 404, json={"name": "b", "source": candidate})
            repo.branch("other")
            repo.merge(candidate, "other", 404, squash_merge=True)
            copy = {"src_ref": candidate, "src_path": "judged"}
            repo.call("POST", "/branches/other/objects/copy", 404, dest_path="copy", json=copy)
            repo.call("POST", "/branches/other/rollback", 404, json={"ref": candidate})
            for route in ["cherry-pick", "revert"]:
                repo.call("POST", f"/branches/other/{route}", 404, json={"ref": candidate, "parent_number": 1})
        assert committing.result() == candidate
    assert outputs(repo, runs(repo, commit=candidate)[0])["script"] == "judged\njudged\n"
    assert repo.uncommitted() == {"judged": "removed", "a later one": "added"}


def test_a_refused_commit_keeps_its_changes_and_leaves_no_commit(repo):
    repo.commit("main", action("pre-commit", lua(NO_BAD_FILE)))
    message = refused_commit(repo, "main", {"bad": b"1", "good": b"2"})
    run = runs(repo)[0]
    assert message == (
        f"pre-commit hook aborted, run id '{run['run_id']}': "
        "hook run id '0000_0000' failed on action 'check' hook 'script': script:3: there is a bad file"
    )
    repo.call("GET", f"/commits/{run['commit_id']}", 404)
    assert repo.uncommitted() == {"bad": "added", "good": "added"}
    repo.commit("main", paths=["good"])
    assert repo.uncommitted() == {"bad": "added"}


def test_a_branch_that_is_protected_while_its_hooks_run_is_judged_again(repo, receiver):
    repo.commit("main", action("pre-merge", lua(NO_BAD_FILE)))
    repo.branch("dev")
    repo.commit("dev", action("pre-merge", webhook(f"{receiver.url}/hold")) | {"bad": b"1"})
    with ThreadPoolExecutor() as pool:
        with receiver.holding("/hold"):
            merging = pool.submit(repo.merge, "dev", "main", 412)
            receiver.got(1)
            repo.protect("main")
        assert "there is a bad file" in merging.result()["message"]


@pytest.mark.parametrize("events", ["post-merge", "pre-merge post-merge"])
def test_merges_that_wait_together_each_run_their_own_hooks(repo, receiver, events):
    receiver.answers["/"] = lambda it: (
        400 if it.json["event_type"] + it.json["merge_source"] == "pre-mergeb3" else 200,
        b"",
        [],
    )
    repo.commit("main", action(events, webhook(receiver.url)))
    names = [f"b{number}" for number in range(10)]
    for name in names:
        repo.branch(name)
        repo.commit(name, {name: b""})
    answers = at_once(lambda name=name: repo.send("POST", f"/refs/{name}/merge/main") for name in names)
    is_gated = "pre-merge" in events
    assert [answer.status for answer in answers] == [412 if is_gated and name == "b3" else 200 for name in names]
    landed = set(repo.log(first_parent=True)[:-2])
    heard = [request.json for request in receiver.got(19 if is_gated else 10)]
    assert {event["commit_id"] for event in heard if event["event_type"] == "post-merge"} == landed
    assert not is_gated or landed < {event["commit_id"] for event in heard if event["event_type"] == "pre-merge"}


def test_branch_globs_choose(repo):
    repo.commit("main", action("pre-commit", REFUSE, branches=["release/*", "v[0-9]"]))
    for branch, is_gated in [("release/2026/1", True), ("v1", True), ("v12", False), ("releases", False)]:
        repo.branch(branch)
        refused_commit(repo, branch) if is_gated else repo.commit(branch, allow_empty=True)


def test_a_forced_change_to_a_read_only_repository_runs_its_hooks(serve):
    repo = serve.lake.new_repository(read_only=True)
    ((path, text),) = action("pre-commit", REFUSE).items()
    repo.call("POST", "/branches/main/objects", 201, path=path, body=text, force=True)
    refused_commit(repo, "main", force=True)


def test_a_restored_dump_keeps_its_gates(serve, repo):
    repo.commit("main", action("pre-create-tag", REFUSE))
    dump, namespace = repo.call("PUT", "/refs/dump", 201), repo.call("GET", "")["storage_namespace"]
    repo.call("DELETE", "", 204)
    serve.lake.rest.call(
        "POST", "/repositories", 201, json={"name": repo.name, "storage_namespace": namespace}, bare=True
    )
    repo.call("PUT", "/refs/restore", json=dump)
    repo.call("POST", "/tags", 412, json={"id": "t", "ref": "main"})


def test_the_source_ref_can_be_the_branch_as_in_lakefs(sandbox, receiver):
    repo = Serve(sandbox, *ALLOWED, "--hook-branch-as-source-ref").lake.new_repository()
    commit = repo.commit("main", action("pre-commit", webhook(receiver.url)))
    (event,) = (request.json for request in receiver.requests)
    assert (event["source_ref"], event["candidate_id"]) == ("main", commit)


def test_a_file_that_claims_anothers_checksum_cannot_slip_past_the_diff(repo):
    watch = action("pre-merge", lua('for change in require("hook").changes() do assert(change.path == "new") end'))
    ((path, gate),) = watch.items()
    repo.commit("main", watch | {"data": b"good"})
    repo.protect("main")
    repo.branch("dev")
    repo.commit("dev", {path: None, "data": None})
    for name, real, claimed in [("data", b"BAD!", b"good"), (path, gate.replace(b"==", b"~="), gate)]:
        backing = repo.backing("dev", name, presign=True)
        put(backing["presigned_url"], real)
        repo.link("dev", name, backing["physical_address"], claimed, content_type="application/octet-stream")
    repo.commit("dev", {"new": b""})
    assert (repo.diff("main", "dev"), repo.read("dev", "data")) == ({"new": "added"}, b"BAD!")
    repo.merge("dev", "main")
    assert (repo.contents(), repo.uncommitted()) == ({path: gate, "data": b"good", "new": b""}, {})


def test_an_action_that_is_imported_again_is_read_again(serve, repo):
    folder = serve.lake.new_name()
    for script in ["print('a version')", "error('another one')"]:
        (text,) = action("pre-commit", lua(script)).values()
        write_tree(serve.data_dir / "blockstore" / folder, {"gate.yaml": text})
        Import(repo, prefix(f"local://{folder}/", FOLDER)).completed()
    assert refused_commit(repo, "main").endswith("another one")


def test_pre_hooks_have_a_deadline_and_an_operator_can_get_past_them(sandbox, receiver):
    serve = Serve(sandbox, *ALLOWED, "--pre-hook-timeout", "300ms")
    repo = serve.lake.new_repository()
    repo.commit("main", action("pre-delete-tag post-delete-tag", webhook(f"{receiver.url}/hold", timeout="1h")))
    repo.tag("t")
    with receiver.holding("/hold"):
        assert repo.call("DELETE", "/tags/t", 412)["message"].endswith("longer than --pre-hook-timeout")
    serve.process.stop()
    serve.process.command.append("--skip-hooks")
    serve.start()
    repo.call("DELETE", "/tags/t", 204)
    assert ("hooks are skipped" in serve.process.log(), len(runs(repo))) == (True, 1)
