"""One server process that can be stopped, killed and started again, with its output in files."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import environment
from harness.polling import DEADLINE_SECONDS, wait_for


class Process:
    def __init__(self, name: str, directory: Path, command: list[str], env: dict[str, str]) -> None:
        self.name = name
        self.command = command
        self.env = env
        # Set by a test that breaks something which the server is right to report. A panic is never expected.
        self.errors_expected = False
        self._directory = directory
        self._log = directory / f"{name}.log"
        self._stdout = directory / f"{name}.stdout"
        self._checked_lines = 0
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._started().pid

    def start(self) -> None:
        assert self._child is None, f"{self.name} is running already"
        with self._stdout.open("wb") as stdout, self._log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                cwd=self._directory,
                env=environment.for_child(self.env),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=log,
            )

    def wait_until(self, what: str, probe: Callable[[], bool]) -> None:
        """Like `wait_for`, but gives up as soon as the process dies."""

        def alive_and_true() -> bool:
            code = self._started().poll()
            assert code is None, f"{self.name} exited with {code}:\n{self.log()[-2000:]}"
            return probe()

        wait_for(f"{self.name} {what}", alive_and_true)

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()
            self._child = None

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """For the length of the block, the process keeps its connections and answers on none."""
        self._started().send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._started().send_signal(signal.SIGCONT)

    def terminate(self) -> None:
        self._started().send_signal(signal.SIGTERM)

    def wait_for_clean_exit(self) -> None:
        try:
            code = self._started().wait(DEADLINE_SECONDS)
        finally:
            self.kill()
        assert code == 0, f"{self.name} exited with {code}:\n{self.log()[-2000:]}"

    def wait_for_failure(self, reason: str) -> None:
        """Until the process gives up by itself, with `reason` in its last words."""
        try:
            code = self._started().wait(DEADLINE_SECONDS)
        finally:
            self.kill()
        assert code == 1, f"{self.name} exited with {code}:\n{self.log()[-2000:]}"
        last_words = [line for line in self.log().splitlines() if line.startswith("error: ")][-1]
        assert reason in last_words, last_words

    def stop(self) -> None:
        if self._child is not None:
            self.terminate()
            self.wait_for_clean_exit()

    def stdout(self) -> str:
        """What the latest start has printed."""
        return self._stdout.read_text()

    def log(self) -> str:
        """What every start has logged."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def new_complaints(self) -> list[str]:
        """The unexpected errors and the panics logged since the last call."""
        lines = self.log().split("\n")[self._checked_lines : -1]
        self._checked_lines += len(lines)
        marks = ["panicked"] if self.errors_expected else ["panicked", " ERROR ", '"level":"ERROR"']
        return [f"{self.name}: {line}" for line in lines if any(mark in line for mark in marks)]

    def _started(self) -> subprocess.Popen[bytes]:
        assert self._child is not None, f"{self.name} is not running"
        return self._child
