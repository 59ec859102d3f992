"""Fixtures. Each test has a namespace of its own, and all share the image and the bucket."""

import os
import secrets
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest
import yaml

from harness import chart
from harness.minio import Minio
from harness.sandbox import Sandbox
from k8s import host
from k8s.namespace import Namespace
from k8s.release import Release


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    namespace = (getattr(item, "funcargs", None) or {}).get("namespace")
    if report.failed and report.when == "call" and namespace:
        report.sections.append((f"namespace {namespace.name}", namespace.describe()))
    return report


@pytest.fixture(scope="session", autouse=True)
def _throwaway_cluster() -> None:
    kubeconfig = os.environ.get("VARVE_TEST_KUBECONFIG")
    if not kubeconfig or kubeconfig != os.environ.get("KUBECONFIG"):
        pytest.exit("these tests run only inside the cluster that `make test-k8s` starts", returncode=1)


@pytest.fixture(scope="session")
def image() -> str:
    return f"varve:{yaml.safe_load((chart.CHART / 'Chart.yaml').read_text())['appVersion']}"


@pytest.fixture(scope="session")
def image_archive(image: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """The cluster has loaded it."""
    archive = tmp_path_factory.mktemp("image") / "varve.tar"
    host.load_image(image, archive)
    yield archive
    archive.unlink()


@pytest.fixture(scope="session")
def bucket(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    sandbox = Sandbox(tmp_path_factory.mktemp("minio"))
    try:
        yield Minio(sandbox, f"{host.ADDRESS}:9000")
    finally:
        sandbox.close()


@pytest.fixture
def namespace(request: pytest.FixtureRequest, image_archive: Path) -> Iterator[Namespace]:
    """An indirect parameter names it."""
    namespace = Namespace(getattr(request, "param", f"test-{secrets.token_hex(3)}"))
    yield namespace
    namespace.delete()


@pytest.fixture
def release(request: pytest.FixtureRequest, namespace: Namespace, bucket: Minio) -> Release:
    """Not installed yet. An indirect parameter chooses Helm 3."""
    return Release(namespace, bucket, helm_major=getattr(request, "param", 4))
