"""Varve's pods in one namespace, however they got there."""

import json
from typing import Any

from harness.lake import Lake
from harness.polling import wait_for
from harness.rest import status_of
from harness.s3 import Keys
from k8s.namespace import Namespace

NODES, GATEWAYS = "statefulset/varve-node", "deployment/varve-gateway"


def node_addresses(count: int) -> list[str]:
    return [f"varve-node-{ordinal}.varve-node:7000" for ordinal in range(count)]


class Installation:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.address = f"varve.{namespace.name}.svc:8000"

    def lake(self, admin_secret: str = "varve-admin") -> Lake:
        """Through the Service, with two sets of clients. It waits until the Service leads to a gateway."""
        wait_for("the Service", lambda: status_of(self.address, "/_ready") == 200)
        secret = self.namespace.secret(admin_secret)
        return Lake([self.address] * 2, Keys(secret["admin-access-key-id"], secret["admin-secret-access-key"]), "")

    def pods(self, component: str) -> dict[str, Any]:
        found = self.namespace.get("pods", "--selector", f"app.kubernetes.io/component={component}")
        return {pod["metadata"]["name"]: pod for pod in found["items"]}

    def pod_ids(self, component: str) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.pods(component).values()}

    def varve(self, where: str, *arguments: str) -> str:
        return self.namespace.kubectl("exec", where, "--", "varve", *arguments)

    def status(self) -> Any:
        """Empty while there is no leader, or no first node to ask."""
        result = self.namespace.try_kubectl("exec", "varve-node-0", "--", "varve", "cluster", "status", "--json")
        return json.loads(result.stdout) if result.returncode == 0 else {}

    def leader(self) -> str:
        """The name of its pod."""
        return str(wait_for("a leader", self.status)["leader"].split(".")[0])

    def wait_for_voters(self, count: int) -> dict[str, int]:
        """Until the first `count` pods are all the members, and all vote and answer. Gives each pod's Raft id."""

        def ids() -> dict[str, int] | None:
            status = self.status()
            members = status.get("members", [])
            settled = all(member["reachable"] and member["role"] != "learner" for member in members)
            if not settled or sorted(member["address"] for member in members) != node_addresses(count):
                return None
            return None if status["changing"] else {member["address"].split(".")[0]: member["id"] for member in members}

        return wait_for(f"{count} voters", ids)

    def wait_until_rolled_out(self) -> None:
        """Until every pod is current and ready, and those that they replace have gone."""
        for owner in [NODES, GATEWAYS]:
            self.namespace.kubectl("rollout", "status", owner, "--timeout=180s")

        def none_is_stopping() -> bool:
            return not any("deletionTimestamp" in pod["metadata"] for pod in self.namespace.get("pods")["items"])

        wait_for("the old pods to go", none_is_stopping)

    def stop_nodes(self) -> None:
        self.namespace.kubectl("scale", NODES, "--replicas=0")
        wait_for("the nodes to stop", lambda: not self.pods("node"))

    def check_data(self) -> None:
        verification = json.loads(self.varve(NODES, "cluster", "verify", "--json"))
        assert (verification["consistent"], verification["complete"]) == (True, True)
        report = json.loads(self.varve(GATEWAYS, "fsck", "--objects", "size", "--timeout", "2m", "--json"))
        assert report["objects"] > 0
        assert report["problems"] == []

    def complaints(self) -> list[str]:
        """The restarts of the servers that run now, and the errors in their logs."""
        found = []
        for name, pod in (self.pods("node") | self.pods("gateway")).items():
            if pod["status"]["containerStatuses"][0]["restartCount"]:
                found.append(f"{name} restarted: {pod['status']['containerStatuses'][0]['lastState']}")
            lines = self.namespace.kubectl("logs", name).splitlines()
            found += [f"{name}: {line}" for line in lines if "ERROR" in line or "panicked" in line]
        return found
