"""What an orchestrator needs of nodes: readiness, `set-members`, and a removed node that can be used again."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.cluster import Cluster
from harness.metrics import MetricsPort
from harness.nodes import Nodes
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.rest import status_of
from harness.workload import Workload


def addresses(members):
    return {member["address"] for member in members}


def test_three_nodes_become_five_then_three_then_five_on_the_same_disks(sandbox, minio):
    cluster = Cluster(sandbox, minio, ["--reset-if-removed"])
    three, extra = (
        list(cluster.nodes),
        {address: cluster.new_node(address) for address in [free_address(), free_address()]},
    )
    ports = [MetricsPort(process) for process in extra.values()]

    def set_members(members, *flags):
        return cluster.operator.json("cluster", "set-members", ",".join(members), *flags)

    with Workload(cluster.lake, cluster.lake.new_repository(), light=True) as workload:
        for process in extra.values():
            process.start()
        wait_for("the spares to be ready", lambda: all(port.is_ready() for port in ports))
        assert set_members([*three, *extra], "--remove-only") == {"added": [], "removed": []}
        assert addresses(set_members([*three, *extra])["added"]) == extra.keys()
        first_ids = cluster.ids()
        workload.wait_for_progress()

        # One is the leader when it is removed. The other is down, and finds out at its next start.
        running, stopped = extra
        cluster.operator.text("cluster", "transfer-leader", running)
        extra[stopped].stop()
        assert addresses(set_members(three, "--remove-only")["removed"]) == extra.keys()
        assert cluster.ids().keys() == set(three)
        workload.wait_for_progress()

        extra[stopped].start()
        assert addresses(set_members([*three, *extra])["added"]) == extra.keys()
        assert set_members([*three, *extra]) == {"added": [], "removed": []}
        workload.wait_for_progress()
    assert workload.errors == []
    workload.check_nothing_lost()
    assert {address for address, id in cluster.ids().items() if id != first_ids[address]} == extra.keys()
    wait_for("the new voters to be ready", lambda: all(port.is_ready() for port in ports))
    cluster.operator.text("cluster", "verify")


def test_a_list_that_would_do_harm_changes_nothing(sandbox):
    group = Nodes(sandbox, 5)
    group.start_nodes()
    before, (a, b, c, _, _) = group.ids(), group.nodes

    def set_members(*arguments):
        return group.operator.run("cluster", "set-members", *arguments)

    absent = free_address()
    assert_refused(set_members(f"{a},{b},{a}"), "names a member twice")
    assert_refused(set_members(f"{a},{b},{absent}", "--remove-only"), f"{absent} is not a voter")
    assert_refused(
        set_members(f"{a},{b},{absent}", "--timeout", "1s"), f"{absent} does not answer", code=Exit.UNAVAILABLE
    )
    assert_refused(set_members(f"{a},{b},{c.replace('127.0.0.1', 'localhost')}"), f'is the member "{c}"')
    assert_refused(
        set_members(",".join(group.nodes), "--remove-only", "--cluster-secret", "x"),
        "secret is wrong",
        code=Exit.DENIED,
    )
    group.nodes[b].stop()
    group.nodes[c].stop()
    assert_refused(set_members(f"{a},{b},{c}", "--remove-only"), "would lose the quorum", b, c)
    assert group.ids() == before

    group.nodes[a].stop()
    wait_for("the leader to go", lambda: group.status() is None)
    assert set_members(",".join(group.nodes), "--remove-only").returncode == 0
    assert_refused(set_members(f"{a},{b},{c}", "--remove-only", "--timeout", "1s"), "no leader", code=Exit.UNAVAILABLE)


def test_a_node_is_ready_only_while_the_cluster_can_count_on_it(sandbox):
    group = Nodes(sandbox)
    (a, b, c), ports = group.nodes, {address: MetricsPort(process) for address, process in group.nodes.items()}

    def start_unready(node):
        logged = len(group.nodes[node].log())
        group.nodes[node].start()
        group.nodes[node].wait_until(
            "to look around", lambda: "not yet in a cluster" in group.nodes[node].log()[logged:]
        )
        assert [status_of(ports[node].address, path) for path in ["/_health", "/_ready"]] == [200, 503]

    start_unready(a)
    group.nodes[b].start()
    group.nodes[c].start()
    wait_for("all to be ready", lambda: all(port.is_ready() for port in ports.values()))

    # With the second down, nothing can give the wiped node its place back.
    old_id = group.ids()[c]
    group.nodes[b].stop()
    group.nodes[c].stop()
    wait_for("the last to know that it is alone", lambda: not ports[a].is_ready())
    shutil.rmtree(group.data_dir(c))
    start_unready(c)

    group.nodes[b].start()
    wait_for("the wiped node to be ready", ports[c].is_ready)
    status = wait_for("a leader", group.status)
    assert any(one["address"] == c and one["id"] != old_id and one["role"] != "learner" for one in status["members"])


@pytest.mark.parametrize("answer", [grpc.StatusCode.PERMISSION_DENIED, b"\x0a\x01x\x10\x01"])
def test_a_stranger_at_a_peers_address_cannot_make_a_node_reset(sandbox, answer):
    calls = []

    def announce(request, context):
        calls.append(request)
        return answer if isinstance(answer, bytes) else context.abort(answer, "access denied")

    group = Nodes(sandbox, flags=["--reset-if-removed"])
    group.start_nodes()
    before, (a, b, c) = group.ids(), group.nodes
    group.kill()
    stranger = grpc.server(ThreadPoolExecutor(1))
    handlers = {"Announce": grpc.unary_unary_rpc_method_handler(announce)}
    stranger.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("varve.Peer", handlers)])
    stranger.add_insecure_port(c)
    stranger.start()
    try:
        group.nodes[a].start()
        wait_for("the node to go on announcing itself", lambda: len(calls) >= 3)
        group.nodes[b].start()
        assert group.ids() == before
    finally:
        stranger.stop(None).wait()


def test_a_node_that_was_reset_founds_no_cluster_and_can_be_added_again(sandbox):
    group = Nodes(sandbox, 1, ["--reset-if-removed"])
    group.start_nodes()
    [first], second, cluster_id = group.nodes, free_address(), group.status()["cluster_id"]
    group.nodes[second] = group.new_node(second)
    group.nodes[second].start()
    group.operator.text("cluster", "set-members", second)
    wait_for("the first node to wait", lambda: "so it creates none" in group.nodes[first].log())

    assert addresses(group.operator.json("cluster", "set-members", f"{first},{second}")["added"]) == {first}
    assert group.status()["cluster_id"] == cluster_id
