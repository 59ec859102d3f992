"""Fixtures. `lake` and `repo` run a test on both shared deployments; `sandbox` is for a test that starts its own."""

import random
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from harness import environment
from harness.cluster import Cluster
from harness.hooks import Receiver
from harness.lake import Lake
from harness.local_tree import write_tree
from harness.minio import Minio
from harness.operator import Operator
from harness.repository import Repository
from harness.s3 import MIN_PART_BYTES
from harness.sandbox import Sandbox
from harness.serve import Serve
from harness.store import DirectoryStore, MinioStore, Store

LOG_LINES_SHOWN = 40
# `make test` leaves these files to `make test-long`, and of the next ones the run on a cluster.
LONG = re.compile(r"test_(openapi_fuzz|membership|recover|scaling)\.py")
LONG_ON_A_CLUSTER = re.compile(
    r"test_(access_identities|analytics|client_(?!boto3|lakefs_sdk)|paths|gc_(rules|commands|expired)|inventory|export"
    r"|cli_(?!multipart)|limits_|ui_|catalog_(?!racing)|table_|(rest|s3)_(?!multipart|links|presign|objects))"
)


def pytest_configure() -> None:
    environment.isolate()


def pytest_itemcollected(item: pytest.Item) -> None:
    is_on_a_cluster = hasattr(item, "callspec") and item.callspec.params.get("deployment") == "cluster"
    if LONG.match(item.path.name) or (is_on_a_cluster and LONG_ON_A_CLUSTER.match(item.path.name)):
        item.add_marker("long")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Runs the tests that start their own servers first.

    They are the long ones, so workers finish together, and no idle shared cluster takes processor time from them.
    """
    items.sort(key=lambda item: "shared_sandbox" in getattr(item, "fixturenames", ()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the end of each server's log with a failure."""
    report = yield
    if report.failed:
        fixtures = getattr(item, "funcargs", None) or {}
        for sandbox in (value for value in fixtures.values() if isinstance(value, Sandbox)):
            for process in sandbox.processes:
                tail = process.log().splitlines()[-LOG_LINES_SHOWN:]
                report.sections.append((f"log of {process.name} in {sandbox.directory}", "\n".join(tail)))
    return report


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    sandbox = Sandbox(tmp_path_factory.mktemp("minio"))
    try:
        yield Minio(sandbox)
    finally:
        sandbox.close()


@pytest.fixture(scope="session", params=["serve", "cluster"])
def deployment(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def shared_sandbox(deployment: str, minio: Minio, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """Asks for `minio` so that MinIO outlives it."""
    sandbox = Sandbox(tmp_path_factory.mktemp(deployment))
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def lake(deployment: str, shared_sandbox: Sandbox, minio: Minio) -> Lake:
    return (Serve(shared_sandbox) if deployment == "serve" else Cluster(shared_sandbox, minio)).lake


@pytest.fixture(autouse=True)
def _quiet_shared_logs(request: pytest.FixtureRequest) -> Iterator[None]:
    """Blames an error in a shared server's log on the test that caused it."""
    shared = request.getfixturevalue("shared_sandbox") if "shared_sandbox" in request.fixturenames else None
    yield
    if shared:
        shared.check_logs()


@pytest.fixture
def repo(lake: Lake) -> Repository:
    return lake.new_repository()


@pytest.fixture
def unchanged_repo(repo: Repository) -> Iterator[Repository]:
    """A repository that the test must leave as it found it: `file` holds `original` on `main` and at the tag `v1`."""
    repo.commit("main", {"file": b"original"})
    repo.tag("v1")
    before = repo.state()
    yield repo
    assert repo.state() == before
    assert repo.read("main", "file") == b"original"


@pytest.fixture(scope="session")
def large() -> bytes:
    """Just enough for an upload in two parts."""
    return random.Random(0).randbytes(MIN_PART_BYTES + 1000)


@pytest.fixture
def local_files(tmp_path: Path) -> dict[str, bytes]:
    """The contents of `tmp_path/local`, under names that a client and a server may escape differently."""
    names = ["a b", "a+b", "100%.csv", "p=a%20b/x", "t:1", "한글/x", "deep/er/file.json"]
    files = {name: name.encode() for name in names} | {"empty": b""}
    write_tree(tmp_path / "local", files)
    return files


@pytest.fixture
def sandbox(tmp_path: Path) -> Iterator[Sandbox]:
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def varve(lake: Lake, sandbox: Sandbox) -> Operator:
    """A shell in `tmp_path` whose commands call `lake`."""
    return Operator(sandbox, lake.env)


@pytest.fixture(scope="session")
def store(deployment: str, shared_sandbox: Sandbox, minio: Minio) -> Store:
    """The blockstore of `lake`."""
    if deployment == "serve":
        return DirectoryStore(shared_sandbox.directory / "serve-data" / "blockstore")
    return MinioStore(minio)


@pytest.fixture
def folder(lake: Lake) -> str:
    """The URL of a folder in the blockstore that nothing uses, without a slash at its end."""
    return lake.namespace_prefix + lake.new_name()


@pytest.fixture(scope="module")
def module_sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """For servers that the tests of one file share."""
    sandbox = Sandbox(tmp_path_factory.mktemp("module"))
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="module")
def browser() -> Iterator[object]:
    """Not for longer: it keeps an event loop running, which other clients' own would trip over."""
    # The Spark suite shares this file, and has no Playwright.
    from harness.browser import chromium

    with chromium() as started:
        yield started


@pytest.fixture
def receiver() -> Iterator[Receiver]:
    """For hooks to call."""
    with closing(Receiver()) as server:
        yield server


@pytest.fixture(scope="module")
def allowed() -> Iterator[Receiver]:
    """A receiver that lasts as long as a server which the tests of one file share, and which is told its address."""
    with closing(Receiver()) as server:
        yield server
