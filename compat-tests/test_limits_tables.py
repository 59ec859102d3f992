"""The limits of the catalog and of diffs. `test_catalog_routes.py` and `test_table_diff_delta.py` have others."""

import gzip
import json

import pytest

from harness.bulk import branch_with
from harness.catalog import FOLDER, ROOT, SCHEMA, Warehouse, identifier, setting, table_route
from harness.delta_log import add, column, creation, log, log_path, metadata, struct
from harness.rest import http
from harness.serve import Serve

TABLES, ORDERS, REGISTER = "/namespaces/sales/tables", table_route("sales.orders"), "/namespaces/sales/register"


def with_orders(repo):
    main = Warehouse(repo).namespace("sales")
    main.create("sales.orders")
    return main


@pytest.fixture
def main(repo):
    return with_orders(repo)


@pytest.fixture
def own_repo(sandbox):
    """On a server of its own, for what would weigh on a shared one."""
    return Serve(sandbox).lake.new_repository()


def create(main, name="new", schema=SCHEMA, **fields):
    return main.send("POST", TABLES, json={"name": name, "schema": schema} | fields)


def partitioned(main, count):
    columns = [{"id": n, "name": f"c{n}", "type": "long", "required": False} for n in range(1, count + 1)]
    fields = [{"source-id": column["id"], "name": column["name"], "transform": "identity"} for column in columns]
    return create(main, schema=SCHEMA | {"fields": columns}, **{"partition-spec": {"fields": fields}})


def nested(main, levels):
    return main.send("POST", ORDERS, body=b'{"updates": [], "x": %b}' % (b"[" * (levels - 1) + b"]" * (levels - 1)))


# The limit, words of the refusal, and a request of any size.
LIMITS = {
    "levels": (16, "16 levels", lambda main, n: main.send("POST", "/namespaces", json={"namespace": ["n"] * n})),
    "name": (512, "512 bytes", lambda main, n: create(main, "t" * (n - len("sales/")))),
    "partition fields": (256, "256 fields", partitioned),
    "format version": (3, "format", lambda main, n: create(main, properties={"format-version": str(n)})),
    "body": (8 << 20, "8388608 bytes", lambda main, n: main.send("POST", ORDERS, body=b'{"updates": []}'.ljust(n))),
    "depth": (100, "100 levels", nested),
    "updates": (10_000, "10000 updates", lambda main, n: main.send("POST", ORDERS, json={"updates": [setting()] * n})),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_accepted_and_one_more_is_refused(repo, main, name):
    limit, cause, request = LIMITS[name]
    before, refusal = repo.state(), request(main, limit + 1)
    assert refusal.status == 400, refusal.data[:500]
    assert cause in refusal.json()["error"]["message"]
    assert repo.state() == before
    accepted = request(main, limit)
    assert accepted.status == 200, accepted.data[:500]


def registration(repo, name, file):
    repo.upload("main", name, file)
    return {"name": name, "metadata-location": f"s3://{repo.name}/main/{name}"}


def metadata_with(main, **fields):
    return json.dumps(main.load("sales.orders")["metadata"] | fields).encode()


@pytest.mark.long
def test_a_metadata_file(repo, main):
    file = metadata_with(main).ljust((64 << 20) + 1)
    for name, data in {"plain": file, "packed": gzip.compress(file, 1)}.items():
        assert "67108864 bytes" in main.refused("POST", REGISTER, 400, json=registration(repo, name, data))


def test_a_table_with_many_schemas_takes_fewer_updates(repo, main):
    file = metadata_with(main, schemas=[SCHEMA | {"schema-id": number} for number in range(39_998)])
    main.call("POST", REGISTER, json=registration(repo, "old", file))
    assert "5000 updates" in main.refused("POST", table_route("sales.old"), 400, json={"updates": [setting()] * 5001})


@pytest.mark.long
def test_the_metadata_of_a_table_and_of_a_transaction(own_repo):
    repo, main = own_repo, with_orders(own_repo)
    names, file = "abcde", gzip.compress(metadata_with(main, properties={"large": "x" * (60 << 20)}), 1)
    for name in names:
        main.call("POST", REGISTER, json=registration(repo, name, file))
    before, growth = repo.state(), {"updates": [setting(more="x" * (5 << 20))]}
    assert "more than 67108864 bytes" in main.refused("POST", table_route("sales.a"), 400, json=growth)
    changes = [{"identifier": identifier(f"sales.{name}"), "updates": [setting(a="1")]} for name in names]
    assert "268435456 bytes" in main.refused("POST", "/transactions/commit", 400, json={"table-changes": changes})
    assert repo.state() == before


def test_the_body_of_a_request_for_a_token(lake):
    refusal = http.request("POST", f"{lake.url}{ROOT}/oauth/tokens", body=b"scope=".ljust((16 << 10) + 1, b"x"))
    assert refusal.status == 400
    assert b"16384 bytes" in refusal.data


def test_the_location_of_a_table(main):
    home = main.load("sales.orders")["metadata"]["location"] + "/"
    assert "at most 1100" in create(main, location=home.ljust(1101, "x")).json()["error"]["message"]
    assert create(main, location=home.ljust(1100, "x")).status == 200


@pytest.mark.long
def test_a_listing_that_is_not_paged(own_repo):
    Warehouse(own_repo).namespace("sales")
    own_repo.commit("main")
    branch_with(own_repo, "many", (f"{FOLDER}sales/t{number}.table" for number in range(100_000)))
    many = Warehouse(own_repo, "many")
    assert len(many.tables("sales")) == 100_000
    many.create("sales.last")
    assert "more than 100000 names: ask for them in pages" in many.refused("GET", TABLES, 400)


@pytest.mark.long
def test_the_files_of_a_delta_log(own_repo):
    branch_with(own_repo, "many", (log_path("t/", version) for version in range(500_001)))
    assert "more than 500000 files" in own_repo.table_diff("main", "many", "t", 422)["message"]


def test_the_size_of_a_delta_checkpoint(sandbox):
    serve, path, size = Serve(sandbox), log_path("t/", 0, "checkpoint.parquet"), (1 << 30) + 1
    repo = serve.lake.new_repository()
    repo.branch("job")
    address = repo.backing("job", path)["physical_address"]
    file = serve.data_dir / "blockstore" / address.removeprefix("local://")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as sparse:
        sparse.truncate(size)
    repo.link("job", path, address, b"", size_bytes=size)
    assert "more than 1073741824 bytes" in repo.table_diff("main", "job", "t", 422)["message"]


@pytest.mark.long
def test_rows_are_not_counted_in_a_delta_table_with_too_many_files(sandbox):
    repo = Serve(sandbox, "--differ-timeout", "10m").lake.new_repository()
    empty, files = repo.head(), b"".join(b'{"add":{"path":"%d"}}\n' % number for number in range(2_000_000))
    most = repo.commit("main", log("t/", creation(column("id"))) | {log_path("t/", 1): files})
    more = repo.commit("main", log("t/", [add("last", 1)], first=2))
    for ref, is_past in [(most, False), (more, True)]:
        (note,) = repo.table_diff(empty, ref, "t")["notes"]
        assert ("more than 2000000 files" in note) == is_past, note


@pytest.mark.long
def test_a_page_of_large_delta_commits_is_cut_short(own_repo):
    large = [{"commitInfo": {"operation": "WRITE", "operationParameters": {"predicate": "x" * (8 << 20)}}}]
    first = own_repo.commit("main", log("t/", creation(column("id"))))
    own_repo.commit("main", log("t/", large, large, large, first=1))
    page = own_repo.table_diff(first, "main", "t")
    rest = own_repo.table_diff(first, "main", "t", after=page["pagination"]["next_offset"])
    assert [[entry["version"] for entry in it["results"]] for it in [page, rest]] == [[1, 2], [3]]


@pytest.mark.long
def test_the_changes_to_a_schema_are_cut_short(own_repo):
    """Each change repeats the name of the struct."""
    fields, name = [column(f"c{number}") for number in range(21)], "s" * (1 << 20)
    first = own_repo.commit("main", log("t/", creation(column(name, struct(fields[0])))))
    own_repo.commit("main", log("t/", [metadata(column(name, struct(*fields)))], first=1))
    diff = own_repo.table_diff(first, "main", "t")
    assert len(diff["schema_changes"]) == 15
    assert diff["notes"] == ["Only the first 16777216 bytes of the schema's changes are listed."]
