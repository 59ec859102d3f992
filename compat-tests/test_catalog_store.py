"""Nothing but the catalog changes an entry, and nothing takes a table's files away by accident."""

import pytest

from harness.catalog import FOLDER, STORE, Warehouse, key_of
from harness.garbage import collect, retain
from harness.iceberg import catalog, create, ids, load, rows
from harness.imports import Import, import_request, prefix
from harness.migration import Pair
from harness.polling import wait_for
from harness.repository import BINARY, description
from harness.s3 import s3_error
from harness.users import Users, assert_denied

ENTRY = f"{FOLDER}sales/orders.table"


def reserved(answer):
    assert "reserved" in answer["message"], answer


def test_no_plain_write_touches_an_entry(lake, repo, folder):
    Warehouse(repo).namespace("sales").create("sales.orders")
    repo.commit("main", {"file": b"1", "sub/_varve_tables/x": b"2"})
    staging, before, at = repo.backing("main", "new"), repo.state(), repo.at(f"main/{ENTRY}")
    for method, route, request in [
        ("POST", "objects", {"path": ENTRY, "body": b"1", "headers": BINARY}),
        ("DELETE", "objects", {"path": ENTRY}),
        ("DELETE", "objects", {"path": ENTRY, "force": True}),
        ("POST", "objects/copy", {"dest_path": ENTRY, "json": {"src_path": "file"}}),
        ("PUT", "objects/stat/user_metadata", {"path": ENTRY, "json": {"set": {"a": "b"}}}),
        ("PUT", "staging/backing", {"path": ENTRY, "json": {"staging": staging} | description(b"")}),
        ("POST", "staging/pmpu", {"path": ENTRY, "parts": 1}),
        ("POST", "objects/rename", {"json": {"source": ENTRY, "destination": "x", "type": "object"}}),
        ("POST", "objects/rename", {"json": {"source": "file", "destination": f"{FOLDER}x", "type": "object"}}),
        ("POST", "objects/rename", {"json": {"source": "sub/", "destination": "", "type": "common_prefix"}}),
        ("POST", "import", {"json": import_request(prefix(f"{folder}/", FOLDER))}),
    ]:
        reserved(repo.call(method, f"/branches/main/{route}", 403, **request))
    for call in [
        lambda: lake.s3.put_object(**at, Body=b"1"),
        lambda: lake.s3.delete_object(**at),
        lambda: lake.s3.copy_object(**at, CopySource=repo.at("main/file")),
        lambda: lake.s3.create_multipart_upload(**at),
    ]:
        with s3_error(403, "AccessDenied"):
            call()
    assert repo.state() == before


def test_a_delete_of_everything_leaves_the_entries_and_says_so(lake, repo):
    main = Warehouse(repo).namespace("sales")
    main.create("sales.orders")
    repo.upload("main", "a", b"1")
    repo.upload("main", "b", b"1")
    errors = repo.call("POST", "/branches/main/objects/delete", json={"paths": ["a", ENTRY]})["errors"]
    assert [(error["path"], error["status_code"]) for error in errors] == [(ENTRY, 403)]
    answer = lake.s3.delete_objects(Bucket=repo.name, Delete={"Objects": [{"Key": f"main/{ENTRY}"}, {"Key": "main/b"}]})
    assert [(error["Key"], error["Code"]) for error in answer["Errors"]] == [(f"main/{ENTRY}", "AccessDenied")]
    assert repo.paths() == [f"{FOLDER}sales.namespace", ENTRY]


def test_the_entries_stay_when_the_whole_branch_is_moved_or_imported_over(repo, store, folder):
    main = Warehouse(repo).namespace("sales")
    main.create("sales.orders")
    entries = repo.paths()
    repo.upload("main", "a", b"1")
    moving = {"source": "", "destination": "old/", "type": "common_prefix"}
    repo.call("POST", "/branches/main/objects/rename", 204, json=moving)
    assert repo.paths(repo.commit("main")) == [*entries, "old/a"]
    store.write_all(folder, {"b": b"2", ENTRY: b"of an export"})
    Import(repo, prefix(f"{folder}/", "")).completed()
    assert repo.paths() == [*entries, "b"]
    main.load("sales.orders")


def test_the_store_is_only_added_to(lake, repo):
    create(repo, "sales.orders", 1)
    repo.branch("other")
    repo.commit("other", {"file": b"1"})
    file = f"{FOLDER}sales/file"
    at = repo.at(f"{STORE}/{file}")
    lake.s3.put_object(**at, Body=b"content")
    before = repo.state()
    assert [branch["id"] for branch in repo.results("/branches")] == ["main", "other"]
    for method, route, request in [
        ("DELETE", f"/branches/{STORE}", {}),
        ("PUT", f"/branches/{STORE}", {"json": {"type": "reset", "force": True}}),
        ("PUT", f"/branches/{STORE}", {"json": {"type": "object", "path": file}}),
        ("PUT", f"/branches/{STORE}/hard_reset", {"ref": "other", "force": True}),
        ("POST", f"/branches/{STORE}/commits", {"json": {"message": "m"}}),
        ("POST", f"/refs/other/merge/{STORE}", {"json": {}}),
        (
            "POST",
            f"/branches/{STORE}/objects/rename",
            {"json": {"source": file, "destination": f"{file}2", "type": "object"}},
        ),
        ("POST", f"/branches/{STORE}/objects", {"path": "plain", "body": b"1", "headers": BINARY}),
        ("POST", "/tags", {"json": {"id": STORE, "ref": "main"}}),
        ("POST", "/branches", {"json": {"name": f"{STORE}/{FOLDER}sales", "source": "main"}}),
    ]:
        reserved(repo.call(method, route, 403, **request))
    forced = repo.call("POST", f"/branches/{STORE}/objects", 403, path=file, body=b"1", headers=BINARY, force=True)
    assert "never replaced" in forced["message"]
    with s3_error(403, "AccessDenied"):
        lake.s3.put_object(**at, Body=b"other bytes")
    # An engine may send a file twice, and may clean up.
    lake.s3.put_object(**at, Body=b"content")
    lake.s3.delete_object(**at)
    lake.s3.delete_objects(Bucket=repo.name, Delete={"Objects": [{"Key": at["Key"]}]})
    assert repo.state() == before


def test_a_file_is_deleted_for_good_only_by_one_who_may_collect_garbage(lake, repo):
    create(repo, "sales.orders", 1)
    first, second, *rest = repo.paths(STORE)
    developer, route = Users(lake).user("Developers").view(repo), f"/branches/{STORE}/objects"
    for method, path, request, status in [
        ("DELETE", route, {"path": first}, 204),
        ("POST", f"{route}/delete", {"json": {"paths": [second]}}, 200),
    ]:
        assert_denied(developer.call(method, path, 401, force=True, **request), "retention:RunGarbageCollection")
        repo.call(method, path, status, force=True, **request)
    assert repo.paths(STORE) == rest


def test_no_clean_up_on_a_branch_and_no_collection_breaks_another(lake, repo):
    create(repo, "sales.orders", 1).append(rows(2))
    repo.tag("v1", repo.commit("main"))
    repo.branch("job")
    table = load(repo, "sales.orders", "job")
    table.overwrite(rows(3))
    table.maintenance.expire_snapshots().by_ids([old.snapshot_id for old in table.snapshots()[:2]]).commit()
    # What an engine does with the files that it takes for orphans.
    for path in repo.paths(STORE):
        table.io.delete(f"s3://{repo.name}/{STORE}/{path}")
    catalog(repo, "job").purge_table("sales.orders")
    repo.call("DELETE", "/branches/job", 204)
    load(repo, "sales.orders").append(rows(4))
    repo.commit("main", {"garbage": b"1"})
    repo.commit("main", {"garbage": None})
    retain(repo, 0)

    assert collect(repo)["bytes_deleted"] == 1
    assert (ids(repo, "sales.orders"), ids(repo, "sales.orders", "v1")) == ([1, 2, 4], [1, 2])
    for old in load(repo, "sales.orders").metadata.metadata_log:
        lake.s3.get_object(**repo.at(key_of(old.metadata_file)))["Body"].read()


def test_tables_come_back_from_a_dump(lake, folder):
    repo = lake.new_repository(storage_namespace=folder)
    create(repo, "sales.orders", 1)
    repo.commit("main")
    dump = repo.call("PUT", "/refs/dump", 201)
    repo.call("DELETE", "", 204)
    creation = {"name": repo.name, "storage_namespace": folder}
    wait_for(
        "its name to be free", lambda: lake.rest.send("POST", "/repositories", json=creation, bare=True).status == 201
    )
    repo.call("PUT", "/refs/restore", json=dump)
    load(repo, "sales.orders").append(rows(2))
    collect(repo)
    assert ids(repo, "sales.orders") == [1, 2]


@pytest.mark.parametrize("flags", [[], ["--copy"]])
def test_tables_migrate_from_another_varve(sandbox, flags):
    pair = Pair(sandbox)
    theirs, ours = pair.new()
    table = create(theirs, "sales.orders", 1)
    theirs.commit("main")
    pair.migrate(theirs, *flags)
    ours.branch("own")
    create(ours, "sales.own", 7, ref="own")
    table.append(rows(2))
    pair.migrate(theirs, *flags, "--overwrite")
    assert pair.migrate(theirs, *flags)["bytes_copied"] == 0
    collect(ours)
    assert ids(ours, "sales.own", "own") == [7]
    load(ours, "sales.orders").append(rows(3))
    assert [ids(ours, "sales.orders", ref) for ref in ["main@", "main"]] == [[1], [1, 2, 3]]


def test_no_migration_replaces_or_removes_a_file(repo):
    create(repo, "sales.orders", 1)
    path, before = repo.paths(STORE)[0], repo.state()
    other = {"size_bytes": 1, "checksum": "other", "mtime": 1, "bytes": "gone"}
    for change in [{"path": path}, {"path": path, "object": other}, {"path": "plain", "object": other}]:
        repo.call(
            "POST", f"/migration/branches/{STORE}", 403, json={"changes": [change], "branch": {"overwrite": True}}
        )
    assert repo.state() == before


def test_a_bucket_with_an_empty_store_is_empty(lake, repo):
    Warehouse(repo).namespace("sales").call("DELETE", "/namespaces/sales", 204)
    lake.s3.delete_bucket(Bucket=repo.name)
    repo = lake.new_repository()
    main = Warehouse(repo).namespace("sales")
    main.create("sales.orders")
    for path in ["/namespaces/sales/tables/orders", "/namespaces/sales"]:
        main.call("DELETE", path, 204)
    with s3_error(409, "BucketNotEmpty"):
        lake.s3.delete_bucket(Bucket=repo.name)
