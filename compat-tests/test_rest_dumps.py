"""Dumping refs into a namespace, and restoring them into a bare repository."""

import json

import lakefs_sdk as models
import pytest

from harness.polling import wait_for
from harness.repository import BINARY, Repository


@pytest.fixture
def repo(lake, folder):
    repo = lake.new_repository(storage_namespace=folder)
    repo.commit("main", {"a": b"1"}, metadata={"k": "v"}, date=1_000_000_000)
    repo.tag("release/1")
    repo.call("POST", "/branches", 201, json={"name": "feature/x", "source": "main", "hidden": True})
    repo.commit("feature/x", {"b": b"2"})
    repo.merge("feature/x", "main")
    return repo


def history(repo):
    branches = repo.results("/branches", show_hidden=True)
    return repo.results("/branches"), branches, repo.results("/tags"), repo.results("/refs/main/commits")


def bare(lake, namespace, **fields):
    name = lake.new_name()
    lake.rest.call(
        "POST", "/repositories", 201, bare=True, json={"name": name, "storage_namespace": namespace} | fields
    )
    return Repository(lake.gateways[-1], lake.keys, name)


def dump_and_delete(repo):
    dump = repo.call("PUT", "/refs/dump", 201)
    repo.call("DELETE", "", 204)
    return dump


def test_a_deleted_repository_comes_back_from_its_namespace(lake, repo, store, folder):
    unreachable = repo.commit("main", {"unreachable": b"3"})
    repo.call("PUT", "/branches/main/hard_reset", 204, ref="main~1")
    repo.upload("main", "uncommitted", b"4")
    before, dump = history(repo), dump_and_delete(repo)
    assert json.loads(store.read(f"{folder}/_varve/refs_manifest.json")) == dump

    restored = bare(lake, folder)
    restored.call("PUT", "/refs/restore", json=dump)
    assert history(restored) == before
    assert restored.contents() == {"a": b"1", "b": b"2"}
    assert restored.read(unreachable[:12], "unreachable") == b"3"
    restored.commit("feature/x", {"b": b"changed again"})
    assert restored.read(restored.merge("feature/x", "main")["reference"], "b") == b"changed again"


def test_tasks_restore_a_copy_of_the_namespace_through_the_sdk(lake, repo, store, folder):
    api = lake.lakefs.sdk_client.repositories_api

    def finished(ask, name, task):
        wait_for("the task to end", lambda: ask(name, task.id).done)
        status = ask(name, task.id)
        assert (status.id, status.error) == (task.id, None)
        return status

    dump = finished(api.dump_status, repo.name, api.dump_submit(repo.name)).refs
    store.write_all(f"{folder}-copy", store.read_all(folder))
    copy = bare(lake, f"{folder}-copy")
    finished(api.restore_status, copy.name, api.restore_submit(copy.name, models.RefsRestore(**dump.to_dict())))
    assert history(copy) == history(repo)
    store.delete(repo.stat("main", "a")["physical_address"])
    assert copy.contents() == {"a": b"1", "b": b"2"}


def test_a_repository_with_nothing_in_it(lake, folder):
    empty = lake.new_repository(storage_namespace=folder)
    before, dump = history(empty), dump_and_delete(empty)
    restored = bare(lake, folder, read_only=True)
    for method, route in [("PUT", "/refs/restore"), ("POST", "/restore")]:
        assert "read-only" in restored.call(method, route, 403, json=dump)["message"]
    restored.call("PUT", "/refs/restore", json=dump | {"force": True})
    assert history(restored) == before


def test_a_bare_repository_has_no_refs(lake, folder):
    repo = bare(lake, folder)
    assert repo.state() == ([], [], {})
    repo.call("GET", "/refs/main/objects/ls", 404)
    repo.call("POST", "/branches/main/objects", 404, path="a", body=b"1", headers=BINARY)
    repo.call("POST", "/branches", 404, json={"name": "main", "source": "main"})
    assert lake.s3.list_objects_v2(Bucket=repo.name)["KeyCount"] == 0
    repo.call("DELETE", "", 204)


def test_refused_restores_change_nothing(lake, repo, folder):
    before, objects = history(repo), repo.get_commit("main")["meta_range_id"]
    assert "bare" in repo.call("PUT", "/refs/restore", 400, json=repo.call("PUT", "/refs/dump", 201))["message"]
    assert history(repo) == before
    dump = dump_and_delete(repo)
    bare(lake, f"{folder}-other").call("PUT", "/refs/restore", 400, json=dump)
    misnamed = bare(lake, folder, default_branch="trunk")
    assert "trunk" in misnamed.call("PUT", "/refs/restore", 400, json=dump)["message"]
    misnamed.call("DELETE", "", 204)

    restored = bare(lake, folder)
    for bad in [objects, dump["tags_meta_range_id"], "0" * 63 + "1", "nonsense", None]:
        for method, route in [("PUT", "/refs/restore"), ("POST", "/restore")]:
            restored.call(method, route, 400, json=dump | {"commits_meta_range_id": bad})
    assert restored.state() == ([], [], {})
    restored.call("PUT", "/refs/restore", json=dump)
    assert history(restored) == before


def test_a_restore_from_two_dumps_fails_and_can_be_repeated(lake, repo, folder):
    older = repo.call("PUT", "/refs/dump", 201)
    repo.commit("main", {"c": b"3"})
    before, dump = history(repo), dump_and_delete(repo)
    restored, mixed = bare(lake, folder), dump | {"commits_meta_range_id": older["commits_meta_range_id"]}
    assert "commit not found" in restored.call("PUT", "/refs/restore", 400, json=mixed)["message"]
    restored.call("PUT", "/refs/restore", json=dump)
    assert history(restored) == before


def test_unknown_tasks(unchanged_repo):
    dumping = unchanged_repo.call("POST", "/dump", 202)["id"]
    unchanged_repo.call("GET", "/restore", 404, task_id=dumping)
    for route in ["/dump", "/restore"]:
        unchanged_repo.call("GET", route, 404, task_id="absent")
        unchanged_repo.call("GET", route, 400)
