"""Multipart uploads."""

import hashlib
import io
import random
from functools import partial

import pytest
from boto3.s3.transfer import TransferConfig

from harness.multipart import BIG, Upload
from harness.racing import at_once
from harness.s3 import MIN_PART_BYTES, s3_error
from harness.signing import crc32


def test_boto3_round_trips_a_large_file(lake, repo):
    data = random.Random(2).randbytes(2 * MIN_PART_BYTES + 123)
    config = TransferConfig(MIN_PART_BYTES, multipart_chunksize=MIN_PART_BYTES, preferred_transfer_client="classic")
    repo.branch("feature/new-transform")
    lake.s3.upload_fileobj(io.BytesIO(data), repo.name, "feature/new-transform/big", Config=config)
    key = f"{repo.commit('feature/new-transform')}/big"

    downloaded = io.BytesIO()
    lake.s3_clients[-1].download_fileobj(repo.name, key, downloaded, Config=config)
    assert downloaded.getvalue() == data
    assert lake.s3.head_object(**repo.at(key))["ETag"].endswith('-3"')


def test_parts_in_any_order_with_gaps_through_any_gateway(lake, repo):
    upload = Upload(lake, repo.at("main/a"), ContentType="text/csv", Metadata={"k": "v"})
    last, first = upload.part(10000, b"tail"), upload.part(3, BIG)
    upload.part(7, b"left out")
    assert repo.paths() == []

    digests = hashlib.md5(BIG).digest() + hashlib.md5(b"tail").digest()
    etag = f'"{hashlib.md5(digests).hexdigest()}-2"'
    assert upload.complete(first, last)["ETag"] == etag
    got = lake.s3.get_object(**repo.at("main/a"), IfMatch=etag)
    assert (got["ContentType"], got["Metadata"]) == ("text/csv", {"k": "v"})
    assert got["Body"].read() == BIG + b"tail"
    assert lake.s3.list_objects_v2(Bucket=repo.name, Prefix="main/")["Contents"][0]["ETag"] == etag


@pytest.mark.parametrize("data", [b"", b"small"])
def test_the_latest_version_of_a_single_small_part(lake, repo, data):
    upload = Upload(lake, repo.at("main/a"))
    upload.part(1, b"replaced")
    upload.complete(upload.part(1, data))
    assert repo.read("main", "a") == data


def test_list_parts(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    parts = [upload.part(number, b"x" * number) | {"Size": number} for number in [1, 2, 10]]
    pages = list(lake.s3.get_paginator("list_parts").paginate(**upload.at, MaxParts=2))
    listed = [[{field: part[field] for field in parts[0]} for part in page["Parts"]] for page in pages]
    assert listed == [parts[:2], parts[2:]]


def test_parts_copied_from_an_object(lake, repo):
    commit = repo.commit("main", {"source": BIG})
    upload = Upload(lake, repo.at("main/a"))
    parts = []
    for number, options in [(1, {}), (2, {"CopySourceRange": "bytes=2-4"})]:
        copy = upload.s3.upload_part_copy(
            **upload.at, PartNumber=number, CopySource=repo.at(f"{commit}/source"), **options
        )
        parts.append({"PartNumber": number, "ETag": copy["CopyPartResult"]["ETag"]})
    upload.complete(*parts)
    assert repo.read("main", "a") == BIG + BIG[2:5]


def test_an_aborted_or_unknown_upload_does_not_exist(lake, unchanged_repo):
    upload = Upload(lake, unchanged_repo.at("main/file"))
    part = upload.part(1, b"1")
    upload.s3.abort_multipart_upload(**upload.at)
    for upload_id in [upload.at["UploadId"], "never-issued"]:
        upload.at["UploadId"] = upload_id
        with s3_error(404, "NoSuchUpload"):
            upload.part(2, b"2")
        with s3_error(404, "NoSuchUpload"):
            upload.s3.list_parts(**upload.at)
        with s3_error(404, "NoSuchUpload"):
            upload.complete(part)


def test_an_upload_belongs_to_its_key(lake, unchanged_repo):
    upload = Upload(lake, unchanged_repo.at("main/other"))
    part = upload.part(1, b"1")
    upload.at["Key"] = "main/file"
    with s3_error(404, "NoSuchUpload"):
        upload.complete(part)


def test_a_refused_completion_leaves_the_upload_open(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    big, small, last = upload.part(1, BIG), upload.part(2, b"small"), upload.part(3, b"last")
    for code, parts in [
        ("EntityTooSmall", [small, last]),
        ("InvalidPartOrder", [last, big]),
        ("InvalidPart", [big | {"ETag": small["ETag"]}]),
        ("InvalidPart", [big, last | {"PartNumber": 4}]),
    ]:
        with s3_error(400, code):
            upload.complete(*parts)
    assert repo.paths() == []
    upload.complete(big, last)
    assert repo.read("main", "a") == BIG + b"last"


def test_completion_honours_if_none_match(lake, unchanged_repo):
    upload = Upload(lake, unchanged_repo.at("main/file"))
    part = upload.part(1, b"refused")
    with s3_error(412, "PreconditionFailed"):
        upload.complete(part, IfNoneMatch="*")


def test_a_corrupt_part_leaves_the_earlier_one(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    part = upload.part(1, b"good")
    with s3_error(400, "BadDigest"):
        upload.part(1, b"corrupt", ChecksumCRC32=crc32(b"intended"))
    upload.complete(part)
    assert repo.read("main", "a") == b"good"


@pytest.mark.parametrize("number", [0, 10001])
def test_part_numbers_are_bounded(lake, unchanged_repo, number):
    upload = Upload(lake, unchanged_repo.at("main/a"))
    with s3_error(400, "InvalidArgument"):
        upload.part(number, b"1")


def test_completion_honours_if_match(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    part = upload.part(1, b"new")
    with s3_error(404, "NoSuchKey"):
        upload.complete(part, IfMatch='"other"')
    etag = lake.s3.put_object(**repo.at("main/a"), Body=b"old")["ETag"]
    with s3_error(412, "PreconditionFailed"):
        upload.complete(part, IfMatch='"other"')
    assert repo.read("main", "a") == b"old"
    upload.complete(part, IfMatch=etag)
    assert repo.read("main", "a") == b"new"


def test_a_repeated_completion_succeeds_and_writes_nothing(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    part, other = upload.part(1, b"uploaded"), upload.part(2, b"left out")
    etag = upload.complete(part, IfNoneMatch="*")["ETag"]
    assert upload.complete(part, IfNoneMatch="*")["ETag"] == etag
    repo.upload("main", "a", b"later")
    assert upload.complete(part)["ETag"] == etag
    for too_late in [
        lambda: upload.complete(other),
        lambda: upload.part(1, b"again"),
        lambda: upload.s3.list_parts(**upload.at),
        lambda: upload.s3.abort_multipart_upload(**upload.at),
    ]:
        with s3_error(404, "NoSuchUpload"):
            too_late()
    assert repo.contents() == {"a": b"later"}


def test_a_completion_that_is_repeated_before_it_has_answered(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    listed = {"Parts": [upload.part(1, BIG), upload.part(2, b"tail")]}

    replies = at_once(
        partial(s3.complete_multipart_upload, **upload.at, MultipartUpload=listed) for s3 in lake.s3_clients * 4
    )
    etags = {reply["ETag"] for reply in replies}
    stored = lake.s3.get_object(**repo.at("main/a"))
    assert (etags, stored["Body"].read()) == ({stored["ETag"]}, BIG + b"tail")


def test_an_object_is_read_by_its_parts(lake, repo):
    upload, pieces = Upload(lake, repo.at("main/a")), [BIG, BIG + b"longer", b"tail"]
    upload.complete(*(upload.part(number, piece) for number, piece in zip([2, 5, 9], pieces, strict=True)))
    at, start, size = repo.at(f"{repo.commit('main')}/a"), 0, sum(map(len, pieces))
    for number, piece in enumerate(pieces, 1):
        got, head = lake.s3.get_object(**at, PartNumber=number), lake.s3.head_object(**at, PartNumber=number)
        assert got["Body"].read() == piece
        for reply in [got, head]:
            assert (reply["PartsCount"], reply["ContentLength"]) == (3, len(piece))
            assert reply["ContentRange"] == f"bytes {start}-{start + len(piece) - 1}/{size}"
        start += len(piece)
    assert "PartsCount" not in lake.s3.head_object(**at)
    with s3_error(416, "InvalidPartNumber"):
        lake.s3.get_object(**at, PartNumber=4)


@pytest.mark.parametrize("data", [b"", b"whole"])
def test_an_object_that_was_put_whole_is_its_own_first_part(lake, repo, data):
    at = repo.at("main/a")
    lake.s3.put_object(**at, Body=data)
    got = lake.s3.get_object(**at, PartNumber=1)
    assert (got["Body"].read(), got.get("PartsCount")) == (data, None)
    with s3_error(416, "InvalidPartNumber"):
        lake.s3.get_object(**at, PartNumber=2)
    for invalid in [{"PartNumber": 0}, {"PartNumber": 1, "Range": "bytes=0-1"}]:
        with s3_error(400):
            lake.s3.get_object(**at, **invalid)


def test_an_empty_last_part_is_not_read_as_other_bytes(lake, repo):
    upload = Upload(lake, repo.at("main/a"))
    upload.complete(upload.part(1, BIG), upload.part(2, b""))
    assert lake.s3.get_object(**repo.at("main/a"), PartNumber=1)["Body"].read() == BIG
    with s3_error(416):
        lake.s3.get_object(**repo.at("main/a"), PartNumber=2)


def test_a_part_is_copied_from_another_repository_on_conditions(lake, repo):
    source = lake.new_repository().at("main/source")
    etag = lake.s3.put_object(**source, Body=b"0123456789")["ETag"]
    upload = Upload(lake, repo.at("main/a"))

    def copy(**options):
        return upload.s3.upload_part_copy(**upload.at, PartNumber=1, CopySource=source, **options)["CopyPartResult"]

    part = {"PartNumber": 1, "ETag": copy(CopySourceIfMatch=etag, CopySourceRange="bytes=7-9")["ETag"]}
    with s3_error(412, "PreconditionFailed"):
        copy(CopySourceIfNoneMatch=etag)
    for outside in ["bytes=7-10", "bytes=7-", "bytes=-3", "bytes=4-2", "7-9"]:
        with s3_error(400, "InvalidArgument"):
            copy(CopySourceRange=outside)
    upload.complete(part)
    assert repo.read("main", "a") == b"789"


def test_a_protected_branch_refuses_an_upload_at_its_creation_and_at_its_completion(lake, unchanged_repo):
    earlier = Upload(lake, unchanged_repo.at("main/file"))
    part = earlier.part(1, b"refused")
    unchanged_repo.protect("main")
    for s3 in lake.s3_clients:
        with s3_error(403, "AccessDenied"):
            s3.create_multipart_upload(**unchanged_repo.at("main/file"))
    with s3_error(403, "AccessDenied"):
        earlier.complete(part)
    earlier.s3.abort_multipart_upload(**earlier.at)
    assert "Uploads" not in lake.s3.list_multipart_uploads(Bucket=unchanged_repo.name)
