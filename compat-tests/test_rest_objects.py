"""Objects over REST."""

import hashlib

import urllib3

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
