"""A streaming job whose input, output and checkpoint are on a branch."""

import json

import pytest

from spark.routes import Route, through

pytestmark = through(*Route)


def arrive(repo, branch, name, ids):
    repo.upload(branch, f"inbox/{name}.json", "".join(json.dumps({"id": id}) + "\n" for id in ids).encode())


def run_job(driver, branch, sink):
    """Takes what has arrived, drops the ids that it has ever seen, and returns each batch's number and size."""
    events = driver.spark.readStream.schema("id long").json(driver.uri(branch, "inbox")).dropDuplicates(["id"])
    query = (
        events.writeStream.format(sink)
        .option("checkpointLocation", driver.uri(branch, "checkpoint"))
        .trigger(availableNow=True)
        .start(driver.uri(branch, "events"))
    )
    query.awaitTermination()
    return [(progress.batchId, progress.numInputRows) for progress in query.recentProgress]


def output(driver, ref, sink, path="events"):
    return [id for (id,) in driver.rows(f"SELECT id FROM {sink}.`{driver.uri(ref, path)}`")]


@pytest.mark.parametrize("sink", ["parquet", "delta"])
def test_a_restarted_job_resumes_from_its_checkpoint(driver, repo, sink):
    repo.branch("ingest")
    arrive(repo, "ingest", "first", [1, 2, 2, 3])
    assert run_job(driver, "ingest", sink) == [(0, 4)]
    repo.commit("ingest")

    # The checkpoint's offsets keep the first file from being read again, and its state remembers the 3.
    driver.restart()
    arrive(repo, "ingest", "second", [3, 4, 5])
    assert run_job(driver, "ingest", sink) == [(1, 3)]
    assert output(driver, "ingest", sink) == [1, 2, 3, 4, 5]
    assert {"checkpoint/offsets/1", "checkpoint/commits/1"} <= set(repo.uncommitted("ingest"))
    assert repo.paths("main") == []

    # Dropping the uncommitted changes takes the checkpoint back together with the output.
    repo.call("PUT", "/branches/ingest", 204, json={"type": "reset"})
    driver.restart()
    arrive(repo, "ingest", "second", [3, 5, 6, 7])
    assert run_job(driver, "ingest", sink) == [(1, 4)]
    assert output(driver, "ingest", sink) == [1, 2, 3, 5, 6, 7]

    repo.commit("ingest")
    repo.merge("ingest", "main")
    if sink == "parquet":
        # This sink's log has whole URIs, which mean nothing on another ref. A glob does not look at the log.
        assert driver.uri("ingest", "events/part-").encode() in repo.read("main", "events/_spark_metadata/1")
    published = "events/*.parquet" if sink == "parquet" else "events"
    assert output(driver, "main", sink, published) == [1, 2, 3, 5, 6, 7]
