"""Compiles and runs one Java source file on the lakeFS SDK."""

import os
import subprocess
from pathlib import Path

from spark import installation

_TIMEOUT_SECONDS = 180


class JavaProgram:
    def __init__(self, source: Path, directory: Path) -> None:
        self._name = source.stem
        self._class_path = os.pathsep.join([str(directory), *installation.jars("sdk")])
        _run(["javac", "-Xlint:all", "-Werror", "-cp", self._class_path, "-d", str(directory), str(source)], None)

    def run(self, arguments: list[str], env: dict[str, str]) -> str:
        """What it printed."""
        return _run(["java", "-cp", self._class_path, self._name, *arguments], env)


def _run(command: list[str], env: dict[str, str] | None) -> str:
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
