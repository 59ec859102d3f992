"""Writes and commits through every gateway at once, with a record of what was acknowledged."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from harness.lake import Lake
from harness.polling import wait_for
from harness.repository import Repository

_WRITERS_PER_GATEWAY = 2


@dataclass(frozen=True)
class Mark:
    """How much had been acknowledged at one moment."""

    writes: int
    commits: int


class Workload:
    """Runs for the length of a `with` block. No client retries, so `errors` holds every failure.

    A `light` one is for a long scenario, which would otherwise spend most of its time on the clients' requests.
    """

    def __init__(self, lake: Lake, repo: Repository, light: bool = False) -> None:
        # Of two requests, the second begins after the wait for them does.
        self._pause_seconds, self._progress = (0.15, 2) if light else (0.01, 5)
        self.errors: list[str] = []
        self._repo = repo
        self._s3 = lake.s3_clients
        self._gateways = lake.gateways
        self._writes: list[str] = []
        # Each commit's id, and the path that was written just before it, which is also its message.
        self._commits: list[tuple[str, str]] = []
        self._stop = threading.Event()
        steps = [self._write] * _WRITERS_PER_GATEWAY + [self._write_and_commit]
        clients = list(itertools.product(range(len(lake.gateways)), steps))
        self._successes = [0] * len(clients)
        self._threads = [
            threading.Thread(target=self._repeat, args=(client, gateway, step), daemon=True)
            for client, (gateway, step) in enumerate(clients)
        ]

    def __enter__(self) -> "Workload":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_progress(self) -> None:
        """Until every client has had several more requests acknowledged."""
        goals = [count + self._progress for count in self._successes]
        try:
            wait_for("progress", lambda: all(now >= goal for now, goal in zip(self._successes, goals, strict=True)))
        except TimeoutError as timeout:
            timeout.add_note(f"The last errors: {self.errors[-3:]}")
            raise

    def mark(self) -> Mark:
        return Mark(len(self._writes), len(self._commits))

    def check_nothing_lost(self, before: Mark | None = None) -> None:
        """Of all that was acknowledged, or only of what was before a mark."""
        before = before or self.mark()
        writes, commits = self._writes[: before.writes], self._commits[: before.commits]
        for address in self._gateways:
            missing = set(writes) - set(self._repo.through(address).paths())
            assert not missing, f"acknowledged writes are missing: {sorted(missing)}"
        for path in writes:
            assert self._repo.read("main", path) == path.encode(), f"{path} has other content"

        log = self._repo.results("/refs/main/commits", amount=1000)
        missing = {commit_id for commit_id, _ in commits} - {commit["id"] for commit in log}
        assert not missing, f"acknowledged commits are missing: {sorted(missing)}"
        repeated = [message for message, count in Counter(commit["message"] for commit in log).items() if count > 1]
        assert not repeated, f"commits landed twice: {repeated}"
        for commit_id, path in commits:
            assert self._repo.read(commit_id, path) == path.encode(), f"{commit_id} lacks the write before it"

    def _repeat(self, client: int, gateway: int, step: Callable[[int, str], None]) -> None:
        for number in itertools.count():
            if self._stop.is_set():
                return
            try:
                step(gateway, f"client-{client}/{number:06}")
                self._successes[client] += 1
            except Exception as error:
                self.errors.append(repr(error))
            # Leaves a small machine some time for elections.
            self._stop.wait(self._pause_seconds)

    def _write(self, gateway: int, path: str) -> None:
        # Conditional, so that a write which is applied twice is refused the second time.
        self._s3[gateway].put_object(**self._repo.at(f"main/{path}"), Body=path.encode(), IfNoneMatch="*")
        self._writes.append(path)

    def _write_and_commit(self, gateway: int, path: str) -> None:
        self._write(gateway, path)
        # The other gateway's commit may have taken the write along already.
        commit_id = self._repo.through(self._gateways[gateway]).commit("main", message=path, allow_empty=True)
        self._commits.append((commit_id, path))
