"""What `varve migrate lakefs` brings over from another server, and what it asks of that server."""

import json

import pytest

from harness import hooks
from harness.garbage import collect, retain
from harness.migration import MODES, Pair, assert_same, command, editing
from harness.migration_relay import Recorder
from harness.operator import Exit, assert_refused
from harness.s3 import MIN_PART_BYTES, Keys
from harness.users import Users, allow

in_both_modes = pytest.mark.parametrize("mode", MODES.values(), ids=MODES.keys())
ODD_PATHS = ["a b", "a+b", "100%", "%2F", "한글/x", "a//b", "dir/", "/lead", "../up", "new\nline", "q?#&", "x" * 1000]


@pytest.fixture(scope="module")
def pair(module_sandbox):
    return Pair(module_sandbox)


def write_history(lake, repo, large):
    first = repo.commit("main", {"a": b"1", "b": b"2", "empty": b""}, message="é\n\nbody", metadata={"k": "v"})
    repo.commit("main", {path: path.encode() for path in ODD_PATHS})
    lake.s3.put_object(**repo.at("main/typed"), Body=b"t", ContentType="text/csv", Metadata={"who": "me"})
    at, halves = repo.at("main/parts"), [large[:MIN_PART_BYTES], large[MIN_PART_BYTES:]]
    at["UploadId"] = lake.s3.create_multipart_upload(**at)["UploadId"]
    etags = [lake.s3.upload_part(**at, PartNumber=number, Body=half)["ETag"] for number, half in enumerate(halves, 1)]
    parts = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
    lake.s3.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})
    repo.commit("main")
    repo.commit("main", allow_empty=True)

    branches = ["left", "feature/right", "squashed"]
    for branch in branches:
        repo.branch(branch)
    # Within a second or two, so that their order in a log hangs on milliseconds.
    for number in range(2):
        for branch in branches:
            repo.commit(branch, {f"{branch}/{number}": branch.encode()})
    left, right = repo.head("left"), repo.head("feature/right")
    repo.merge(right, "left")
    repo.merge(left, "feature/right")
    repo.merge("left", "main")
    repo.merge("squashed", "main", squash_merge=True)
    undone = repo.commit("main", {"a": b"changed", "b": None}, date=1_000_000_000)
    repo.call("POST", "/branches/main/revert", 204, json={"ref": undone, "parent_number": 0})
    repo.call("POST", "/branches/left/cherry-pick", 201, json={"ref": undone})

    repo.tag("β+1%", first)
    repo.tag("release/1", "squashed")
    repo.call("DELETE", "/branches/squashed", 204)
    repo.call("POST", "/branches", 201, json={"name": "hidden", "source": first, "hidden": True})
    hooks.stage(repo, "main", {"added": b"new", "a": b"staged", "b": None})


@in_both_modes
def test_a_whole_history_arrives_and_the_source_is_only_read(pair, mode, large):
    theirs, ours = pair.new()
    write_history(pair.source, theirs, large)
    theirs.protect("main", "release*")
    retain(theirs, 7, main=30)
    theirs.call("POST", "/metadata", 204, json={"metadata": {"team": "data"}})
    before = theirs.state(), pair.their_files(theirs)

    with Recorder(pair.source.address) as source:
        summary = pair.migrate(theirs, "--from", source.url, *mode)

    assert {call.method for call in source.calls} == {"GET"}
    assert (theirs.state(), pair.their_files(theirs)) == before
    assert [summary[count] for count in ["commits", "branches", "tags", "refs_verified"]] == [18, 4, 2, 6]
    assert_same(theirs, ours)
    for route in ["/settings/branch_protection", "/settings/gc_rules"]:
        assert ours.call("GET", route) == theirs.call("GET", route)
    assert ours.call("GET", "/metadata")["team"] == "data"
    assert ours.stat("main", "typed")["mtime"] == theirs.stat("main", "typed")["mtime"]
    is_theirs = {entry["physical_address"].startswith(f"local://{pair.shared}/") for entry in ours.objects()}
    assert is_theirs == {not mode}
    assert bool(pair.our_files(ours)) == bool(mode)


def test_with_no_name_every_repository_goes_even_after_one_fails(sandbox):
    pair = Pair(sandbox)
    taken = pair.source.new_repository("a-taken")
    pair.target.new_repository(taken.name)
    frozen, ours = pair.new(read_only=True, default_branch="trunk")
    frozen.commit("trunk", allow_empty=True, force=True)
    rows = pair.operator().text("migrate", "lakefs", code=1).splitlines()
    assert rows[1].split() == ["a-taken", "0", "0", "0", "0", "B", "problems:", "1"]
    assert rows[2].split() == [frozen.name, "2", "1", "0", "0", "B", "verified"]
    assert_same(frozen, ours)
    assert [ours.call("GET", "")[field] for field in ["default_branch", "read_only"]] == ["trunk", True]


def test_what_is_read_follows_the_diffs(pair):
    objects, commits = 1200, 20
    theirs, ours = pair.new()
    pair.import_many(theirs, objects)
    for number in range(commits):
        theirs.commit("main", {f"many/{number * 50:05}": b"changed"})
    listed = []
    with editing(pair.source, "/objects/ls", lambda page: listed.extend(page["results"])) as source:
        pair.migrate(theirs, "--from", source.url)
    # To load the import, to load the head, and to verify it.
    assert len(listed) <= 3 * objects
    assert len(source.calls) <= 2 * commits + 40
    assert ours.read("main~5", "many/00050") == b"changed"
    assert ours.read("main~5", "many/00950") == b"950"


def test_merges_reverts_and_cherry_picks_share_one_copy(pair):
    theirs, ours = pair.new()
    theirs.branch("dev")
    theirs.branch("picked")
    added = theirs.commit("dev", {"file": b"bytes"})
    theirs.commit("main", {"other": b"more"})
    theirs.merge("dev", "main")
    removed = theirs.commit("main", {"file": None})
    theirs.call("POST", "/branches/main/revert", 204, json={"ref": removed, "parent_number": 0})
    theirs.call("POST", "/branches/picked/cherry-pick", 201, json={"ref": added})
    theirs.commit("dev", {"later": b"late"})
    summary = pair.migrate(theirs, "--copy")
    assert (summary["objects_copied"], summary["bytes_copied"]) == (3, 13)

    theirs.merge("dev", "main")
    assert pair.migrate(theirs, "--copy")["objects_copied"] == 0
    assert pair.our_files(ours) == [b"bytes", b"late", b"more"]
    assert_same(theirs, ours)


@in_both_modes
def test_what_the_source_has_collected_is_gone_here_too(pair, mode):
    theirs, ours = pair.new()
    old = theirs.commit("main", {"file": b"old", "kept": b"kept"}, date=1_000_000_000)
    theirs.commit("main", {"file": b"new"}, date=1_000_000_001)
    retain(theirs, 0)
    assert collect(theirs)["files_deleted"] == 1
    assert pair.migrate(theirs, *mode)["objects_gone"] == len(mode)
    assert_same(theirs, ours, with_bytes=False)
    ours.call("GET", f"/refs/{old}/objects", 410, path="file")
    assert ours.contents() == {"file": b"new", "kept": b"kept"}


@in_both_modes
def test_a_head_has_the_file_that_replaced_one_with_the_same_bytes(pair, mode):
    theirs, ours = pair.new()
    first = theirs.commit("main", {"file": b"same"})
    removed = theirs.commit("main", {"file": None})
    theirs.commit("main", {"file": b"same"})
    theirs.commit("main", {"other": b"x"})
    pair.file(theirs, first, "file").unlink()

    # As in lakeFS, where the second upload needs no removal before it, and no diff shows it.
    def hide_the_change(call, answer):
        if f"/refs/{first}/diff/" in call.path or f"/refs/{removed}/diff/" in call.path:
            answer.body = json.dumps(json.loads(answer.body) | {"results": []}).encode()

    with Recorder(pair.source.address, hide_the_change) as source:
        pair.migrate(theirs, "--from", source.url, *mode)
    ours.call("GET", "/refs/main~1/objects", 410, path="file")
    assert ours.read("main", "file") == b"same"


def test_the_same_bytes_in_two_files_of_the_source_merge(pair):
    theirs, ours = pair.new()
    theirs.branch("dev")
    for branch in ["main", "dev"]:
        theirs.commit(branch, {"_SUCCESS": b"", branch: b"1"})
    pair.migrate(theirs)
    ours.merge("dev", "main")
    assert ours.paths() == ["_SUCCESS", "dev", "main"]


def test_a_file_that_cannot_be_read_in_place_is_copied(pair):
    theirs, ours = pair.new()
    theirs.commit("main", {"folder/": b"", "odd": b"odd", "plain": b"plain"})

    def as_imported(page):
        for entry in page["results"]:
            entry["physical_address"] += {"folder/": "/", "odd": "//odd", "plain": ""}[entry["path"]]

    with editing(pair.source, "/objects/ls", as_imported) as source:
        pair.migrate(theirs, "--from", source.url)
    assert pair.our_files(ours) == [b"", b"odd"]
    assert_same(theirs, ours)


def test_a_time_in_milliseconds_does_not_stop_it(pair):
    theirs, ours = pair.new()
    theirs.commit("main", {"file": b"1"})

    def in_milliseconds(page):
        for entry in page["results"]:
            entry["mtime"] *= 1000

    with editing(pair.source, "/objects/ls", in_milliseconds) as source:
        pair.migrate(theirs, "--from", source.url)
    assert_same(theirs, ours)


def test_hooks_run_only_once_the_migration_is_over(pair):
    theirs, ours = pair.new()
    events = "pre-commit post-commit pre-create-branch post-create-branch pre-create-tag post-create-tag"
    theirs.commit("main", hooks.action(events, hooks.lua('if action.commit.message == "bad" then error("vetoed") end')))
    theirs.commit("main", {"file": b"1"})
    theirs.branch("dev")
    theirs.tag("v1")
    pair.migrate(theirs)
    theirs.commit("main", {"file": b"2"})
    theirs.tag("v2")
    pair.migrate(theirs)
    assert hooks.runs(ours) == []
    for branch in ["main", "dev"]:
        assert "vetoed" in hooks.refused_commit(ours, branch, message="bad")
    assert [run["status"] for run in hooks.runs(ours, 2)] == ["failed", "failed"]


def test_collecting_and_purging_leave_the_files_of_the_source(pair):
    theirs, ours = pair.new()
    theirs.commit("main", {"file": b"old"})
    theirs.commit("main", {"file": b"new"})
    theirs.upload("main", "staged", b"staged")
    files = pair.their_files(theirs)
    pair.migrate(theirs)
    ours.commit("main", {"file": None, "staged": None})
    retain(ours, 0)
    run = collect(ours)
    assert (run["commits_expired"], run["files_deleted"]) == (2, 0)
    pair.operator().text("repo", "delete", ours.name, "--purge", "--yes")
    ours.call("GET", "", 404)
    assert pair.their_files(theirs) == files


def test_a_repository_that_no_migration_made_is_refused_unless_it_is_bare(pair):
    theirs, _ = pair.new()
    ours = pair.target.new_repository(theirs.name)
    before = ours.state()
    assert pair.problems(theirs, "--overwrite") == ["Varve has a repository of that name, which no migration made"]
    assert ours.state() == before

    theirs, ours = pair.new()
    request = {"name": ours.name, "storage_namespace": "local://chosen"}
    pair.target.rest.call("POST", "/repositories", 201, json=request, bare=True)
    theirs.commit("main", {"file": b"1"})
    pair.migrate(theirs, "--copy")
    assert ours.stat("main", "file")["physical_address"].startswith("local://chosen/")


def test_another_source_of_the_same_name_is_refused(pair):
    theirs, ours = pair.new()
    pair.migrate(theirs)
    head = ours.head()
    pair.source.rest.call("DELETE", f"/repositories/{theirs.name}", 204)
    pair.source.new_repository(theirs.name, storage_namespace=f"file://{pair.shared}/elsewhere")
    (problem,) = pair.problems(theirs)
    assert f'came from "file://{pair.shared}/{theirs.name}' in problem
    assert ours.head() == head


@pytest.mark.parametrize(("first", "second", "word"), [([], ["--copy"], "without"), (["--copy"], [], "with")])
def test_the_mode_cannot_change(pair, first, second, word):
    theirs, _ = pair.new()
    pair.migrate(theirs, *first)
    (problem,) = pair.problems(theirs, *second)
    assert f"it was migrated {word} --copy" in problem


def test_files_out_of_reach_are_refused_with_the_remedy(pair):
    theirs = pair.source.new_repository()
    theirs.commit("main", {"file": b"1"})
    (problem,) = pair.problems(theirs)
    assert "only the source knows: delete the repository in Varve, and give --copy" in problem

    def elsewhere(page):
        for entry in page["results"]:
            entry["physical_address"] = f"file://{pair.shared.parent}/outside/file"

    with editing(pair.source, "/objects/ls", elsewhere) as source:
        (problem,) = pair.problems(theirs, "--from", source.url)
    assert "--allowed-locations" in problem
    assert pair.ours(theirs).results("/branches") == []


def test_wrong_keys_and_names_stop_it_before_anything_is_made(pair):
    theirs, ours = pair.new()
    wrong = Keys(pair.source.keys.id, "wrong")
    assert_refused(
        pair.operator(source_keys=wrong).run(*command(theirs)),
        pair.source.url,
        "error authenticating request",
        code=Exit.DENIED,
    )
    assert_refused(
        pair.operator(target_keys=wrong).run(*command(theirs)),
        pair.target.url,
        "error authenticating request",
        code=Exit.DENIED,
    )
    assert_refused(
        pair.operator().run(*command(theirs), "--repository", "absent"),
        "cannot read absent",
        "repository not found",
        code=Exit.NOT_FOUND,
    )
    ours.call("GET", "", 404)


def test_the_documented_permissions_are_enough(pair):
    theirs, ours = pair.new()
    theirs.commit("main", {"file": b"1"})
    theirs.upload("main", "staged", b"2")
    theirs.tag("v1")
    retain(theirs, 7)
    reads = "fs:List* fs:Read* branches:GetBranchProtectionRules retention:GetGarbageCollectionRules"
    writes = (
        "migration:MigrateRepository fs:ImportFromStorage fs:CreateRepository fs:AttachStorageNamespace"
        " fs:UpdateRepository fs:List* fs:Read* branches:* retention:*GarbageCollectionRules"
    )
    reader, writer = Users(pair.source).user(allow(reads, "*")), Users(pair.target).user(allow(writes, "*"))
    pair.operator(reader.keys, writer.keys).text(*command(theirs), "--copy")
    assert_same(theirs, ours)
