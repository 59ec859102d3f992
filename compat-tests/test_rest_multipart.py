"""Multipart uploads whose parts go to presigned URLs, or to the API itself."""

import base64
import hashlib

from harness.multipart import etag_of
from harness.repository import BINARY
from harness.rest import fetch, http, put
from harness.s3 import MIN_PART_BYTES

PMPU = "/branches/main/staging/pmpu"


class PresignedUpload:
    def __init__(self, repo, path="new", **query):
        opened = repo.call("POST", PMPU, 201, path=path, **query)
        self.repo, self.path, self.route = repo, path, f"{PMPU}/{opened['upload_id']}"
        self.address, self.urls = opened["physical_address"], opened.get("presigned_urls")

    def request(self, **fields):
        return {"path": self.path, "json": {"physical_address": self.address} | fields}

    def url(self, number):
        return self.repo.call("PUT", f"{self.route}/parts/{number}", **self.request())["presigned_url"]

    def write(self, number, data, status=204, headers=None):
        route, headers = f"{self.route}/parts/{number}", BINARY | (headers or {})
        response = self.repo.send("POST", route, path=self.path, body=data, headers=headers)
        assert response.status == status, response.data
        return response.headers.get("ETag")

    def copy(self, number, status=204, **source):
        source = {"repository": self.repo.name, "ref": "main"} | source
        response = self.repo.send("PUT", f"{self.route}/parts/{number}/copy", **self.request(copy_source=source))
        assert response.status == status, (source, response.data)
        return response.headers.get("ETag")

    def complete(self, etags, status=200, headers=None, **fields):
        parts = [{"part_number": number, "etag": etag} for number, etag in etags]
        return self.repo.call("PUT", self.route, status, headers=headers, **self.request(parts=parts, **fields))

    def abort(self, status=204):
        self.repo.call("DELETE", self.route, status, **self.request())


def test_parts_arrive_in_any_order_and_the_last_try_counts(lake, repo, large):
    first, last = large[:MIN_PART_BYTES], large[MIN_PART_BYTES:]
    upload = PresignedUpload(repo, parts=3)
    put(upload.urls[2], b"a first try")
    put(upload.urls[1], b"left out")
    etags = [(3, put(upload.url(3), last)), (1, put(upload.urls[0], first))]
    assert repo.paths() == []

    upload.repo = repo.through(lake.gateways[-1])
    stats = upload.complete(etags, content_type="text/csv", user_metadata={"k": "v"})
    assert stats == repo.stat("main", "new")
    assert stats["checksum"] == etag_of(first, last)
    assert stats["size_bytes"] == len(large)
    assert (stats["content_type"], stats["metadata"]) == ("text/csv", {"k": "v"})
    assert fetch(repo.read_url("main", "new")) == large


def test_parts_written_to_the_api_through_any_gateway(lake, repo, large):
    first, last = large[:MIN_PART_BYTES], large[MIN_PART_BYTES:]
    upload = PresignedUpload(repo, presign=False)
    upload.write(2, b"a first try")
    two = upload.write(2, last)
    upload.repo = repo.through(lake.gateways[-1])
    one = upload.write(1, first)
    assert (upload.urls, two, repo.paths()) == (None, f'"{hashlib.md5(last).hexdigest()}"', [])
    assert upload.complete([(1, one), (2, two)])["checksum"] == etag_of(first, last)
    upload.write(2, b"late", 404)
    assert repo.read("main", "new") == large


def test_a_written_part_that_does_not_match_its_md5_replaces_nothing(repo):
    upload = PresignedUpload(repo, presign=False)
    md5 = {"Content-MD5": base64.b64encode(hashlib.md5(b"part").digest()).decode()}
    etag = upload.write(1, b"part", headers=md5)
    upload.write(1, b"pArt", 400, md5)
    upload.complete([(1, etag)])
    assert repo.read("main", "new") == b"part"


def test_bad_writes_of_parts(lake, unchanged_repo):
    unchanged_repo.call("POST", PMPU, 400, path="a", parts=1, presign=False)
    upload = PresignedUpload(unchanged_repo, presign=False)
    for number in [0, 10_001, "x"]:
        upload.write(number, b"part", 400)
    upload.write(1, iter([b"of no stated length"]), 400)
    for repo, route, path in [
        (lake.new_repository(), upload.route, "new"),
        (unchanged_repo, upload.route.replace("/main/", "/dev/"), "new"),
        (unchanged_repo, upload.route, "other"),
    ]:
        repo.call("POST", f"{route}/parts/1", 404, path=path, body=b"part", headers=BINARY)
    upload.abort()
    upload.write(1, b"part", 404)


def test_parts_copied_from_objects(lake, repo, large):
    other = lake.new_repository()
    other.upload("main", "digits", b"0123456789")
    old = repo.commit("main", {"large": large})
    repo.delete("main", "large")
    upload = PresignedUpload(repo)
    assert upload.urls is None
    whole, some = (
        upload.copy(1, ref=old, path="large"),
        upload.copy(2, repository=other.name, path="digits", range="bytes=2-4"),
    )
    assert upload.complete([(1, whole), (2, some)])["size_bytes"] == len(large) + 3
    assert repo.read("main", "new") == large + b"234"


def test_bad_copies(unchanged_repo):
    upload = PresignedUpload(unchanged_repo)
    for source in [{"path": "absent"}, {"ref": "absent"}, {"repository": "absent"}]:
        upload.copy(1, 404, **{"path": "file"} | source)
    for bad in ["bytes=4-2", "bytes=0-8", "bytes=8-9", "0-1"]:
        upload.copy(1, 400, path="file", range=bad)
    upload.copy(0, 400, path="file")


def test_a_repeated_completion_answers_alike_and_writes_nothing(repo):
    upload = PresignedUpload(repo, parts=1)
    etags = [(1, put(upload.urls[0], b"part"))]
    stats = upload.complete(etags)
    assert http.request("PUT", upload.urls[0], body=b"late").status == 404
    upload.complete([(1, "0" * 32)], 404)
    upload.abort(404)
    assert repo.read("main", "new") == b"part"
    repo.upload("main", "new", b"newer")
    assert upload.complete(etags) == stats
    assert repo.read("main", "new") == b"newer"


def test_an_aborted_upload_takes_nothing_more(unchanged_repo):
    upload = PresignedUpload(unchanged_repo, "file", parts=1)
    etags = [(1, put(upload.urls[0], b"part"))]
    upload.abort()
    upload.complete(etags, 404)
    upload.copy(1, 404, path="file")
    upload.abort(404)
    unchanged_repo.call("PUT", f"{upload.route}/parts/1", 404, **upload.request())
    assert http.request("PUT", upload.urls[0], body=b"late").status == 404


def test_a_refused_completion_can_be_corrected(repo):
    upload = PresignedUpload(repo, parts=2)
    one, two = put(upload.urls[0], b"too small to be first"), put(upload.urls[1], b"two")
    for etags in [[], [(1, two)], [(3, two)], [(0, one)], [(2, two), (2, two)], [(1, one), (2, two)], [(2, "<&>")]]:
        upload.complete(etags, 400)
    upload.complete([(2, two)], 400, user_metadata={"k": "v" * 20_000})
    assert repo.paths() == []
    upload.complete([(2, two)])
    assert repo.contents() == {"new": b"two"}


def test_a_conditional_completion(repo):
    upload = PresignedUpload(repo, parts=1)
    etags = [(1, put(upload.urls[0], b"part"))]
    current = repo.upload("main", "new", b"meanwhile")["checksum"]
    upload.complete(etags, 412, {"If-None-Match": "*"})
    upload.complete(etags, 412, {"If-Match": '"other"'})
    assert repo.read("main", "new") == b"meanwhile"
    upload.complete(etags, 200, {"If-Match": f'"{current}"'})
    assert repo.read("main", "new") == b"part"


def test_an_upload_is_for_one_repository_branch_path_and_address(lake, repo):
    other, upload = lake.new_repository(), PresignedUpload(repo, parts=1)
    repo.branch("dev")
    etag = put(upload.urls[0], b"part")
    parts = [{"part_number": 1, "etag": etag}]
    request = upload.request(parts=parts)
    for method in ["PUT", "DELETE"]:
        other.call(method, upload.route, 400, **request)
        other.call(method, upload.route, 404, **PresignedUpload(other).request(parts=parts))
        repo.call(method, upload.route.replace("/main/", "/dev/"), 404, **request)
        repo.call(method, upload.route, 404, **request | {"path": "other"})
        repo.call(method, f"{PMPU}/absent", 404, **request)
    for address in ["", PresignedUpload(repo).address]:
        upload.complete([(1, etag)], 400, physical_address=address)
    assert (repo.paths(), repo.paths("dev"), other.paths()) == ([], [], [])
    assert upload.complete([(1, etag)])["size_bytes"] == 4


def test_bad_openings_and_part_numbers(unchanged_repo):
    for query in [{"parts": -1}, {"parts": 10_001}, {"parts": "many"}, {"path": ""}]:
        unchanged_repo.call("POST", PMPU, 400, **{"path": "a"} | query)
    unchanged_repo.call("POST", "/branches/absent/staging/pmpu", 404, path="a")
    upload = PresignedUpload(unchanged_repo)
    for number in [0, -1, 10_001, "x"]:
        unchanged_repo.call("PUT", f"{upload.route}/parts/{number}", 400, **upload.request())
    assert put(upload.url(10_000), b"") == hashlib.md5().hexdigest()
