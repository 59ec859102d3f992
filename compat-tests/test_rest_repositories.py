"""Creating, listing and deleting repositories, their metadata, and the rules for their storage namespaces."""

import csv
import hashlib
from functools import partial

import pytest

from harness.polling import wait_for
from harness.racing import at_once


def test_a_new_repository_has_one_branch_and_one_commit(lake):
    namespace = lake.namespace_prefix + lake.new_name()
    repo = lake.new_repository(storage_namespace=namespace, default_branch="trunk")
    found = repo.call("GET", "")
    assert (found["id"], found["default_branch"], found["storage_namespace"]) == (repo.name, "trunk", namespace)
    assert isinstance(found["creation_date"], int)
    (initial,) = repo.log("trunk")
    assert repo.results("/branches") == [{"id": "trunk", "commit_id": initial}]
    assert repo.get_commit(initial)["parents"] == []
    assert repo.upload("trunk", "a", b"1")["physical_address"].startswith(f"{namespace}/data/")


def test_listing_is_sorted_and_paginated(lake):
    prefix = lake.new_name()
    for suffix in "cab":
        lake.new_repository(prefix + suffix)
    pages = lake.rest.pages("/repositories", prefix=prefix, amount=2)
    assert [[found["id"].removeprefix(prefix) for found in page] for page in pages] == [["a", "b"], ["c"]]


def test_a_name_is_taken_once(lake, unchanged_repo):
    error = lake.rest.call("POST", "/repositories", 409, json={"name": unchanged_repo.name, "storage_namespace": ""})
    assert "not unique" in error["message"]


def test_deletion_frees_the_name_and_leaves_nothing_to_inherit(lake, repo):
    old = repo.commit("main", {"committed": b"1"})
    repo.upload("main", "staged", b"2")
    repo.tag("v1")
    repo.call("DELETE", "", 204)
    assert "repository not found" in repo.call("GET", "", 404)["message"]
    assert lake.rest.results("/repositories", prefix=repo.name) == []

    creation = {"name": repo.name, "storage_namespace": ""}
    wait_for("the name to be free", lambda: lake.rest.send("POST", "/repositories", json=creation).status == 201)
    for address in lake.gateways:
        again = repo.through(address)
        assert (again.paths(), again.results("/tags")) == ([], [])
        again.call("GET", f"/commits/{old}", 404)


@pytest.mark.parametrize("other", ["{}/inner", "{}/inner/deeper", "{}"])
def test_namespaces_may_not_overlap(lake, other):
    outer = lake.namespace_prefix + lake.new_name()
    lake.new_repository(storage_namespace=f"{outer}/inner")
    name = lake.new_name()
    lake.rest.call("POST", "/repositories", 400, json={"name": name, "storage_namespace": other.format(outer)})
    assert lake.new_repository(name, storage_namespace=f"{outer}/inner-sibling").paths() == []


@pytest.mark.parametrize("namespace", ["s3://another-bucket/x", "local://{tmp}/x", "{inside}../x", "no-scheme"])
def test_a_namespace_outside_the_blockstore_is_refused(lake, tmp_path, namespace):
    name = lake.new_name()
    namespace = namespace.format(tmp=tmp_path, inside=lake.namespace_prefix)
    lake.rest.call("POST", "/repositories", 400, json={"name": name, "storage_namespace": namespace})
    assert lake.rest.results("/repositories", prefix=name) == []
    assert list(tmp_path.iterdir()) == []


def test_the_sample_repository_is_one_commit_of_consistent_files(lake):
    repo = lake.new_repository(sample_data=True, default_branch="trunk", read_only=True)
    (commit,) = repo.log("trunk")
    files = repo.contents(commit)
    assert f"s3://{repo.name}/trunk/layers/" in files["README.md"].decode()
    cores = [row["core"] for row in csv.DictReader(files["cores.csv"].decode().splitlines())]
    assert list(files) == ["README.md", "cores.csv", *(f"layers/{core}.csv" for core in cores)]
    for core in cores:
        assert [row["core"] for row in csv.DictReader(files[f"layers/{core}.csv"].decode().splitlines())] == [
            core
        ] * 100
    checksums = {found["path"]: found["checksum"] for found in repo.objects("trunk")}
    assert checksums == {path: hashlib.md5(data).hexdigest() for path, data in files.items()}


def test_options_that_cannot_be_met(lake):
    creation = {"name": lake.new_name(), "storage_namespace": ""}
    lake.rest.call("POST", "/repositories", 400, bare=True, json=creation | {"sample_data": True})
    lake.rest.call("POST", "/repositories", 400, json=creation | {"storage_id": "second"})
    assert lake.rest.results("/repositories", search=creation["name"]) == []


def test_metadata_is_set_and_removed_by_key(lake, repo):
    assert repo.call("GET", "/metadata") == {}
    at_once(partial(repo.call, "POST", "/metadata", 204, json={"metadata": {key: "1"}}) for key in "abc")
    repo.call("POST", "/metadata", 204, json={"metadata": {"a": "", "한 글": "\n"}})
    repo.call("DELETE", "/metadata", 204, json={"keys": ["b", "absent"]})
    found = lake.lakefs.sdk_client.repositories_api.get_repository_metadata(repo.name)
    assert found == {"a": "", "c": "1", "한 글": "\n"}

    repo.call("DELETE", "", 204)
    repo.call("GET", "/metadata", 404)
    assert lake.new_repository(repo.name).call("GET", "/metadata") == {}


def test_metadata_is_text_of_a_bounded_size(repo):
    half = "v" * (128 << 10)
    repo.call("POST", "/metadata", 204, json={"metadata": {"a": half}})
    for body in [{"metadata": {"b": half}}, {"metadata": {"b": 1}}, {"b": "1"}]:
        repo.call("POST", "/metadata", 400, json=body)
    repo.call("DELETE", "/metadata", 400, json={"keys": "a"})
    assert repo.call("GET", "/metadata") == {"a": half}
