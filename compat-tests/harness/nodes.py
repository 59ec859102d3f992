"""A Raft group and the gateways in front of it, put together one process at a time."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.operator import CLUSTER_ENV, Exit, Operator
from harness.polling import wait_for
from harness.ports import free_address
from harness.process import Process
from harness.rest import status_of
from harness.sandbox import Sandbox


class Nodes:
    """`nodes` and `gateways` map addresses to processes, none of which runs until it is started.

    The first node is the one that founds the cluster. `name` keeps two groups in one sandbox apart.
    """

    def __init__(self, sandbox: Sandbox, count: int = 3, flags: Sequence[str] = (), name: str = "node") -> None:
        self._sandbox = sandbox
        self._flags = flags
        self._name = name
        self._peers = [free_address() for _ in range(count)]
        self.nodes: dict[str, Process] = {}
        self.gateways: dict[str, Process] = {}
        for address in self._peers:
            self.nodes[address] = self.new_node(address)

    def new_node(self, address: str) -> Process:
        """An empty node that knows the founders. It is not put in `nodes`."""
        name, peers = self._unique(self._name), ",".join(dict.fromkeys([*self._peers, address]))
        arguments = ["node", "--data-dir", f"{name}-data", "--listen", address, "--peers", peers, *self._flags]
        return self._sandbox.add_varve(name, arguments, CLUSTER_ENV)

    def add_gateway(self, blockstore: str, env: dict[str, str], flags: Sequence[str] = ()) -> str:
        address = free_address()
        arguments = [*self.gateway_arguments(address, blockstore), *flags]
        self.gateways[address] = self._sandbox.add_varve(self._unique("gateway"), arguments, CLUSTER_ENV | env)
        return address

    def gateway_arguments(self, address: str, blockstore: str) -> list[str]:
        return ["gateway", "--nodes", ",".join(self.nodes), "--listen", address, "--blockstore", blockstore]

    def data_dir(self, node: str) -> Path:
        return self._sandbox.directory / f"{self.nodes[node].name}-data"

    @property
    def operator(self) -> Operator:
        return Operator(self._sandbox, CLUSTER_ENV | {"VARVE_NODES": ",".join(self.nodes)})

    def start(self) -> None:
        """Starts everything at once, as an orchestrator would: gateways have to wait for the nodes."""
        for process in [*self.nodes.values(), *self.gateways.values()]:
            process.start()
        self.wait_until_ready()

    def start_nodes(self) -> None:
        for process in self.nodes.values():
            process.start()
        self.wait_until_caught_up()

    def start_gateways(self) -> None:
        for process in self.gateways.values():
            process.start()
        self.wait_until_ready()

    def start_empty(self, node: str) -> None:
        """Starts a node that is not running with an empty disk, and waits until it has seen that there is a cluster."""
        process = self.nodes[node]
        shutil.rmtree(self.data_dir(node), ignore_errors=True)
        logged = len(process.log())
        process.start()
        process.wait_until("to find the cluster", lambda: "varve cluster add-learner" in process.log()[logged:])

    def grow(self, node: str) -> None:
        """Makes a voter of a node that is not running, by the operator's steps."""
        self.start_empty(node)
        self.operator.text("cluster", "add-learner", node)
        self.operator.text("cluster", "promote", node)

    def kill(self) -> None:
        for process in [*self.gateways.values(), *self.nodes.values()]:
            process.kill()

    def wait_until_ready(self) -> None:
        for address in self.gateways:
            self._wait_for_gateway(address)

    def status(self, *nodes: str) -> Any:
        """`cluster status` as told by `nodes`, by default all of them, or None if they know no leader."""
        result = self.operator.run("cluster", "status", "--json", "--nodes", ",".join(nodes or self.nodes))
        assert result.returncode in (0, Exit.UNAVAILABLE), result.stderr
        return json.loads(result.stdout) if result.returncode == 0 else None

    def members(self) -> dict[str, Any]:
        """What the status says of each, by address."""
        return {member["address"]: member for member in wait_for("a leader", self.status)["members"]}

    def ids(self) -> dict[str, int]:
        return {address: member["id"] for address, member in self.members().items()}

    def leader(self) -> str:
        return str(wait_for("a leader", self.status)["leader"])

    def followers(self) -> list[str]:
        leader = self.leader()
        return [address for address in self.nodes if address != leader]

    def wait_until_caught_up(self) -> None:
        """Until the members are just `nodes`, and each votes, answers, and holds all that the log holds now."""
        target = wait_for("a leader", self.status)["last_log_index"]

        def is_sound(member: Any) -> bool:
            return bool(
                member["reachable"] and member["role"] != "learner" and (member["matched_index"] or 0) >= target
            )

        def caught_up() -> bool:
            members = (self.status() or {}).get("members", [])
            return sorted(member["address"] for member in members) == sorted(self.nodes) and all(map(is_sound, members))

        wait_for("every node to catch up", caught_up)

    def wait_until_replaced(self, old_id: int) -> None:
        """Until the empty node at a member's address votes in its place."""

        def has_left() -> bool:
            return all(member["id"] != old_id for member in wait_for("a leader", self.status)["members"])

        wait_for("the old id to leave", has_left)
        self.wait_until_caught_up()

    def move(self, node: str) -> str:
        """Restarts a node with its data on another port, and returns the new address."""
        process, address = self.nodes.pop(node), free_address()
        process.stop()
        process.command[process.command.index("--listen") + 1] = address
        process.start()
        self.nodes[address] = process
        return address

    def _unique(self, kind: str) -> str:
        return f"{kind}-{1 + sum(process.name.startswith(f'{kind}-') for process in self._sandbox.processes)}"

    def _wait_for_gateway(self, address: str) -> None:
        self.gateways[address].wait_until("to be ready", lambda: status_of(address, "/_ready") == 200)
