"""Fixtures that a test file asks for with `pytest_plugins`."""

from collections.abc import Iterator

import pytest

from harness.lake import Lake
from harness.minio import Minio
from harness.sandbox import Sandbox
from harness.store import DirectoryStore, MinioStore, Store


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
