"""Buckets and single objects over S3."""

import hashlib
from datetime import timedelta
from email.header import decode_header, make_header

import pytest

from harness.multipart import Upload
from harness.s3 import s3_error


def test_a_repository_is_a_bucket(lake, repo):
    assert repo.name in [bucket["Name"] for bucket in lake.s3.list_buckets()["Buckets"]]
    assert lake.s3.head_bucket(Bucket=repo.name)["ResponseMetadata"]["HTTPStatusCode"] == 200
    assert lake.s3.get_bucket_location(Bucket=repo.name)["LocationConstraint"] in (None, "us-east-1")
    assert "Status" not in lake.s3.get_bucket_versioning(Bucket=repo.name)


@pytest.mark.parametrize("data", [b"", b"content"])
def test_an_object_has_one_etag_everywhere(lake, repo, data):
    at, etag = repo.at("main/a"), f'"{hashlib.md5(data).hexdigest()}"'
    assert lake.s3.put_object(**at, Body=data)["ETag"] == etag
    for s3 in lake.s3_clients:
        got, head = s3.get_object(**at), s3.head_object(**at)
        (listed,) = s3.list_objects_v2(Bucket=repo.name, Prefix="main/")["Contents"]
        assert (got["Body"].read(), head["ContentLength"], listed["Size"]) == (data, len(data), len(data))
        assert got["ETag"] == head["ETag"] == listed["ETag"] == etag
        assert got["LastModified"] == head["LastModified"] == listed["LastModified"]
    assert lake.s3.get_object_tagging(**at)["TagSet"] == []


def test_content_type_and_user_metadata_survive_a_commit(lake, repo):
    lake.s3.put_object(**repo.at("main/a"), Body=b"1", ContentType="text/csv", Metadata={"Owner": "etl"})
    head = lake.s3.head_object(**repo.at(f"{repo.commit('main')}/a"))
    assert (head["ContentType"], head["Metadata"]) == ("text/csv", {"owner": "etl"})
    assert repo.stat("main", "a")["metadata"] == {"X-Amz-Meta-owner": "etl"}


def test_non_ascii_metadata_goes_out_rfc_2047_encoded(lake, repo):
    repo.upload("main", "a", b"")
    metadata = {"set": {"X-Amz-Meta-city": "Zürich"}}
    repo.call("PUT", "/branches/main/objects/stat/user_metadata", 201, path="a", json=metadata)
    value = lake.s3.head_object(**repo.at("main/a"))["Metadata"]["city"]
    assert value.isascii()
    assert str(make_header(decode_header(value))) == "Zürich"


def test_a_key_starts_with_any_ref(lake, repo):
    repo.branch("feature/x")
    lake.s3.put_object(**repo.at("feature/x/dir/a"), Body=b"old")
    old = repo.commit("feature/x")
    repo.tag("release/1", old)
    lake.s3.put_object(**repo.at("feature..x/dir/a"), Body=b"new")
    expected = {"feature/x": b"new", "feature..x": b"new", "feature/x@": b"old", "release/1": b"old", old[:12]: b"old"}
    assert {ref: lake.s3.get_object(**repo.at(f"{ref}/dir/a"))["Body"].read() for ref in expected} == expected


def test_directory_markers(lake, repo):
    lake.s3.put_object(**repo.at("main/"))
    lake.s3.put_object(**repo.at("main/dir/"))
    assert repo.contents() == {"dir/": b""}
    for key in ["main", "main/dir"]:
        with s3_error(404):
            lake.s3.head_object(**repo.at(key))


def test_read_conditions(lake, repo):
    at = repo.at("main/a")
    etag = lake.s3.put_object(**at, Body=b"12345")["ETag"]
    modified = lake.s3.head_object(**at)["LastModified"]
    earlier = modified - timedelta(hours=1)
    assert lake.s3.get_object(**at, IfMatch=etag, Range="bytes=1-2")["Body"].read() == b"23"
    for read in [lake.s3.get_object, lake.s3.head_object]:
        for passing in [{"IfNoneMatch": '"x"'}, {"IfModifiedSince": earlier}, {"IfUnmodifiedSince": modified}]:
            assert read(**at, **passing)["ETag"] == etag
        for status, failing in [
            (304, {"IfNoneMatch": etag}),
            (304, {"IfModifiedSince": modified}),
            (412, {"IfMatch": '"x"'}),
            (412, {"IfUnmodifiedSince": earlier}),
        ]:
            with s3_error(status):
                read(**at, **failing)


@pytest.mark.parametrize("committed", [False, True])
def test_write_conditions(lake, repo, committed):
    at = repo.at("main/a")
    etag = lake.s3.put_object(**at, Body=b"first", IfNoneMatch="*")["ETag"]
    if committed:
        repo.commit("main")
    for condition in [{"IfNoneMatch": "*"}, {"IfMatch": '"other"'}]:
        with s3_error(412, "PreconditionFailed"):
            lake.s3.put_object(**at, Body=b"refused", **condition)
    assert repo.read("main", "a") == b"first"

    etag = lake.s3.put_object(**at, Body=b"second", IfMatch=etag)["ETag"]
    lake.s3.delete_object(**at)
    with s3_error(404, "NoSuchKey"):
        lake.s3.put_object(**at, Body=b"refused", IfMatch=etag)
    lake.s3.put_object(**at, Body=b"third", IfNoneMatch="*")
    assert repo.read("main", "a") == b"third"


def test_a_copy_keeps_or_replaces_metadata(lake, repo):
    source, copy = repo.at("main/a"), repo.at("main/b")
    etag = lake.s3.put_object(**source, Body=b"1", ContentType="text/csv", Metadata={"k": "old"})["ETag"]
    assert lake.s3.copy_object(**copy, CopySource=source)["CopyObjectResult"]["ETag"] == etag
    lake.s3.copy_object(**source, CopySource=source, MetadataDirective="REPLACE", Metadata={"k": "new"})
    assert [lake.s3.head_object(**at)["Metadata"] for at in [source, copy]] == [{"k": "new"}, {"k": "old"}]
    assert lake.s3.head_object(**copy)["ContentType"] == "text/csv"
    assert repo.contents() == {"a": b"1", "b": b"1"}


def test_a_refused_copy(lake, unchanged_repo):
    at = unchanged_repo.at
    with s3_error(404, "NoSuchKey"):
        lake.s3.copy_object(**at("main/file"), CopySource=at("main/absent"))
    with s3_error(412, "PreconditionFailed"):
        lake.s3.copy_object(**at("main/copy"), CopySource=at("main/file"), CopySourceIfMatch='"other"')


def test_a_copy_from_another_repository_outlives_it(lake, repo):
    other = lake.new_repository()
    commit = other.commit("main", {"a": b"far"})
    lake.s3.copy_object(**repo.at("main/b"), CopySource=other.at(f"{commit}/a"))
    other.call("DELETE", "", 204)
    assert repo.read("main", "b") == b"far"
    assert repo.stat("main", "b")["physical_address"].startswith(repo.call("GET", "")["storage_namespace"])


def test_a_multipart_object_is_copied_to_another_repository_with_all_that_describes_it(lake, repo):
    def described(at):
        head = lake.s3.head_object(**at, ChecksumMode="ENABLED")
        return [head.get(field) for field in ["ContentType", "CacheControl", "Metadata", "ETag", "ChecksumCRC32"]]

    source, copy = lake.new_repository().at("main/a"), repo.at("main/b")
    upload = Upload(
        lake, source, ContentType="a/b", CacheControl="no-cache", Metadata={"k": "v"}, ChecksumAlgorithm="CRC32"
    )
    upload.complete(upload.part(1, b"far"))
    result = lake.s3.copy_object(**copy, CopySource=source)["CopyObjectResult"]
    assert described(copy) == [*described(source)[:3], result["ETag"], result["ChecksumCRC32"]]
    assert lake.s3.get_object(**copy, PartNumber=1)["Body"].read() == b"far"


def test_delete_succeeds_whether_or_not_the_object_exists(lake, repo):
    commit = repo.commit("main", {"a": b"1"})
    for key in ["main/a", "main/a", "absent/a"]:
        assert lake.s3.delete_object(**repo.at(key))["ResponseMetadata"]["HTTPStatusCode"] == 204
    with s3_error(404, "NoSuchKey"):
        lake.s3.get_object(**repo.at("main/a"))
    assert repo.read(commit, "a") == b"1"


@pytest.mark.parametrize("quiet", [False, True])
def test_delete_objects_spans_branches_and_reports_each_key(lake, repo, quiet):
    repo.commit("main", {"a": b"", "b": b""})
    repo.branch("feature/x")
    repo.tag("v1")
    deleted = ["feature/x/b", "main/a", "main/absent"]
    request = {"Objects": [{"Key": key} for key in [*deleted, "v1/a"]], "Quiet": quiet}
    result = lake.s3.delete_objects(Bucket=repo.name, Delete=request)
    assert sorted(entry["Key"] for entry in result.get("Deleted", [])) == ([] if quiet else deleted)
    assert [(error["Key"], error["Code"]) for error in result["Errors"]] == [("v1/a", "AccessDenied")]
    assert (repo.paths("main"), repo.paths("feature/x")) == (["b"], ["a"])
