"""Spark's batch jobs on Parquet tables."""

import pytest
from py4j.protocol import Py4JJavaError

from harness.s3 import MIN_PART_BYTES
from spark.routes import Route, through

pytestmark = through(*Route)

# Spark escapes some of these in a partition's name, and leaves the others as they are.
CITIES = ["100%", "a+b", "San José", "t:1"]
TRIPS = f"SELECT id, element_at(array{tuple(CITIES)}, int(id % 4) + 1) AS city FROM range(0, 1000, 1, 2)"


def counts(driver, ref):
    return dict(driver.rows(f"SELECT city, count(*) FROM parquet.`{driver.uri(ref, 'trips')}` GROUP BY city"))


def test_a_partitioned_table_is_rewritten_on_a_branch_and_merged(driver, route, repo):
    # The lakeFS file system escapes the new name of a directory before it sends it. Version 2 renames only files.
    committer = {"mapreduce.fileoutputcommitter.algorithm.version": 1 if route is Route.S3A else 2}
    trips = driver.spark.sql(TRIPS)
    trips.write.options(**committer).partitionBy("city").parquet(driver.uri("main", "trips"))
    loaded = repo.commit("main")
    assert {path.split("/")[1] for path in repo.paths()} - {""} == {
        "_SUCCESS",
        "city=100%25",
        "city=a+b",
        "city=San José",
        "city=t%3A1",
    }

    repo.branch("clean")
    kept = trips.where("id < 100 AND city != 'a+b'")
    kept.write.options(**committer).mode("overwrite").partitionBy("city").parquet(driver.uri("clean", "trips"))
    before, after = dict.fromkeys(CITIES, 250), {"100%": 25, "San José": 25, "t:1": 25}
    assert counts(driver, "clean") == after
    assert counts(driver, "main") == before
    assert repo.uncommitted("main") == {}

    repo.commit("clean")
    repo.merge("clean", "main")
    assert counts(driver, "main") == after
    assert counts(driver, loaded) == before


def test_a_file_of_several_parts_is_read_whole_and_in_ranges(driver, repo):
    rows = "SELECT id, sha2(string(id), 256) AS digest FROM range(0, 200000, 1, 1)"
    options = {"compression": "none", "parquet.block.size": 1 << 20}
    driver.spark.sql(rows).write.options(**options).parquet(driver.uri("main", "digests"))

    (size,) = [entry["size_bytes"] for entry in repo.objects() if entry["path"].endswith(".parquet")]
    assert size > 2 * MIN_PART_BYTES
    table = f"parquet.`{driver.uri('main', 'digests')}`"
    assert driver.rows(f"SELECT count(DISTINCT id) FROM {table} WHERE digest = sha2(string(id), 256)") == [(200000,)]
    assert driver.rows(f"SELECT * FROM {table} WHERE id = 150000") == driver.rows(f"{rows} WHERE id = 150000")


def test_a_job_cannot_write_to_a_tag(driver, unchanged_repo):
    with pytest.raises(Py4JJavaError, match="AccessDeniedException|getPhysicalAddress|createDirectoryMarker"):
        driver.spark.range(10).write.parquet(driver.uri("v1", "numbers"))
