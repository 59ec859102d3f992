"""The examples in docs/spark.md work as written, and print what the page says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import environment
from harness.lake import Lake
from harness.s3 import Keys
from harness.serve import Serve
from spark import installation
from spark.java import JavaProgram

PAGE = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()


def example(heading):
    """The code under a heading, and its output."""
    section = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL)
    assert section, f"the page has no section {heading!r}"
    code, output = re.findall(r"^```\w+\n(.*?)^```", section[1], re.MULTILINE | re.DOTALL)
    return code, output


@pytest.fixture
def env(sandbox, monkeypatch):
    """That of a user who has started a server, pasted the lines that it printed, and made the repository."""
    monkeypatch.chdir(sandbox.directory)
    exports = Serve(sandbox, env={}).exports()
    keys = Keys(exports["VARVE_ACCESS_KEY_ID"], exports["VARVE_SECRET_ACCESS_KEY"])
    Lake([exports["VARVE_ENDPOINT"].removeprefix("http://")], keys, "local://").new_repository("example")
    return environment.for_child(exports | installation.spark_environment(sandbox.directory))


@pytest.mark.parametrize(
    "heading",
    ["S3A", pytest.param("The lakeFS Hadoop file system", marks=pytest.mark.hadoop_lakefs), "Delta Lake", "MLflow"],
)
def test_a_python_example(env, heading):
    code, output = example(heading)
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, output), result.stderr


def test_the_iceberg_example_needs_only_icebergs_jars(env, tmp_path):
    test_a_python_example(env | installation.spark_environment(tmp_path, installation.jars("iceberg")), "Iceberg")


def test_the_java_example(env, tmp_path):
    code, output = example("The Java SDK")
    source = tmp_path / "Example.java"
    source.write_text(code)
    assert JavaProgram(source, tmp_path).run([], env) == output
