"""Creating, listing and deleting repositories, and the rules for their storage namespaces."""

import pytest

from harness.polling import wait_for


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
