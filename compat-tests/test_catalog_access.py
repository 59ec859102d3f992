"""Logging in to the catalog, what each of its operations needs, and what the audit log says."""

from urllib.parse import urlencode

import pytest

from harness.catalog import FOLDER, ROOT, SCHEMA, STORE, Warehouse, identifier, route, setting, table_route
from harness.iceberg import catalog, create, ids, load, rows
from harness.rest import Rest, basic_auth, bearer, http, log_in
from harness.s3 import Keys
from harness.users import Users, allow, arn, assert_denied, deny

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


def get_token(lake, status=200, headers=None, grant_type="client_credentials", **form):
    body = urlencode(form | {"grant_type": grant_type})
    response = http.request("POST", f"{lake.url}{ROOT}/oauth/tokens", body=body, headers=headers)
    assert response.status == status, response.data
    return response.json()


def test_a_key_gives_a_token_that_lasts_no_longer_than_it(lake, repo):
    def status(token):
        return (
            Rest(lake.address, user.keys, ROOT)
            .send("GET", "/config", warehouse=repo.name, headers=bearer(token))
            .status
        )

    user = Users(lake).user("Viewers")
    answer = get_token(lake, client_id=user.keys.id, client_secret=user.keys.secret, scope="catalog")
    token, login = answer["access_token"], log_in(lake.address, user.keys)["token"]
    assert (answer["token_type"], answer["expires_in"] > 60) == ("bearer", True)
    renewed = get_token(lake, headers=bearer(token), grant_type=EXCHANGE, subject_token=token)["access_token"]
    tokens = [token, renewed, login, get_token(lake, headers=basic_auth(user.keys))["access_token"]]
    assert [status(one) for one in [*tokens, token[:-4]]] == [200, 200, 200, 200, 401]
    # What can be renewed opens nothing else, and what opens everything cannot be renewed.
    user.rest.call("GET", "/user", 401, headers=bearer(token))
    get_token(lake, 401, grant_type=EXCHANGE, subject_token=login)

    lake.rest.call("DELETE", f"/auth/users/{user.name}/credentials/{user.keys.id}", 204)
    assert {status(one) for one in tokens} == {401}
    get_token(lake, 401, grant_type=EXCHANGE, subject_token=token)


def test_bad_logins(lake):
    keys = Users(lake).user().keys
    assert get_token(lake, 401, client_id=keys.id, client_secret="wrong")["error"] == "invalid_client"
    assert "client_id" in get_token(lake, 401, client_secret=keys.secret)["error_description"]
    badly_joined = get_token(lake, 400, grant_type=f"password\nclient_secret={keys.secret}")
    assert (badly_joined["error"], keys.secret[:8] in str(badly_joined)) == ("invalid_request", False)
    assert "16384 bytes" in get_token(lake, 400, scope="x" * 20_000)["error_description"]


def test_each_operation_needs_each_of_its_rights(lake, repo):
    def on(action, entry):
        return f"fs:{action}Object", arn(repo, f"object/{FOLDER}{entry}")

    main, users = Warehouse(repo).namespace("n").namespace("empty"), Users(lake)
    file = main.create("n.a")["metadata-location"]
    main.create("n.b")
    repo.commit("main")
    listing, change = [("fs:ListObjects", arn(repo))], {"updates": [setting(x="1")]}
    both = [{"identifier": identifier(name)} | change for name in ["n.a", "n.b"]]
    change_a, change_b = ([on("Read", f"n/{name}.table"), on("Write", f"n/{name}.table")] for name in "ab")
    operations = [
        ("GET", "/namespaces", None, listing),
        ("POST", "/namespaces", {"namespace": ["new"]}, [on("Write", "new.namespace")]),
        ("GET", route("n"), None, [on("Read", "n.namespace")]),
        ("HEAD", route("n"), None, [on("Read", "n.namespace")]),
        ("DELETE", route("empty"), None, [on("Delete", "empty.namespace")]),
        (
            "POST",
            "/namespaces/n/properties",
            {"updates": {"x": ""}},
            [on("Read", "n.namespace"), on("Write", "n.namespace")],
        ),
        ("GET", "/namespaces/n/tables", None, listing),
        ("POST", "/namespaces/n/tables", {"name": "c", "schema": SCHEMA}, [on("Write", "n/c.table")]),
        (
            "POST",
            "/namespaces/n/register",
            {"name": "d", "metadata-location": file},
            [on("Write", "n/d.table"), on("Read", file.partition(FOLDER)[2])],
        ),
        ("GET", table_route("n.a"), None, [on("Read", "n/a.table")]),
        ("HEAD", table_route("n.a"), None, [on("Read", "n/a.table")]),
        ("POST", table_route("n.a"), change, change_a),
        ("POST", "/transactions/commit", {"table-changes": both}, change_a + change_b),
        (
            "POST",
            "/tables/rename",
            {"source": identifier("n.a"), "destination": identifier("n.e")},
            [on("Read", "n/a.table"), on("Delete", "n/a.table"), on("Write", "n/e.table")],
        ),
        ("DELETE", table_route("n.b"), None, [on("Delete", "n/b.table")]),
    ]
    config = Rest(lake.address, lake.keys, ROOT).call("GET", "/config", warehouse=repo.name)
    assert len(operations) == len(config["endpoints"])
    for method, path, body, needs in operations:
        before = repo.state()
        for lacking in needs:
            user = users.user("SuperUsers", deny(*lacking))
            assert main.send(method, path, json=body, headers=basic_auth(user.keys)).status == 403, (path, lacking)
        for proof in [basic_auth(Keys(user.keys.id, "wrong")), {"Authorization": ""}]:
            assert main.send(method, path, json=body, headers=proof).status == 401
        assert repo.state() == before
        enough = users.user(*(allow(*need) for need in needs))
        assert main.send(method, path, json=body, headers=basic_auth(enough.keys)).status in (200, 204), path
    assert Rest(lake.address, enough.keys, ROOT).send("GET", "/config", warehouse=repo.name).status == 403


def test_one_pattern_covers_a_table_and_its_files(lake, repo):
    create(repo, "sales.orders", 1)
    secret = create(repo, "sales.orders_secret", 2)
    orders = allow("fs:ReadObject fs:WriteObject", arn(repo, f"object/{FOLDER}sales/orders.*"))
    view = Users(lake).user(allow("fs:ReadRepository fs:ListObjects", arn(repo)), orders).view(repo)
    load(view, "sales.orders").append(rows(3))
    assert ids(view, "sales.orders") == [1, 3]
    view.table_diff("main@", "main", "sales.orders", type="iceberg")

    assert "fs:ReadObject" in Warehouse(view).refused("GET", table_route("sales.orders_secret"), 403)
    assert_denied(view.table_diff("main@", "main", "sales.orders_secret", 401, type="iceberg"), "fs:ReadObject")
    files = repo.paths(STORE, prefix=secret.location().split("/", 4)[4])
    assert len(files) >= 4
    for path in files:
        assert_denied(view.call("GET", f"/refs/{STORE}/objects", 401, path=path), "fs:ReadObject")


def test_a_renamed_tables_new_rows_are_under_its_new_name(lake, repo):
    create(repo, "staging.orders", 1)
    Warehouse(repo).namespace("secret")
    catalog(repo).rename_table("staging.orders", "secret.orders").append(rows(2))
    files = [path.removeprefix(FOLDER) for path in repo.paths(STORE) if path.endswith(".parquet")]
    assert ([path.partition(".")[0] for path in files], ids(repo, "secret.orders")) == (
        ["secret/orders", "staging/orders"],
        [1, 2],
    )


@pytest.mark.parametrize(("group", "outcome"), [("Developers", "allowed"), ("Viewers", "denied")])
def test_the_audit_log_names_the_table_and_the_branch(lake, repo, group, outcome):
    repo.branch("job")
    Warehouse(repo, "job").namespace("sales")
    user = Users(lake).user(group)
    Warehouse(user.view(repo), "job").send("POST", "/namespaces/sales/tables", json={"name": "t", "schema": SCHEMA})
    (record,) = lake.rest.results("/audit", user=user.name, action="fs:WriteObject")
    found = [record[name] for name in ["operation", "resource", "ref", "outcome", "access_key_id"]]
    assert found == ["createTable", arn(repo, f"object/{FOLDER}sales/t.table"), "job", outcome, user.keys.id]
