"""Comparing the replicas, by hand and on a schedule."""

from harness.cluster import Cluster
from harness.nodes import Nodes
from harness.operator import assert_refused
from harness.polling import wait_for
from harness.workload import Workload


def hashes(report):
    return {member["address"]: member["hash"] for member in report["members"]}


def test_replicas_are_equal_under_load_and_one_that_is_down_is_missed(sandbox, minio):
    cluster = Cluster(sandbox, minio, node_flags=["--verify-interval", "off"])
    cluster.wait_until_caught_up()
    operator, seen = cluster.operator, set()
    assert cluster.status()["last_verification"] is None

    with Workload(cluster.lake, cluster.lake.new_repository(), light=True) as workload:
        for _ in range(3):
            workload.wait_for_progress()
            report = operator.json("cluster", "verify")
            assert (report["consistent"], report["complete"]) == (True, True)
            assert hashes(report).keys() == cluster.nodes.keys()
            (common,) = set(hashes(report).values())
            assert common not in seen
            seen.add(common)
    assert workload.errors == []
    assert cluster.status()["last_verification"] == report
    assert "all replicas are equal" in operator.text("cluster", "verify")

    dead = cluster.followers()[0]
    cluster.nodes[dead].kill()
    assert_refused(operator.run("cluster", "verify"), "not every replica answered")
    report = operator.json("cluster", "verify", code=1)
    assert (report["consistent"], report["complete"]) == (True, False)
    assert [(it["address"], it["hash"], it["diverged"]) for it in report["members"] if it["error"]] == [
        (dead, None, False)
    ]
    assert cluster.status()["alarms"] == []


def test_the_schedule_goes_on_under_a_new_leader(sandbox):
    def wait_for_one_after(index):
        def later():
            latest = (group.status() or {}).get("last_verification")
            return latest and latest["complete"] and latest["index"] > index and latest

        return wait_for("a scheduled verification", later)

    group = Nodes(sandbox, flags=["--verify-interval", "1s"])
    group.start_nodes()
    assert wait_for_one_after(0)["consistent"]
    group.operator.text("cluster", "transfer-leader")
    assert wait_for_one_after(wait_for("a leader", group.status)["last_log_index"])["consistent"]
    assert "Last verification: none" not in group.operator.text("cluster", "status")
