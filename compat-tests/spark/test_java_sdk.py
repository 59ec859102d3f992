"""The lakeFS Java SDK. SdkScenarios.java makes the calls, and these tests judge what it saw and what it left."""

import hashlib
import json
from pathlib import Path

import pytest

from harness import environment
from harness.repository import Repository
from spark.java import JavaProgram


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    return JavaProgram(Path(__file__).with_name("SdkScenarios.java"), tmp_path_factory.mktemp("classes"))


@pytest.fixture
def repo(lake):
    """One that the scenario has yet to create."""
    return Repository(lake.address, lake.keys, lake.new_name())


@pytest.fixture
def run(scenarios, lake, repo):
    env = environment.for_child(
        {"VARVE_ENDPOINT": lake.url, "VARVE_ACCESS_KEY_ID": lake.keys.id, "VARVE_SECRET_ACCESS_KEY": lake.keys.secret}
    )
    return lambda name: json.loads(scenarios.run([name, repo.name, lake.namespace_prefix + repo.name], env))


def test_a_branch_is_committed_merged_and_reverted(run, repo):
    assert run("history") == {
        "version": "1.84.0",
        "uncommitted": ["added report", "changed table"],
        "diff": ["added report", "changed table"],
        "before_merge": "old",
        "merge": repo.head("main~1"),
        "after_merge": "new",
        "at_tag": "old",
        "log": ["Publish", "Load"],
    }
    assert repo.contents("main") == {"table": b"old"}
    assert repo.contents("etl/daily") == {"report": b"done", "table": b"new"}


def test_objects_are_uploaded_copied_listed_and_deleted(run, repo):
    assert run("objects") == {"size": 11, "range": "of", "pages": [["100%.csv", "a b"], ["a+b", "copy %25"], ["dir/"]]}
    uploaded = {path: f"data of {path}".encode() for path in ("100%.csv", "a b", "a+b")}
    assert repo.contents() == uploaded | {"copy %25": b"data of a+b"}


def test_a_refusal_is_an_exception_with_its_status(run, repo):
    assert run("refusals") == {
        "conflict": 409,
        "no_changes": 400,
        "branch_exists": 409,
        "no_object": 404,
        "object_exists": 412,
        "wrong_key": 401,
    }
    assert repo.contents() == {"file": b"main"}


def test_an_object_is_written_and_read_at_presigned_urls(run, repo):
    data = b"sent past the API"
    assert run("presigned") == {
        "before_link": 404,
        "checksum": hashlib.md5(data).hexdigest(),
        "content_range": f"bytes 0-0/{len(data)}",
        "body": data.decode(),
    }
    assert repo.contents() == {"direct": data}
