"""What `cluster status` shows, and what `cluster snapshot` does to the log."""

from harness.nodes import Nodes
from harness.operator import Exit, assert_refused
from harness.polling import wait_for


def row_of(table, address):
    (row,) = (line.split() for line in table.splitlines() if line.startswith(address))
    return row


def test_status_shows_each_member_and_who_is_down(sandbox):
    group = Nodes(sandbox)
    group.start_nodes()
    operator, status = group.operator, wait_for("a leader", group.status)
    version = operator.text("--version").split()[1]
    assert (status["alarms"], status["changing"], status["last_backup"]) == ([], False, None)
    wait_for(
        "every member to apply the log",
        lambda: all((it["applied_index"] or 0) >= status["last_log_index"] for it in group.members().values()),
    )

    table = operator.text("cluster", "status")
    assert f"Cluster {status['cluster_id']}, term {status['term']}, leader {status['leader']}" in table
    for address, member in group.members().items():
        assert member["version"] == version
        assert row_of(table, address) == [address, member["role"], str(member["id"]), version, "0", "yes"]

    first, second = group.followers()
    group.nodes[first].kill()
    wait_for("the member to be unreachable", lambda: not group.members()[first]["reachable"])
    down = group.members()[first]
    assert (down["version"], down["applied_index"]) == (None, None)
    assert row_of(operator.text("cluster", "status"), first)[-1] == "no"

    group.nodes[second].kill()
    wait_for("the status to show no leader", lambda: group.status() is None)
    assert "leader none" in operator.text("cluster", "status", code=Exit.UNAVAILABLE)
    group.kill()
    assert_refused(operator.run("cluster", "status"), "no node answered", *group.nodes, code=Exit.UNAVAILABLE)


def test_a_snapshot_drops_the_log(sandbox):
    group = Nodes(sandbox)
    group.start_nodes()
    operator, leader, (alive, dead) = group.operator, group.leader(), group.followers()
    # Each verification adds to the log.
    index = operator.json("cluster", "verify")["index"]
    assert [it["address"] for it in operator.json("cluster", "snapshot", alive)["members"]] == [alive]
    assert group.status()["purged_index"] is None

    done = {it["address"]: it for it in operator.json("cluster", "snapshot")["members"]}
    assert done.keys() == group.nodes.keys()
    assert all(it["index"] >= index and it["error"] is None for it in done.values()), done
    assert group.status()["purged_index"] == done[leader]["index"]

    group.nodes[dead].kill()
    index = operator.json("cluster", "verify", code=1)["index"]
    done = {it["address"]: it for it in operator.json("cluster", "snapshot", code=1)["members"]}
    assert [address for address, it in done.items() if it["error"]] == [dead]
    assert group.status()["purged_index"] >= index

    group.nodes[dead].start()
    group.wait_until_caught_up()
    operator.text("cluster", "verify")
