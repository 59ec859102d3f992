"""DuckDB, Polars and pyarrow on `s3://repo/<ref>/...`."""

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow.fs import FileSelector, FileType

from harness.analytics import arrow_file_system, duckdb_connection, polars_options

BRANCH = "feature/new-transform"


@pytest.fixture
def duck(lake, tmp_path):
    with duckdb_connection(lake, tmp_path) as connection:
        yield connection


def test_duckdb_on_branches_and_at_an_old_commit(repo, duck):
    def write(ref, rows):
        duck.execute(f"COPY (FROM range({rows})) TO 's3://{repo.name}/{ref}/events/part-0.parquet'")

    def count(ref):
        return duck.execute(f"SELECT count(range) FROM 's3://{repo.name}/{ref}/events/*.parquet'").fetchone()[0]

    write("main", 10)
    old = repo.commit("main")
    repo.branch(BRANCH)
    write(BRANCH, 2000)
    assert (count("main"), count(BRANCH)) == (10, 2000)

    repo.commit(BRANCH)
    repo.merge(BRANCH, "main")
    assert (count("main"), count(old), count("main~1")) == (2000, 10, 10)


def test_duckdb_with_hive_partitions(repo, duck):
    table = f"s3://{repo.name}/main/table"
    rows = "SELECT range AS id, ['a b', 'c'][range % 2 + 1] AS p FROM range(6)"
    duck.execute(f"COPY ({rows}) TO '{table}' (FORMAT parquet, PARTITION_BY p)")
    sums = duck.execute(f"SELECT p, sum(id) FROM '{table}/**/*.parquet' GROUP BY p ORDER BY p").fetchall()
    assert sums == [("a b", 6), ("c", 9)]


def test_duckdb_writes_in_parts_and_joins_two_refs(repo, duck):
    def path(ref):
        return f"'s3://{repo.name}/{ref}/hashes.parquet'"

    # A ten-thousandth of this is the size of a part.
    duck.execute("SET s3_uploader_max_filesize = '50GB'")
    duck.execute(f"COPY (SELECT range AS id, hash(range) AS hash FROM range(700_000)) TO {path('main')}")
    assert "-" in repo.stat("main", "hashes.parquet")["checksum"]
    repo.tag("v1", repo.commit("main"))
    duck.execute(f"COPY (FROM {path('v1')} WHERE id IN (7, 699_999)) TO {path('main')}")
    same = f"SELECT id FROM {path('main')} AS new JOIN {path('v1')} AS old USING (id, hash) ORDER BY id"
    assert duck.execute(same).fetchall() == [(7,), (699_999,)]


def test_polars_on_branches_and_at_an_old_commit(lake, repo):
    def write(ref, ids):
        pl.DataFrame({"id": ids}).write_parquet(f"s3://{repo.name}/{ref}/events/0.parquet", **polars_options(lake))

    def read(ref):
        return pl.read_parquet(f"s3://{repo.name}/{ref}/events/*.parquet", **polars_options(lake))["id"].to_list()

    write("main", [1])
    old = repo.commit("main")
    repo.branch(BRANCH)
    write(BRANCH, [1, 2])
    assert (read("main"), read(BRANCH)) == ([1], [1, 2])

    repo.commit(BRANCH)
    repo.merge(BRANCH, "main")
    assert (read("main"), read(old)) == ([1, 2], [1])


def test_polars_sinks_and_scans_hive_partitions(lake, repo):
    table = f"s3://{repo.name}/main/table/"
    rows = pl.LazyFrame({"id": [1, 2, 4], "p": ["a b", "c", "a b"]})
    rows.sink_parquet(pl.PartitionBy(table, key="p"), **polars_options(lake))
    assert repo.paths(prefix="table/", delimiter="/") == ["table/p=a%20b/", "table/p=c/"]
    scan = pl.scan_parquet(table, hive_partitioning=True, **polars_options(lake))
    assert scan.filter(pl.col("p") == "a b").select(pl.sum("id")).collect().item() == 5


def test_pyarrow_writes_and_reads_a_dataset(lake, repo):
    files = arrow_file_system(lake)
    table = pa.table({"id": [1, 2, 3], "p": ["a b", "a b", "c"]})
    root = f"{repo.name}/main/table"
    ds.write_dataset(table, root, filesystem=files, format="parquet", partitioning=["p"], partitioning_flavor="hive")
    assert ds.dataset(root, filesystem=files, partitioning="hive").to_table().sort_by("id") == table


def test_pyarrow_replaces_one_partition_on_a_branch(lake, repo):
    def write(ref, **columns):
        layout = {"format": "parquet", "partitioning": ["year", "p"], "partitioning_flavor": "hive"}
        root = f"{repo.name}/{ref}/table"
        ds.write_dataset(pa.table(columns), root, filesystem=files, existing_data_behavior="delete_matching", **layout)

    def ids(ref, year):
        dataset = ds.dataset(f"{repo.name}/{ref}/table", filesystem=files, partitioning="hive")
        return sorted(dataset.to_table(filter=ds.field("year") == year)["id"].to_pylist())

    files = arrow_file_system(lake)
    write("main", id=[1, 2, 3], year=[2024, 2025, 2025], p=["a", "a", "b"])
    repo.commit("main")
    repo.branch(BRANCH)
    write(BRANCH, id=[9], year=[2025], p=["a"])
    assert repo.uncommitted(BRANCH) == {"table/year=2025/p=a/part-0.parquet": "changed"}
    assert (ids("main", 2025), ids(BRANCH, 2025), ids(BRANCH, 2024)) == ([2, 3], [3, 9], [1])


def test_pyarrow_treats_prefixes_as_directories(lake, repo):
    files = arrow_file_system(lake)
    directory = f"{repo.name}/main/dir"
    files.create_dir(directory)
    with files.open_output_stream(f"{directory}/a") as stream:
        stream.write(b"small")
    files.move(f"{directory}/a", f"{directory}/b")
    assert [(info.base_name, info.size) for info in files.get_file_info(FileSelector(directory))] == [("b", 5)]
    assert files.get_file_info(directory).type == FileType.Directory

    files.delete_dir(directory)
    assert files.get_file_info(directory).type == FileType.NotFound
