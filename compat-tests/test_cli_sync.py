"""What `varve sync` skips and deletes, and what `varve mv` leaves when it cannot finish."""

import os
from functools import partial

from harness import environment
from harness.local_tree import read_tree, write_tree
from harness.migration_relay import Recorder
from harness.multipart import BIG, CLI_PART_BYTES, Upload, open_uploads
from harness.operator import Exit, assert_refused
from harness.s3 import aws_env
from harness.users import Users, allow, arn, deny

# A walk of folders meets `a/b` before `a.b`, and UTF-16 puts the last two the other way round.
NAMES = ["a b", "a-b/c", "a.b", "a/b", "a/b.c/d", "a/b0", "a0", "A", "é", "\uff5e", "😀"]


def counts(report):
    return report["copied"], report["unchanged"], report["deleted"]


def test_only_bytes_decide_what_is_unchanged(varve, repo, tmp_path):
    local, files = tmp_path / "local", {name: name.encode() for name in NAMES}
    write_tree(local, files)
    assert counts(varve.json("sync", "local", repo.uri())) == (len(NAMES), 0, 0)
    repo.commit("main")

    before = (local / "a.b").stat()
    (local / "a.b").write_bytes(b"A.B")
    os.utime(local / "a.b", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(local / "a0", (0, 0))
    assert counts(varve.json("sync", "local", repo.uri())) == (1, len(NAMES) - 1, 0)
    assert repo.uncommitted() == {"a.b": "changed"}
    assert counts(varve.json("sync", repo.uri("main@/"), "local")) == (1, len(NAMES) - 1, 0)
    assert read_tree(local) == files


def test_what_other_clients_cut_in_their_own_ways_is_unchanged(lake, varve, repo, sandbox, tmp_path):
    data = (BIG + BIG)[: CLI_PART_BYTES + 1]
    write_tree(tmp_path / "local", {"aws": data, "boto3": data})
    aws = [environment.aws_binary(), "s3", "cp", "local/aws", f"s3://{repo.name}/main/aws"]
    sandbox.output_of(aws, aws_env(lake.address, lake.keys))
    Upload(lake, repo.at("main/boto3")).send(data[: len(BIG) + 7], data[len(BIG) + 7 :])
    assert [it["checksum"][-2:] for it in repo.objects()] == ["-2", "-2"]
    assert counts(varve.json("sync", "local", repo.uri())) == (0, 2, 0)
    assert counts(varve.json("sync", repo.uri(), "local")) == (0, 2, 0)

    write_tree(tmp_path / "local", {"boto3": data[:-1] + bytes([data[-1] ^ 1])})
    assert counts(varve.json("sync", repo.uri(), "local")) == (1, 1, 0)
    assert (tmp_path / "local/boto3").read_bytes() == data


def test_more_keys_than_a_page_holds(varve, repo, tmp_path):
    files = {f"{number // 100:02}/{number:04}": b"%d" % number for number in range(1100)}
    write_tree(tmp_path / "all", files)
    assert counts(varve.json("sync", "all", repo.uri())) == (1100, 0, 0)
    repo.upload("main", "10/1000", b"the first of the second page")
    assert counts(varve.json("sync", "all", repo.uri())) == (1, 1099, 0)
    assert counts(varve.json("sync", repo.uri(), "all", "--delete", "--yes")) == (0, 1100, 0)

    few = {name: files[name] for name in ["00/0000", "09/0999", "10/1099"]}
    write_tree(tmp_path / "few", few)
    assert counts(varve.json("sync", "few", repo.uri(), "--delete", "--yes")) == (0, 3, 1097)
    assert repo.contents() == few


def test_deleting_on_a_branch_stays_inside_the_folder(varve, repo, local_files):
    beside = {"dir": b"1", "dir.x": b"2", "dir0/x": b"3"}
    repo.commit("main", beside | {"dir/extra": b"4", "dir/deep/extra": b"5"})
    command = ["sync", "local", repo.uri("main/dir"), "--delete"]
    assert counts(varve.json(*command, "--dry-run")) == (len(local_files), 0, 2)
    assert repo.uncommitted() == {}
    assert counts(varve.json(*command, "--yes")) == (len(local_files), 0, 2)
    assert repo.contents() == beside | {f"dir/{name}": data for name, data in local_files.items()}


def test_deleting_in_a_folder_takes_the_folders_that_it_empties(varve, repo, local_files, tmp_path):
    repo.commit("main", {"a b": b"a b", "new": b"new", "deep/": b""})
    command = ["sync", repo.uri(), "local", "--delete"]
    assert counts(varve.json(*command, "--dry-run"))[2] == len(local_files) - 1
    assert read_tree(tmp_path / "local") == local_files
    varve.text(*command, "--yes")
    assert read_tree(tmp_path / "local") == {"a b": b"a b", "new": b"new"}
    assert [path.name for path in (tmp_path / "local").rglob("*") if path.is_dir()] == ["deep"]


def test_nothing_is_deleted_for_a_source_that_is_mistyped_or_not_all_there(varve, unchanged_repo, tmp_path):
    repo, flags = unchanged_repo, ["--delete", "--yes"]
    write_tree(tmp_path / "local", {"mine": b"1"})
    assert_refused(varve.run("sync", repo.uri("main/typo/"), "local", *flags), "nothing is at", code=Exit.NOT_FOUND)
    assert_refused(varve.run("sync", repo.uri("typo"), "local", *flags), "typo", code=Exit.NOT_FOUND)
    assert_refused(varve.run("sync", "typo", repo.uri(), *flags), "does not exist", code=Exit.NOT_FOUND)
    assert read_tree(tmp_path / "local") == {"mine": b"1"}

    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/file").symlink_to("unmounted")
    assert_refused(varve.run("sync", "broken", repo.uri(), *flags), "so nothing was deleted")


def test_a_move_takes_what_has_arrived_and_leaves_what_is_in_the_way(lake, varve, repo, tmp_path):
    other, files = lake.new_repository(), {"new": b"1", "same": b"2", "taken": b"3"}
    there = {"same": b"2", "taken": b"theirs"}
    write_tree(tmp_path / "up", files)
    write_tree(tmp_path / "down", there)
    repo.commit("main", there)
    other.commit("main", there)
    arrived = files | there

    assert_refused(varve.run("mv", "-r", "up", repo.uri()), "taken exists", code=Exit.CONFLICT)
    assert (read_tree(tmp_path / "up"), repo.contents()) == ({"taken": b"3"}, arrived)
    repo.upload("main", "taken", b"3")
    assert_refused(varve.run("mv", "-r", repo.uri(), other.uri()), "taken exists", code=Exit.CONFLICT)
    assert (repo.contents(), other.contents()) == ({"taken": b"3"}, arrived)
    other.upload("main", "taken", b"3")
    assert_refused(varve.run("mv", "-r", other.uri(), "down"), "taken exists", code=Exit.CONFLICT)
    assert (other.contents(), read_tree(tmp_path / "down")) == ({"taken": b"3"}, arrived)


def test_a_move_that_is_refused_keeps_its_source(varve, unchanged_repo, tmp_path):
    repo, address = unchanged_repo, unchanged_repo.uri("main/file")
    write_tree(tmp_path, {"mine": b"1"})
    assert_refused(varve.run("mv", address, address, "--overwrite"), "overlap", code=Exit.USAGE)
    assert_refused(varve.run("mv", address, "/dev/null"), "stream", code=Exit.USAGE)
    assert_refused(varve.run("mv", address, "mine/file"), "cannot move")
    repo.protect("main")
    assert_refused(varve.run("mv", "mine", repo.uri()), "protected", code=Exit.GUARDED)
    assert read_tree(tmp_path) == {"mine": b"1"}


def moved_meanwhile(lake, varve, route, meanwhile, *arguments):
    """Runs `varve mv`, and `meanwhile` before it gets each answer from a route."""
    with Recorder(lake.address, lambda call, _: call.path.endswith(route) and meanwhile()) as relay:
        return varve.run("mv", *arguments, "--endpoint", relay.url)


def test_a_source_that_is_written_during_its_move_stays(lake, varve, repo, tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"old")
    result = moved_meanwhile(lake, varve, "/main/objects", lambda: file.write_bytes(b"newer"), "file", repo.uri())
    assert_refused(result, "it changed")
    assert (file.read_bytes(), repo.contents()) == (b"newer", {"file": b"old"})

    address, route = repo.uri("main/file"), "/refs/main/objects"
    result = moved_meanwhile(lake, varve, route, lambda: repo.upload("main", "file", b"newest"), address, "down")
    assert_refused(result, "cannot be removed from its source", code=Exit.CONFLICT)
    assert ((tmp_path / "down").read_bytes(), repo.contents()) == (b"old", {"file": b"newest"})


def test_a_move_replaces_no_object_that_appears_after_it_has_looked(lake, varve, repo, tmp_path):
    for name, data in {"whole": b"mine", "cut": bytes(CLI_PART_BYTES + 1)}.items():
        (tmp_path / name).write_bytes(data)
        appear = partial(repo.upload, "main", name, b"theirs")
        result = moved_meanwhile(lake, varve, "/objects/ls", appear, name, repo.uri())
        assert_refused(result, f"cannot move {name}", code=Exit.CONFLICT)
        assert ((tmp_path / name).read_bytes(), repo.read("main", name)) == (data, b"theirs")
    assert open_uploads(lake, repo.name) == []


def test_one_who_may_only_write_sends_everything_and_deletes_nothing(lake, varve, repo, tmp_path):
    files = {"large": bytes(CLI_PART_BYTES + 1), "small": b"1"}
    write_tree(tmp_path / "local", files)
    repo.commit("main", {"small": b"1", "extra": b"2"})
    writer = varve.with_env(Users(lake).user(allow("fs:WriteObject", arn(repo, "object/*"))).env)
    assert counts(writer.json("sync", "local", repo.uri())) == (2, 0, 0)
    (tmp_path / "local/large").unlink()
    assert_refused(writer.run("sync", "local", repo.uri(), "--delete", "--yes"), "fs:ListObjects", code=Exit.DENIED)
    assert_refused(writer.run("cat", repo.uri("main/small")), "fs:ReadObject", code=Exit.DENIED)
    assert repo.contents() == files | {"extra": b"2"}


def test_an_object_that_may_not_be_read_is_named_and_the_others_arrive(lake, varve, repo, tmp_path):
    repo.commit("main", {"private/empty": b"", "private/full": b"1", "public": b"2"})
    user = Users(lake).user("Developers", deny("fs:ReadObject", arn(repo, "object/private/*")))
    result = varve.with_env(user.env).run("mv", "-r", repo.uri(), "down")
    assert_refused(result, "private/full", "fs:ReadObject", code=Exit.DENIED)
    assert (read_tree(tmp_path / "down"), repo.paths()) == ({"public": b"2"}, ["private/empty", "private/full"])
