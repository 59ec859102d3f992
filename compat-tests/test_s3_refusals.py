"""What S3 refuses: unknown names, read-only refs, and whatever Varve does not implement."""

import pytest

from harness.rest import http
from harness.s3 import s3_error
from harness.signing import CHUNKS_SIGNED, Signer
from harness.wire import http_chunks, send, send_s3


def test_an_unknown_or_invalid_bucket(lake):
    with s3_error(404, "NoSuchBucket"):
        lake.s3.list_objects_v2(Bucket="absent")
    with s3_error(404, "NoSuchBucket"):
        lake.s3.put_object(Bucket="absent", Key="main/a", Body=b"x")
    assert send_s3(lake, "HEAD", "/absent").status == 404
    assert send_s3(lake, "HEAD", "/Not_A_Bucket").status in (400, 404)
    with s3_error(400, "InvalidBucketName"):
        lake.s3.list_objects_v2(Bucket="Not_A_Bucket")


def test_reading_under_an_unknown_ref(lake, unchanged_repo):
    for key in ["absent/file", "main~9/file", f"{'0' * 64}/file", "file"]:
        with s3_error(404, "NoSuchKey"):
            lake.s3.get_object(**unchanged_repo.at(key))


@pytest.mark.parametrize(
    ("ref", "status", "code"), [("absent", 404, "NoSuchKey"), ("v1", 403, "AccessDenied"), (None, 403, "AccessDenied")]
)
def test_only_a_branch_can_be_written(lake, unchanged_repo, ref, status, code):
    at = unchanged_repo.at(f"{ref or unchanged_repo.head()}/file")
    with s3_error(status, code):
        lake.s3.put_object(**at, Body=b"x")
    with s3_error(status, code):
        lake.s3.copy_object(**at, CopySource=unchanged_repo.at("main/file"))
    with s3_error(status, code):
        lake.s3.create_multipart_upload(**at)


def test_keys_and_metadata_are_bounded(lake, unchanged_repo):
    with s3_error(400, "KeyTooLongError"):
        lake.s3.put_object(**unchanged_repo.at("main/".ljust(1025, "x")), Body=b"x")
    with s3_error(400, "MetadataTooLarge"):
        lake.s3.put_object(**unchanged_repo.at("main/file"), Body=b"x", Metadata={"k": "v" * 2048})


def test_a_path_that_is_not_utf8(lake, unchanged_repo):
    reply = send(
        lake.address, "GET", f"/{unchanged_repo.name}/%FF", Signer(lake.address, lake.keys).headers("GET", "/")
    )
    assert reply.outcome == (400, "InvalidURI")
    assert b"UTF-8" in reply.body


def test_malformed_xml(lake, unchanged_repo):
    body = b"<Delete><Object><Key>main/file</Key>"
    assert send_s3(lake, "POST", f"/{unchanged_repo.name}?delete", body=body).outcome == (400, "MalformedXML")


def test_xml_that_is_missing_unmeasured_or_too_large(lake, unchanged_repo):
    target = f"/{unchanged_repo.name}?delete"
    assert send_s3(lake, "POST", target).outcome == (400, "MissingRequestBodyError")
    headers = Signer(lake.address, lake.keys).headers("POST", target) | {"transfer-encoding": "chunked"}
    body = http_chunks([b"<Delete><Object><Key>main/file</Key></Object></Delete>"])
    assert send(lake.address, "POST", target, headers, body).outcome == (411, "MissingContentLength")
    target = f"/{lake.new_name()}"
    headers, frames = Signer(lake.address, lake.keys).chunked_put(target, CHUNKS_SIGNED, [bytes(11 << 20)] * 2)
    reply = send(lake.address, "PUT", target, headers | {"transfer-encoding": "chunked"}, http_chunks(frames))
    assert reply.outcome == (400, "IncompleteBody")
    assert b"too large" in reply.body


def test_an_unimplemented_operation(lake, unchanged_repo):
    bucket, file = {"Bucket": unchanged_repo.name}, unchanged_repo.at("main/file")
    for operation, arguments in [
        (lake.s3.create_bucket, {"Bucket": lake.new_name(), "ObjectLockEnabledForBucket": True}),
        (lake.s3.delete_bucket_policy, bucket),
        (lake.s3.delete_bucket_cors, bucket),
        (lake.s3.put_bucket_cors, bucket | {"CORSConfiguration": {"CORSRules": []}}),
        (lake.s3.get_bucket_policy, bucket),
        (lake.s3.list_object_versions, bucket),
        (lake.s3.put_bucket_versioning, bucket | {"VersioningConfiguration": {"Status": "Enabled"}}),
        (lake.s3.put_object_tagging, file | {"Tagging": {"TagSet": [{"Key": "k", "Value": "v"}]}}),
        (lake.s3.delete_object_tagging, file),
        (lake.s3.put_object_acl, file | {"ACL": "public-read"}),
    ]:
        with s3_error(501, "NotImplemented"):
            operation(**arguments)


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_an_unknown_sub_resource_is_not_taken_for_the_object(lake, unchanged_repo, method):
    for query in ["renameObject", "futureFeature=1"]:
        assert send_s3(lake, method, f"/{unchanged_repo.name}/main/file?{query}").outcome == (501, "NotImplemented")


def test_an_unsupported_header_is_not_ignored(lake, unchanged_repo):
    for header in [
        {"x-amz-tagging": "k=v"},
        {"x-amz-server-side-encryption": "aws:kms"},
        {"x-amz-object-lock-legal-hold": "ON"},
        {"x-amz-write-offset-bytes": "8"},
    ]:
        reply = send_s3(lake, "PUT", f"/{unchanged_repo.name}/main/file", header, b"x")
        assert reply.outcome == (501, "NotImplemented"), header


def test_a_form_post(lake, unchanged_repo):
    form = lake.s3.generate_presigned_post(unchanged_repo.name, "main/file")
    assert http.request("POST", form["url"], fields=form["fields"] | {"file": ("file", b"x")}).status in (403, 501)
