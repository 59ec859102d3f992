"""The commands that an operator types: `varve cluster`, `varve fsck`, and those that call a gateway."""

import json
import shlex
from enum import IntEnum
from subprocess import CompletedProcess
from typing import Any

from harness import environment
from harness.sandbox import Sandbox

CLUSTER_SECRET = "test-cluster-secret-0123456789abcdef"
CLUSTER_ENV = {"VARVE_CLUSTER_SECRET": CLUSTER_SECRET}


class Exit(IntEnum):
    """The codes that `varve --help` lists."""

    FAILED = 1
    USAGE = 2
    NOT_FOUND = 3
    DENIED = 4
    CONFLICT = 5
    GUARDED = 6
    UNAVAILABLE = 7
    DIFFERENT = 8
    INTERRUPTED = 130


def assert_refused(result: CompletedProcess[str], *reasons: str, code: Exit = Exit.FAILED) -> None:
    """Requires the exit code, and an error that has all of `reasons` in it."""
    assert result.returncode == code, result
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert any(all(reason in line for reason in reasons) for line in errors), result.stderr


class Operator:
    """A shell in which `env` is exported. Arguments are turned into text, so that paths and ids can be passed."""

    def __init__(self, sandbox: Sandbox, env: dict[str, str]) -> None:
        self._sandbox = sandbox
        self._env = env

    def with_env(self, env: dict[str, str]) -> "Operator":
        return Operator(self._sandbox, self._env | env)

    def run(self, *arguments: object) -> CompletedProcess[str]:
        return self._sandbox.run_varve([str(argument) for argument in arguments], self._env)

    def script(self, line: str) -> CompletedProcess[str]:
        """Runs a line of bash that calls `varve`. A pipeline fails if any of its commands does."""
        function = f'varve() {{ {shlex.quote(environment.varve_binary())} "$@"; }}'
        return self._sandbox.run(["bash", "-o", "pipefail", "-c", f"{function}; {line}"], self._env)

    def text(self, *arguments: object, code: int = 0) -> str:
        """Requires the exit code, and returns what was printed."""
        result = self.run(*arguments)
        assert result.returncode == code, f"{arguments} exited with {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout

    def json(self, *arguments: object, code: int = 0) -> Any:
        return json.loads(self.text(*arguments, "--json", code=code))
