"""What S3 and REST must do alike: keep paths byte for byte, and serve ranges."""

from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from harness.wire import send_s3

ODD_PATHS = [
    "a b",
    "a+b",
    "100%.csv",
    "p=a%20b/x",
    "t:1",
    "한글/x",
    "a&b<c>",
    "q?x#y",
    "a//b",
    "a/../b",
    "/lead",
    "~@$",
]


def test_paths_written_over_s3_come_back_byte_for_byte(lake, repo):
    for path in ODD_PATHS:
        lake.s3.put_object(**repo.at(f"main/{path}"), Body=path.encode())
    assert repo.contents(repo.commit("main")) == {path: path.encode() for path in ODD_PATHS}


def test_paths_written_over_rest_come_back_byte_for_byte(lake, repo):
    for path in ODD_PATHS:
        repo.upload("main", path, path.encode())
    for path in ODD_PATHS:
        assert lake.s3.get_object(**repo.at(f"main/{path}"))["Body"].read() == path.encode()
    for operation in ["list_objects", "list_objects_v2"]:
        pages = lake.s3.get_paginator(operation).paginate(Bucket=repo.name, Prefix="main/", MaxKeys=1)
        assert list(pages.search("Contents[].Key")) == [f"main/{path}" for path in sorted(ODD_PATHS, key=str.encode)]


def test_a_copy_source_is_decoded_once(lake, repo):
    for path in ["a b", "a+b", "p=a%20b/x", "한글/x"]:
        repo.upload("main", path, path.encode())
        lake.s3.copy_object(**repo.at("main/copy"), CopySource=repo.at(f"main/{path}"))
        assert repo.read("main", "copy") == path.encode()


def test_listings_are_url_encoded_only_on_request(lake, repo):
    def key(query):
        listing = send_s3(lake, "GET", f"/{repo.name}?list-type=2&prefix=main%2F{query}")
        return ElementTree.fromstring(listing.body).findtext("{*}Contents/{*}Key")

    repo.upload("main", "a b+c%&", b"")
    assert key("") == unquote(key("&encoding-type=url")) == "main/a b+c%&"
    assert key("&encoding-type=url").endswith("a%20b%2Bc%25%26")


@pytest.mark.parametrize("protocol", ["s3", "rest"])
def test_ranges(lake, repo, protocol):
    def get(spec):
        headers = {"Range": f"bytes={spec}"}
        if protocol == "s3":
            reply = send_s3(lake, "GET", f"/{repo.name}/main/digits", headers)
            return reply.status, reply.headers.get("Content-Range"), reply.body
        response = repo.send("GET", "/refs/main/objects", path="digits", headers=headers)
        return response.status, response.headers.get("Content-Range"), response.data

    repo.upload("main", "digits", b"0123456789")
    assert get("0-0") == (206, "bytes 0-0/10", b"0")
    assert get("2-4") == (206, "bytes 2-4/10", b"234")
    assert get("5-999") == (206, "bytes 5-9/10", b"56789")
    assert get("-3") == (206, "bytes 7-9/10", b"789")
    assert get("10-")[:2] == (416, "bytes */10")
    assert get("nonsense") == (200, None, b"0123456789")
