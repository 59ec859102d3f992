"""The README's quick start works as written, with the built binary and with the one in the archive."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import environment, hooks
from harness.lake import Lake
from harness.pages import visitor_of, within
from harness.repository import Repository
from harness.s3 import Keys
from harness.serve import Serve

ROOT = Path(__file__).parent.parent


def follow_the_quick_start(sandbox):
    readme = (ROOT / "README.md").read_text()
    section = re.search(r"^## Quick start\n(.*?)(?=^## |\Z)", readme, re.MULTILINE | re.DOTALL)
    assert section, "the README has no quick start"
    commands, program = (
        re.search(rf"^```{language}\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)[1]
        for language in ["sh", "python"]
    )

    serve = Serve(sandbox, env={})
    exports = serve.exports()
    path = {"PATH": f"{Path(environment.varve_binary()).parent}:{os.environ['PATH']}"}
    assert sandbox.output_of(["bash", "-euc", commands], exports | path).endswith("\n3 removed\n")
    printed = sandbox.output_of([sys.executable, "-c", program], exports)
    assert printed == "main now has 2 rows\nbefore the merge has 3 rows\n"

    keys = Keys(exports["VARVE_ACCESS_KEY_ID"], exports["VARVE_SECRET_ACCESS_KEY"])
    repo = Repository(serve.address, keys, "quickstart")
    page = visitor_of(Lake([serve.address], keys, "local://")).get(within(repo, "object"), path="trips.parquet")
    assert page.grid == [["city", "fare"], ["Oslo", "12"], ["Pune", "7"]]
    return serve, repo


def test_the_quick_start_runs_against_a_fresh_server(sandbox):
    follow_the_quick_start(sandbox)


@pytest.mark.long
def test_the_archive_needs_nothing_but_glibc(sandbox, monkeypatch):
    command = [ROOT / "scripts/dist-archive", environment.varve_binary(), sandbox.directory]
    with tarfile.open(subprocess.check_output(command, text=True).strip()) as archive:
        archive.extractall(unpacked := sandbox.directory / "unpacked", filter="data")
    [binary] = unpacked.glob("*/bin/varve")
    monkeypatch.setenv("VARVE_BIN", str(binary))
    licences = binary.parents[1] / "licences"
    for name in ["tokio-[0-9]*", "lua-src-*", *(library.name for library in unpacked.glob("*/lib/*"))]:
        assert any(text.is_file() for text in licences.glob(f"{name}/**/*")), name

    serve, repo = follow_the_quick_start(sandbox)
    assert hooks.output_of(repo, hooks.lua("print(6 * 7)")).strip() == "42"
    mapped = set(re.findall(r"/\S+\.so\S*", Path(f"/proc/{serve.process.pid}/maps").read_text()))
    outside = {Path(library).name.split(".so")[0] for library in mapped if not library.startswith(str(unpacked))}
    assert "libc" in outside
    assert {name for name in outside if not name.startswith("ld-linux")} <= {
        "libc",
        "libdl",
        "libm",
        "libpthread",
        "librt",
    }
