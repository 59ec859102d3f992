"""A run while it is under way, and beside backups and damage. A relay before MinIO holds it at a chosen request."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import ENCRYPTION_ENV
from harness.garbage import collect, ended, namespace, report, retain, rows, start, stored
from harness.lake import Lake
from harness.multipart import Upload
from harness.nodes import Nodes
from harness.operator import Exit, Operator, assert_refused
from harness.polling import wait_for
from harness.relay import Relay
from harness.s3 import aws_env
from harness.serve import ADMIN, ADMIN_ENV, OperatedServe, Serve
from harness.store import DirectoryStore, MinioStore

GARBAGE = [b"garbage 1", b"garbage 2", b"garbage 3"]


class Deployment:
    """One node and one gateway."""

    def __init__(self, sandbox, minio, relay):
        self.relay, self.store, self.blockstore = relay, MinioStore(minio), minio.new_blockstore()
        self.nodes = Nodes(sandbox, count=1)
        address = self.nodes.add_gateway(
            self.blockstore, ENCRYPTION_ENV | ADMIN_ENV | aws_env(relay.address, minio.keys)
        )
        self.gateway, self.lake = self.nodes.gateways[address], Lake([address], ADMIN, f"{self.blockstore}/")
        self.varve = self.nodes.operator.with_env(minio.env | self.lake.env)
        self.nodes.start()

    def key(self, repo):
        return self.store.at(namespace(repo))["Key"]

    def trapping_deletes(self, repo):
        return self.relay.trapping(f"<Key>{self.key(repo)}/")

    def trapping_listing(self, repo):
        return self.relay.trapping(f"prefix={self.key(repo)}/data".replace("/", "%2F"))


@pytest.fixture(scope="module")
def relay(minio):
    with Relay(minio.address) as relay:
        yield relay


@pytest.fixture(scope="module")
def servers(minio, relay, module_sandbox):
    return Deployment(module_sandbox, minio, relay)


def littered(lake):
    repo = lake.new_repository()
    for data in [*GARBAGE, b"live"]:
        repo.commit("main", {"file": data})
    retain(repo, 0)
    return repo


def test_a_repository_has_one_run_at_a_time_and_stays_in_use(servers):
    repo = littered(servers.lake)
    with servers.trapping_listing(repo) as sprung:
        run = start(repo)
        wait_for("the sweep", sprung.is_set)
        assert repo.call("GET", f"/gc/runs/{run['id']}")["phase"] == "sweeping"
        for dry_run in [False, True]:
            assert run["id"] in repo.call("POST", "/gc/runs", 409, json={"dry_run": dry_run})["message"]
        assert collect(littered(servers.lake))["files_deleted"] == len(GARBAGE)
        repo.commit("main", {"new": b"written after the marks"})
    assert ended(repo, run)["status"] == "completed"
    assert stored(servers.store, repo) == [b"live", b"written after the marks"]
    repo.call("DELETE", f"/gc/runs/{run['id']}", 409)


def test_a_cancelled_run_deletes_no_more_and_its_command_fails(servers):
    repo = littered(servers.lake)
    with ThreadPoolExecutor() as pool, servers.trapping_listing(repo) as sprung:
        waiting = pool.submit(servers.varve.run, "gc", "run", repo.name, "--min-age", "0s", "--yes")
        wait_for("the sweep", sprung.is_set)
        (run,) = repo.results("/gc/runs")
        assert_refused(
            servers.varve.run("gc", "run", repo.name, "--yes"), "already under way", run["id"], code=Exit.CONFLICT
        )
        assert servers.varve.json("gc", "cancel", repo.name, run["id"])["status"] == "cancelled"
        assert_refused(waiting.result(), "the run was cancelled")
    assert collect(repo)["files_deleted"] == len(GARBAGE)
    run = ended(repo, run)
    assert (run["status"], run["commits_expired"], run["files_deleted"], report(repo, run)) == ("cancelled", 3, 0, [])


def test_runs_and_a_purge_outlive_their_gateway_and_each_file_is_reported_once(servers):
    store = servers.store
    urls = {repo: namespace(repo) for repo in (littered(servers.lake) for _ in range(3))}
    reporting, deleting, purged = urls
    Upload(servers.lake, deleting.at("main/abandoned")).part(1, b"part")
    garbage = {
        repo: sorted(name for name, data in store.read_all(urls[repo]).items() if data in GARBAGE)
        for repo in [reporting, deleting]
    }
    with (
        ThreadPoolExecutor() as pool,
        servers.relay.trapping(f"{servers.key(reporting)}/_varve/gc/") as at_the_report,
        servers.trapping_deletes(deleting) as at_the_deletes,
        servers.trapping_deletes(purged) as at_the_purge,
    ):
        started = {repo: start(repo) for repo in garbage}
        pool.submit(purged.send, "DELETE", "", purge=True)
        wait_for("all to be held", lambda: all(trap.is_set() for trap in [at_the_report, at_the_deletes, at_the_purge]))
        servers.gateway.kill()
    # As if one had got to write its part, and the other to delete some of its batch.
    store.write(f"{urls[reporting]}/_varve/gc/{started[reporting]['id']}/000000-1.parquet", b"never recorded")
    store.delete(f"{urls[deleting]}/{garbage[deleting][0]}")
    servers.nodes.start_gateways()

    for repo, aborted in [(reporting, 0), (deleting, 1)]:
        run = ended(repo, started[repo])
        counts = [run[name] for name in ["status", "commits_expired", "files_deleted", "uploads_aborted"]]
        assert counts == ["completed", 3, 3, aborted]
        parts = store.read_all(run["report_location"].rstrip("/"))
        assert [row for name in sorted(parts) for row in rows(parts[name])] == report(repo, run)
        assert [row["address"] for row in report(repo, run)][aborted:] == garbage[repo]
        assert stored(store, repo) == [b"live"]

    bucket, prefix = store.at(f"{urls[purged]}/").values()
    wait_for("the purge", lambda: not store.s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["KeyCount"])
    creation = {"name": purged.name, "storage_namespace": urls[purged]}
    assert "in use" in servers.lake.rest.call("POST", "/repositories", 400, json=creation)["message"]


def test_the_newest_backup_is_whole_after_a_run_and_an_older_one_is_not(sandbox):
    serve = OperatedServe(sandbox)
    repo, operator, blockstore = littered(serve.lake), serve.operator, ["--blockstore", serve.blockstore]
    older = operator.json("cluster", "backup", *blockstore)["name"]
    collect(repo, dry_run=True)
    assert operator.json("cluster", "backups", *blockstore)[0]["name"] == older
    assert collect(repo)["files_deleted"] == len(GARBAGE)
    report = operator.json("fsck", *blockstore, "--objects")
    assert (report["problems"], report["commits"], report["objects"]) == ([], 5, 1)

    offline = Operator(sandbox, {})
    for name, flags, missing in [("newest", [], 0), ("older", ["--backup", older], len(GARBAGE))]:
        offline.text("cluster", "restore", "--data-dir", name, *blockstore, *flags)
        report = offline.json("fsck", "--data-dir", name, *blockstore, "--objects", code=min(missing, 1))
        assert (report["problem_count"], report["commits"]) == (missing, 5)


@pytest.mark.parametrize("damage", ["changed", "missing"])
def test_a_damaged_tree_file_stops_the_run_before_it_deletes(sandbox, damage):
    serve = Serve(sandbox)
    repo, store = littered(serve.lake), DirectoryStore(serve.data_dir / "blockstore")
    (tree,) = store.path(namespace(repo)).glob(f"_varve/trees/**/*{repo.get_commit('main')['meta_range_id'][8:]}*")
    whole = tree.read_bytes()
    tree.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1])) if damage == "changed" else tree.unlink()
    result = Operator(sandbox, serve.lake.env).run("gc", "run", repo.name, "--min-age", "0s", "--yes")
    assert_refused(result, "the run failed", "varve fsck")
    assert stored(store, repo) == [*GARBAGE, b"live"]
    tree.write_bytes(whole)
    collect(repo)
    assert stored(store, repo) == [b"live"]


def test_the_schedule_collects_in_every_repository_that_it_may(sandbox):
    serve = Serve(sandbox)
    store, skipped = DirectoryStore(serve.data_dir / "blockstore"), serve.lake.new_repository("a-a", read_only=True)
    repos = [littered(serve.lake) for _ in range(2)]
    serve.process.stop()
    serve.process.command += ["--gc-interval", "1s", "--gc-min-age", "0s"]
    serve.start()
    for repo in repos:
        first = ended(repo, wait_for("two runs", lambda repo=repo: repo.results("/gc/runs")[1:])[-1])
        assert (first["user"], first["min_age_ms"], first["files_deleted"]) == ("", 0, len(GARBAGE))
        assert stored(store, repo) == [b"live"]
    assert skipped.results("/gc/runs") == []
    assert serve.lake.rest.call("GET", "/config/garbage-collection") == {"grace_period": 0}
