"""Storing a file without Varve, and linking it to a path."""

import hashlib
from functools import partial

import lakefs_sdk as models
import pytest

from harness.racing import at_once
from harness.repository import description
from harness.rest import fetch, http, put


def test_a_file_put_at_an_issued_address_is_an_object_once_linked(lake, repo, store):
    address = repo.backing("main", "dir/a b")["physical_address"]
    assert address.startswith(repo.call("GET", "")["storage_namespace"] + "/data/")
    assert address != repo.backing("main", "dir/a b")["physical_address"]
    store.write(address, b"direct")
    assert repo.paths() == []

    fields = {"content_type": "text/csv", "user_metadata": {"owner": "etl"}, "mtime": 1_000_000_000}
    stats = repo.through(lake.gateways[-1]).link("main", "dir/a b", address, b"direct", **fields)
    assert stats == repo.stat(repo.commit("main"), "dir/a b")
    assert (stats["physical_address"], stats["mtime"]) == (address, 1_000_000_000)
    assert (stats["content_type"], stats["metadata"]) == ("text/csv", {"owner": "etl"})
    read = lake.s3.get_object(**repo.at("main/dir/a b"))
    assert (read["Body"].read(), read["ETag"]) == (b"direct", f'"{stats["checksum"]}"')


@pytest.mark.parametrize("data", [b"presigned", b""])
def test_a_presigned_write(repo, data):
    repo.branch("feature/x")
    backing = repo.backing("feature/x", "a", presign=True)
    etag = put(backing["presigned_url"], data)
    assert etag == hashlib.md5(data).hexdigest()
    stats = repo.link("feature..x", "a", backing["physical_address"], data, checksum=f'"{etag}"')
    assert (stats["checksum"], repo.contents("feature/x")) == (etag, {"a": data})
    assert backing["presigned_url_expiry"] > stats["mtime"]
    assert http.request("GET", backing["presigned_url"]).status == 403

    known = repo.send("HEAD", "/refs/feature..x/objects", path="a").headers["Last-Modified"]
    assert http.request("GET", repo.read_url("feature/x", "a"), headers={"If-Unmodified-Since": known}).status == 200


@pytest.mark.filterwarnings("ignore:PUT .* is deprecated")
def test_stage_object_links_a_file_from_outside_every_namespace(lake, repo, store, folder):
    store.write(f"{folder}/a b+%20.csv", b"foreign")
    creation = models.ObjectStageCreation(
        physical_address=f"{folder}/a b+%20.csv", metadata={"k": "v"}, **description(b"foreign")
    )
    stats = lake.lakefs.sdk_client.internal_api.stage_object(repo.name, "main", "a", creation)
    assert (store.read(stats.physical_address), stats.metadata) == (b"foreign", {"k": "v"})
    assert repo.read("main", "a") == fetch(repo.read_url("main", "a")) == b"foreign"


def test_an_address_is_for_one_repository_branch_and_path(lake, repo):
    other = lake.new_repository()
    repo.branch("dev")
    address = repo.backing("main", "a")["physical_address"]
    own, others = (each.call("GET", "")["storage_namespace"] for each in [repo, other])
    other.link("main", "a", address, b"", 400)
    other.link("main", "a", address.replace(own, others), b"", 400)
    repo.link("dev", "a", address, b"", 400)
    repo.link("main", "b", address, b"", 400)
    unsigned, _, signature = address.rpartition("-")
    for changed in [unsigned, address[:-2], f"{unsigned}0-{signature}", f"{unsigned}-{signature.upper()}"]:
        repo.link("main", "a", changed, b"", 400)
    assert (repo.paths(), repo.paths("dev"), other.paths()) == ([], [], [])

    repo.call("DELETE", "", 204)
    lake.new_repository(repo.name, storage_namespace=own).link("main", "a", address, b"", 400)


def test_no_file_in_a_namespace_and_none_of_varves_can_be_linked(lake, unchanged_repo, folder, tmp_path):
    own = unchanged_repo.stat("main", "file")["physical_address"]
    others = lake.new_repository().upload("main", "a", b"private")["physical_address"]
    inside, relative = lake.namespace_prefix, others.removeprefix(lake.namespace_prefix)
    for address in [
        own,
        others,
        others.replace("/data/", "//data/"),
        f"{inside}./{relative}",
        f"{inside}/{relative}",
        f"{folder}/../{relative}",
        f"{inside}_varve/owner",
        unchanged_repo.call("GET", "")["storage_namespace"] + "/_varve/owner",
        f"file://{tmp_path}/outside",
        "s3://another-bucket/a",
        relative,
        "",
    ]:
        unchanged_repo.link("main", "file", address, b"private", 400)
        staging = {"physical_address": address} | description(b"private")
        unchanged_repo.call("PUT", "/branches/main/objects", 400, path="file", json=staging)


def test_a_folder_cannot_be_linked(unchanged_repo, folder):
    unchanged_repo.link("main", "file", f"{folder}/", b"", 400)


def test_a_bad_description_or_target(unchanged_repo):
    address = unchanged_repo.backing("main", "file")["physical_address"]
    for fields in [
        {"checksum": ""},
        {"checksum": "a\r\nb"},
        {"checksum": "c" * 257},
        {"size_bytes": -1},
        {"size_bytes": 1 << 62},
        {"size_bytes": None},
        {"mtime": -1},
        {"mtime": 1 << 60},
        {"content_type": "a\r\nb"},
        {"user_metadata": {"k": "v" * 20_000}},
    ]:
        unchanged_repo.link("main", "file", address, b"", 400, **fields)
    unchanged_repo.link("absent", "file", address, b"", 404)
    unchanged_repo.link("v1", "file", address, b"", 404)
    unchanged_repo.call("GET", "/branches/main/staging/backing", 400)


def test_conditional_links(repo, store, folder):
    def link(data, status, condition):
        store.write(f"{folder}/{data.decode()}", data)
        return repo.link("main", "a", f"{folder}/{data.decode()}", data, status, condition)

    link(b"refused", 412, {"If-Match": '"absent"'})
    first = link(b"first", 200, {"If-None-Match": "*"})["checksum"]
    repo.commit("main")
    link(b"refused", 412, {"If-None-Match": "*"})
    link(b"second", 200, {"If-Match": first})
    link(b"refused", 412, {"If-Match": first})
    assert repo.contents() == {"a": b"second"}


def test_a_link_whose_file_was_never_stored_is_gone(repo):
    repo.link("main", "a", repo.backing("main", "a")["physical_address"], b"promised")
    repo.call("GET", "/refs/main/objects", 410, path="a")


@pytest.mark.parametrize("deployment", ["serve"], indirect=True)
class TestServedByTheGateway:
    def test_a_write_can_be_retried_and_never_replaced(self, repo):
        backing = repo.backing("main", "a", presign=True)
        url = backing["presigned_url"]
        assert put(url, b"first") == put(url, b"first")
        repo.link("main", "a", backing["physical_address"], b"first")
        commit = repo.commit("main")
        assert [http.request("PUT", url, body=data).status for data in [b"other", b"first!", b""]] == [412] * 3
        assert repo.read(commit, "a") == b"first"

    def test_racing_writes_have_one_winner(self, repo, store):
        backing, bodies = repo.backing("main", "a", presign=True), [b"%d" % racer * 1000 for racer in range(8)]
        responses = at_once(partial(http.request, "PUT", backing["presigned_url"], body=body) for body in bodies)
        statuses = [response.status for response in responses]
        assert sorted(statuses) == [200] + [412] * 7
        assert store.read(backing["physical_address"]) == bodies[statuses.index(200)]

    def test_a_damaged_write_stores_nothing(self, repo, store):
        backing, wrong = repo.backing("main", "a", presign=True), {"Content-MD5": "A" * 22 + "=="}
        assert http.request("PUT", backing["presigned_url"], body=b"damaged", headers=wrong).status == 400
        put(backing["presigned_url"], b"whole")
        assert store.read(backing["physical_address"]) == b"whole"
