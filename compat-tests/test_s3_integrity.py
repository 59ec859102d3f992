"""Checksums and aws-chunked bodies: what is sent is verified, and a mismatch changes nothing."""

import base64
import hashlib

import pytest
from awscrt import checksums

from harness.multipart import BIG, Upload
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
ALGORITHMS = [name.removeprefix("Checksum") for name in DIGESTS if name.startswith("Checksum")]
CHUNKS = [b"a" * 8192, b"b" * 8192, b"tail"]


def checksum(algorithm, data, suffix=""):
    """boto3's field for it."""
    name = f"Checksum{algorithm}"
    return {name: base64.b64encode(DIGESTS[name](data)).decode() + suffix}


def checksums_in(reply):
    return {name: value for name, value in reply.items() if name in DIGESTS}


def stored_checksum(lake, at):
    """With its type. boto3 verifies the body against one that is of the whole object."""
    got, head = (read(**at, ChecksumMode="ENABLED") for read in [lake.s3.get_object, lake.s3.head_object])
    got["Body"].read()
    assert (checksums_in(got), got.get("ChecksumType")) == (checksums_in(head), head.get("ChecksumType"))
    return checksums_in(got), got.get("ChecksumType")


@pytest.mark.parametrize("parameter", DIGESTS)
def test_every_checksum_is_verified(lake, repo, parameter):
    given = {parameter: base64.b64encode(DIGESTS[parameter](b"intended")).decode()}
    lake.s3.put_object(**repo.at("main/a"), Body=b"intended", **given)
    with s3_error(400, "BadDigest"):
        lake.s3.put_object(**repo.at("main/a"), Body=b"corrupted", **given)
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
    assert checksums_in(stored) == ({} if form == CHUNKS_SIGNED else checksum("CRC32", b"".join(CHUNKS)))


@pytest.mark.parametrize("form", CHUNKED_FORMS)
def test_an_aws_chunked_part(lake, repo, form):
    upload = Upload(lake, repo.at("main/a"))
    target = f"/{repo.name}/main/a?partNumber=1&uploadId={upload.at['UploadId']}"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS)
    reply = send(lake.address, "PUT", target, headers, b"".join(frames))
    upload.complete({"PartNumber": 1, "ETag": reply.headers["ETag"]})
    assert repo.read("main", "a") == b"".join(CHUNKS)


@pytest.mark.parametrize("encoding", ["aws-chunked,gzip", "gzip, aws-chunked"])
def test_an_objects_own_encoding_is_kept_without_aws_chunked(lake, repo, encoding):
    target = f"/{repo.name}/main/a"
    headers = {
        "content-encoding": encoding,
        "x-amz-decoded-content-length": "1",
        "x-amz-trailer": "x-amz-checksum-crc32",
    }
    headers = Signer(lake.address, lake.keys).headers("PUT", target, headers, CHUNKS_UNSIGNED_TRAILER)
    body = f"1\r\nx\r\n0\r\nx-amz-checksum-crc32:{crc32(b'x')}\r\n\r\n".encode()
    assert send(lake.address, "PUT", target, headers, body).outcome == (200, None)
    stored = lake.s3.get_object(**repo.at("main/a"))
    assert (stored["ContentEncoding"], stored["Body"].read()) == ("gzip", b"x")


@pytest.mark.parametrize("form", [CHUNKS_SIGNED_TRAILER, CHUNKS_UNSIGNED_TRAILER])
def test_a_wrong_trailing_checksum(lake, unchanged_repo, form):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, form, CHUNKS, crc32(b"other"))
    assert send(lake.address, "PUT", target, headers, b"".join(frames)).outcome == (400, "BadDigest")


def test_a_chunk_must_match_its_signature(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}/main/file"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, CHUNKS_SIGNED, CHUNKS)
    assert send(lake.address, "PUT", target, headers, b"".join(frames).replace(b"tail", b"evil")).status in (400, 403)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_checksum_is_kept_for_readers_that_ask(lake, repo, algorithm):
    expected = checksum(algorithm, b"content")
    put = lake.s3.put_object(**repo.at("main/a"), Body=b"content", ChecksumAlgorithm=algorithm)
    assert checksums_in(put) == expected
    at = repo.at(f"{repo.commit('main')}/a")
    assert stored_checksum(lake, at) == (expected, "FULL_OBJECT")
    assert checksums_in(lake.s3.head_object(**at)) == {}
    ranged = lake.s3.get_object(**at, ChecksumMode="ENABLED", Range="bytes=1-2")
    assert (ranged["Body"].read(), checksums_in(ranged)) == (b"on", {})


def test_a_checksum_does_not_outlive_its_bytes(lake, repo):
    lake.s3.put_object(**repo.at("main/a"), Body=b"old", ChecksumAlgorithm="SHA256")
    repo.upload("main", "a", b"new")
    assert stored_checksum(lake, repo.at("main/a")) == ({}, None)


@pytest.mark.parametrize(
    ("algorithm", "asked", "kind"),
    [
        ("CRC32", None, "COMPOSITE"),
        ("SHA256", "COMPOSITE", "COMPOSITE"),
        ("CRC32C", "FULL_OBJECT", "FULL_OBJECT"),
        ("CRC64NVME", None, "FULL_OBJECT"),
    ],
)
def test_the_checksum_of_a_multipart_object(lake, repo, algorithm, asked, kind):
    def of_object(pieces):
        if kind == "FULL_OBJECT":
            return checksum(algorithm, b"".join(pieces))
        return checksum(algorithm, b"".join(map(DIGESTS[f"Checksum{algorithm}"], pieces)), "-2")

    at, pieces = repo.at("main/a"), [BIG, b"tail"]
    upload = Upload(lake, at, ChecksumAlgorithm=algorithm, **({"ChecksumType": asked} if asked else {}))
    of_parts = [checksum(algorithm, piece) for piece in pieces]
    parts = [upload.part(n + 1, pieces[n], **of_parts[n]) | of_parts[n] for n in range(2)]
    listed = upload.s3.list_parts(**upload.at)
    assert [checksums_in(part) for part in listed["Parts"]] == of_parts
    assert (listed["ChecksumAlgorithm"], listed["ChecksumType"]) == (algorithm, kind)

    with s3_error(400, "BadDigest"):
        upload.complete(*parts, **of_object(pieces[::-1]))
    with s3_error(400, "InvalidPart"):
        upload.complete(parts[0], parts[1] | of_parts[0])
    with s3_error(400, "InvalidRequest"):
        upload.complete(*parts, MpuObjectSize=len(BIG))
    for _ in ["first", "repeated"]:
        done = upload.complete(*parts, **of_object(pieces), MpuObjectSize=len(BIG) + 4)
        assert (checksums_in(done), done["ChecksumType"]) == (of_object(pieces), kind)
    assert stored_checksum(lake, at) == (of_object(pieces), kind)


def test_a_copied_part_gets_the_checksum_of_its_upload(lake, repo):
    repo.upload("main", "source", b"0123456789")
    upload = Upload(lake, repo.at("main/a"), ChecksumAlgorithm="CRC64NVME")
    source = {"CopySource": repo.at("main/source"), "CopySourceRange": "bytes=2-4"}
    copied = upload.s3.upload_part_copy(**upload.at, PartNumber=1, **source)["CopyPartResult"]
    assert checksums_in(copied) == checksum("CRC64NVME", b"234")
    upload.complete({"PartNumber": 1, "ETag": copied["ETag"]} | checksums_in(copied))
    assert stored_checksum(lake, repo.at("main/a")) == (checksum("CRC64NVME", b"234"), "FULL_OBJECT")


def test_a_checksum_type_that_its_algorithm_cannot_have(lake, unchanged_repo):
    for algorithm, kind in [("SHA256", "FULL_OBJECT"), ("CRC64NVME", "COMPOSITE")]:
        with s3_error(400, "InvalidRequest"):
            Upload(lake, unchanged_repo.at("main/file"), ChecksumAlgorithm=algorithm, ChecksumType=kind)


@pytest.mark.parametrize("destination", ["itself", "same repository", "another repository"])
def test_a_copy_keeps_its_checksum_or_computes_another(lake, repo, destination):
    source = repo.at("main/a")
    copy = {"itself": source, "same repository": repo.at("main/b")}.get(destination) or lake.new_repository().at(
        "main/a"
    )
    lake.s3.put_object(**source, Body=b"content", ChecksumAlgorithm="SHA1")
    for algorithm, options in [("SHA1", {}), ("CRC32C", {"ChecksumAlgorithm": "CRC32C"})]:
        result = lake.s3.copy_object(**copy, CopySource=source, MetadataDirective="REPLACE", **options)
        assert checksums_in(result["CopyObjectResult"]) == checksum(algorithm, b"content")
        assert stored_checksum(lake, copy) == (checksum(algorithm, b"content"), "FULL_OBJECT")


def test_a_committed_object_is_given_a_checksum_by_a_copy_onto_itself(lake, repo):
    repo.commit("main", {"a": b"content"})
    at = repo.at("main/a")
    lake.s3.copy_object(**at, CopySource=at, ChecksumAlgorithm="SHA256")
    assert stored_checksum(lake, at) == (checksum("SHA256", b"content"), "FULL_OBJECT")
    repo.commit("main", {"other": b""})
    assert stored_checksum(lake, at) == (checksum("SHA256", b"content"), "FULL_OBJECT")
