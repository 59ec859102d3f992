"""What each release stored still opens, whole, and each name in its interfaces is still there."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import garbage, hooks, iceberg, interfaces
from harness.operator import Operator
from harness.release import COPIES, FLAGS, answer
from harness.repository import Repository
from harness.s3 import Keys, s3_client, s3_error
from harness.serve import Serve

RELEASES = Path(__file__).parent / "releases"
pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)


def as_far_as(then, now):
    """`now`, without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_far_as(then[name], now[name]) for name in then if name in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_far_as, then, now))
    return now


def as_it_was_left(sandbox):
    pass


def by_applying_its_log(sandbox):
    shutil.rmtree(sandbox.directory / "serve-data/state-1")
    (sandbox.directory / "early-state").rename(sandbox.directory / "serve-data/state-1")


def from_its_backup(sandbox):
    old = (sandbox.directory / "serve-data").rename(sandbox.directory / "old")
    Operator(sandbox, {}).text("cluster", "restore", "--data-dir", "serve-data", "--file", "backup")
    for name in ["blockstore", "encryption-secret"]:
        (old / name).rename(sandbox.directory / "serve-data" / name)


@pytest.mark.parametrize("prepare", [as_it_was_left, by_applying_its_log, from_its_backup])
def test_its_data_opens_and_can_be_worked_on(sandbox, release, prepare):
    with tarfile.open(release / "stored.tar.xz") as archive:
        archive.extractall(sandbox.directory, filter="data")
    facts = json.loads((sandbox.directory / "facts.json").read_text())
    prepare(sandbox)
    serve = Serve(sandbox, *FLAGS, env={})
    lake, repo = serve.lake, Repository(serve.address, serve.lake.keys, "lake")

    for question, then in facts["answers"].items():
        assert as_far_as(then, answer(lake, question)) == then, question
    head = lake.s3.head_object(**repo.at("main/한글 é/a+b.csv"), ChecksumMode="ENABLED")
    assert (head["CacheControl"], head["Metadata"], len(head["ChecksumSHA256"])) == ("no-cache", {"owner": "etl"}, 44)
    reader = s3_client(serve.address, Keys(*facts["reader"]))
    assert reader.get_object(**repo.at("main/parts.bin"), PartNumber=2)["Body"].read() == b"end"
    with s3_error(403):
        reader.get_object(**repo.at("main/imported/outside.txt"))

    lake.s3.complete_multipart_upload(**facts["upload"])
    iceberg.load(repo, "fleet.drivers", "staging").append(iceberg.rows(4))
    hooks.refused_commit(repo, "staging", message="refused")
    repo.commit("staging")
    for branch in ["staging", "wide"]:
        repo.merge(branch, "main")
    repo.call("POST", "/branches/deleted/restore", 201)
    assert garbage.collect(repo)["commits_expired"] == 0
    assert [repo.read("main", path) for path in ["sealed", "open", "unfinished"]] == [b"1", b"2", b"first part"]
    assert (len(repo.paths(prefix="many/")), repo.read("main", "many/0007")) == (COPIES, b"soon")
    assert (repo.paths(prefix="gone"), repo.read("deleted", "from/deleted")) == ([], b"deleted")
    assert iceberg.ids(repo, "fleet.drivers") == [1, 2, 3, 4]

    lake.rest.call(
        "POST", "/repositories", 201, bare=True, json={"name": "back", "storage_namespace": "local://dumped"}
    )
    back = Repository(serve.address, lake.keys, "back")
    back.call("PUT", "/refs/restore", json=facts["dump"])
    assert (back.log(), back.contents()) == (facts["dumped_log"], {"a": b"dumped"})
    serve.process.stop()
    report = Operator(sandbox, {}).json("fsck", "--data-dir", serve.data_dir, "--objects")
    assert (report["repositories"], report["problems"]) == (3, [])


def test_its_commands_values_routes_and_messages_are_all_there(sandbox, release):
    then = (release / "interfaces.txt").read_text().splitlines()
    now = interfaces.current(Serve(sandbox).lake, Operator(sandbox, {}), sandbox.directory)
    assert sorted(interfaces.members(then) - interfaces.members(now)) == []
