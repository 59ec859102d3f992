"""PyIceberg and DuckDB, with the catalog."""

import re
import sys
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException, ForbiddenError, NoSuchTableError
from pyiceberg.transforms import DayTransform
from pyiceberg.types import StringType

from harness.analytics import duckdb_connection, duckdb_warehouse
from harness.catalog import FOLDER
from harness.iceberg import catalog, create, ids, load, rows
from harness.serve import Serve


def test_one_merge_publishes_two_tables_and_a_file(lake, repo, tmp_path):
    create(repo, "sales.orders", 1, 2)
    old = repo.commit("main")
    repo.branch("etl/daily")

    orders = load(repo, "sales.orders", "etl/daily")
    with orders.update_schema() as schema:
        schema.add_column("note", StringType())
    orders.append(pa.table({"id": [3], "note": ["new"]}))
    create(repo, "sales.refunds", 9, ref="etl/daily")
    published = {f"{FOLDER}sales/orders.table": "changed", f"{FOLDER}sales/refunds.table": "added", "done": "added"}
    repo.commit("etl/daily", {"done": b"yes"})
    assert (ids(repo, "sales.orders"), catalog(repo).list_tables("sales")) == ([1, 2], [("sales", "orders")])
    assert load(repo, "sales.orders").schema().column_names == ["id"]
    assert (repo.uncommitted(), repo.diff("main", "etl/daily")) == ({}, published)

    merge = repo.merge("etl/daily", "main")["reference"]
    repo.call("DELETE", "/branches/etl/daily", 204)
    assert repo.diff(old, merge) == published
    assert (ids(repo, "sales.orders"), ids(repo, "sales.refunds")) == ([1, 2, 3], [9])
    assert ids(repo, "sales.orders", old) == [1, 2]
    with pytest.raises(NoSuchTableError):
        load(repo, "sales.refunds", old)

    query = "SELECT * FROM lake.sales.orders ORDER BY id"
    with duckdb_warehouse(lake, tmp_path, f"{repo.name}/main") as duckdb:
        assert duckdb.sql(query).fetchall() == [(1, None), (2, None), (3, "new")]
    with duckdb_warehouse(lake, tmp_path, f"{repo.name}/{old}") as duckdb:
        assert duckdb.sql(query).fetchall() == [(1,), (2,)]


def test_a_tag_is_read_only_and_a_revert_brings_the_old_rows_back(repo):
    table = create(repo, "sales.orders", 1)
    repo.tag("v1", repo.commit("main"))
    table.overwrite(rows(2))
    bad = repo.commit("main")
    with pytest.raises(ForbiddenError):
        load(repo, "sales.orders", "v1").append(rows(3))
    assert [ids(repo, "sales.orders", ref) for ref in ["v1", "main~1", "main"]] == [[1], [1], [2]]

    repo.call("POST", "/branches/main/revert", 204, json={"ref": bad, "parent_number": 1})
    assert ids(repo, "sales.orders") == [1]
    # It still has the table from before the revert.
    with pytest.raises(CommitFailedException):
        table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "main").commit()


def test_two_branches_that_wrote_one_table_conflict(repo):
    create(repo, "sales.orders", 1)
    repo.branch("job", repo.commit("main"))
    for branch, id in [("main", 2), ("job", 3)]:
        load(repo, "sales.orders", branch).append(rows(id))
        create(repo, f"new.of_{branch}", id, ref=branch)
        repo.commit(branch)
    assert repo.merge("job", "main", 409)["tables"] == ["sales.orders"]
    repo.merge("job", "main", strategy="source-wins")
    assert [ids(repo, name) for name in ["sales.orders", "new.of_main", "new.of_job"]] == [[1, 3], [2], [3]]


def test_a_staged_partitioned_table_with_awkward_names(lake, repo, tmp_path):
    data = pa.table({"id": [1, 2], "at": [datetime(2026, 1, 1), datetime(2026, 1, 2)], "city": ["São Paulo", "a/b+c"]})
    opened, name = catalog(repo), ("Über uns", "a+b 100%")
    opened.create_namespace(name[:1])
    with opened.create_table_transaction(name, data.schema) as transaction:
        with transaction.update_spec() as spec:
            spec.add_field("at", DayTransform()).add_identity("city")
        transaction.append(data)
        assert not opened.table_exists(name)
    assert opened.load_table(name).scan(row_filter="city = 'a/b+c'").to_arrow()["id"].to_pylist() == [2]

    opened.rename_table(name, (name[0], "trips")).delete("id = 2")
    with duckdb_warehouse(lake, tmp_path, f"{repo.name}/main") as duckdb:
        assert duckdb.sql('SELECT id, city FROM lake."Über uns".trips').fetchall() == [(1, "São Paulo")]


def test_duckdb_writes(lake, repo, tmp_path):
    with duckdb_warehouse(lake, tmp_path, f"{repo.name}/main") as duckdb:
        duckdb.execute("CREATE SCHEMA lake.sales")
        duckdb.execute("CREATE TABLE lake.sales.orders AS SELECT range AS id FROM range(3)")
        duckdb.execute("INSERT INTO lake.sales.orders VALUES (7)")
        duckdb.execute("DELETE FROM lake.sales.orders WHERE id = 1")
    assert ids(repo, "sales.orders") == [0, 2, 7]


def test_the_example_prints_what_the_page_says(sandbox):
    page = (Path(__file__).parent.parent / "docs" / "tables.md").read_text()
    code, output = re.findall(r"^```(?:python|text)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    lake = Serve(sandbox).lake
    lake.new_repository("example")
    # Installs the extensions in the example's home.
    duckdb_connection(lake, sandbox.directory / ".duckdb", "avro", "iceberg").close()
    assert sandbox.output_of([sys.executable, "-c", code], lake.env) == output
