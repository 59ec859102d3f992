"""The README's quick start works as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import environment
from harness.serve import Serve

README = Path(__file__).parent.parent / "README.md"


def test_the_quick_start_runs_against_a_fresh_server(sandbox):
    section = re.search(r"^## Quick start\n(.*?)(?=^## |\Z)", README.read_text(), re.MULTILINE | re.DOTALL)
    assert section, "the README has no quick start"
    block = re.search(r"^```python\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)
    assert block, "the quick start has no Python block"

    exports = Serve(sandbox, env={}).exports()
    commands = re.search(r"^```sh\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)
    assert commands, "the quick start has no commands"
    path = {"PATH": f"{Path(environment.varve_binary()).parent}:{os.environ['PATH']}"}
    assert sandbox.output_of(["bash", "-euc", commands[1]], exports | path).endswith("\n3 removed\n")

    env = environment.for_child(exports)
    command = [sys.executable, "-c", block[1]]
    result = subprocess.run(command, cwd=sandbox.directory, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
