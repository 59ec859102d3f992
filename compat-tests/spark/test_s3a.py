"""What only S3A does: commit a job by completing its tasks' multipart uploads, and take a slash in a branch's name."""

import json

from spark.routes import Route, through

pytestmark = through(Route.S3A)

MAGIC_COMMITTER = {
    "spark.hadoop.fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter",
}


def test_the_magic_committer_leaves_only_the_table(driver, lake, repo):
    driver.restart(MAGIC_COMMITTER)
    driver.spark.range(0, 1000, 1, 2).write.parquet(driver.uri("main", "numbers"))

    summary = json.loads(repo.read("main", "numbers/_SUCCESS"))
    assert summary["committer"] == "magic"
    assert len(summary["filenames"]) == 2
    files = {f"/main/{path}" for path in repo.paths() if not path.endswith("/")}
    assert files == {"/main/numbers/_SUCCESS", *summary["filenames"]}
    assert lake.s3.list_multipart_uploads(Bucket=repo.name).get("Uploads", []) == []
    assert driver.rows(f"SELECT sum(id) FROM parquet.`{driver.uri('main', 'numbers')}`") == [(499500,)]


def test_a_branch_may_have_a_slash_in_its_name(driver, repo):
    repo.branch("etl/daily")
    driver.spark.range(10).write.parquet(driver.uri("etl/daily", "numbers"))

    assert repo.paths("main") == []
    assert "numbers/_SUCCESS" in repo.uncommitted("etl/daily")
    for spelling in ("etl/daily", "etl..daily"):
        assert driver.rows(f"SELECT sum(id) FROM parquet.`{driver.uri(spelling, 'numbers')}`") == [(45,)]
