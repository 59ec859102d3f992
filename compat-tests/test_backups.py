"""Backups are taken, on a schedule and by hand, and restored."""

import shutil
import stat

import pytest

from harness.cluster import ENCRYPTION_ENV, Cluster
from harness.nodes import Nodes
from harness.operator import Operator, assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.serve import OperatedServe, Serve
from harness.workload import Workload


def stored(servers):
    """The names of the backups in the blockstore, newest first."""
    listing = servers.operator.json("cluster", "backups", "--blockstore", servers.blockstore)
    return [backup["name"] for backup in listing]


def serve_restored(sandbox, original):
    """Serves `restored-data`, over the blockstore of the server that was backed up. No admin is configured."""
    return Serve(sandbox, "--blockstore", original.blockstore, env=original.encryption_env(), name="restored")


def test_the_schedule_takes_backups_and_keeps_the_newest(sandbox):
    stopped = OperatedServe(sandbox, "--backup-interval", "1s", name="stopped")
    wait_for("a backup", lambda: stored(stopped))
    stopped.process.stop()
    stopped.process.command[-1] = "off"
    stopped.start()
    before_off = stored(stopped)

    serve, seen = OperatedServe(sandbox, "--backup-interval", "1s", "--backup-keep", "2"), set()

    def two_of_three():
        names = stored(serve)
        seen.update(names)
        return len(seen) >= 3 and len(names) == 2 and names

    assert wait_for("the oldest backup to be pruned", two_of_three) == sorted(seen, reverse=True)[:2]
    last = serve.operator.json("cluster", "status")["last_backup"]
    assert last["name"] >= max(seen)
    assert last["size_bytes"] > 0
    assert "Last backup:       none" not in serve.operator.text("cluster", "status")

    # The other server has had time for three as well.
    assert stored(stopped) == before_off
    table = stopped.operator.text("cluster", "backups", "--blockstore", stopped.blockstore)
    assert [line.split()[0] for line in table.splitlines()] == ["NAME", *before_off]


def test_a_backup_is_not_taken_again_because_old_ones_cannot_be_deleted(sandbox):
    serve = OperatedServe(sandbox, "--backup-interval", "1s", "--backup-keep", "1")
    wait_for("a backup", lambda: stored(serve))
    # The folder cannot be listed with such a name in it.
    (serve.data_dir / "blockstore/_varve/backups/odd\x01name").touch()
    wait_for("two more backups", lambda: serve.process.log().count("cannot delete old backups") >= 2)
    assert "will be tried again" not in serve.process.log()


def test_the_blockstore_alone_brings_back_a_cluster_that_lost_every_disk(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    operator, blockstore = cluster.operator, ["--blockstore", cluster.blockstore]
    busy, quiet = cluster.lake.new_repository(), cluster.lake.new_repository()
    first = quiet.commit("main", {"a": b"1", "gone": b"2"})
    quiet.tag("v1")
    quiet.branch("side")
    quiet.commit("side", {"a": b"3"})
    quiet.upload("main", "staged", b"4")
    quiet.delete("main", "gone")
    before, old_cluster = quiet.state(), wait_for("a leader", cluster.status)["cluster_id"]

    with Workload(cluster.lake, busy, light=True) as workload:
        workload.wait_for_progress()
        acknowledged = workload.mark()
        backup = operator.json("cluster", "backup", *blockstore)
        workload.wait_for_progress()
    assert workload.errors == []
    assert stored(cluster) == [backup["name"]]
    assert wait_for("a leader", cluster.status)["last_backup"] == backup
    quiet.upload("main", "too late", b"5")

    restarted, left_running = cluster.gateways.values()
    restarted.kill()
    left_running.errors_expected = True
    for address, process in cluster.nodes.items():
        process.kill()
        shutil.rmtree(cluster.data_dir(address))
    cluster.start_nodes()
    assert wait_for("a leader", cluster.status)["cluster_id"] != old_cluster
    restarted.start()
    restarted.wait_for_failure("varve cluster restore")

    restored = operator.json("cluster", "restore", *blockstore)
    assert (restored["name"], restored["index"]) == (backup["name"], backup["index"])
    left_running.wait_for_failure("another cluster")
    left_running.errors_expected = False
    for gateway in cluster.gateways.values():
        # The keys have to come from the backup.
        gateway.env = {name: value for name, value in gateway.env.items() if not name.startswith("VARVE_ADMIN_")}
    cluster.start_gateways()

    workload.check_nothing_lost(before=acknowledged)
    assert quiet.state() == before
    assert quiet.contents(first) == quiet.contents("v1") == {"a": b"1", "gone": b"2"}
    assert quiet.contents("main") == {"a": b"1", "staged": b"4"}
    report = operator.json("fsck", "--objects", *blockstore)
    assert (report["repositories"], report["problems"]) == (2, [])
    assert report["objects"] >= acknowledged.writes + 4

    quiet.commit("main", {"new": b"6"})
    quiet.merge("side", "main")
    assert quiet.contents("main@") == {"a": b"3", "staged": b"4", "new": b"6"}
    assert cluster.lake.new_repository().paths() == []
    operator.text("cluster", "verify")

    # The new log is shorter than the old one was, and its backup is the newest all the same.
    later = operator.json("cluster", "backup", *blockstore)
    assert later["index"] < backup["index"]
    assert stored(cluster) == [later["name"], backup["name"]]


def test_a_file_is_private_and_restores_only_when_it_is_whole(sandbox):
    serve, shell = OperatedServe(sandbox), Operator(sandbox, {})
    repo = serve.lake.new_repository()
    repo.commit("main", {"a": b"1"})
    repo.upload("main", "staged", b"2")
    before, file = repo.state(), sandbox.directory / "backup"
    backup = serve.operator.json("cluster", "backup", "--file", file)
    good = file.read_bytes()
    assert backup["size_bytes"] == len(good)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    repo.upload("main", "too late", b"3")
    assert_refused(serve.operator.run("cluster", "backup", "--file", file), "exists already")
    assert file.read_bytes() == good
    serve.process.stop()
    shell.text("cluster", "backup", "--data-dir", serve.data_dir, "--file", "later")
    later = (sandbox.directory / "later").read_bytes()

    middle, restore = len(later) // 2, ["cluster", "restore", "--data-dir", "restored-data", "--file"]
    for content, reason in [
        (b"", "not a Varve backup"),
        (b"name,age\nada,36\ngrace,85\n", "not a Varve backup"),
        (later[:middle], "ends early"),
        (later[:-1], "ends early"),
        # Either decompression or the checksum finds this one.
        (later[:middle] + bytes([later[middle] ^ 1]) + later[middle + 1 :], "cannot be used"),
        # Every record of this one is loaded before the fault shows, and none may stay.
        (later + b"\n", "after its end"),
    ]:
        (sandbox.directory / "bad").write_bytes(content)
        assert_refused(shell.run(*restore, "bad"), "cannot restore bad", reason)
    assert_refused(shell.run(*restore, "absent"), "cannot read", "absent")

    said = shell.text(*restore, file)
    assert f"up to log index {backup['index']} " in said
    assert "VARVE_ENCRYPTION_SECRET" in said
    start = ["serve", "--data-dir", "restored-data", "--listen", free_address(), "--blockstore", serve.blockstore]
    assert_refused(shell.run(*start), "VARVE_ENCRYPTION_SECRET")
    repo = repo.through(serve_restored(sandbox, serve).address)
    assert repo.state() == before
    assert repo.contents(repo.commit("main", {"b": b"4"})) == {"a": b"1", "staged": b"2", "b": b"4"}


@pytest.mark.parametrize("wanted", ["older", "newest"])
def test_a_restore_takes_the_newest_backup_unless_one_is_named(sandbox, wanted):
    serve, names = OperatedServe(sandbox), {}
    repo, blockstore = serve.lake.new_repository(), ["--blockstore", serve.blockstore]
    shell, restore = Operator(sandbox, {}), ["cluster", "restore", "--data-dir", "restored-data", *blockstore]
    assert_refused(shell.run(*restore), "has no backups")
    assert_refused(shell.run("cluster", "backups", "--blockstore", f"file://{serve.data_dir}"), "blockstore")
    for version in ["older", "newest"]:
        repo.commit("main", {"version": version.encode()})
        names[version] = serve.operator.json("cluster", "backup", *blockstore)["name"]
    assert stored(serve) == [names["newest"], names["older"]]
    serve.process.stop()

    assert_refused(shell.run(*restore, "--backup", "absent"), '"absent"', "varve cluster backups")
    assert shell.json(*restore, *(["--backup", names["older"]] if wanted == "older" else []))["name"] == names[wanted]
    assert repo.through(serve_restored(sandbox, serve).address).read("main", "version") == wanted.encode()


def test_a_cluster_in_use_is_not_restored_over(sandbox):
    serve = OperatedServe(sandbox)
    repo = serve.lake.new_repository()
    serve.operator.text("cluster", "backup", "--file", "backup")
    repo.commit("main", {"a": b"1"})
    before = repo.state()

    assert_refused(serve.operator.run("cluster", "restore", "--file", "backup"), "holds data", "empty data directories")
    assert repo.state() == before
    serve.process.stop()
    stopped = Operator(sandbox, {}).run("cluster", "restore", "--file", "backup", "--data-dir", serve.data_dir)
    assert_refused(stopped, "holds data")
    serve.start()
    assert repo.state() == before
    assert repo.read(repo.commit("main", {"b": b"2"}), "a") == b"1"


def test_a_restored_cluster_takes_the_blockstore_over_when_its_first_gateway_starts(sandbox, minio):
    first, second = Cluster(sandbox, minio), Nodes(sandbox, count=1, name="second")
    repo, blockstore = first.lake.new_repository(), ["--blockstore", first.blockstore]
    repo.commit("main", {"a": b"1"})
    first.operator.text("cluster", "backup", *blockstore)

    # A rehearsal: the first cluster is still the owner, which a gateway's start and a backup both check.
    second.start_nodes()
    rehearsal = second.operator.with_env(minio.env)
    for _ in range(2):
        rehearsal.text("cluster", "restore", *blockstore)
    assert rehearsal.json("fsck", "--objects", *blockstore)["objects"] == 1
    assert_refused(rehearsal.run("cluster", "backup", *blockstore), "does not own the blockstore")
    mistaken = [*second.gateway_arguments(free_address(), first.blockstore), "--encryption-secret", "another"]
    assert_refused(rehearsal.run(*mistaken), "VARVE_ENCRYPTION_SECRET")
    for gateway in first.gateways.values():
        gateway.stop()
    first.start_gateways()
    repo.commit("main", {"only in the first": b"2"})
    first.operator.text("cluster", "backup", *blockstore)

    moved = repo.through(second.add_gateway(first.blockstore, ENCRYPTION_ENV | minio.env))
    second.start_gateways()
    for gateway in first.gateways.values():
        gateway.wait_for_failure("taken over")
        gateway.start()
        gateway.wait_for_failure("taken over")
    assert_refused(first.operator.run("cluster", "backup", *blockstore), "taken over")
    assert moved.contents(moved.commit("main", {"b": b"3"})) == {"a": b"1", "b": b"3"}
