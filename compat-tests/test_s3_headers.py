"""The content headers that an object keeps, those that a reader chooses, and the redirect to the blockstore."""

from datetime import UTC, datetime

import pytest

from harness.multipart import Upload
from harness.rest import http, put
from harness.s3 import s3_client
from harness.wire import send_s3

STORED = {
    "CacheControl": "max-age=60, public",
    "ContentDisposition": 'attachment; filename="a b.csv"',
    "ContentEncoding": "gzip",
    "ContentLanguage": "de",
    "ContentType": "text/csv; charset=utf-8",
    "Expires": datetime(2040, 1, 2, tzinfo=UTC),
}
FOLLOWS_REDIRECTS = {"user-agent": "client/1.0 s3RedirectionSupport"}


def content_headers(reply):
    return {name: reply[name] for name in STORED if name in reply}


@pytest.mark.parametrize("in_parts", [False, True])
def test_content_headers_survive_a_commit(lake, repo, in_parts):
    if in_parts:
        upload = Upload(lake, repo.at("main/a"), **STORED)
        upload.complete(upload.part(1, b"content"))
    else:
        lake.s3.put_object(**repo.at("main/a"), Body=b"content", **STORED)
    at = repo.at(f"{repo.commit('main')}/a")
    for reply in [lake.s3.head_object(**at), lake.s3.get_object(**at), lake.s3.get_object(**at, Range="bytes=0-1")]:
        assert content_headers(reply) == STORED


def test_a_copy_keeps_or_replaces_them_all(lake, repo):
    source, copy = repo.at("main/a"), repo.at("main/b")
    lake.s3.put_object(**source, **STORED)
    replacement = {"ContentType": "text/plain", "ContentLanguage": "fr"}
    for directive, expected in [("COPY", STORED), ("REPLACE", replacement)]:
        lake.s3.copy_object(**copy, CopySource=source, MetadataDirective=directive, **replacement)
        assert content_headers(lake.s3.head_object(**copy)) == expected


def test_a_304_tells_a_cache_how_long_its_copy_stays_fresh(lake, repo):
    etag = lake.s3.put_object(**repo.at("main/a"), **STORED)["ETag"]
    reply = send_s3(lake, "GET", f"/{repo.name}/main/a", {"if-none-match": etag})
    assert (reply.status, reply.headers["ETag"]) == (304, etag)
    assert (reply.headers["Cache-Control"], reply.headers["Expires"]) == (
        STORED["CacheControl"],
        "Mon, 02 Jan 2040 00:00:00 GMT",
    )


def test_a_reader_overrides_them_for_itself(lake, repo):
    at, overrides = repo.at("main/a"), {f"Response{name}": value for name, value in STORED.items()}
    lake.s3.put_object(**at, Body=b"1", ContentType="image/png", CacheControl="no-store")
    for read in [lake.s3.get_object, lake.s3.head_object]:
        assert content_headers(read(**at, **overrides)) == STORED
    assert content_headers(lake.s3.head_object(**at)) == {"ContentType": "image/png", "CacheControl": "no-store"}


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_a_presigned_url_signs_its_overrides(lake, repo, version):
    repo.upload("main", "a", b"1")
    s3, name = s3_client(lake.address, lake.keys, signature_version=version), 'attachment; filename="a+b 100%.csv"'
    url = s3.generate_presigned_url("get_object", repo.at("main/a") | {"ResponseContentDisposition": name})
    assert http.request("GET", url).headers["Content-Disposition"] == name
    assert http.request("GET", url.replace("attachment", "inline")).status == 403


def test_an_override_cannot_add_a_header(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file?response-content-type=a%0D%0Ax-added%3A%201"
    assert send_s3(lake, "GET", target).outcome == (400, "InvalidArgument")


def test_a_client_that_offers_to_is_sent_to_a_blockstore_that_signs(lake, unchanged_repo, deployment, minio):
    reply = send_s3(lake, "GET", f"/{unchanged_repo.name}/main/file", FOLLOWS_REDIRECTS)
    if deployment == "serve":
        assert (reply.status, reply.body) == (200, b"original")
    else:
        assert reply.status == 307
        assert reply.headers["Location"].startswith(f"http://{minio.address}/")
        assert http.request("GET", reply.headers["Location"]).data == b"original"
        assert http.request("GET", reply.headers["Location"], headers={"Range": "bytes=1-2"}).data == b"ri"


def test_what_only_the_gateway_can_answer_is_not_redirected(lake, unchanged_repo):
    etag = unchanged_repo.stat("main", "file")["checksum"]
    for status, method, key, headers in [
        (200, "HEAD", "file", {}),
        (404, "GET", "absent", {}),
        (412, "GET", "file", {"if-match": '"other"'}),
        (304, "GET", "file", {"if-none-match": etag}),
        (206, "GET", "file?partNumber=1", {}),
        (200, "GET", "file?response-content-language=de", {}),
    ]:
        assert send_s3(lake, method, f"/{unchanged_repo.name}/main/{key}", FOLLOWS_REDIRECTS | headers).status == status


def test_a_condition_that_holds_still_holds_after_a_redirect(lake, repo):
    """The file in the blockstore need not have the object's ETag, and a client sends its headers again."""
    backing = repo.backing("main", "a", presign=True)
    put(backing["presigned_url"], b"content")
    repo.link("main", "a", backing["physical_address"], b"content", checksum="not-the-files")
    headers = {"if-match": '"not-the-files"', "range": "bytes=1-2"}
    reply = send_s3(lake, "GET", f"/{repo.name}/main/a", FOLLOWS_REDIRECTS | headers)
    body = http.request("GET", reply.headers["Location"], headers=headers).data if reply.status == 307 else reply.body
    assert body == b"on"
