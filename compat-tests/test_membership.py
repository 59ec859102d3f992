"""Members are replaced, added, promoted and removed, and leadership moves, while clients go on."""

import shutil

from harness.cluster import Cluster
from harness.nodes import Nodes
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.workload import Workload


def roles(group):
    return {address: member["role"] for address, member in group.members().items()}


def test_a_wiped_node_replaces_itself_and_nobody_else_is_let_in(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    cluster.wait_until_caught_up()
    stranger = cluster.new_node(free_address())
    stranger.start()
    stranger.wait_until("to find the cluster", lambda: "varve cluster add-learner" in stranger.log())

    with Workload(cluster.lake, cluster.lake.new_repository(), light=True) as workload:
        for role in ["follower", "leader"]:
            workload.wait_for_progress()
            node, before = cluster.leader() if role == "leader" else cluster.followers()[0], cluster.ids()
            cluster.nodes[node].kill()
            old_disk = cluster.data_dir(node).rename(sandbox.directory / f"disk-of-the-{role}")
            cluster.nodes[node].start()
            cluster.wait_until_replaced(before[node])
            assert {address for address, id in cluster.ids().items() if id != before[address]} == {node}
            cluster.operator.text("cluster", "transfer-leader", node)
        workload.wait_for_progress()
    assert workload.errors == []
    assert cluster.leader() == node
    workload.check_nothing_lost()
    cluster.operator.text("cluster", "verify")

    before = cluster.ids()
    assert before.keys() == cluster.nodes.keys()
    assert "following" not in stranger.log()
    cluster.nodes[node].stop()
    shutil.rmtree(cluster.data_dir(node))
    old_disk.rename(cluster.data_dir(node))
    cluster.nodes[node].start()
    cluster.nodes[node].wait_for_failure("was removed")
    assert cluster.ids() == before


def test_a_node_joins_leads_and_leaves(sandbox, minio):
    def twice(*arguments):
        """The second call must give the same answer, and change nothing."""
        answer = cluster.operator.json("cluster", *arguments)
        after = cluster.ids(), roles(cluster)
        assert cluster.operator.json("cluster", *arguments) == answer
        assert (cluster.ids(), roles(cluster)) == after
        return answer

    cluster = Cluster(sandbox, minio)
    cluster.wait_until_caught_up()
    founders, new = cluster.ids(), free_address()
    process = cluster.nodes[new] = cluster.new_node(new)

    with Workload(cluster.lake, cluster.lake.new_repository(), light=True) as workload:
        cluster.start_empty(new)
        member = twice("add-learner", new)
        assert cluster.ids() == founders | {new: member["id"]}
        assert roles(cluster)[new] == "learner"

        assert twice("promote", member["id"]) == member
        assert roles(cluster)[new] == "follower"

        assert twice("transfer-leader", new) == member
        assert cluster.leader() == new
        workload.wait_for_progress()

        assert twice("remove", new) == member
        process.wait_for_failure("was removed")
        assert cluster.ids() == founders
        workload.wait_for_progress()

        cluster.grow(new)
        assert cluster.ids()[new] != member["id"]
        follower = next(address for address in cluster.followers() if address != new)
        assert twice("remove", founders[follower]) == {"id": founders[follower], "address": follower}
        cluster.nodes.pop(follower).wait_for_failure("was removed")
        cluster.wait_until_caught_up()

        leader = cluster.leader()
        assert cluster.operator.json("cluster", "transfer-leader")["address"] == cluster.leader() != leader
        workload.wait_for_progress()
    assert workload.errors == []
    workload.check_nothing_lost()


def test_a_removed_node_is_not_added_again_with_its_old_disk(sandbox):
    group, learner = Nodes(sandbox, count=1), free_address()
    group.start_nodes()
    (founder,) = group.nodes
    process = group.nodes[learner] = group.new_node(learner)
    group.start_empty(learner)
    group.operator.text("cluster", "add-learner", learner)
    process.wait_until("to join", lambda: "following" in process.log())
    group.nodes.pop(learner).stop()
    group.operator.text("cluster", "remove", learner)

    # It would exit if it could ask the founder, so the founder goes where it cannot be found.
    founder = group.move(founder)
    group.wait_until_caught_up()
    process.start()
    process.wait_until("to answer", lambda: group.operator.run("cluster", "status", "--nodes", learner).stdout != "")
    assert_refused(group.operator.run("cluster", "add-learner", learner), learner, "was removed", "empty its data")
    assert list(group.members()) == [founder]


def test_refusals_name_the_cause_and_change_nothing(sandbox):
    def refused(arguments, *reasons, code=Exit.FAILED):
        before = group.ids(), roles(group)
        assert_refused(group.operator.run("cluster", *arguments), *reasons, code=code)
        assert (group.ids(), roles(group)) == before

    group, other = Nodes(sandbox), Nodes(sandbox, count=1, name="other")
    other.start_nodes()
    group.start_nodes()
    leader, (alive, dead), (foreign,) = group.leader(), group.followers(), other.nodes
    learner, nobody, others_before = free_address(), free_address(), other.ids()
    group.nodes[learner] = group.new_node(learner)
    group.start_empty(learner)
    group.operator.text("cluster", "add-learner", learner)

    refused(["transfer-leader", learner], learner, "is a learner")
    refused(["add-learner", nobody], nobody, "does not answer")
    refused(["add-learner", foreign], foreign, "another cluster")
    refused(["remove", alive, "--cluster-secret", "wrong"], "cluster secret", code=Exit.DENIED)
    for command in ["promote", "remove", "transfer-leader", "snapshot"]:
        refused([command, nobody], "no member", nobody, code=Exit.NOT_FOUND)
    refused(["remove", 12345], "no member", "12345", code=Exit.NOT_FOUND)

    group.nodes[learner].kill()
    group.nodes[dead].kill()
    refused(["remove", alive], "would lose the quorum", dead)
    refused(["remove", leader], "would lose the quorum", dead)
    refused(["promote", learner], learner, "does not answer")
    refused(["transfer-leader", dead], dead, "does not answer")

    # Those that are down can go.
    for address in [dead, learner]:
        group.operator.text("cluster", "remove", address)
    assert roles(group) == {leader: "leader", alive: "follower"}

    assert_refused(other.operator.run("cluster", "remove", foreign), "the only voter")
    assert_refused(other.operator.run("cluster", "transfer-leader"), "no other voter")
    assert other.ids() == others_before


def test_sigterm_hands_leadership_over(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    with Workload(cluster.lake, cluster.lake.new_repository(), light=True) as workload:
        for _ in range(2):
            cluster.wait_until_caught_up()
            workload.wait_for_progress()
            before = wait_for("a leader", cluster.status)
            cluster.nodes[before["leader"]].stop()
            # Asked once, with no waiting: left to themselves, the others would still be in the old leader's term.
            after = cluster.status()
            assert after
            assert after["term"] > before["term"]
            workload.wait_for_progress()
            cluster.nodes[before["leader"]].start()
        cluster.wait_until_caught_up()
    assert workload.errors == []
    workload.check_nothing_lost()
