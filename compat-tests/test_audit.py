"""What the audit log records, and how it is read."""

import csv
import io
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness.imports import Import, import_request, prefix
from harness.polling import wait_for
from harness.repository import BINARY
from harness.rest import Rest, basic_auth, http
from harness.s3 import Keys, s3_error
from harness.serve import Serve
from harness.users import Users, allow, arn, deny
from harness.wire import Exchange


def records(lake, **filters):
    """Oldest first."""
    found = lake.rest.results("/audit", **({"amount": 1000} | filters))
    return sorted(found, key=lambda record: (record["time_ms"], record["request_id"], record["sequence"]))


def columns(found, *names):
    return [tuple(record[name] for name in names) for record in found]


def test_a_record_says_who_did_what_when_and_from_where(lake, repo):
    user, before_ms = Users(lake).user("Developers"), time.time_ns() // 10**6
    response = user.view(repo).send("POST", "/branches/main/objects", path="a b", body=b"1", headers=BINARY)
    after_ms = time.time_ns() // 10**6
    (record,) = records(lake, user=user.name)
    assert before_ms <= record["time_ms"] <= after_ms
    assert round(datetime.fromisoformat(record.pop("time")).timestamp() * 1000) == record.pop("time_ms")
    assert record == {
        "sequence": record["sequence"],
        "user": user.name,
        "access_key_id": user.keys.id,
        "source_address": "127.0.0.1",
        "action": "fs:WriteObject",
        "resource": arn(repo, "object/a b"),
        "outcome": "allowed",
        "request_id": response.headers["x-request-id"],
        "operation": "uploadObject",
        "repository": repo.name,
        "ref": "main",
        "commit_id": "",
        "detail": "",
        "error": "",
    }


def test_s3_records_each_object_its_source_and_how_it_ended(lake, repo):
    repo.branch("feature/x")
    user = Users(lake).user("Developers", deny("fs:DeleteObject", arn(repo, "object/kept")))
    put = user.s3.put_object(**repo.at("feature/x/a"), Body=b"1")
    user.s3.copy_object(**repo.at("main/kept"), CopySource=repo.at("feature/x/a"))
    with s3_error(404):
        user.s3.get_object(**repo.at("main/absent"))
    user.s3.delete_objects(Bucket=repo.name, Delete={"Objects": [{"Key": "main/kept"}, {"Key": "feature/x/a"}]})
    found = records(lake, user=user.name)
    assert found[0]["request_id"] == put["ResponseMetadata"]["RequestId"]
    for record in found:
        record["resource"] = record["resource"].removeprefix(arn(repo, "object/"))
    assert sorted(columns(found, "operation", "action", "ref", "resource", "outcome", "error")) == [
        ("CopyObject", "fs:ReadObject", "feature/x", "a", "allowed", ""),
        ("CopyObject", "fs:WriteObject", "main", "kept", "allowed", ""),
        ("DeleteObjects", "fs:DeleteObject", "feature/x", "a", "allowed", ""),
        ("DeleteObjects", "fs:DeleteObject", "main", "kept", "denied", "denied"),
        ("GetObject", "fs:ReadObject", "main", "absent", "allowed", "404 Not Found"),
        ("PutObject", "fs:WriteObject", "feature/x", "a", "allowed", ""),
    ]


def test_a_change_to_a_ref_is_recorded_once_with_its_commit(lake, repo, store, folder):
    store.write(f"{folder}/a", b"1")
    user, first = Users(lake).user("SuperUsers"), repo.head()
    view = user.view(repo)
    view.branch("dev")
    repo.upload("dev", "gone", b"")
    repo.delete("dev", "gone")
    view.call("POST", "/branches/dev/commits", 400, json={"message": "nothing"})
    commit = view.commit("dev", allow_empty=True)
    merge = view.merge("dev", "main", allow_empty=True)["reference"]
    view.tag("v1")
    view.call("DELETE", "/branches/dev", 204)
    assert columns(records(lake, user=user.name), "operation", "ref", "commit_id", "detail", "error") == [
        ("createBranch", "dev", first, "", ""),
        ("commit", "dev", "", "", "400 Bad Request"),
        ("commit", "dev", commit, "", ""),
        ("mergeIntoBranch", "main", merge, "from dev", ""),
        ("createTag", "v1", merge, "", ""),
        ("deleteBranch", "dev", commit, "", ""),
    ]
    imported = Import(view, prefix(f"{folder}/", "in/")).completed()["commit"]["id"]
    assert columns(records(lake, user=user.name, action="fs:CreateCommit")[-2:], "operation", "commit_id") == [
        ("importStart", ""),
        ("importStart", imported),
    ]


def test_changes_to_identities_say_what_changed(lake):
    admin = Users(lake).user("Admins")
    users = Users(admin)
    group = users.group("Read", "lake")
    user = users.user(group, allow("fs:ReadConfig", "*"))
    details = dict(columns(records(lake, user=admin.name), "operation", "detail"))
    assert details["setGroupACL"] == '{"permission":"Read","repositories":["lake"]}'
    assert (details["addGroupMembership"], details["createCredentials"]) == (
        f'user "{user.name}"',
        f'key "{user.keys.id}"',
    )
    assert "fs:ReadConfig" in details["createPolicy"]


def test_refusals_are_recorded(sandbox):
    lake = Serve(sandbox).lake
    user = Users(lake).user()
    user.rest.call("DELETE", "/repositories/lake", 401)
    Rest(lake.address, Keys(user.keys.id, "wrong")).call("GET", "/user", 401)
    assert http.request("GET", f"{lake.url}/lake/main/a").status == 403
    assert columns(records(lake, outcome="denied"), "user", "action", "resource", "error") == [
        (user.name, "fs:DeleteRepository", "arn:lakefs:fs:::repository/lake", "401 Unauthorized"),
        (user.name, "auth:Authenticate", "*", "401 Unauthorized"),
        ("", "auth:Authenticate", "*", "403 Forbidden"),
    ]


@pytest.mark.parametrize(("route", "action"), [("main/objects?path=", "fs:DeleteObject"), ("", "fs:DeleteBranch")])
def test_a_client_that_hangs_up_leaves_one_true_record(lake, repo, route, action):
    def is_there(name):
        return name in repo.paths() or repo.send("GET", f"/branches/{name}").status == 200

    def recorded():
        return [
            re.split("/(?:object|branch)/", one["resource"])[1] for one in records(lake, **deletes) if not one["error"]
        ]

    # Each client waits longer than the last, until ten have waited long enough, however slow the machine is.
    names, made, deletes = [], 0, {"repository": repo.name, "action": action}
    while made < 10:
        names.append(name := f"n{len(names)}")
        repo.upload("main", name, b"") if route else repo.branch(name)
        target = f"/api/v1/repositories/{repo.name}/branches/{route}{name}"
        with Exchange(lake.address, "DELETE", target, basic_auth(lake.keys)):
            time.sleep(0.0001 * 1.15 ** len(names))
        made += not is_there(name)
    wait_for("a record of each delete", lambda: sorted(recorded()) == sorted(set(names) - set(filter(is_there, names))))
    assert recorded()
    resources = columns(records(lake, **deletes), "resource")
    assert len(resources) == len(set(resources))


def test_a_secret_in_the_wrong_place_is_not_recorded(lake, repo):
    user = Users(lake).user("SuperUsers")
    for url in ["https://account.blob.core.windows.net/c/p?sv=1&sig=HIDDEN", "s3://key:HID/DEN@bucket/a"]:
        for route, body in [
            ("", {"name": lake.new_name(), "storage_namespace": url}),
            (f"/{repo.name}/branches/main/import", import_request(prefix(url, "in/"))),
        ]:
            assert "HID" not in user.rest.call("POST", f"/repositories{route}", 400, json=body)["message"]
    user.rest.call("DELETE", f"/auth/users/{user.name}/credentials/HIDDEN", 404)
    assert [(one["operation"], one["detail"]) for one in records(lake, user=user.name)] == [("deleteCredentials", "")]


def test_filters_and_pages(lake, repo):
    one, two = (Users(lake).user("Developers") for _ in range(2))
    for number in range(7):
        [one, two][number % 2].view(repo).upload("main", str(number), b"")
        # So that no two have the same time.
        time.sleep(0.002)
    writes = {"repository": repo.name, "action": "fs:WriteObject"}
    times = [record["time"] for record in records(lake, **writes)]

    def pages(**filters):
        return [
            "".join(record["resource"][-1] for record in page) for page in lake.rest.pages("/audit", **writes | filters)
        ]

    assert "".join(pages(amount=3)) == "6543210"
    assert max(map(len, pages(amount=3))) == 3
    assert "".join(pages(user=two.name)) == "".join(pages(access_key_id=two.keys.id)) == "531"
    assert "".join(pages(since=times[2], until=times[5])) == "432"
    assert "".join(pages(resource=arn(repo, "object/4"))) == "4"
    assert "".join(pages(outcome="denied")) == ""
    for bad in [{"since": "yesterday"}, {"after": "x"}, {"outcome": "failed"}, {"format": "xml"}]:
        assert next(iter(bad)) in lake.rest.call("GET", "/audit", 400, **bad)["message"]


@pytest.mark.parametrize("request_", [{"format": "csv"}, {"headers": {"Accept": "text/csv"}}], ids=["format", "accept"])
def test_csv_keeps_text_and_holds_no_formula(lake, repo, request_):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1"]
    texts = {text: f"'{text}" for text in texts} | {
        "\t=1": "'\t'=1",
        "\r=1": "'\r'=1",
        "한글;-": "한글;'-",
        "a;b": "a;b",
    }
    texts['a,"b"\n=1;"=2'] = """a,"b"\n'=1;'"=2"""
    for text in texts:
        repo.call("PUT", "/branches/main", 204, json={"type": "object", "path": text})
    response = lake.rest.send("GET", "/audit", repository=repo.name, action="fs:RevertBranch", amount=1, **request_)
    assert response.headers["Content-Type"] == "text/csv; charset=utf-8"
    rows = list(csv.DictReader(io.StringIO(response.data.decode("utf-8-sig"), newline="")))
    assert sorted(row["detail"] for row in rows) == sorted(texts.values())
    for separator in ",;\t":
        cells = csv.reader(io.StringIO(response.data.decode("utf-8-sig"), newline=""), delimiter=separator)
        assert not [cell for row in cells for cell in row if cell.strip().startswith(tuple("=+-@"))]
    assert set(rows[0]) == set(records(lake, repository=repo.name)[0]) - {"time_ms"}


def test_changes_to_refs_users_and_settings_outlive_a_crash_with_their_records(sandbox):
    server = Serve(sandbox)
    lake, repo = server.lake, server.lake.new_repository()
    for operation, change in {
        "commit": lambda: repo.commit("main", allow_empty=True),
        "createBranch": lambda: repo.branch("dev"),
        "createGroup": lambda: Users(lake).group(),
        "setBranchProtectionRules": lambda: repo.protect("dev"),
        "deleteRepository": lambda: repo.call("DELETE", "", 204),
    }.items():
        change()
        server.kill()
        server.start()
        assert columns(records(lake), "operation").count((operation,)) == 1


def test_a_gateway_hands_its_records_over_before_it_stops(sandbox):
    server = Serve(sandbox)
    request_id = server.lake.rest.send("GET", "/config").headers["x-request-id"]
    server.process.stop()
    server.start()
    assert len(records(server.lake, request_id=request_id)) == 1


def test_and_unasked_while_it_runs(lake):
    request_id = Rest(lake.gateways[-1], lake.keys).send("GET", "/config").headers["x-request-id"]
    wait_for("the record", lambda: records(lake, request_id=request_id))


def test_records_that_come_faster_than_the_nodes_take_them_are_neither_refused_nor_lost(sandbox):
    """Each request makes 1 MB of them, and a gateway has room for 32."""
    repo = (lake := Serve(sandbox, "--max-requests", "128").lake).new_repository()
    paths = [f"{number:01000}" for number in range(1000)]

    def delete(_):
        return repo.send("POST", "/branches/main/objects/delete", json={"paths": paths})

    with ThreadPoolExecutor(48) as pool:
        answers = list(pool.map(delete, range(192)))
    assert {answer.status for answer in answers} == {200}
    newest = lake.rest.call("GET", "/audit", amount=1)["results"][0]
    assert newest["sequence"] >= len(answers) * len(paths)
