"""A directory and the processes that run in it. Closing it proves that they were quiet and stop cleanly."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import environment
from harness.polling import DEADLINE_SECONDS
from harness.process import Process


class Sandbox:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.processes: list[Process] = []
        self._teardown = ExitStack()

    def add_varve(self, name: str, arguments: list[str], env: dict[str, str]) -> Process:
        process = Process(name, self.directory, [environment.varve_binary(), *arguments], env)
        self.processes.append(process)
        self._teardown.callback(process.stop)
        return process

    def add_dependency(self, name: str, command: list[str], env: dict[str, str]) -> Process:
        """A server that is not under test: neither its log nor its exit code is judged."""
        process = Process(name, self.directory, command, env)
        self._teardown.callback(process.kill)
        return process

    def run(self, command: list[str], env: dict[str, str]) -> subprocess.CompletedProcess[str]:
        """Runs a command that ends by itself. The directory is its home too, for whatever it caches."""
        return subprocess.run(
            command,
            cwd=self.directory,
            env=environment.for_child({"HOME": str(self.directory)} | env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )

    def output_of(self, command: list[str], env: dict[str, str], code: int = 0) -> str:
        """Requires the exit code, and returns what was printed."""
        result = self.run(command, env)
        assert result.returncode == code, f"{command} exited with {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout

    def run_varve(self, arguments: list[str], env: dict[str, str]) -> subprocess.CompletedProcess[str]:
        result = self.run([environment.varve_binary(), *arguments], env)
        assert "panicked" not in result.stderr, result.stderr
        return result

    def check_logs(self) -> None:
        complaints = [line for process in self.processes for line in process.new_complaints()]
        assert not complaints, "unexpected log lines:\n" + "\n".join(complaints[:20])

    def close(self) -> None:
        """Stops every process, last first, even if one of them fails to stop."""
        self._teardown.close()
        self.check_logs()
