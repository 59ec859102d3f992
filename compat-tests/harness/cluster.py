"""The replicated deployment: three nodes and two gateways over MinIO."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.lake import Lake
from harness.minio import Minio
from harness.polling import wait_for
from harness.ports import free_address
from harness.process import Process
from harness.rest import status_of
from harness.sandbox import Sandbox
from harness.serve import ADMIN, ADMIN_ENV

CLUSTER_ENV = {"VARVE_CLUSTER_SECRET": "test-cluster-secret-0123456789abcdef"}
ENCRYPTION_ENV = {"VARVE_ENCRYPTION_SECRET": "test-encryption-secret-0123456789abcdef"}


class Cluster:
    """`nodes` and `gateways` map addresses to processes. The first node is the one that founds the cluster."""

    def __init__(
        self, sandbox: Sandbox, minio: Minio, node_flags: Sequence[str] = (), gateway_flags: Sequence[str] = ()
    ) -> None:
        self._sandbox = sandbox
        self.blockstore = minio.new_blockstore()
        self.gateway_env = CLUSTER_ENV | ENCRYPTION_ENV | ADMIN_ENV | minio.env
        self.nodes: dict[str, Process] = {}
        self.gateways: dict[str, Process] = {}

        peers = [free_address() for _ in range(3)]
        for number, address in enumerate(peers, 1):
            name = f"node-{number}"
            arguments = ["node", "--data-dir", f"{name}-data", "--listen", address, "--peers", ",".join(peers)]
            self.nodes[address] = sandbox.add_varve(name, [*arguments, *node_flags], CLUSTER_ENV)
        for number in (1, 2):
            address = free_address()
            arguments = [*self.gateway_arguments(address, self.blockstore), *gateway_flags]
            self.gateways[address] = sandbox.add_varve(f"gateway-{number}", arguments, self.gateway_env)

        self.lake = Lake(list(self.gateways), ADMIN, f"{self.blockstore}/")
        self.start()

    def gateway_arguments(self, address: str, blockstore: str) -> list[str]:
        return ["gateway", "--nodes", ",".join(self.nodes), "--listen", address, "--blockstore", blockstore]

    def data_dir(self, node: str) -> Path:
        return self._sandbox.directory / f"{self.nodes[node].name}-data"

    def start(self) -> None:
        """Starts everything at once, as an orchestrator would: gateways have to wait for the nodes."""
        for process in [*self.nodes.values(), *self.gateways.values()]:
            process.start()
        self.wait_until_ready()

    def kill(self) -> None:
        for process in [*self.gateways.values(), *self.nodes.values()]:
            process.kill()

    def wait_until_ready(self) -> None:
        for address in self.gateways:
            self._wait_for_gateway(address)

    def status(self, *nodes: str) -> Any:
        """`cluster status` as told by `nodes`, by default all of them, or None if they know no leader."""
        arguments = ["cluster", "status", "--json", "--nodes", ",".join(nodes or self.nodes)]
        result = self._sandbox.run_varve(arguments, CLUSTER_ENV)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout) if result.returncode == 0 else None

    def leader(self) -> str:
        return str(wait_for("a leader", self.status)["leader"])

    def followers(self) -> list[str]:
        leader = self.leader()
        return [address for address in self.nodes if address != leader]

    def wait_until_caught_up(self) -> None:
        """Until every node votes, answers at its present address, and holds all that the log holds now."""
        target = wait_for("a leader", self.status)["last_log_index"]

        def caught_up() -> bool:
            members = (self.status() or {}).get("members", [])
            voters = [member for member in members if member["reachable"] and member["role"] != "learner"]
            return {voter["address"] for voter in voters if (voter["matched_index"] or 0) >= target} == set(self.nodes)

        wait_for("every node to catch up", caught_up)

    def move(self, node: str) -> str:
        """Restarts a node with its data on another port, and returns the new address."""
        process, address = self.nodes.pop(node), free_address()
        process.stop()
        process.command[process.command.index("--listen") + 1] = address
        process.start()
        self.nodes[address] = process
        return address

    def _wait_for_gateway(self, address: str) -> None:
        self.gateways[address].wait_until("to be ready", lambda: status_of(address, "/_ready") == 200)
