"""What the diff route says about Delta tables."""

import io
import random
import time

import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import write_deltalake

from harness.delta import Table, arrow
from harness.delta_log import add, column, creation, lines, log, log_path, metadata, remove, struct
from harness.hooks import stage
from harness.users import Users, allow, arn, assert_denied, deny

CREATED = [*creation(column("id")), add("a", 10)]


@pytest.fixture
def table(lake, repo):
    return Table(lake, repo)


def summary(diff):
    return diff["diff_type"], [entry["version"] for entry in diff["results"]], diff.get("row_count_change")


def fork(repo, files):
    repo.commit("main", files)
    repo.branch("job")


def test_a_jobs_write_delete_merge_and_new_column_are_reported(table, repo):
    table.create({1: "a", 2: "b", 3: "c"})
    fork(repo, {})
    started = int(time.time())
    table.append({4: "d", 5: "e"}, "job")
    table.open("job").delete("id = 1")
    merger = table.open("job").merge(arrow({2: "B", 6: "f"}), "old.id = new.id", "new", "old")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()
    wider = pa.table({"id": [7], "value": ["g"], "score": [0.5]})
    write_deltalake(table.open("job"), wider, mode="append", schema_mode="merge")

    diff = repo.table_diff("main", "job", "events", type="delta")
    assert summary(diff) == ("changed", [1, 2, 3, 4], len(table.rows("job")) - len(table.rows()))
    assert diff["row_count_change"] == 3
    assert [entry["operation"] for entry in diff["results"]] == ["WRITE", "DELETE", "MERGE", "WRITE"]
    written, deleted, merged, _ = diff["results"]
    assert (written["parameters"]["mode"], written["metrics"]["num_added_rows"]) == ("Append", 2)
    assert (deleted["parameters"]["predicate"], deleted["metrics"]["num_deleted_rows"]) == ("id = 1", 1)
    assert [merged["metrics"][f"num_target_rows_{what}"] for what in ["inserted", "updated", "deleted"]] == [1, 1, 0]
    assert all(started <= entry["timestamp"] <= time.time() for entry in diff["results"])
    assert diff["schema_changes"] == [{"change": "added", "column": "score", "after": "double"}]
    assert (diff["history_truncated"], diff["notes"], diff.get("partition_change")) == (False, [], None)

    assert summary(repo.table_diff("main", "job@", "events")) == ("unchanged", [], 0)
    assert repo.table_diff("main", repo.commit("job"), "/events/") == diff
    back = repo.table_diff("job", "main", "events")
    assert summary(back) == ("changed", [], -3)
    assert back["schema_changes"] == [{"change": "removed", "column": "score", "before": "double"}]


def test_a_table_is_created_dropped_and_replaced(table, repo):
    repo.branch("feature/x")
    table.create({1: "a", 2: "b"}, "feature..x", partition_by=["value"])
    created = repo.table_diff("main", "feature/x", "events")
    assert summary(created) == ("created", [0], 2)
    assert [change["column"] for change in created["schema_changes"]] == ["id", "value"]
    assert created["partition_change"] == {"before": [], "after": ["value"]}
    assert repo.call("GET", "/otf/refs/main/diff/feature/x", table_path="events") == created
    assert summary(repo.table_diff("feature/x", "main", "events")) == ("dropped", [], -2)
    table.create({3: "c"})
    assert summary(repo.table_diff("feature/x", "main", "events")) == ("changed", [0], -1)


def test_a_table_that_is_replaced_within_its_log_keeps_its_history(repo):
    fork(repo, log("t/", CREATED, [add("b", 1)]))
    stage(repo, "job", log("t/", [*creation(id="new"), remove("a"), remove("b"), add("c", 2)], first=2))
    assert summary(repo.table_diff("main", "job", "t")) == ("changed", [2], -9)


def test_branches_that_have_diverged_show_only_the_rights_own_commits_in_pages(repo):
    fork(repo, log("", CREATED, [add("b", 1)]))
    stage(repo, "main", log("", [add("of-main", 100)], first=2))
    stage(repo, "job", log("", *([add(f"{number}", 1)] for number in range(5)), first=2))
    assert summary(repo.table_diff("main", "job", "/")) == ("changed", [2, 3, 4, 5, 6], -95)
    pages = repo.pages("/otf/refs/main/diff/job", table_path="/", amount=2)
    assert [[entry["id"] for entry in page] for page in pages] == [["2", "3"], ["4", "5"], ["6"]]


def test_checkpoints_are_read_and_cleaned_history_is_told(table, repo):
    table.create({1: "a", 2: "b"})
    fork(repo, {})
    table.append({3: "c"}, "job")
    table.open("job").delete("id < 3")
    table.open("job").create_checkpoint()
    table.append({4: "d", 5: "e", 6: "f"}, "job")
    whole = repo.table_diff("main", "job", "events")
    assert (summary(whole), whole["history_truncated"]) == (("changed", [1, 2, 3], 2), False)

    stage(repo, "job", {log_path("events/", version): None for version in [0, 1]})
    # Only the log is read.
    stage(repo, "job", dict.fromkeys(table.data_files("job")))
    cleaned = repo.table_diff("main", "job", "events")
    assert (summary(cleaned), cleaned["history_truncated"]) == (("changed", [2, 3], 2), True)
    assert cleaned["notes"] == ["The right's history before version 2 has been cleaned away, so it is not compared."]


def parquet(actions):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_struct_array(pa.array(actions)), file)
    return file.getvalue()


def test_checkpoints_in_parts_and_with_sidecars(repo):
    fork(repo, log("t/", CREATED))
    made = creation(column("id"))
    made[1]["metaData"]["partitionColumns"] = ["id"]
    parts = [made, [add("a", 10, deleted=1), add("b", 5)]]
    names = [f"checkpoint.{part:010}.0000000002.parquet" for part in [1, 2]]
    stage(repo, "job", {log_path("t/", 5, name): parquet(part) for name, part in zip(names, parts, strict=True)})
    assert repo.table_diff("main", "job", "t")["row_count_change"] == 4

    manifest = lines([*made, {"sidecar": {"path": "s3://elsewhere/main/t/_delta_log/_sidecars/s%201.parquet"}}])
    repo.upload("job", log_path("t/", 6, "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"), manifest)
    assert 's 1.parquet" is missing' in repo.table_diff("main", "job", "t", 422)["message"]
    repo.upload("job", "t/_delta_log/_sidecars/s 1.parquet", parquet([add("c", 3)]))
    assert repo.table_diff("main", "job", "t")["row_count_change"] == -7


def test_deletion_vectors_count_and_missing_statistics_are_told(repo):
    fork(repo, log("t/", [*CREATED, add("no statistics", None)]))
    stage(repo, "job", log("t/", [add("a", 10, 2), remove("a")], [remove("a", 2), add("a", 10, 3)], first=1))
    assert summary(repo.table_diff("main", "job", "t")) == ("changed", [1, 2], -3)
    stage(repo, "job", log("t/", [remove("no%20statistics")], first=3))
    diff = repo.table_diff("main", "job", "t")
    assert summary(diff) == ("changed", [1, 2, 3], None)
    assert diff["notes"] == ["Rows are not counted: a file that has changed has no statistics."]


def test_nested_and_renamed_columns(repo):
    def tags(element):
        return column("tags", {"type": "array", "elementType": element, "containsNull": True})

    before = [column("id", "integer", False), column("name", "string"), column("at", struct(column("x"))), tags("byte")]
    after = [column("id"), column("title", "string", stored_as="name"), column("at", struct(column("y"))), tags("long")]
    fork(repo, log("t/", creation(*before)))
    stage(repo, "job", log("t/", [metadata(*after)], first=1))
    assert [tuple(change.values()) for change in repo.table_diff("main", "job", "t")["schema_changes"]] == [
        ("nullability", "id", "required", "nullable"),
        ("retyped", "id", "integer", "long"),
        ("renamed", "title", "name", "title"),
        ("removed", "at.x", "long"),
        ("added", "at.y", "long"),
        ("retyped", "tags.element", "byte", "long"),
    ]


def test_what_is_no_table_or_no_request(repo):
    fork(repo, log("t/", CREATED) | {"plain/file": b"1", "empty/_delta_log/_last_checkpoint": b"{}"})
    for path in ["absent", "plain", "plain/file", "empty", "t/_delta_log"]:
        assert f'neither ref has a Delta table at "{path}"' in repo.table_diff("main", "job", path, 404)["message"]
    assert "absent" in repo.table_diff("main", "absent", "t", 404)["message"]
    assert "delta, iceberg" in repo.table_diff("main", "job", "t", 400, type="hudi")["message"]
    assert "must be a version" in repo.table_diff("main", "job", "t", 400, after="x")["message"]
    assert "table_path" in repo.call("GET", "/otf/refs/main/diff/job", 400)["message"]


def test_a_corrupt_log_is_named(repo):
    fork(repo, log("t/", CREATED))
    second, checkpoint = log_path("t/", 1), log_path("t/", 1, "checkpoint.parquet")
    for path, content, cause in [
        (second, b'{"commitInfo": {}}\n{"add": {"pa', "00001.json: line 2 is no action"),
        (second, b"", "00001.json: it is empty"),
        (second, b"\xff\n", "00001.json: line 1"),
        (second, b"[" * 100_000, "line 1: its JSON is more than 100 levels deep"),
        (second, lines([{"commitInfo": [{}] * 60_000}]), "more than 500000 values"),
        (second, b" " * (17 << 20), "line 1 has more than 16777216 bytes"),
        (second, lines([{"metaData": {"id": "table", "schemaString": "{"}}]), "its schema"),
        (second, lines(creation(reader=4)), "needs a reader of version 4"),
        (log_path("t/", 2), lines([add("b", 1)]), "version 1 is missing"),
        (checkpoint, b"PAR1 and no more", "00001.checkpoint.parquet: "),
        (checkpoint, parquet([{"other": 1}]), "none of a checkpoint's columns"),
        (checkpoint, parquet([{"sidecar": {"path": str(name)}} for name in range(10_001)]), "10000 sidecar files"),
        (checkpoint, parquet([add("b", 1)]), "it has no metaData"),
    ]:
        repo.upload("job", path, content)
        message = repo.table_diff("main", "job", "t", 422)["message"]
        assert '"t" at "job"' in message
        assert cause in message
        repo.delete("job", path)


def test_no_damage_to_a_checkpoint_fails_the_gateway(table, repo):
    table.create({1: "a"})
    table.open().create_checkpoint()
    path, chance, statuses = log_path("events/", 0, "checkpoint.parquet"), random.Random(1), set()
    whole = repo.read("main", path)
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(chance.choice([1, 30])):
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
        repo.upload("main", path, bytes(damaged))
        statuses.add(repo.send("GET", "/otf/refs/main@/diff/main", table_path="events").status)
    assert statuses == {200, 422}


def test_it_needs_the_right_to_read_the_log(lake, repo):
    fork(repo, log("t/", CREATED))
    users, listing = Users(lake), allow("fs:ListObjects", arn(repo))
    reading = allow("fs:ReadObject", arn(repo, "object/t/_delta_log/*"))
    users.user(listing, reading).view(repo).table_diff("main", "job", "t")
    for rights, lacking in [
        ([reading], "fs:ListObjects"),
        ([listing], "fs:ReadObject"),
        (["Viewers", deny("fs:ReadObject", arn(repo, "object/t/_delta_log/*.json"))], "fs:ReadObject"),
    ]:
        assert_denied(users.user(*rights).view(repo).table_diff("main", "job", "t", 401), lacking)
