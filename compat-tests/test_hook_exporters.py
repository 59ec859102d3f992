"""The exporters, whose results are read straight from the bucket."""

import json

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.analytics import storage_options
from harness.hooks import ALLOWED, action, lua, outputs, runs
from harness.serve import ADMIN_ENV, Serve
from harness.store import MinioStore

CLIENT = 'local s3 = require("aws").s3_client(args.id, args.secret, "us-east-1")\n'
KEYS = {"id": "{{ ENV.LAKEFSACTION_ID }}", "secret": "{{ ENV.LAKEFSACTION_SECRET }}"}
REGIONS = ["a b+c", None, "é=%"]
EXPORT_DELTA = """
local exporter, client = require("lakefs/catalogexport/delta_exporter"), require("formats").delta_client("", "", "")
local done = exporter.export_delta_log(action, {"sales"}, s3.put_object, client, "_lakefs_tables")
print(require("encoding/json").marshal(done.sales))
"""


@pytest.fixture(scope="module")
def lake(module_sandbox, minio):
    env = ADMIN_ENV | minio.env | {"LAKEFSACTION_ID": minio.keys.id, "LAKEFSACTION_SECRET": minio.keys.secret}
    return Serve(module_sandbox, *ALLOWED, "--blockstore", minio.new_blockstore(), env=env).lake


def describe(name, **fields):
    return {f"_lakefs_tables/{name}.yaml": json.dumps({"name": name, "path": f"tables/{name}"} | fields).encode()}


def export(repo, script, files):
    """Returns the run, and what it printed."""
    commit = repo.commit("main", action("post-commit", lua(CLIENT + script, args=KEYS)) | files)
    (run,) = runs(repo, 1, commit=commit)
    return run, outputs(repo, run)["script"]


def test_symlinks_name_each_partitions_files(repo, minio):
    wanted = {"y=1/m=1/": ["a", "b"], "y=1/m=2/": ["c"], "y=2/m=1/": ["d"]}
    files = {f"tables/sales/{folder}{name}": name.encode() for folder, names in wanted.items() for name in names}
    others = ["sales/y=1/m=1/_SUCCESS", "sales/y=1/m=1/", "sales/y=1/loose", "sales_old/y=1/m=1/x"]
    files |= {f"tables/{path}": b"" for path in others} | {"tables/flat/e": b"e"}
    files |= describe("sales", type="hive", partition_columns=["y", "m"]) | describe("flat", type="hive")
    script = """
    local exporter = require("lakefs/catalogexport/symlink_exporter")
    local extractor = require("lakefs/catalogexport/table_extractor")
    for _, entry in ipairs(extractor.list_table_descriptor_entries(require("lakefs"), action.repository_id, "main")) do
      print(exporter.export_s3(s3, entry.path, action).location.key)
    end
    """
    run, printed = export(repo, script, files)
    store, root = (
        MinioStore(minio),
        f"{repo.call('GET', '')['storage_namespace']}/_lakefs/exported/main/{repo.head()[:6]}",
    )
    assert (run["status"], printed) == ("completed", f"{store.at(root)['Key']}/\n" * 2)
    exported = {
        name: [store.read(url).decode() for url in text.decode().split()] for name, text in store.read_all(root).items()
    }
    assert exported == {f"sales/{folder}symlink.txt": names for folder, names in wanted.items()} | {
        "flat/symlink.txt": ["e"]
    }


@pytest.mark.parametrize("history", ["whole", "cleaned"])
def test_a_delta_table_is_read_from_the_bucket_as_it_was_committed(lake, repo, minio, history):
    url, options = f"s3://{repo.name}/main/tables/sales", storage_options(lake.address, lake.keys)
    for start in range(0, 9, 3):
        rows = pa.table({"id": range(start, start + 3), "region": REGIONS})
        write_deltalake(url, rows, mode="append", partition_by=["region"], storage_options=options, description="All")
        if start == 3:
            DeltaTable(url, storage_options=options).create_checkpoint()
    table = DeltaTable(url, storage_options=options)
    table.delete("id = 0")
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    gone = {f"tables/sales/_delta_log/{version:020}.json": None for version in range(2 * (history == "cleaned"))}
    run, printed = export(repo, EXPORT_DELTA, describe("sales", type="delta") | gone)
    assert run["status"] == "completed", printed
    done = json.loads(printed)
    assert (done["metadata"]["partition_columns"], done["metadata"]["description"]) == (["region"], "All")
    assert done["path"].endswith(f"/_lakefs/exported/main/{repo.head()[:6]}/sales")

    exported = DeltaTable(done["path"], storage_options=storage_options(minio.address, minio.keys))
    found = pa.table(QueryBuilder().register("t", exported).execute("select * from t order by id").read_all())
    assert found.to_pylist() == [{"id": number, "region": REGIONS[number % 3]} for number in range(1, 9)]


def log_of(*versions):
    metadata = {"metaData": {"id": "1", "schemaString": "{}", "partitionColumns": [], "configuration": {}}}
    texts = ["".join(json.dumps(entry) + "\n" for entry in entries).encode() for entries in [[metadata], *versions]]
    return {f"tables/sales/_delta_log/{version:020}.json": text for version, text in enumerate(texts)}


def test_deletion_vectors_are_exported_and_a_missing_file_stops_the_export(repo, minio):
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^"}
    vector_file = "tables/sales/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
    # One version adds a file again, with a vector, and removes it as it was.
    log = log_of(
        [{"add": {"path": "a"}}], [{"add": {"path": "a", "deletionVector": vector}}, {"remove": {"path": "a"}}]
    )
    run, _ = export(repo, EXPORT_DELTA, describe("sales") | log | {"tables/sales/a": b"rows"})
    assert run["error"].endswith(vector_file.removeprefix("tables/sales/"))

    _, printed = export(repo, EXPORT_DELTA, {vector_file: b"bits"})
    store = MinioStore(minio)
    add = json.loads(store.read(f"{json.loads(printed)['path']}/_delta_log/{2:020}.json").splitlines()[0])["add"]
    assert (store.read(add["path"]), add["deletionVector"]["storageType"]) == (b"rows", "p")
    assert store.read(add["deletionVector"]["pathOrInlineDv"]) == b"bits"

    run, _ = export(repo, EXPORT_DELTA, {f"tables/sales/_delta_log/{0:020}.json": None})
    assert run["error"].endswith("version 0 is gone, and no checkpoint replaces it")


def test_only_the_tables_that_changed_are_named(repo):
    repo.commit("main", describe("sales") | describe("users"))
    script = """print(table.concat(require("lakefs/catalogexport/delta_exporter").changed_table_defs(
        {"sales", "users.yaml"}, "_lakefs_tables",
        action.repository_id, action.commit.parents[1], action.commit_id), " "))"""
    assert export(repo, script, {"tables/sales_old/a": b"", "tables/users/p=1/a": b""})[1] == "users.yaml\n"
