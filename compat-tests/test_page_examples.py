"""The shell examples of some pages run in order, and print what their comments say."""

import os
import re
from pathlib import Path

import pytest

from harness import environment
from harness.serve import Serve

DOCS = Path(__file__).parent.parent / "docs"
OUTPUTS = {"additions.md": 5, "security.md": 3, "hooks.md": 2, "garbage-collection.md": 3, "cli.md": 6}


@pytest.mark.parametrize(("page", "outputs"), OUTPUTS.items())
def test_the_examples_run_and_print_what_they_say(sandbox, page, outputs):
    lake = Serve(sandbox).lake
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL))
    commented = re.compile(r"^(.*?) +# (.*)$", re.MULTILINE)
    expected = [printed for _, printed in commented.findall(script)]
    env = lake.env | {"PATH": f"{Path(environment.varve_binary()).parent}:{os.environ['PATH']}"}
    # Only the commented lines keep their output.
    script = "exec 3>&1 >/dev/null\n" + commented.sub(r"\1 >&3", script)
    assert len(expected) >= outputs
    assert sandbox.output_of(["bash", "-euo", "pipefail", "-c", script], env).splitlines() == expected
