"""An import while it runs. Its last source is on a MinIO server of its own, which is frozen to hold it half way."""

from contextlib import contextmanager

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.imports import Import, import_request, prefix
from harness.lake import Lake
from harness.local_tree import write_tree
from harness.minio import Minio
from harness.nodes import Nodes
from harness.polling import wait_for
from harness.rest import put
from harness.serve import ADMIN, ADMIN_ENV
from harness.store import MinioStore

NEAR = {f"{number}": b"%d" % number for number in range(5)}
FAR = {"a": b"far a", "b": b"far b"}
IMPORTED = {f"near/{name}": data for name, data in NEAR.items()} | {f"far/{name}": data for name, data in FAR.items()}


class Deployment:
    """One node and one gateway, with a blockstore in a directory and sources outside it."""

    def __init__(self, sandbox):
        self.remote, self.near = Minio(sandbox), sandbox.directory / "near"
        self.far, self.blockstore = self.remote.new_blockstore(), f"file://{sandbox.directory}/blockstore"
        write_tree(self.near, NEAR)
        MinioStore(self.remote).write_all(self.far, FAR)
        self.flags = ["--allowed-locations", f"file://{self.near},{self.far}"]
        self.nodes = Nodes(sandbox, count=1)
        self.add_gateway()
        self.nodes.start()

    def add_gateway(self):
        address = self.nodes.add_gateway(self.blockstore, ENCRYPTION_ENV | ADMIN_ENV | self.remote.env, self.flags)
        self.lake = Lake([address], ADMIN, "local://")

    def replace_gateway(self):
        self.nodes.gateways.pop(self.lake.address).kill()
        self.add_gateway()
        self.nodes.start_gateways()

    def start(self, repo, branch="main"):
        return Import(repo, prefix(f"file://{self.near}/", "near/"), prefix(f"{self.far}/", "far/"), branch=branch)

    @contextmanager
    def held_import(self, repo, branch="main"):
        with self.remote.process.frozen():
            started = self.start(repo, branch)
            wait_for("the first source to be read", lambda: started.status()["ingested_objects"] == len(NEAR))
            yield started


@pytest.fixture(scope="module")
def servers(module_sandbox):
    return Deployment(module_sandbox)


@pytest.fixture
def repo(servers):
    return servers.lake.new_repository()


def test_progress_shows_while_the_branch_shows_nothing_and_takes_commits(servers, repo):
    with servers.held_import(repo) as running:
        assert running.status().keys() == {"completed", "ingested_objects", "update_time"}
        assert (running.status()["completed"], repo.paths()) == (False, [])
        parent = repo.commit("main", {"beside": b"kept", "near/inside": b"replaced"})
    status = running.completed()
    assert (status["ingested_objects"], status["commit"]["parents"]) == (len(IMPORTED), [parent])
    assert repo.contents() == IMPORTED | {"beside": b"kept"}


def test_a_cancelled_import_never_lands(servers, repo):
    with servers.held_import(repo) as running:
        running.cancel()
        running.cancel()
        assert running.error() == "Canceled"
    again = servers.start(repo).completed()
    assert (running.error(), repo.log()[:-1]) == ("Canceled", [again["commit"]["id"]])


def test_a_branch_that_becomes_dirty_or_goes_fails_the_import(servers, repo):
    repo.branch("dev")
    with servers.held_import(repo) as dirtied:
        deleted = servers.start(repo, "dev")
        repo.upload("main", "near/0", b"staged")
        repo.call("DELETE", "/branches/dev", 204)
        before = repo.state()
    assert "uncommitted changes" in dirtied.error()
    assert "not found" in deleted.error()
    assert repo.state() == before


def test_only_what_is_under_an_allowed_location_is_imported(servers, repo):
    write_tree(servers.near.with_name("nearby"), {"a": b"private"})
    MinioStore(servers.remote).write(f"{servers.far}-not/a", b"private")
    for url in [f"file://{servers.near}by/", f"file://{servers.near.parent}/", f"{servers.far}-not/"]:
        repo.call("POST", "/branches/main/import", 400, json=import_request(prefix(url)))
    Import(repo, prefix(servers.far)).completed()
    assert sorted(repo.contents().values()) == sorted(FAR.values())


def test_fsck_follows_imported_and_linked_files(servers, repo):
    def problems(code):
        flags = ["--blockstore", servers.blockstore, *servers.flags, "--repository", repo.name, "--objects"]
        report = servers.nodes.operator.with_env(servers.remote.env).json("fsck", *flags, code=code)
        assert report["objects"] == len(IMPORTED) + 2
        return report["problems"]

    servers.start(repo).completed()
    backing, remote = repo.backing("main", "issued", presign=True), MinioStore(servers.remote)
    put(backing["presigned_url"], b"issued")
    repo.link("main", "issued", backing["physical_address"], b"issued", checksum="a-client-may-say-anything")
    remote.write(f"{servers.far}/linked", b"foreign")
    try:
        repo.link("main", "foreign", f"{servers.far}/linked", b"foreign")
        assert problems(0) == []
    finally:
        remote.delete(f"{servers.far}/linked")
    (problem,) = problems(1)
    assert "linked is missing" in str(problem)


def test_another_gateway_finishes_the_import_of_one_that_was_killed(servers, repo):
    root = repo.head()
    with servers.held_import(repo) as running:
        servers.replace_gateway()
        running.repo = repo = repo.through(servers.lake.address)
    status = running.completed()
    assert (status["ingested_objects"], repo.log()) == (len(IMPORTED), [status["commit"]["id"], root])
    assert repo.contents() == IMPORTED
