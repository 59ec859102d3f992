"""boto3's managed transfers, paginators and waiters. The `test_s3_*` files use it for single requests."""

import io
import socket

import pytest
from boto3.s3.transfer import TransferConfig

from harness.rest import http
from harness.s3 import MIN_PART_BYTES, s3_client, s3_error
from harness.serve import Serve

IN_PARTS = TransferConfig(
    multipart_threshold=MIN_PART_BYTES, multipart_chunksize=MIN_PART_BYTES, preferred_transfer_client="classic"
)
DOMAIN = "s3.varve.test"


@pytest.fixture
def domain_on_loopback(monkeypatch):
    """Stands in for a wildcard DNS record."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: resolve("127.0.0.1", *rest, **named))


def test_a_managed_copy_takes_an_old_version_to_another_repository(lake, repo, large):
    lake.s3.upload_fileobj(io.BytesIO(large), **repo.at("main/large"), Config=IN_PARTS)
    old = repo.commit("main")
    repo.upload("main", "large", b"replaced")
    other, fetched = lake.new_repository(), io.BytesIO()
    lake.s3.copy(repo.at(f"{old}/large"), **other.at("main/copy"), Config=IN_PARTS)
    lake.s3_clients[-1].download_fileobj(**other.at("main/copy"), Fileobj=fetched, Config=IN_PARTS)
    assert fetched.getvalue() == large
    assert other.stat("main", "copy")["checksum"] == repo.stat(old, "large")["checksum"]


def test_a_download_is_verified_by_the_checksum_of_its_upload(lake, repo):
    sent = lake.s3.put_object(**repo.at("main/a"), Body=b"checked")["ChecksumCRC32"]
    answer = lake.s3.get_object(**repo.at(f"{repo.commit('main')}/a"))
    assert (answer["ChecksumCRC32"], answer["Body"].read()) == (sent, b"checked")


def test_a_bucket_is_created_emptied_page_by_page_and_deleted(lake, local_files):
    s3, bucket = lake.s3, lake.new_name()
    s3.create_bucket(Bucket=bucket)
    s3.get_waiter("bucket_exists").wait(Bucket=bucket, WaiterConfig={"MaxAttempts": 1})
    for name, data in local_files.items():
        s3.put_object(Bucket=bucket, Key=f"main/{name}", Body=data)
    with s3_error(409, "BucketNotEmpty"):
        s3.delete_bucket(Bucket=bucket)

    deleted = []
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, PaginationConfig={"PageSize": 3}):
        objects = [{"Key": entry["Key"]} for entry in page["Contents"]]
        deleted += [entry["Key"] for entry in s3.delete_objects(Bucket=bucket, Delete={"Objects": objects})["Deleted"]]
    assert sorted(deleted) == sorted(f"main/{name}" for name in local_files)
    s3.delete_bucket(Bucket=bucket)
    s3.get_waiter("bucket_not_exists").wait(Bucket=bucket, WaiterConfig={"MaxAttempts": 1})


@pytest.mark.usefixtures("domain_on_loopback")
def test_virtual_host_addressing(sandbox, large):
    lake = Serve(sandbox, "--s3-domains", DOMAIN).lake
    repo, address = lake.new_repository(), lake.address.replace("127.0.0.1", DOMAIN)
    s3 = s3_client(address, lake.keys, addressing_style="virtual")
    s3.upload_fileobj(io.BytesIO(large), **repo.at("main/a b"), Config=IN_PARTS)
    assert [entry["Key"] for entry in s3.list_objects_v2(Bucket=repo.name)["Contents"]] == ["main/a b"]
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == [repo.name]

    url = s3.generate_presigned_url("get_object", repo.at("main/a b"))
    assert url.startswith(f"http://{repo.name}.{address}/main/")
    assert http.request("GET", url).data == repo.read("main", "a b") == large
