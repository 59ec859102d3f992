"""The ways in which Spark reaches a repository, and the deployments on which each one can work."""

from enum import StrEnum

import pytest

from harness.environment import REGION
from harness.lake import Lake
from harness.minio import Minio
from harness.s3 import MIN_PART_BYTES, Keys


class Route(StrEnum):
    S3A = "s3a"
    # The two modes of the lakeFS Hadoop file system.
    SIMPLE = "simple"
    PRESIGNED = "presigned"

    @property
    def scheme(self) -> str:
        return "s3a" if self is Route.S3A else "lakefs"

    @property
    def marks(self) -> list[pytest.MarkDecorator]:
        return [] if self is Route.S3A else [pytest.mark.hadoop_lakefs]

    def settings(self, lake: Lake, minio: Minio) -> dict[str, str]:
        """Only simple mode is given the blockstore's keys."""
        if self is Route.S3A:
            return _s3a(lake.address, lake.keys)
        return (_s3a(minio.address, minio.keys) if self is Route.SIMPLE else {}) | {
            "spark.hadoop.fs.lakefs.impl": "io.lakefs.LakeFSFileSystem",
            "spark.hadoop.fs.lakefs.endpoint": f"{lake.url}/api/v1",
            "spark.hadoop.fs.lakefs.access.key": lake.keys.id,
            "spark.hadoop.fs.lakefs.secret.key": lake.keys.secret,
            "spark.hadoop.fs.lakefs.access.mode": self.value,
            # So that small directories take several pages.
            "spark.hadoop.fs.lakefs.list.amount": "5",
            "spark.delta.logStore.lakefs.impl": "io.delta.storage.S3SingleDriverLogStore",
        }


def through(*routes: Route) -> pytest.MarkDecorator:
    """Runs a test through each route, on `serve` (over a directory) and on `cluster` (over MinIO).

    Simple mode reads the blockstore with S3A, so it cannot work over a directory.
    """
    cases = [
        pytest.param(deployment, route, id=f"{deployment}-{route}", marks=route.marks)
        for deployment in ("serve", "cluster")
        for route in routes
        if (deployment, route) != ("serve", Route.SIMPLE)
    ]
    return pytest.mark.parametrize(("deployment", "route"), cases, indirect=["deployment"], scope="session")


def _s3a(address: str, keys: Keys) -> dict[str, str]:
    return {
        "spark.hadoop.fs.s3a.endpoint": f"http://{address}",
        "spark.hadoop.fs.s3a.endpoint.region": REGION,
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.access.key": keys.id,
        "spark.hadoop.fs.s3a.secret.key": keys.secret,
        # So that small directories take several pages, and small files several parts.
        "spark.hadoop.fs.s3a.paging.maximum": "5",
        "spark.hadoop.fs.s3a.multipart.size": str(MIN_PART_BYTES),
        "spark.hadoop.fs.s3a.multipart.threshold": str(MIN_PART_BYTES),
    }
