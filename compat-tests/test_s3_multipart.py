"""Multipart uploads."""

import hashlib
import io
import random

import pytest
from boto3.s3.transfer import TransferConfig

from harness.s3 import MIN_PART_BYTES, s3_error
from harness.signing import crc32

BIG = random.Random(1).randbytes(MIN_PART_BYTES)


class Upload:
    """Sends each request through the next gateway: none of them may keep an upload's state to itself."""

    def __init__(self, lake, at, **options):
        self._clients = list(lake.s3_clients)
        self.at = at | {"UploadId": self.s3.create_multipart_upload(**at, **options)["UploadId"]}

    @property
    def s3(self):
        self._clients.append(self._clients.pop(0))
        return self._clients[0]

    def part(self, number, data, **options):
        etag = self.s3.upload_part(**self.at, PartNumber=number, Body=data, **options)["ETag"]
        return {"PartNumber": number, "ETag": etag}

    def complete(self, *parts, **options):
        return self.s3.complete_multipart_upload(**self.at, MultipartUpload={"Parts": parts}, **options)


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
