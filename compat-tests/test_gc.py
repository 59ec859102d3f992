"""What a run deletes, what it must leave, and what it reports."""

import os
import secrets
import time

import duckdb
import pytest

from harness.garbage import collect, litter, namespace, report, retain, rows, stored, totals
from harness.hooks import action, lua, outputs, runs
from harness.rest import put
from harness.s3 import s3_error
from harness.store import DirectoryStore

only_in_a_directory = pytest.mark.parametrize("deployment", ["serve"], indirect=True)


def test_garbage_goes_and_the_report_says_exactly_what(lake, repo, store, tmp_path):
    garbage, upload = litter(lake, repo)
    url, state, began = namespace(repo), repo.state(), time.time()
    before = store.read_all(url)
    run = collect(repo)
    assert stored(store, repo) == [b"at the head", b"committed", b"staged"]
    assert repo.state() == state
    with s3_error(404, "NoSuchUpload"):
        upload.part(2, b"too late")
    assert totals(run) == {
        "commits_kept": 2,
        "commits_expired": 1,
        "files_deleted": len(garbage),
        "bytes_deleted": len(b"".join(garbage) + b"a part"),
        "uploads_aborted": 1,
    }

    after, (aborted, *deleted) = store.read_all(url), report(repo, run)
    gone = {name: len(data) for name, data in before.items() if name not in after and data != b"a part"}
    assert [(row["address"], row["size_bytes"]) for row in deleted] == sorted(gone.items())
    assert {row["kind"] for row in deleted} == {"object"}
    assert all(row["created"].timestamp() <= began for row in deleted)
    assert (aborted["kind"], aborted["size_bytes"]) == ("multipart_upload", len(b"a part"))
    assert b"a part" not in after.values()

    parts = store.read_all(run["report_location"].rstrip("/"))
    assert [row for name in sorted(parts) for row in rows(parts[name])] == [aborted, *deleted]
    DirectoryStore(tmp_path).write_all("local://report", parts)
    summed = duckdb.sql(f"select count(*), sum(size_bytes) from '{tmp_path}/report/*.parquet'").fetchone()
    assert summed == (len(garbage) + 1, run["bytes_deleted"])

    again = collect(repo)
    assert (again["bytes_deleted"], again["commits_expired"], report(repo, again)) == (0, 0, [])
    assert repo.pages("/gc/runs", amount=1) == [[again], [run]]


def test_a_dry_run_changes_nothing_and_predicts_the_run(lake, repo, store):
    _, upload = litter(lake, repo)
    backing = repo.backing("main", "slow", presign=True)
    before = store.read_all(namespace(repo)), repo.state()
    dry = collect(repo, dry_run=True)
    assert (store.read_all(namespace(repo)), repo.state()) == before
    assert "report_location" not in dry
    assert "dry run" in repo.call("GET", f"/gc/runs/{dry['id']}/report", 400)["message"]

    # Each of these would be refused after a real run.
    repo.tag("old", "main~1")
    repo.call("DELETE", "/tags/old", 204)
    upload.part(1, b"a part")
    put(backing["presigned_url"], b"slow")
    repo.link("main", "slow", backing["physical_address"], b"slow")
    assert totals(collect(repo)) == totals(dry)


def test_the_default_minimum_age_spares_what_is_new(lake, repo, store):
    _, upload = litter(lake, repo)
    before = stored(store, repo)
    run = collect(repo, min_age_ms=None)
    assert (run["min_age_ms"], run["files_deleted"], run["uploads_aborted"]) == (86_400_000, 0, 0)
    assert stored(store, repo) == before
    upload.complete(upload.part(1, b"whole"))
    assert repo.read("main", "f") == b"whole"


def test_a_file_stays_while_any_path_holds_it(lake, repo, store):
    repo.commit("main", {"copied": b"copied", "renamed": b"renamed"})
    repo.branch("dev")
    lake.s3.copy_object(**repo.at("dev/copy"), CopySource=repo.at("main/copied"))
    repo.delete("dev", "copied")
    rename = {"type": "object", "source": "renamed", "destination": "new"}
    assert repo.send("POST", "/branches/dev/objects/rename", json=rename).status < 300
    repo.call("POST", "/branches", 201, json={"name": "hidden", "source": "main~1", "hidden": True})
    repo.upload("hidden", "a", b"hidden")
    repo.commit("main", {"copied": None, "renamed": None})
    repo.commit("dev", paths=["copied", "renamed"])
    retain(repo, 0)
    assert collect(repo)["commits_expired"] == 1
    assert repo.contents("dev") == {"copy": b"copied", "new": b"renamed"}
    assert stored(store, repo) == [b"copied", b"hidden", b"renamed"]


def test_a_read_only_repository_needs_force(lake):
    repo, rules = lake.new_repository(read_only=True), {"default_retention_days": 0}
    for method, route, body in [("POST", "/gc/runs", {}), ("PUT", "/settings/gc_rules", rules)]:
        assert "read-only" in repo.call(method, route, 403, json=body)["message"]
    assert repo.results("/gc/runs") == []
    repo.call("PUT", "/settings/gc_rules", 204, json=rules, force=True)
    assert collect(repo, dry_run=True)["commits_kept"] == collect(repo, force=True)["commits_kept"] == 1


def test_bad_requests_start_nothing(repo):
    for body in [{"dryrun": True}, {"dry_run": "true"}, {"min_age_ms": -1}, {"min_age_ms": 2**64 - 1}]:
        repo.call("POST", "/gc/runs", 400, json=body)
    dump = repo.call("POST", "/dump", 202)["id"]
    for run in ["absent", dump, "%00", "x" * 5000]:
        for method, route in [("GET", run), ("DELETE", run), ("GET", f"{run}/report")]:
            repo.call(method, f"/gc/runs/{route}", 404)
    assert repo.results("/gc/runs") == []


def test_an_upload_or_a_link_that_a_run_overtakes_is_refused(repo, store):
    backing = repo.backing("main", "linked", presign=True)
    put(backing["presigned_url"], b"linked")

    def slowly():
        # More than the sockets hold, so the gateway has begun to store it.
        yield bytes(24 << 20)
        collect(repo)
        yield b"the end"

    binary = {"Content-Type": "application/octet-stream"}
    answer = repo.call("POST", "/branches/main/objects", 503, path="slow", body=slowly(), headers=binary)
    assert "minimum age" in answer["message"]
    assert "minimum age" in repo.link("main", "linked", backing["physical_address"], b"linked", 400)["message"]
    assert (repo.paths(), stored(store, repo)) == ([], [])


@only_in_a_directory
def test_what_crashes_leave_in_a_directory_goes(repo, store):
    repo.commit("main", action("pre-commit", lua("print('kept')")))
    (hooks_run,), url = runs(repo), namespace(repo)
    own = repo.upload("main", "a", b"live")["physical_address"].removeprefix(f"{url}/")
    left = {
        f"{own}#1": "object",
        f"_varve/uploads/{secrets.token_hex(16)}/1": "part",
        "_varve/hooks/unrecorded-0000_0000.log": "hook_output",
        "_varve/gc/gc-old/000000-1.parquet": "report",
    }
    store.write_all(url, dict.fromkeys(left, b"left"))
    for name in store.read_all(url):
        os.utime(store.path(f"{url}/{name}"), (0, time.time() - 91 * 86400))
    store.write(f"{url}/_varve/hooks/running-0000_0000.log", b"its run may not have ended")
    before = store.read_all(url).keys()
    run = collect(repo)
    assert {row["address"]: row["kind"] for row in report(repo, run)} == left
    assert before - store.read_all(url).keys() == left.keys()
    assert (repo.read("main", "a"), list(outputs(repo, hooks_run).values())) == (b"live", ["kept\n"])


def test_rules_and_runs_are_in_the_audit_log(lake, repo):
    retain(repo, 3)
    run = collect(repo, min_age_ms=5)
    found = {record["operation"]: record for record in lake.rest.results("/audit", repository=repo.name)}
    rules, started = found["setGCRules"], found["startGarbageCollection"]
    assert (rules["action"], started["action"]) == (
        "retention:SetGarbageCollectionRules",
        "retention:RunGarbageCollection",
    )
    assert '"default_retention_days":3' in rules["detail"]
    assert '"min_age_ms":5' in started["detail"]
    assert started["user"] == run["user"] == "admin"
