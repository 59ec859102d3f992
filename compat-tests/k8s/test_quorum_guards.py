"""What would lose the quorum by accident is refused, and the ways that the refusals point to work."""

import json

import pytest

from harness.polling import wait_for
from k8s import host
from k8s.installation import NODES
from k8s.release import SMALL_AND_QUICK


def wait_for_policy(namespace, count):
    """The API server takes a moment to load one."""
    wanted = f"started again, with {count}."
    wait_for(
        "the policy", lambda: wanted in namespace.try_kubectl("scale", NODES, "--replicas=9", "--dry-run=server").stderr
    )


@pytest.mark.parametrize("release", [3, 4], indirect=True, ids="helm-{}".format)
def test_by_hand_the_nodes_can_only_be_stopped_and_started(release):
    namespace = release.namespace
    release.install(SMALL_AND_QUICK)
    repo = release.lake().new_repository()
    commit = repo.commit("main", {"file": b"kept"})
    wait_for_policy(namespace, 3)

    for edit in [
        ["scale", NODES, "--replicas=1"],
        ["scale", NODES, "--replicas=5"],
        ["patch", NODES, "--patch", '{"spec": {"replicas": 2}}'],
    ]:
        refusal = namespace.try_kubectl(*edit)
        assert refusal.returncode == 1
        assert "Change node.replicas with `helm upgrade`" in refusal.stderr
    namespace.kubectl("annotate", NODES, "note=other changes pass")
    namespace.kubectl("scale", "deployment/varve-gateway", "--replicas=1", "--dry-run=server")

    release.stop_nodes()
    namespace.kubectl("scale", NODES, "--replicas=3")
    release.wait_for_voters(3)

    release.upgrade_after_kubectl_scale({"node.replicas": 1})
    release.wait_for_voters(1)
    wait_for_policy(namespace, 1)
    release.roll_back(1)
    release.wait_for_voters(3)
    release.lake()
    assert repo.read(commit, "file") == b"kept"


def test_while_nodes_are_down_neither_a_scale_down_nor_an_eviction_takes_the_quorum(release):
    namespace = release.namespace
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    release.install(SMALL_AND_QUICK | {"node.replicas": 5, "jobs.tolerations": [cordon], "gateway.replicas": 1})
    members = release.wait_for_voters(5)
    repo = release.lake().new_repository()

    def try_eviction():
        path = f"/api/v1/namespaces/{namespace.name}/pods/varve-node-4/eviction?dryRun=All"
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "varve-node-4"}}
        return namespace.try_kubectl("create", "--raw", path, "--filename", "-", stdin=json.dumps(eviction))

    wait_for("an eviction to be allowed", lambda: try_eviction().returncode == 0)
    namespace.kubectl("cordon", host.NAME)
    try:
        # Three of five are a quorum. Of the three that would stay, one is left.
        namespace.kubectl("delete", "pod", "varve-node-1", "varve-node-2")
        wait_for("the budget", lambda: "disruption budget" in try_eviction().stderr)
        wait_for("both to be missed", lambda: sum(m["reachable"] for m in release.status().get("members", [])) == 3)

        refusal = release.refused_upgrade({"node.replicas": 3, "membership.timeoutSeconds": 20})
        assert "varve-remove-members" in refusal
        assert "varve-node-1" in namespace.kubectl("logs", "job/varve-remove-members")
        assert namespace.get(NODES)["spec"]["replicas"] == 5
        assert {member["id"] for member in release.status()["members"]} == set(members.values())
        commit = repo.commit("main", {"file": b"still writable"})
    finally:
        namespace.kubectl("uncordon", host.NAME)

    release.wait_for_voters(5)
    release.upgrade({"node.replicas": 3})
    release.wait_for_voters(3)
    assert repo.read(commit, "file") == b"still writable"
