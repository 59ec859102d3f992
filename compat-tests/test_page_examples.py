"""The shell examples of some pages run in order, and print what their comments say."""

import re
from pathlib import Path

import pytest

from harness.serve import Serve

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(("page", "outputs"), [("additions.md", 5), ("security.md", 3), ("hooks.md", 2)])
def test_the_examples_run_and_print_what_they_say(sandbox, page, outputs):
    lake = Serve(sandbox).lake
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL))
    commented = re.compile(r"^(.*?) +# (.*)$", re.MULTILINE)
    expected = [printed for _, printed in commented.findall(script)]
    env = {
        "VARVE_ENDPOINT": lake.url,
        "VARVE_ACCESS_KEY_ID": lake.keys.id,
        "VARVE_SECRET_ACCESS_KEY": lake.keys.secret,
    }
    # Only the commented lines keep their output.
    script = "exec 3>&1 >/dev/null\n" + commented.sub(r"\1 >&3", script)
    assert len(expected) >= outputs
    assert sandbox.output_of(["bash", "-euo", "pipefail", "-c", script], env).splitlines() == expected
