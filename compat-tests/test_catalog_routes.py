"""The Iceberg REST catalog, route by route."""

import gzip
import json

import pytest

from harness.catalog import FOLDER, ROOT, SCHEMA, STORE, Warehouse, identifier, key_of, route, setting, table_route
from harness.hooks import action, lua, refused_commit
from harness.iceberg import catalog, create, ids, rows
from harness.rest import Rest


@pytest.fixture
def main(repo):
    return Warehouse(repo).namespace("sales")


def changes(*names, requirements=(), **properties):
    change = {"requirements": requirements, "updates": [setting(**properties)]}
    return [{"identifier": identifier(name)} | change for name in names]


def with_doc(doc):
    return SCHEMA | {"fields": [SCHEMA["fields"][0] | {"doc": doc}]}


def test_the_config_leads_to_a_warehouse_and_its_files(lake, repo):
    root = Rest(lake.address, lake.keys, ROOT)
    config = root.call("GET", "/config", warehouse=repo.name)
    assert config == root.call("GET", "/config", warehouse=f"{repo.name}/main")
    assert config["defaults"]["s3.endpoint"] == lake.url
    assert "POST /v1/{prefix}/transactions/commit" in config["endpoints"]
    for warehouse, status, type in [
        ("", 400, "BadRequestException"),
        (f"s3://{repo.name}/main", 400, "BadRequestException"),
        ("absent/main", 404, "NoSuchWarehouseException"),
        (f"{repo.name}/absent", 404, "NoSuchWarehouseException"),
    ]:
        response = root.send("GET", "/config", warehouse=warehouse)
        assert (response.status, response.json()["error"]["type"]) == (status, type)


def test_namespaces(main):
    main.namespace("a.b.c", owner="me", size="big")
    assert main.call("GET", "/namespaces")["namespaces"] == [["a"], ["sales"]]
    assert main.call("GET", "/namespaces", parent="a\x1fb")["namespaces"] == [["a", "b", "c"]]
    change = {"updates": {"owner": "you"}, "removals": ["size", "absent"]}
    changed = main.call("POST", f"{route('a.b.c')}/properties", json=change)
    assert changed == {"updated": ["owner"], "removed": ["size"], "missing": ["absent"]}
    assert main.call("GET", route("a.b.c")) == {"namespace": ["a", "b", "c"], "properties": {"owner": "you"}}
    assert "both" in main.refused(
        "POST", f"{route('a')}/properties", 422, json={"updates": {"x": ""}, "removals": ["x"]}
    )
    assert "AlreadyExistsException" in main.refused("POST", "/namespaces", 409, json={"namespace": ["sales"]})
    assert "NamespaceNotEmptyException" in main.refused("DELETE", route("a"), 409)

    main.call("HEAD", route("a"), 204)
    main.call("DELETE", route("a.b.c"), 204)
    assert main.send("HEAD", route("a")).status == 404
    for method, path, request in [
        ("GET", route("a"), {}),
        ("DELETE", route("a"), {}),
        ("GET", "/namespaces", {"parent": "a"}),
        ("GET", f"{route('a')}/tables", {}),
        ("POST", f"{route('a')}/properties", {"json": {}}),
        ("POST", f"{route('a')}/tables", {"json": {"name": "t", "schema": SCHEMA}}),
    ]:
        assert "NoSuchNamespaceException" in main.refused(method, path, 404, **request)


@pytest.mark.parametrize("size", [1, 2, 100])
def test_listings_are_paged(main, size):
    names = ["a", "a b", "a-b", "a0", "a_", "é"]
    for name in names:
        main.namespace(f"sales.{name}").namespace(f"sales.{name}.inner").create(f"sales.{name}")
    for path, field, query in [
        ("/namespaces", "namespaces", {"parent": "sales"}),
        ("/namespaces/sales/tables", "identifiers", {}),
    ]:
        found, token = [], ""
        while token is not None:
            page = main.call("GET", path, pageToken=token, pageSize=size, **query)
            assert 1 <= len(page[field]) <= size
            found, token = found + page[field], page["next-page-token"]
        assert sorted(one["name"] if field == "identifiers" else one[-1] for one in found) == names


def test_a_table_is_created_changed_renamed_and_dropped(lake, repo, main):
    created = main.create("sales.orders", properties={"a": "1"})
    assert created["metadata"]["location"].startswith(f"s3://{repo.name}/{STORE}/{FOLDER}sales/orders.")
    assert main.load("sales.orders") == created
    tag = {"If-None-Match": main.send("GET", table_route("sales.orders")).headers["ETag"]}
    main.call("GET", table_route("sales.orders"), 304, headers=tag)
    assert main.update("sales.orders", setting(a="1")) == created

    changed = main.update("sales.orders", setting(a="2"))
    assert main.call("GET", table_route("sales.orders"), headers=tag) == changed
    assert [old["metadata-file"] for old in changed["metadata"]["metadata-log"]] == [created["metadata-location"]]
    for table in [created, changed]:
        file = lake.s3.get_object(**repo.at(key_of(table["metadata-location"])))
        assert json.load(file["Body"]) == table["metadata"]

    def rename(source, destination):
        return {"json": {"source": identifier(source), "destination": identifier(destination)}}

    main.namespace("old").create("old.taken")
    assert "AlreadyExists" in main.refused("POST", "/tables/rename", 409, **rename("sales.orders", "old.taken"))
    assert "NoSuchNamespace" in main.refused("POST", "/tables/rename", 404, **rename("sales.orders", "absent.t"))
    main.call("POST", "/tables/rename", 204, **rename("sales.orders", "old.orders"))
    renamed = main.load("old.orders")["metadata"]
    assert (main.tables("sales"), renamed["table-uuid"]) == ([], changed["metadata"]["table-uuid"])
    assert "NoSuchTable" in main.refused("POST", "/tables/rename", 404, **rename("sales.orders", "old.other"))

    main.call("HEAD", table_route("old.orders"), 204)
    main.call("DELETE", table_route("old.orders"), 204, purgeRequested=True)
    for method, request in [("GET", {}), ("DELETE", {}), ("POST", {"json": {"updates": []}})]:
        assert "NoSuchTableException" in main.refused(method, table_route("old.orders"), 404, **request)
    lake.s3.head_object(**repo.at(key_of(changed["metadata-location"])))


def test_a_transaction_changes_every_table_or_none(repo, main):
    def commit(status, *table_changes):
        return main.refused("POST", "/transactions/commit", status, json={"table-changes": table_changes})

    for name in ["sales.a", "sales.b"]:
        main.create(name)
    before, (good,) = repo.state(), changes("sales.a", x="1")
    outdated = [{"type": "assert-current-schema-id", "current-schema-id": 7}]
    assert "CommitFailedException: Requirement failed" in commit(409, good, *changes("sales.b", requirements=outdated))
    assert "NoSuchTableException" in commit(404, good, *changes("sales.absent"))
    assert "twice" in commit(400, good, good)
    assert "1 to 100 tables" in commit(400)
    assert "1 to 100 tables" in commit(400, *changes(*(f"sales.{number}" for number in range(101))))
    assert repo.state() == before
    main.call("POST", "/transactions/commit", 204, json={"table-changes": changes("sales.a", "sales.b", x="1")})
    assert main.properties("sales.a") == main.properties("sales.b") == {"x": "1"}


def test_a_table_is_registered_again_or_taken_in_from_a_branch(lake, repo, main):
    table = create(repo, "sales.orders", 1)
    opened, first = catalog(repo), table.metadata_location
    table.append(rows(2))
    assert opened.register_table("sales.earlier", first).metadata_location == first
    assert ids(repo, "sales.earlier") == [1]

    outside = main.load("sales.orders")["metadata"] | {"location": f"s3://{repo.name}/main/old"}
    repo.upload("main", "old/v1.gz.metadata.json", gzip.compress(json.dumps(outside).encode()))
    request = {"name": "earlier", "metadata-location": f"s3://{repo.name}/main/old/v1.gz.metadata.json"}
    assert "AlreadyExists" in main.refused("POST", "/namespaces/sales/register", 409, json=request)
    main.call("POST", "/namespaces/sales/register", json=request | {"overwrite": True})
    opened.load_table("sales.earlier").append(rows(3))
    assert (ids(repo, "sales.earlier"), main.properties("sales.earlier")["gc.enabled"]) == ([1, 2, 3], "false")
    assert repo.paths(prefix="old/") == ["old/v1.gz.metadata.json"]

    repo.upload("main", "text", b"text")
    repo.upload("main", "bomb", gzip.compress(json.dumps(outside | {"padding": [{}] * 500_000}).encode()))
    for location, status, cause in [
        (f"s3://{repo.name}/main/text", 400, "not Iceberg table metadata"),
        (f"s3://{repo.name}/main/bomb", 400, "more than 4000000 values"),
        (f"s3://{repo.name}/main/absent", 404, "NotFoundException"),
        (f"s3://{repo.name}/absent/text", 404, "NotFoundException"),
        ("s3://another/main/text", 400, "an object of this repository"),
        ("file:///metadata.json", 400, "an object of this repository"),
    ]:
        request = {"name": "new", "metadata-location": location}
        assert cause in main.refused("POST", "/namespaces/sales/register", status, json=request)


def test_bad_requests_change_nothing(repo, main):
    main.create("sales.orders")
    before, on_a_branch = repo.state(), f"s3://{repo.name}/main/orders"
    tables, orders = "/namespaces/sales/tables", table_route("sales.orders")
    snapshot = {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": 1, "manifest-list": f"{on_a_branch}/list"}
    statistics = {"snapshot-id": 1, "statistics-path": f"{on_a_branch}/stats", "file-size-in-bytes": 1}
    for path, body, cause in [
        ("/namespaces", {"namespace": []}, "1 to 16 levels"),
        ("/namespaces", {"namespace": ["a\x1fb"]}, "control character"),
        ("/namespaces", {"namespace": ["n"], "properties": {"a": "x" * (1 << 20)}}, "1048576 bytes"),
        (tables, {"name": "t"}, "schema"),
        (tables, {"name": "", "schema": SCHEMA}, "empty"),
        (tables, {"name": "t" * 512, "schema": SCHEMA}, "512 bytes"),
        (tables, {"name": "t", "schema": SCHEMA, "location": on_a_branch}, "give no location"),
        (tables, {"name": "t", "schema": SCHEMA, "properties": {"write.data.path": on_a_branch}}, "write.data.path"),
        (orders, {"updates": [{"action": "set-location", "location": on_a_branch}]}, "every branch shares"),
        (orders, {"updates": [{"action": "add-snapshot", "snapshot": snapshot}]}, "manifest list"),
        (orders, {"updates": [{"action": "set-statistics", "statistics": statistics}]}, "statistics file"),
        (orders, {"updates": [], "padding": [{}] * 60_000}, "more than 500000 values"),
        (tables, {"name": "t", "schema": with_doc(json.loads("[" * 96 + "]" * 96))}, "would be too large"),
        (tables, {"name": "..", "schema": SCHEMA}, "empty, . or .."),
        (orders, {"updates": [{"action": "explode"}]}, "explode"),
        (orders, {"requirements": [{"type": "assert-luck"}]}, "assert-luck"),
        (orders, {"updates": [setting()] * 10_001}, "10000 updates"),
        ("/transactions/commit", {"table-changes": [{"updates": []}]}, "identifier"),
    ]:
        assert cause in main.refused("POST", path, 400, json=body)
    for body in [b"", b"[" * 100_000, b"\xff"]:
        main.refused("POST", orders, 400, body=body)
    assert "pageSize" in main.refused("GET", tables, 400, pageSize=0)
    assert "UTF-8" in main.refused("GET", "/namespaces/%ff", 400)
    assert "no such operation" in main.refused("GET", "/namespaces/sales/views", 404)
    assert repo.state() == before


def test_only_a_branch_that_is_not_protected_takes_changes(repo, main):
    main.create("sales.orders")
    commit = repo.commit("main")
    repo.tag("v1")
    repo.protect("main", "_*")
    before = repo.state()
    for ref in ["main", "v1", commit, "main@", "main~0"]:
        warehouse = Warehouse(repo, ref)
        assert warehouse.tables("sales") == ["orders"]
        for method, path, body in [
            ("POST", "/namespaces", {"namespace": ["new"]}),
            ("POST", "/namespaces/sales/tables", {"name": "new", "schema": SCHEMA, "stage-create": True}),
            ("POST", table_route("sales.orders"), {"updates": [setting(a="1")]}),
            ("DELETE", table_route("sales.orders"), None),
        ]:
            assert "ForbiddenException" in warehouse.refused(method, path, 403, json=body)
    assert "reserved" in Warehouse(repo, STORE).refused("POST", "/namespaces", 403, json={"namespace": ["new"]})
    assert repo.state() == before
    repo.branch("job")
    create(repo, "sales.new", 1, ref="job")
    repo.commit("job")
    repo.merge("job", "main")
    assert ids(repo, "sales.new") == [1]


def test_a_hook_judges_a_table_and_a_reset_discards_it(repo, main):
    script = """
        local lakefs = require("lakefs")
        local _, diff = lakefs.diff_branch(action.repository_id, action.branch_id, "", 10, "_varve_tables/")
        for _, change in ipairs(diff.results) do
            if change.type == "removed" then error(change.path .. " must stay") end
        end
    """
    main.create("sales.orders")
    repo.commit("main", action("pre-commit", lua(script)))
    main.call("DELETE", table_route("sales.orders"), 204)
    assert "sales/orders.table must stay" in refused_commit(repo, "main")
    repo.call("PUT", "/branches/main", 204, json={"type": "reset"})
    assert main.tables("sales") == ["orders"]


def test_a_namespace_that_a_merge_drops_lasts_while_it_has_a_table(repo, main):
    repo.branch("job", repo.commit("main"))
    Warehouse(repo, "job").create("sales.orders")
    main.call("DELETE", route("sales"), 204)
    for branch in ["main", "job"]:
        repo.commit(branch)
    repo.merge("job", "main")
    assert (main.call("GET", "/namespaces")["namespaces"], main.tables("sales")) == ([["sales"]], ["orders"])


def test_a_repository_called_iceberg_is_still_a_bucket(lake):
    repo = lake.new_repository("iceberg", default_branch="v1")
    lake.s3.put_object(**repo.at("v1/config"), Body=b"mine")
    assert lake.s3.get_object(**repo.at("v1/config"))["Body"].read() == b"mine"
    assert Warehouse(repo, "v1").call("GET", "/namespaces")["namespaces"] == []
    repo.call("DELETE", "", 204)
