"""Fixtures for a test file to import, so that its `repo` is on a server whose hooks may call a receiver."""

import pytest

from harness.hooks import ALLOWED
from harness.repository import Repository
from harness.sandbox import Sandbox
from harness.serve import Serve


@pytest.fixture(scope="module")
def serve(module_sandbox: Sandbox) -> Serve:
    return Serve(module_sandbox, *ALLOWED)


@pytest.fixture
def repo(serve: Serve) -> Repository:
    return serve.lake.new_repository()
