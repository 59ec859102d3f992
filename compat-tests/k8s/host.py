"""The cluster's one host: its address, its programs and its container runtime."""

import subprocess
from pathlib import Path

from harness import chart, environment

# As in scripts/local-cluster.
NAME = "local-cluster"
ADDRESS = "10.244.0.1"
_CTR = ["ctr", "--address", "/run/containerd/containerd.sock", "--namespace", "k8s.io"]

COMMAND_SECONDS = 420


def run(*command: object, stdin: str = "", cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, cwd=cwd, capture_output=True, text=True, timeout=COMMAND_SECONDS)


def output_of(*command: object, stdin: str = "", cwd: Path | None = None) -> str:
    result = run(*command, stdin=stdin, cwd=cwd)
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def load_image(name: str, archive: Path) -> None:
    """Builds it from the binary under test."""
    output_of(chart.ROOT / "scripts" / "image-archive", environment.varve_binary(), name, archive)
    output_of(*_CTR, "images", "import", archive)


def tag_image(name: str, new_name: str) -> None:
    [stored] = [found for found in output_of(*_CTR, "images", "list", "--quiet").split() if found.endswith(f"/{name}")]
    output_of(*_CTR, "images", "tag", "--force", stored, stored.removesuffix(name) + new_name)


def kill_container(container_id: str) -> None:
    output_of(*_CTR, "tasks", "kill", "--signal", "SIGKILL", container_id.removeprefix("containerd://"))
