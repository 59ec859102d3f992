"""Processes die, move and come back. Each test has a deployment of its own."""

import shutil
import time

import pytest

from harness.cluster import Cluster
from harness.polling import wait_for
from harness.rest import status_of
from harness.s3 import s3_error
from harness.serve import Serve
from harness.workload import Workload


def test_killing_the_leader_gives_clients_no_error(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    with Workload(cluster.lake, cluster.lake.new_repository()) as workload:
        for _ in range(3):
            cluster.wait_until_caught_up()
            workload.wait_for_progress()
            leader = cluster.leader()
            cluster.nodes[leader].kill()
            workload.wait_for_progress()
            assert cluster.leader() != leader
            cluster.nodes[leader].start()
        cluster.wait_until_caught_up()
    assert workload.errors == []
    workload.check_nothing_lost()


def test_killing_every_process_loses_nothing_acknowledged(deployment, sandbox, minio):
    servers = Serve(sandbox) if deployment == "serve" else Cluster(sandbox, minio)
    with Workload(servers.lake, servers.lake.new_repository()) as workload:
        for _ in range(2):
            workload.wait_for_progress()
            servers.kill()
            servers.start()
        workload.wait_for_progress()
    workload.check_nothing_lost()


def test_a_node_left_behind_by_the_log_catches_up_by_snapshot(sandbox, minio):
    cluster = Cluster(sandbox, minio, node_flags=["--raft-log-entries", "20"])
    repo = cluster.lake.new_repository()
    cluster.wait_until_caught_up()
    straggler = cluster.followers()[0]
    cluster.nodes[straggler].kill()
    left_at = wait_for("a leader", cluster.status)["last_log_index"]
    logged = len(cluster.nodes[straggler].log())

    with Workload(cluster.lake, repo) as workload:
        workload.wait_for_progress()
        wait_for("the log to be purged", lambda: ((cluster.status() or {}).get("purged_index") or 0) > left_at)
    cluster.nodes[straggler].start()
    cluster.wait_until_caught_up()
    wait_for("the snapshot to be logged", lambda: "received a snapshot" in cluster.nodes[straggler].log()[logged:])

    # A write that needs the straggler's vote, and then an election that only it can win, because only it has
    # that write. Every read after that comes from the state that the snapshot gave it.
    first, second = (process for address, process in cluster.nodes.items() if address != straggler)
    first.kill()
    repo.upload("main", "after", b"the snapshot")
    second.kill()
    first.start()
    wait_for("the straggler to lead", lambda: cluster.leader() == straggler)
    assert repo.read("main", "after") == b"the snapshot"
    assert workload.errors == []
    workload.check_nothing_lost()


@pytest.mark.parametrize("survivor", ["leader", "follower"])
def test_without_a_quorum_requests_get_503(sandbox, minio, survivor):
    cluster = Cluster(sandbox, minio, gateway_flags=["--request-timeout", "3s"])
    lake, repo = cluster.lake, cluster.lake.new_repository()
    repo.upload("main", "a", b"1")
    cluster.wait_until_caught_up()
    for gateway in cluster.gateways.values():
        gateway.errors_expected = True
    lost = cluster.followers() if survivor == "leader" else [cluster.leader(), cluster.followers()[0]]
    for address in lost:
        cluster.nodes[address].kill()

    repo.call("GET", "/refs/main/objects", 503, path="a")
    with s3_error(503):
        lake.s3.put_object(**repo.at("main/b"), Body=b"2")
    wait_for("the gateway to be unready", lambda: status_of(lake.address, "/_ready") == 503)
    assert status_of(lake.address, "/_health") == 200
    wait_for("the status to show no leader", lambda: cluster.status() is None)

    cluster.nodes[lost[0]].start()
    cluster.wait_until_ready()
    repo.commit("main", {"c": b"3"})
    assert repo.read("main@", "a") == b"1"


def test_a_node_rejoins_at_a_new_address(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    repo = cluster.lake.new_repository()
    cluster.wait_until_caught_up()
    expected, old = cluster.ids(), cluster.followers()[0]
    new = cluster.move(old)
    cluster.wait_until_caught_up()
    expected[new] = expected.pop(old)
    assert cluster.ids() == expected

    cluster.nodes[next(address for address in cluster.followers() if address != new)].kill()
    assert repo.read(repo.commit("main", {"a": b"needs the moved node"}), "a") == b"needs the moved node"


def test_a_wiped_first_node_founds_no_second_cluster(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    repo = cluster.lake.new_repository()
    repo.commit("main", {"a": b"1"})
    cluster.wait_until_caught_up()
    cluster_id = wait_for("a leader", cluster.status)["cluster_id"]
    first, *others = cluster.nodes
    old_id = cluster.ids()[first]

    cluster.kill()
    shutil.rmtree(cluster.data_dir(first))
    cluster.nodes[first].start()
    # Nothing announces that a cluster was not founded, so look for longer than founding one takes.
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        assert cluster.status(first) is None
        time.sleep(0.1)

    for process in [*(cluster.nodes[address] for address in others), *cluster.gateways.values()]:
        process.start()
    cluster.wait_until_ready()
    cluster.wait_until_replaced(old_id)
    assert wait_for("a leader", lambda: cluster.status(first))["cluster_id"] == cluster_id
    repo.commit("main", {"b": b"2"})
    assert repo.contents() == {"a": b"1", "b": b"2"}
