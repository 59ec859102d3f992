"""Objects over REST."""

import hashlib
from functools import partial

import pytest
import urllib3

from harness.multipart import BIG, Upload
from harness.racing import at_once
from harness.repository import BINARY

UPLOAD = "/branches/main/objects"
OBJECT = "/refs/main/objects"


def test_a_raw_chunked_upload(repo):
    headers = {"Content-Type": "text/csv", "x-lakefs-meta-owner": "etl"}
    stats = repo.call("POST", UPLOAD, 201, path="a.csv", body=iter([b"x,y\n", b"1,2\n"]), headers=headers)
    assert stats["checksum"] == hashlib.md5(b"x,y\n1,2\n").hexdigest()
    assert (stats["path"], stats["path_type"], stats["size_bytes"]) == ("a.csv", "object", 8)
    assert (stats["content_type"], stats["metadata"]) == ("text/csv", {"owner": "etl"})
    assert isinstance(stats["mtime"], int)
    assert repo.stat("main", "a.csv") == stats


def test_a_form_upload_takes_the_part_named_content(repo):
    parts = [("other", "ignored"), ("content", ("name.bin", b"--\r\nbytes\r\n", "image/png"))]
    body, content_type = urllib3.encode_multipart_formdata(parts)
    stats = repo.call("POST", UPLOAD, 201, path="a", body=body, headers={"Content-Type": content_type})
    assert (repo.read("main", "a"), stats["content_type"]) == (b"--\r\nbytes\r\n", "image/png")


def test_get_and_head_agree(repo):
    etag = '"{checksum}"'.format(**repo.upload("main", "a", b"12345"))
    for method, body in [("GET", b"12345"), ("HEAD", b"")]:
        response = repo.send(method, OBJECT, path="a")
        assert (response.status, response.data) == (200, body)
        assert (response.headers["ETag"], response.headers["Content-Length"]) == (etag, "5")
        assert response.headers["Last-Modified"].endswith(" GMT")
        assert repo.send(method, OBJECT, path="absent").status == 404
    assert repo.send("GET", OBJECT, path="a", headers={"If-None-Match": etag}).status == 304
    assert repo.send("GET", OBJECT, path="a", headers={"If-None-Match": '"other"'}).status == 200


def test_conditional_uploads(repo):
    def upload(status, data, condition):
        return repo.call("POST", UPLOAD, status, path="a", body=data, headers=BINARY | condition)

    first = upload(201, b"first", {"If-None-Match": "*"})["checksum"]
    upload(412, b"refused", {"If-None-Match": "*"})
    repo.commit("main")
    upload(412, b"refused", {"If-None-Match": "*"})
    upload(201, b"second", {"If-Match": f'"{first}"'})
    upload(412, b"refused", {"If-Match": f'"{first}"'})
    assert repo.read("main", "a") == b"second"


def test_if_match_guards_copies_and_deletes(repo):
    repo.commit("main", {"a": b"1", "source": b"2"})
    stale, current = ({"If-Match": repo.stat("main", path)["checksum"]} for path in ["source", "a"])
    copy = {"dest_path": "a", "json": {"src_path": "source"}}
    repo.call("POST", f"{UPLOAD}/copy", 412, headers=stale, **copy)
    repo.call("DELETE", UPLOAD, 412, path="a", headers=stale)
    repo.call("POST", UPLOAD, 412, path="absent", body=b"3", headers=BINARY | {"If-Match": "*"})
    assert repo.uncommitted() == {}
    repo.call("POST", f"{UPLOAD}/copy", 201, headers=current, **copy)
    repo.call("DELETE", UPLOAD, 412, path="a", headers=current)
    repo.call("DELETE", UPLOAD, 204, path="a", headers=stale)
    assert repo.paths() == ["source"]


def test_of_writers_that_read_the_same_object_one_wins(lake, repo):
    repo.commit("main", {"a": b"first"})
    headers = BINARY | {"If-Match": repo.stat("main", "a")["checksum"]}
    racers = enumerate(repo.through(address) for address in lake.gateways * 4)
    responses = at_once(
        partial(each.send, "POST", UPLOAD, path="a", body=b"%d" % n, headers=headers) for n, each in racers
    )
    statuses = [response.status for response in responses]
    assert sorted(statuses) == [201] + [412] * (len(statuses) - 1)
    assert repo.read("main", "a") == b"%d" % statuses.index(201)


def test_a_listing_merges_staged_over_committed(repo):
    repo.commit("main", {"a": b"", "dir/x": b"", "dir/y": b"", "gone/x": b"", "z": b""})
    repo.upload("main", "b", b"")
    repo.delete("main", "gone/x")
    assert repo.paths(amount=2) == ["a", "b", "dir/x", "dir/y", "z"]
    assert repo.paths(delimiter="/", amount=1) == ["a", "b", "dir/", "z"]
    assert repo.paths(prefix="dir/", after="dir/x") == ["dir/y"]


def test_a_common_prefix_has_every_required_field(repo):
    repo.upload("main", "dir/x", b"")
    (prefix,) = repo.objects(delimiter="/")
    assert prefix["path_type"] == "common_prefix"
    assert [type(prefix[field]) for field in ["checksum", "physical_address", "mtime"]] == [str, str, int]


def test_bulk_delete(repo):
    repo.commit("main", {"committed": b"", "kept": b""})
    repo.upload("main", "staged", b"")
    assert repo.call("POST", f"{UPLOAD}/delete", json={"paths": ["committed", "staged", "absent"]}) == {"errors": []}
    assert repo.paths() == ["kept"]


def test_a_copy_moves_no_bytes(repo):
    old = repo.commit("main", {"a": b"old"})
    repo.upload("main", "a", b"new")
    copy = repo.call("POST", f"{UPLOAD}/copy", 201, dest_path="from-old", json={"src_path": "a", "src_ref": old})
    repo.call("POST", f"{UPLOAD}/copy", 201, dest_path="from-branch", json={"src_path": "a"})
    assert copy["physical_address"] == repo.stat(old, "a")["physical_address"]
    assert repo.contents() == {"a": b"new", "from-branch": b"new", "from-old": b"old"}


def test_updating_user_metadata_is_a_change(repo):
    repo.commit("main", {"a": b"1"})
    repo.call("PUT", f"{UPLOAD}/stat/user_metadata", 201, path="a", json={"set": {"k": "v"}})
    assert (repo.stat("main", "a")["metadata"], repo.read("main", "a")) == ({"k": "v"}, b"1")
    assert repo.uncommitted() == {"a": "changed"}
    assert not repo.call("GET", f"{OBJECT}/stat", path="a", user_metadata=False).get("metadata")


def test_totals_count_what_is_committed_under_a_prefix(repo):
    def totals(ref, **query):
        return tuple(repo.call("GET", f"/refs/{ref}/objects/totals", **query).values())

    root, head = repo.head(), repo.commit("main", {"dir": b"1", "dir/a": b"22", "dir/sub/b": b"4444", "dir0": b""})
    repo.upload("main", "dir/staged", b"not counted")
    repo.delete("main", "dir/a")
    expected = {"": (4, 7), "dir": (4, 7), "dir/": (2, 6), "dir/sub/b": (1, 4), "dir/x": (0, 0)}
    for prefix, counted in expected.items():
        assert totals("main", prefix=prefix) == (head, *counted)
    assert totals("main~1") == (root, 0, 0)
    repo.call("GET", "/refs/absent/objects/totals", 404)


def test_a_listing_can_give_each_folders_committed_totals(repo):
    head = repo.commit("main", {"a/1": b"1", "a/sub/2": b"22", "a0": b"4444", "b/3": b"333"})
    repo.upload("main", "a/staged", b"not counted")
    repo.upload("main", "new/staged", b"not counted")

    def totals(ref, **query):
        listed = repo.objects(ref, delimiter="/", **query)
        return {it["path"]: tuple(it["totals"].values()) for it in listed if "totals" in it}

    assert totals("main", totals=True, amount=2) == {"a/": (2, 3), "b/": (1, 3), "new/": (0, 0)}
    assert totals(head, totals=True, prefix="a/") == {"a/sub/": (1, 2)}
    assert totals("main") == {}


def test_md5_parts_says_how_a_checksum_was_made_if_varve_made_it(lake, repo, store, folder):
    repo.upload("main", "whole", b"data")
    Upload(lake, repo.at("main/cut")).send(BIG, BIG, b"end")
    store.write(f"{folder}/file", b"data")
    repo.link("main", "linked", f"{folder}/file", b"data")
    runs = [{"size_bytes": len(BIG), "count": 2}, {"size_bytes": 3, "count": 1}]
    listed = repo.objects(md5_parts=True)
    assert {it["path"]: it.get("md5_parts") for it in listed} == {"cut": runs, "linked": None, "whole": []}
    assert [repo.call("GET", f"{OBJECT}/stat", path=it["path"], md5_parts=True) for it in listed] == listed
    assert repo.objects(repo.commit("main"), md5_parts=True) == listed
    assert not any("md5_parts" in it for it in [*repo.objects(), repo.stat("main", "cut")])


def test_a_storage_class_reaches_a_blockstore_that_has_them(lake, repo, deployment):
    repo.upload("main", "plain", b"1")
    repo.call("POST", UPLOAD, 201, path="cheap", body=b"2", headers=BINARY, storageClass="REDUCED_REDUNDANCY")
    ask = partial(lake.lakefs.sdk_client.objects_api.get_underlying_properties, repo.name, "main")
    assert ask("plain").storage_class is None
    assert ask("cheap").storage_class == {"serve": None, "cluster": "REDUCED_REDUNDANCY"}[deployment]
    repo.call("GET", f"{OBJECT}/underlyingProperties", 404, path="absent")


@pytest.mark.parametrize("deployment", ["cluster"], indirect=True)
@pytest.mark.parametrize("name", ["NO_SUCH_CLASS", "a\r\nb"])
def test_an_unknown_storage_class_is_the_callers_mistake(unchanged_repo, name):
    unchanged_repo.call("POST", UPLOAD, 400, path="file", body=b"x", headers=BINARY, storageClass=name)
