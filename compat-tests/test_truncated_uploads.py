"""An upload that ends early is never stored. `unchanged_repo` checks that after each test."""

from urllib.parse import urlencode

import pytest
import urllib3

from harness.repository import BINARY
from harness.rest import basic_auth
from harness.signing import CHUNKED_FORMS, CHUNKS_SIGNED_TRAILER, CHUNKS_UNSIGNED_TRAILER, Signer
from harness.wire import Exchange, http_chunks, send, send_s3

CHUNKS = [b"a" * 8192, b"b" * 8192]
DATA = b"".join(CHUNKS)


def assert_refused_after_hanging_up(lake, method, target, headers, body):
    with Exchange(lake.address, method, target, headers) as exchange:
        exchange.send(body)
        reply = exchange.hang_up()
    # An HTTP server may drop a half-closed connection without a word.
    assert reply is None or reply.status == 400, reply


def test_a_plain_put(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": str(len(DATA))})
    assert_refused_after_hanging_up(lake, "PUT", target, headers, DATA[:-1])


def test_a_part(lake, unchanged_repo):
    at = unchanged_repo.at("main/file")
    upload_id = lake.s3.create_multipart_upload(**at)["UploadId"]
    target = f"/{unchanged_repo.name}/main/file?{urlencode({'partNumber': 1, 'uploadId': upload_id})}"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": str(len(DATA))})
    assert_refused_after_hanging_up(lake, "PUT", target, headers, DATA[:-1])
    assert "Parts" not in lake.s3.list_parts(**at, UploadId=upload_id)


@pytest.mark.parametrize("form", CHUNKED_FORMS)
def test_aws_chunks_that_end_at_a_boundary(lake, unchanged_repo, form):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS)
    assert send(lake.address, "PUT", target, headers, frames[0]).outcome == (400, "IncompleteBody")


def test_an_xml_body_that_is_cut_short(lake):
    target, document = f"/{lake.new_name()}", b"<CreateBucketConfiguration/>"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": str(len(document) + 1)})
    assert_refused_after_hanging_up(lake, "PUT", target, headers, document)
    assert send_s3(lake, "HEAD", target).status == 404


@pytest.mark.parametrize("form", CHUNKED_FORMS)
def test_an_xml_body_whose_aws_chunks_end_early(lake, form):
    target, chunks = f"/{lake.new_name()}", [b"<CreateBucketConfiguration/>", b"\n"]
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, chunks)
    assert send(lake.address, "PUT", target, headers, frames[0]).outcome == (400, "IncompleteBody")
    assert send_s3(lake, "HEAD", target).status == 404


@pytest.mark.parametrize("form", [CHUNKS_SIGNED_TRAILER, CHUNKS_UNSIGNED_TRAILER])
@pytest.mark.parametrize("ending", [b"", b"\r\n"])
def test_aws_chunks_without_their_declared_trailer(lake, unchanged_repo, form, ending):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS)
    assert send(lake.address, "PUT", target, headers, b"".join(frames[:-1]) + ending).status in (400, 403)


@pytest.mark.parametrize(
    ("framing", "body"),
    [
        pytest.param({"content-length": str(len(DATA))}, DATA[:-1], id="sized"),
        pytest.param({"transfer-encoding": "chunked"}, http_chunks(CHUNKS).removesuffix(b"0\r\n\r\n"), id="chunked"),
    ],
)
def test_a_raw_rest_upload(lake, unchanged_repo, framing, body):
    target = f"{unchanged_repo.base}/branches/main/objects?path=file"
    assert_refused_after_hanging_up(lake, "POST", target, basic_auth(lake.keys) | BINARY | framing, body)


def test_a_form_without_its_closing_boundary(unchanged_repo):
    body, content_type = urllib3.encode_multipart_formdata({"content": ("file", DATA)})
    headers = {"Content-Type": content_type}
    unchanged_repo.call("POST", "/branches/main/objects", 400, path="file", body=body[:-100], headers=headers)


def test_a_form_whose_client_hangs_up(lake, unchanged_repo):
    body, content_type = urllib3.encode_multipart_formdata({"content": ("file", DATA)})
    target = f"{unchanged_repo.base}/branches/main/objects?path=file"
    headers = basic_auth(lake.keys) | {"content-type": content_type, "content-length": str(len(body))}
    assert_refused_after_hanging_up(lake, "POST", target, headers, body[:-100])
