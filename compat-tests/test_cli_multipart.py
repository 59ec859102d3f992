"""`varve cp` with objects that go in parts: up, down, from a pipe, and from one ref or repository to another."""

import hashlib
import random

import pytest

from harness.local_tree import read_tree, write_tree
from harness.multipart import BIG, CLI_PART_BYTES, Upload, etag_of, open_uploads
from harness.operator import Operator
from harness.serve import Serve

DATA = random.Random(2).randbytes(2 * CLI_PART_BYTES)
FIRST, SECOND = DATA[:CLI_PART_BYTES], DATA[CLI_PART_BYTES:]
OVER = FIRST + b"!"


def checksums(repo, ref="main"):
    return {it["path"]: it["checksum"] for it in repo.objects(ref)}


def described(repo, ref="main"):
    return [(it["path"], it["checksum"], it["content_type"], it["metadata"]) for it in repo.objects(ref)]


def test_sizes_at_the_edges_of_a_part_go_up_and_come_down(lake, varve, repo, tmp_path):
    whole = {"empty": b"", "under": FIRST[:-1], "exact": FIRST}
    files = whole | {"over": OVER, "twice": DATA}
    write_tree(tmp_path / "up", files)
    sent = varve.json("cp", "-r", "up", repo.uri())
    assert (sent["copied"], sent["bytes"]) == (len(files), sum(map(len, files.values())))
    cut = {"over": etag_of(FIRST, b"!"), "twice": etag_of(FIRST, SECOND)}
    assert checksums(repo) == {name: hashlib.md5(data).hexdigest() for name, data in whole.items()} | cut
    assert open_uploads(lake, repo.name) == []

    assert varve.json("cp", "-r", f"lakefs://{repo.name}", "down") == sent
    assert read_tree(tmp_path / "down") == files


def test_files_in_parts_do_not_wait_for_each_other_when_slots_are_few(varve, repo, tmp_path):
    files = {"a": OVER, "b": OVER}
    write_tree(tmp_path / "up", files)
    varve.text("cp", "-r", "up", repo.uri(), "--parallel", 2)
    varve.text("cp", "-r", repo.uri(), "down", "--parallel", 1)
    assert read_tree(tmp_path / "down") == files


@pytest.mark.parametrize("parts", [[], [FIRST], [FIRST, b"!"]], ids=["empty", "exact", "over"])
def test_a_pipe_goes_up_and_comes_down(varve, repo, tmp_path, parts):
    (tmp_path / "in").write_bytes(b"".join(parts))
    address = repo.uri("main/piped")
    result = varve.script(f"cat in | varve cp - {address} --parallel 1 && varve cat {address} | cmp - in")
    assert result.returncode == 0, result
    assert checksums(repo) == {"piped": etag_of(*parts) if parts else hashlib.md5().hexdigest()}


def test_a_content_type_and_metadata_are_kept_whole_or_in_parts(varve, repo, tmp_path):
    write_tree(tmp_path / "up", {"large.csv": OVER, "small.csv": b"1"})
    varve.text("cp", "-r", "up", repo.uri(), "--meta", "Owner=Zoë", "--meta", "job=a=b")
    assert [it[2:] for it in described(repo)] == 2 * [("text/csv", {"Owner": "Zoë", "job": "a=b"})]


def test_a_copy_keeps_its_checksum_and_inside_a_repository_its_file(lake, varve, repo):
    other = lake.new_repository()
    repo.branch("feature/x")
    Upload(lake, repo.at("main/cut"), ContentType="text/csv", Metadata={"k": "v"}).send(BIG + b"odd", b"end")
    lake.s3.put_object(**repo.at("main/whole"), Body=OVER, ContentType="image/png", Metadata={"k": "w"})
    repo.upload("main", "empty", b"")

    varve.text("cp", "-r", repo.uri(), repo.uri("feature/x/"))
    assert described(repo, "feature/x") == described(repo)
    assert repo.stat("feature/x", "cut")["physical_address"] == repo.stat("main", "cut")["physical_address"]

    varve.text("cp", "-r", repo.uri(), other.uri())
    assert described(other) == described(repo)
    assert varve.json("cp", "-r", repo.uri(), other.uri())["unchanged"] == 3
    repo.call("DELETE", "", 204, purge=True)
    assert other.contents() == {"cut": BIG + b"oddend", "empty": b"", "whole": OVER}


def test_nothing_needs_a_presigned_url(sandbox, tmp_path):
    lake = Serve(sandbox, "--presign", "off").lake
    varve, repo, other = Operator(sandbox, lake.env), lake.new_repository(), lake.new_repository()
    repo.call("POST", "/branches/main/staging/pmpu", 400, path="file")
    (tmp_path / "file").write_bytes(OVER)
    varve.text("cp", "file", repo.uri())
    varve.text("cp", repo.uri("main/file"), other.uri())
    varve.text("cp", other.uri("main/file"), "back")
    assert checksums(other) == {"file": etag_of(FIRST, b"!")}
    assert (tmp_path / "back").read_bytes() == OVER
