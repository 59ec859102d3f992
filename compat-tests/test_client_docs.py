"""Each snippet in docs/clients.md runs as written, and prints what the page says it prints."""

import re
import sys
from pathlib import Path

import pytest

from harness import environment
from harness.analytics import duckdb_connection
from harness.serve import Serve

PAGE = Path(__file__).parent.parent / "docs" / "clients.md"


def blocks_by_heading():
    """The fenced blocks of each section that has any, as (language, text)."""
    sections = (section.split("\n", 1) for section in PAGE.read_text().split("\n## ")[1:])
    found = {heading: re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL) for heading, text in sections}
    return {heading: blocks for heading, blocks in found.items() if blocks}


SNIPPETS = blocks_by_heading()
((_, SETUP),) = SNIPPETS.pop("Setup")


@pytest.mark.parametrize("client", SNIPPETS)
def test_a_snippet_prints_what_the_page_says(sandbox, client):
    (language, snippet), (_, expected) = SNIPPETS[client]
    lake = Serve(sandbox).lake
    lake.new_repository("example")
    if "duckdb" in snippet:
        # Installs httpfs in the snippet's home.
        duckdb_connection(lake, sandbox.directory / ".duckdb").close()

    programs = {"python": sys.executable, "aws": environment.aws_binary(), "rclone": environment.rclone_binary()}
    functions = "".join(f'{name}() {{ command "{path}" "$@"; }}\n' for name, path in programs.items())
    command = {"python": 'python -c "$1"', "sh": 'eval "$1"'}[language]
    env = {
        "VARVE_ENDPOINT": lake.url,
        "VARVE_ACCESS_KEY_ID": lake.keys.id,
        "VARVE_SECRET_ACCESS_KEY": lake.keys.secret,
    }
    script = functions + SETUP + command
    assert sandbox.output_of(["bash", "-euo", "pipefail", "-c", script, "bash", snippet], env) == expected
