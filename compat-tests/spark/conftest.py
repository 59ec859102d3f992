"""Fixtures. A test that takes `driver` names its routes with `routes.through`."""

import os
from collections.abc import Iterator

import pytest

from harness.lake import Lake
from harness.minio import Minio
from harness.repository import Repository
from spark import installation
from spark.driver import Driver, start_jvm
from spark.routes import Route


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hadoop_lakefs: needs the jar of the lakeFS Hadoop file system")
    # Before any test imports MLflow.
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
    # A developer's own Spark, or its cluster, must not stand in for the one under test.
    for name in ("SPARK_HOME", "SPARK_REMOTE", "HADOOP_CONF_DIR", "PYSPARK_SUBMIT_ARGS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("hadoop_lakefs") and not installation.hadoop_lakefs_jars():
        pytest.fail(
            "the jar io.lakefs:hadoop-lakefs-assembly is missing: "
            "use a Maven repository that has the version in pom.xml, or set HADOOP_LAKEFS_JAR to a copy",
            pytrace=False,
        )


@pytest.fixture(scope="session")
def jvm(tmp_path_factory: pytest.TempPathFactory) -> None:
    os.environ.update(installation.spark_environment(tmp_path_factory.mktemp("spark")))
    start_jvm()


@pytest.fixture
def driver(jvm: None, route: Route, lake: Lake, minio: Minio, repo: Repository) -> Iterator[Driver]:
    driver = Driver(f"{route.scheme}://{repo.name}", route.settings(lake, minio))
    yield driver
    driver.stop()
