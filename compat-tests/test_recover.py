"""Two of three nodes are gone for good, and the third is made a new cluster."""

from harness.cluster import Cluster
from harness.nodes import Nodes
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.workload import Workload


def wait_until_quorum_is_missed(operator, survivor):
    def is_missed():
        result = operator.run("cluster", "recover", survivor)
        assert "has a quorum" not in result.stderr
        return "has the log" in result.stdout

    wait_for("the quorum to be missed", is_missed)


def test_one_survivor_becomes_a_new_cluster(sandbox, minio):
    cluster = Cluster(sandbox, minio)
    operator, repo = cluster.operator, cluster.lake.new_repository()
    with Workload(cluster.lake, repo, light=True) as workload:
        workload.wait_for_progress()
    cluster.wait_until_caught_up()
    old, ids = wait_for("a leader", cluster.status), cluster.ids()
    survivor = cluster.followers()[0]
    lost = [address for address in cluster.nodes if address != survivor]
    recover = ["cluster", "recover", survivor]

    assert_refused(operator.run(*recover, "--force-new-cluster"), "has a quorum")
    assert (cluster.status()["cluster_id"], cluster.ids()) == (old["cluster_id"], ids)

    for gateway in cluster.gateways.values():
        gateway.errors_expected = True
    for address in lost:
        cluster.nodes[address].kill()
    wait_until_quorum_is_missed(operator, survivor)
    assert_refused(operator.run(*recover), "nothing was changed", "--force-new-cluster")
    preview = operator.json(*recover, code=1)
    assert (preview["old_cluster_id"], preview["cluster_id"]) == (old["cluster_id"], None)
    assert preview["last_log_index"] >= old["last_log_index"]
    assert preview["last_log_term"] >= old["term"]
    unchanged = operator.json("cluster", "status", code=Exit.UNAVAILABLE)
    assert (unchanged["cluster_id"], len(unchanged["members"])) == (old["cluster_id"], 3)

    new_id = operator.json(*recover, "--force-new-cluster")["cluster_id"]
    assert cluster.status()["cluster_id"] == new_id != old["cluster_id"]
    # Nothing here has started it again, so it is the same process.
    cluster.nodes[survivor].wait_until("to be the only member", lambda: cluster.ids() == {survivor: ids[survivor]})
    for gateway in cluster.gateways.values():
        gateway.wait_for_failure("another cluster")
    cluster.start_gateways()
    workload.check_nothing_lost()

    # The two that were given up come back, and are a quorum of the old cluster.
    term = cluster.status(survivor)["term"]
    for address in lost:
        cluster.nodes[address].start()
    assert (
        wait_for("the old cluster to elect a leader", lambda: cluster.status(*lost))["cluster_id"] == old["cluster_id"]
    )
    repo.commit("main", {"while they are back": b"1"}, message="first")
    status = cluster.status(survivor)
    assert (status["cluster_id"], status["term"], len(status["members"])) == (new_id, term, 1)
    assert_refused(operator.run("cluster", "add-learner", lost[0], "--nodes", survivor), "another cluster")
    misled = ["gateway", "--nodes", ",".join(lost), "--listen", free_address(), "--blockstore", cluster.blockstore]
    assert_refused(sandbox.run_varve(misled, cluster.gateway_env), "taken over", old["cluster_id"])

    for address in lost:
        cluster.nodes[address].stop()
    for address in lost:
        cluster.grow(address)
    cluster.wait_until_caught_up()
    operator.text("cluster", "verify")
    operator.text("fsck", "--objects", "--blockstore", cluster.blockstore)

    cluster.nodes[survivor].kill()
    assert repo.read(repo.commit("main", {"after": b"2"}, message="second"), "while they are back") == b"1"
    workload.check_nothing_lost()


def test_commands_do_not_guess_between_the_old_cluster_and_the_new(sandbox):
    group = Nodes(sandbox)
    group.start_nodes()
    operator, survivor, lost = group.operator, group.leader(), group.followers()
    for address in lost:
        group.nodes[address].kill()
    wait_until_quorum_is_missed(operator, survivor)
    report = operator.json("cluster", "recover", survivor, "--force-new-cluster")
    assert list(group.members()) == [survivor]

    for address in lost:
        group.nodes[address].start()
    wait_for("the old cluster to elect a leader", lambda: group.status(*lost))
    assert_refused(
        operator.run("cluster", "backup", "--file", "backup"), report["old_cluster_id"], report["cluster_id"]
    )
    assert not (sandbox.directory / "backup").exists()
