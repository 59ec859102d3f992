"""What the diff route says about the catalog's tables."""

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType

from harness.catalog import Warehouse
from harness.iceberg import catalog, create, load, rows


@pytest.fixture
def orders(repo):
    """On the branch `job`."""
    create(repo, "sales.orders", 1, 2, 3)
    repo.branch("job", repo.commit("main"))
    return load(repo, "sales.orders", "job")


def diff(repo, left="main", right="job", status=200, table="sales.orders", **query):
    return repo.table_diff(left, right, table, status, type="iceberg", **query)


def summary(found):
    return found["diff_type"], [entry["operation"] for entry in found["results"]], found.get("row_count_change")


def test_snapshots_columns_partitions_and_rows(repo, orders):
    assert summary(diff(repo)) == ("unchanged", [], 0)
    orders.append(rows(4, 5), snapshot_properties={"job": "nightly"})
    orders.delete("id = 1")
    with orders.update_schema() as schema:
        schema.rename_column("id", "key").add_column("note", StringType())
    with orders.update_spec() as spec:
        spec.add_field("key", BucketTransform(4))
    orders.append(pa.table({"key": [6], "note": ["n"]}))

    found = diff(repo)
    assert summary(found) == ("changed", ["append", "overwrite", "append"], 2)
    own = [(str(one.snapshot_id), one.sequence_number, one.timestamp_ms // 1000) for one in orders.snapshots()[1:]]
    assert [(entry["id"], entry["version"], entry["timestamp"]) for entry in found["results"]] == own
    assert (found["results"][0]["parameters"]["job"], found["results"][0]["metrics"]["added-records"]) == ("nightly", 2)
    assert found["schema_changes"] == [
        {"change": "renamed", "column": "key", "before": "id", "after": "key"},
        {"change": "added", "column": "note", "after": "string"},
    ]
    assert found["partition_change"] == {"before": [], "after": ["bucket[4](key)"]}
    pages = repo.pages("/otf/refs/main/diff/job", type="iceberg", table_path="sales/orders", amount=2)
    assert pages == [found["results"][:2], found["results"][2:]]
    assert summary(diff(repo, "job", "main")) == ("changed", [], -2)


def test_columns_that_two_branches_gave_one_id_are_not_one(repo, orders):
    for table, name in [(load(repo, "sales.orders"), "of_main"), (orders, "of_job")]:
        table.update_schema().add_column(name, StringType()).commit()
    changes = [(change["change"], change["column"]) for change in diff(repo)["schema_changes"]]
    assert changes == [("removed", "of_main"), ("added", "of_job")]


def test_expired_snapshots_are_told(repo, orders):
    for id in [4, 5]:
        orders.append(rows(id))
    first, second, _ = (snapshot.snapshot_id for snapshot in orders.snapshots())
    orders.maintenance.expire_snapshots().by_id(first).commit()
    assert not diff(repo)["history_truncated"]
    orders.maintenance.expire_snapshots().by_id(second).commit()
    assert (summary(diff(repo)), diff(repo)["history_truncated"]) == (("changed", ["append"], 2), True)


def test_equality_deletes_leave_the_rows_uncounted(repo, orders):
    totals = {"operation": "delete", "total-records": "3", "total-equality-deletes": "1"}
    snapshot = orders.current_snapshot().model_dump() | {"snapshot-id": 1, "sequence-number": 2, "summary": totals}
    head = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 1}
    Warehouse(repo, "job").update("sales.orders", {"action": "add-snapshot", "snapshot": snapshot}, head)
    assert summary(diff(repo)) == ("changed", ["delete"], None)
    assert "equality delete" in diff(repo)["notes"][0]


def test_a_table_is_created_dropped_or_absent(repo, orders):
    assert summary(diff(repo, "main~1")) == ("created", ["append"], 3)
    assert "snapshot" in diff(repo, "main~1", status=400, after="1")["message"]
    catalog(repo, "job").drop_table("sales.orders")
    assert summary(diff(repo)) == ("dropped", [], -3)
    assert "neither ref has" in diff(repo, status=404, table="sales.absent")["message"]
    assert "namespace.table" in diff(repo, status=400, table="orders")["message"]
