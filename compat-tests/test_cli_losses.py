"""Ways in which a move, a sync or a copy could lose data and still report success."""

import signal

import pytest

from harness.local_tree import read_tree, write_tree
from harness.migration_relay import Recorder
from harness.multipart import BIG, CLI_PART_BYTES, Upload
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.relay import Relay
from harness.terminal import Terminal


@pytest.mark.parametrize("ref", ["main@", "main~0", "v1"])
def test_a_move_to_what_is_no_branch_keeps_its_source(varve, unchanged_repo, ref):
    repo = unchanged_repo
    assert_refused(varve.run("mv", repo.uri("main/file"), repo.uri(f"{ref}/file")), "not a branch", code=Exit.GUARDED)


def test_a_move_deletes_nothing_through_a_link(varve, repo, tmp_path):
    write_tree(tmp_path, {"outside/file": b"theirs", "up/mine": b"1"})
    (tmp_path / "up/link").symlink_to("../outside")
    assert_refused(varve.run("mv", "-r", "up", repo.uri()), "up/link", "it is a link")
    assert repo.contents() == {"mine": b"1"}
    assert read_tree(tmp_path / "outside") == {"file": b"theirs"}


def test_deleting_spares_what_was_written_through_a_link_inside_the_target(varve, repo, tmp_path):
    repo.upload("main", "link/file", b"1")
    (tmp_path / "down/real").mkdir(parents=True)
    (tmp_path / "down/link").symlink_to("real")
    varve.text("sync", repo.uri(), "down", "--delete", "--yes")
    assert read_tree(tmp_path / "down") == {"link/file": b"1"}


def test_two_keys_that_lead_to_one_file_are_not_both_moved(varve, repo, tmp_path):
    repo.commit("main", {"link/file": b"one", "real/file": b"two"})
    (tmp_path / "down/real").mkdir(parents=True)
    (tmp_path / "down/link").symlink_to("real")
    assert_refused(varve.run("mv", "-r", repo.uri(), "down"), "down/link is in its way")
    assert (read_tree(tmp_path / "down/real"), repo.contents()) == ({"file": b"two"}, {"link/file": b"one"})


def test_a_move_replaces_no_file_that_appears_meanwhile(lake, varve, repo, tmp_path):
    repo.upload("main", "file", b"ours")

    def appear(call, _):
        if call.path.endswith("/refs/main/objects"):
            (tmp_path / "file").write_bytes(b"theirs")

    with Recorder(lake.address, appear) as relay:
        varve.run("mv", repo.uri("main/file"), ".", "--endpoint", relay.url)
    assert ((tmp_path / "file").read_bytes(), repo.contents()) == (b"theirs", {"file": b"ours"})


def test_a_move_between_repositories_keeps_the_headers(lake, varve, repo):
    other = lake.new_repository()
    lake.s3.put_object(**repo.at("main/file"), Body=b"1", ContentEncoding="gzip", CacheControl="no-cache")
    varve.text("mv", repo.uri("main/file"), other.uri())
    moved = lake.s3.head_object(**other.at("main/file"))
    assert (moved["ContentEncoding"], moved["CacheControl"]) == ("gzip", "no-cache")


def test_only_the_headers_of_content_can_be_stored(unchanged_repo):
    route, body = "/branches/main/objects/stat/user_metadata", {"set": {}, "headers": {"set-cookie": "a=b"}}
    assert "set-cookie" in unchanged_repo.call("PUT", route, 400, path="file", json=body)["message"]


def test_a_move_trusts_no_checksum_that_was_only_claimed(varve, repo, store, folder, tmp_path):
    store.write(f"{folder}/file", b"junk")
    repo.link("main", "file", f"{folder}/file", b"true")
    (tmp_path / "file").write_bytes(b"true")
    assert_refused(varve.run("mv", "file", repo.uri()), "exists", code=Exit.CONFLICT)
    assert (tmp_path / "file").read_bytes() == b"true"
    assert "1 checked only by size" in varve.text("cp", repo.uri("main/file"), "copy")


def test_an_object_whose_last_part_is_empty_is_checked_between_repositories(lake, varve, repo, store):
    other = lake.new_repository()
    Upload(lake, repo.at("main/file")).send(BIG, b"")
    varve.text("cp", repo.uri("main/file"), other.uri("main/whole"))
    assert other.stat("main", "whole")["checksum"] == repo.stat("main", "file")["checksum"]
    store.write(repo.stat("main", "file")["physical_address"], bytes(len(BIG)))
    assert_refused(varve.run("cp", repo.uri("main/file"), other.uri()), "does not match")
    assert other.paths() == ["whole"]


def test_an_object_of_a_multipart_type_goes_between_repositories(lake, varve, repo):
    other = lake.new_repository()
    lake.s3.put_object(**repo.at("main/mail"), Body=b"text", ContentType="multipart/form-data; boundary=x")
    varve.text("cp", repo.uri("main/mail"), other.uri())
    assert (other.read("main", "mail"), other.stat("main", "mail")["content_type"]) == (
        b"text",
        "multipart/form-data; boundary=x",
    )


def test_a_repeated_delete_spares_a_newer_object(lake, varve, repo):
    repo.upload("main", "file", b"old")
    lost = []

    def lose_the_answer(call, answer):
        if call.method == "DELETE" and not lost:
            lost.append(repo.upload("main", "file", b"newer"))
            answer.status, answer.body = 502, b""

    with Recorder(lake.address, lose_the_answer) as relay:
        varve.run("rm", repo.uri("main/file"), "--yes", "--endpoint", relay.url)
    assert repo.contents() == {"file": b"newer"}


def test_a_path_may_follow_a_ref_that_ends_with_a_dollar(varve, repo):
    repo.upload("main", "file", b"1")
    assert varve.text("cat", repo.uri("main$/file")) == "1"


def test_only_a_sync_that_deletes_swaps_files_and_folders(varve, repo, tmp_path):
    old, new = {"a": b"old", "b/inner": b"old"}, {"a/1": b"new", "a/2": b"new", "b": b"new"}
    repo.commit("main", new)
    write_tree(tmp_path / "down", old)
    assert_refused(varve.run("sync", repo.uri(), "down"), "3 objects failed")
    varve.text("sync", repo.uri(), "down", "--delete", "--dry-run")
    assert read_tree(tmp_path / "down") == old
    varve.text("sync", repo.uri(), "down", "--delete", "--yes")
    assert read_tree(tmp_path / "down") == new


def test_an_empty_source_empties_nothing(varve, unchanged_repo, tmp_path):
    (tmp_path / "unmounted").mkdir()
    result = varve.run("sync", "unmounted", unchanged_repo.uri(), "--delete", "--yes")
    assert_refused(result, "the source is empty", code=Exit.USAGE)


def test_sigterm_leaves_no_temporary_file(lake, repo, tmp_path):
    repo.upload("main", "file", bytes(CLI_PART_BYTES + 1))
    with (
        Relay(lake.address) as relay,
        relay.trapping(f"bytes={CLI_PART_BYTES}-") as sprung,
        Terminal(tmp_path, lake.env, "cp", repo.uri("main/file"), ".", "--endpoint", f"http://{relay.address}") as it,
    ):
        wait_for("the second part", sprung.is_set)
        it.signal(signal.SIGTERM)
        assert it.end()[0] == Exit.INTERRUPTED
    assert read_tree(tmp_path).keys() == set()
