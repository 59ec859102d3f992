"""Checksums and aws-chunked bodies: what is sent is verified, and a mismatch changes nothing."""

import base64
import hashlib

import pytest
from awscrt import checksums

from harness.s3 import s3_error
from harness.signing import (
    CHUNKED_FORMS,
    CHUNKS_SIGNED,
    CHUNKS_SIGNED_TRAILER,
    CHUNKS_UNSIGNED_TRAILER,
    Signer,
    crc32,
    sha256,
)
from harness.wire import Exchange, http_chunks, send

DIGESTS = {
    "ChecksumCRC32": lambda data: checksums.crc32(data).to_bytes(4, "big"),
    "ChecksumCRC32C": lambda data: checksums.crc32c(data).to_bytes(4, "big"),
    "ChecksumCRC64NVME": lambda data: checksums.crc64nvme(data).to_bytes(8, "big"),
    "ChecksumSHA1": lambda data: hashlib.sha1(data).digest(),
    "ChecksumSHA256": lambda data: hashlib.sha256(data).digest(),
    "ContentMD5": lambda data: hashlib.md5(data).digest(),
}
CHUNKS = [b"a" * 8192, b"b" * 8192, b"tail"]


@pytest.mark.parametrize("parameter", DIGESTS)
def test_every_checksum_is_verified(lake, repo, parameter):
    checksum = {parameter: base64.b64encode(DIGESTS[parameter](b"intended")).decode()}
    lake.s3.put_object(**repo.at("main/a"), Body=b"intended", **checksum)
    with s3_error(400, "BadDigest"):
        lake.s3.put_object(**repo.at("main/a"), Body=b"corrupted", **checksum)
    assert repo.read("main", "a") == b"intended"


def test_an_unsigned_body_needs_no_checksum_and_may_wait_for_continue(lake, repo):
    target = f"/{repo.name}/main/a?x-id=PutObject"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, {"content-length": "5"})
    with Exchange(lake.address, "PUT", target, headers | {"expect": "100-continue"}) as exchange:
        exchange.wait_for_continue()
        exchange.send(b"plain")
        assert exchange.reply().outcome == (200, None)
    assert repo.read("main", "a") == b"plain"


def test_a_body_must_match_its_signed_hash(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers = Signer(lake.address, lake.keys).headers("PUT", target, payload=sha256(b"intended"))
    assert send(lake.address, "PUT", target, headers, b"tampered").status in (400, 403)


@pytest.mark.parametrize("form", CHUNKED_FORMS)
@pytest.mark.parametrize("inside_http_chunks", [False, True])
def test_aws_chunked_bodies(lake, repo, form, inside_http_chunks):
    target = f"/{repo.name}/main/a"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS)
    body = b"".join(frames)
    if inside_http_chunks:
        # The two framings need not line up.
        body = http_chunks(body[start : start + 1000] for start in range(0, len(body), 1000))
        headers["transfer-encoding"] = "chunked"
    assert send(lake.address, "PUT", target, headers, body).outcome == (200, None)
    stored = lake.s3.get_object(**repo.at("main/a"))
    assert stored["Body"].read() == b"".join(CHUNKS)
    assert "ContentEncoding" not in stored


@pytest.mark.parametrize("form", [CHUNKS_SIGNED_TRAILER, CHUNKS_UNSIGNED_TRAILER])
def test_a_wrong_trailing_checksum(lake, unchanged_repo, form):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS, crc32(b"other"))
    assert send(lake.address, "PUT", target, headers, b"".join(frames)).outcome == (400, "BadDigest")


def test_a_chunk_must_match_its_signature(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, CHUNKS_SIGNED, CHUNKS)
    assert send(lake.address, "PUT", target, headers, b"".join(frames).replace(b"tail", b"evil")).status in (400, 403)
