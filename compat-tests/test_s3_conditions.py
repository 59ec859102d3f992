"""Conditions on copies and deletes, and how a 412 names the one that failed."""

from datetime import timedelta

import pytest

from harness.multipart import Upload
from harness.s3 import s3_error


@pytest.fixture
def file(lake, unchanged_repo):
    """Where it is, its ETag, its time, and a time before that."""
    at = unchanged_repo.at("main/file")
    head = lake.s3.head_object(**at)
    return at, head["ETag"], head["LastModified"], head["LastModified"] - timedelta(hours=1)


def test_a_412_names_its_condition(lake, file):
    at, etag, modified, earlier = file
    upload = Upload(lake, at)
    part = upload.part(1, b"refused")
    copy = at | {"CopySource": at, "MetadataDirective": "REPLACE"}
    for condition, request in [
        ("If-Match", lambda: lake.s3.get_object(**at, IfMatch='"other"')),
        ("If-Unmodified-Since", lambda: lake.s3.get_object(**at, IfUnmodifiedSince=earlier)),
        ("If-Match", lambda: lake.s3.put_object(**at, IfMatch='"other"')),
        ("If-None-Match", lambda: lake.s3.put_object(**at, IfNoneMatch="*")),
        ("If-None-Match", lambda: upload.complete(part, IfNoneMatch="*")),
        ("If-None-Match", lambda: lake.s3.copy_object(**copy, IfNoneMatch="*")),
        ("If-Match", lambda: lake.s3.delete_object(**at, IfMatch='"other"')),
        ("x-amz-copy-source-If-Match", lambda: lake.s3.copy_object(**copy, CopySourceIfMatch='"other"')),
        ("x-amz-copy-source-If-None-Match", lambda: lake.s3.copy_object(**copy, CopySourceIfNoneMatch=etag)),
        (
            "x-amz-copy-source-If-Modified-Since",
            lambda: lake.s3.copy_object(**copy, CopySourceIfModifiedSince=modified),
        ),
        (
            "x-amz-copy-source-If-Unmodified-Since",
            lambda: lake.s3.copy_object(**copy, CopySourceIfUnmodifiedSince=earlier),
        ),
    ]:
        with s3_error(412, "PreconditionFailed", Condition=condition):
            request()


def test_an_etag_outranks_a_date(lake, file):
    at, etag, modified, earlier = file
    copy = lake.new_repository().at("main/copy")
    for holds in [{"IfMatch": etag, "IfUnmodifiedSince": earlier}, {"IfNoneMatch": '"x"', "IfModifiedSince": modified}]:
        assert lake.s3.get_object(**at, **holds)["Body"].read() == b"original"
        on_source = {f"CopySource{name}": value for name, value in holds.items()}
        assert lake.s3.copy_object(**copy, CopySource=at, **on_source)["CopyObjectResult"]["ETag"] == etag
    with s3_error(304):
        lake.s3.get_object(**at, IfNoneMatch=etag, IfModifiedSince=earlier)
    with s3_error(412, "PreconditionFailed"):
        lake.s3.copy_object(**copy, CopySource=at, CopySourceIfNoneMatch=etag, CopySourceIfModifiedSince=earlier)


@pytest.mark.parametrize("across_repositories", [False, True])
def test_conditions_on_a_copys_destination(lake, repo, across_repositories):
    source = (lake.new_repository() if across_repositories else repo).at("main/source")
    lake.s3.put_object(**source, Body=b"copied")
    old = repo.upload("main", "taken", b"old")["checksum"]

    def copy(path, **condition):
        lake.s3.copy_object(**repo.at(f"main/{path}"), CopySource=source, **condition)

    for failing in [{"IfNoneMatch": "*"}, {"IfMatch": '"other"'}]:
        with s3_error(412, "PreconditionFailed"):
            copy("taken", **failing)
    with s3_error(404, "NoSuchKey"):
        copy("free", IfMatch=old)
    assert repo.read("main", "taken") == b"old"
    copy("taken", IfMatch=old)
    copy("free", IfNoneMatch="*")
    assert repo.read("main", "taken") == repo.read("main", "free") == b"copied"


def test_conditions_on_deletes(lake, repo):
    etags = {path: lake.s3.put_object(**repo.at(f"main/{path}"), Body=path)["ETag"] for path in "abc"}
    lake.s3.delete_object(**repo.at("main/a"), IfMatch=etags["a"])
    objects = [{"Key": f"main/{path}", "ETag": etags["b"]} for path in "bc"]
    result = lake.s3.delete_objects(Bucket=repo.name, Delete={"Objects": objects})
    assert [(error["Key"], error["Code"]) for error in result["Errors"]] == [("main/c", "PreconditionFailed")]
    assert repo.paths() == ["c"]
