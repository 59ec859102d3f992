"""delta-rs. Over `s3://` it commits by put-if-absent; over `lakefs://`, by merging a hidden branch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from deltalake import CommitProperties, write_deltalake
from deltalake.exceptions import CommitFailedError

from harness.analytics import storage_options
from harness.delta import Table, arrow

WRITERS = 4
APPENDS_EACH = 2


@pytest.fixture(params=["s3", "lakefs"])
def table(request, lake, repo):
    return Table(lake, repo, request.param)


def test_racing_writers_lose_no_commit(table, repo):
    def write(writer):
        opened = table.open(gateway=writer)
        # All have read the same version, so all but one lose the first race.
        start.wait()
        for number in range(APPENDS_EACH):
            values = {1 + writer * APPENDS_EACH + number: "raced"}
            write_deltalake(opened, arrow(values), mode="append", commit_properties=patient)

    appends = WRITERS * APPENDS_EACH
    start, patient = threading.Barrier(WRITERS, timeout=60), CommitProperties(max_commit_retries=appends)
    table.create({0: "first"})
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))

    assert [id for id, _ in table.rows()] == list(range(1 + appends))
    log = [f"events/_delta_log/{version:020}.json" for version in range(1 + appends)]
    assert repo.paths(table.commit(), prefix="events/_delta_log/") == log
    assert [branch["id"] for branch in repo.results("/branches", show_hidden=True)] == ["main"]
    if table.scheme == "lakefs":
        assert len(repo.log()) == 1 + len(log)


def test_the_later_of_two_conflicting_updates_fails(table):
    table.create({1: "old"})
    first, second = table.open(), table.open(gateway=1)
    first.update(new_values={"value": "first"}, predicate="id = 1")
    with pytest.raises(CommitFailedError):
        second.update(new_values={"value": "second"}, predicate="id = 1")
    assert (table.open().version(), table.rows()) == (1, [(1, "first")])


def test_merge_delete_and_time_travel(table):
    table.create({1: "a", 2: "b"})
    merger = table.open().merge(arrow({2: "B", 3: "C"}), "old.id = new.id", source_alias="new", target_alias="old")
    metrics = merger.when_matched_update_all().when_not_matched_insert_all().execute()
    assert (metrics["num_target_rows_updated"], metrics["num_target_rows_inserted"]) == (1, 1)
    table.open().delete("id = 1")
    assert table.rows() == [(2, "B"), (3, "C")]
    assert table.rows(version=1) == [(1, "a"), (2, "B"), (3, "C")]

    table.open().restore(0)
    assert table.rows() == [(1, "a"), (2, "b")]
    assert [entry["operation"] for entry in table.open().history()] == ["RESTORE", "DELETE", "MERGE", "WRITE"]


def test_a_commit_keeps_the_files_that_optimize_and_vacuum_remove(table):
    table.create({1: "a"})
    table.append({2: "b"})
    table.append({3: "c"})
    before, small_files = table.commit(), table.data_files()

    metrics = table.open().optimize.compact()
    assert (metrics["numFilesRemoved"], metrics["numFilesAdded"]) == (3, 1)
    table.open().create_checkpoint()
    vacuumed = table.open().vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    assert sorted(f"events/{name}" for name in vacuumed) == small_files
    (compacted,) = table.data_files(table.commit())
    assert compacted not in small_files

    assert table.rows() == table.rows(before) == [(1, "a"), (2, "b"), (3, "c")]
    assert table.rows(before, version=0) == [(1, "a")]


def test_a_table_changed_on_a_branch_is_merged(table, repo):
    table.create({1: "a"})
    table.commit()
    repo.branch("feature/x")
    table.append({2: "b"}, ref="feature..x")
    table.commit("feature/x")
    assert table.rows() == [(1, "a")]
    repo.merge("feature/x", "main")
    assert table.rows() == [(1, "a"), (2, "b")]


def test_a_lakefs_url_needs_a_clean_branch(lake, repo):
    table = Table(lake, repo, "lakefs")
    table.create({1: "a"})
    repo.upload("main", "unrelated", b"")
    with pytest.raises(CommitFailedError, match="dirty|uncommitted"):
        table.append({2: "b"})
    assert (table.rows(), repo.uncommitted()) == ([(1, "a")], {"unrelated": "added"})


def test_polars_writes_and_scans_a_partitioned_table(lake, repo):
    url, options = f"s3://{repo.name}/main/trips", storage_options(lake.address, lake.keys)
    trips = pl.DataFrame({"city": ["São Paulo", "Oslo", "São Paulo"], "fare": [1, 2, 4]})
    trips.write_delta(
        url, storage_options=options, credential_provider=None, delta_write_options={"partition_by": ["city"]}
    )
    scan = pl.scan_delta(url, storage_options=options, credential_provider=None)
    assert scan.filter(pl.col("city") == "São Paulo").select(pl.sum("fare")).collect().item() == 5
