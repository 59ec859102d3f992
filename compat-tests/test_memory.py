"""A transfer's size does not show in the gateway's memory."""

import hashlib
import random
import shutil
from urllib.parse import urlencode

import pytest

from harness.cluster import Cluster
from harness.memory import PeakMemory
from harness.minio import Minio
from harness.multipart import Upload
from harness.repository import BINARY
from harness.rest import http, status_of
from harness.sandbox import Sandbox
from harness.serve import Serve
from harness.signing import Signer

MIB = 1 << 20
BOUND_MIB = 100
# How far two measurements of one transfer may lie apart, by the allocator's and the scheduler's whims.
NOISE_MIB = 16
BLOCK = random.Random(3).randbytes(MIB - 8)


def mebibytes(numbers):
    """Numbered blocks, so that a block out of place changes the digest."""
    return (number.to_bytes(8, "big") + BLOCK for number in numbers)


def md5(blocks):
    digest = hashlib.md5()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


class Transfers:
    def __init__(self, lake, size_mib):
        self.lake, self.repo = lake, lake.new_repository()
        self.blocks = range(size_mib)
        self.md5 = md5(mebibytes(self.blocks))

    def s3_put(self):
        assert self._put("main/single", self.blocks) == f'"{self.md5}"'

    def s3_multipart(self):
        at = self.repo.at("main/multipart")
        upload_id = self.lake.s3.create_multipart_upload(**at)["UploadId"]
        # Two parts, each above the bound: holding even one in memory fails.
        half, parts = len(self.blocks) // 2, []
        for number, blocks in [(1, self.blocks[:half]), (2, self.blocks[half:])]:
            query = urlencode({"partNumber": number, "uploadId": upload_id})
            parts.append({"PartNumber": number, "ETag": self._put(f"main/multipart?{query}", blocks)})
        self.lake.s3.complete_multipart_upload(**at, UploadId=upload_id, MultipartUpload={"Parts": parts})

    def s3_part(self):
        upload = Upload(self.lake, self.repo.at("main/part"))
        query = urlencode({"partNumber": 1, "uploadId": upload.at["UploadId"]})
        assert self._put(f"main/part?{query}", self.blocks) == f'"{self.md5}"'
        upload.complete({"PartNumber": 1, "ETag": self.md5})
        assert self.repo.stat("main", "part")["size_bytes"] == len(self.blocks) * MIB

    def rest_upload(self):
        body = mebibytes(self.blocks)
        stats = self.repo.call("POST", "/branches/main/objects", 201, path="chunked", body=body, headers=BINARY)
        assert stats["checksum"] == self.md5

    def s3_get(self):
        assert md5(self.lake.s3.get_object(**self.repo.at("main/multipart"))["Body"].iter_chunks(MIB)) == self.md5

    def rest_get(self):
        assert md5(self.repo.send("GET", "/refs/main/objects", path="chunked", stream=True).stream(MIB)) == self.md5

    def _put(self, key, blocks):
        target = f"/{self.repo.name}/{key}"
        length = {"content-length": str(len(blocks) * MIB)}
        headers = Signer(self.lake.address, self.lake.keys).headers("PUT", target, length)
        response = http.request("PUT", self.lake.url + target, headers=headers, body=mebibytes(blocks))
        assert response.status == 200, response.data
        return response.headers["ETag"]


@pytest.fixture
def sandbox(tmp_path):
    """Unlike the usual sandbox, this one drops its gigabytes even after a failure."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    try:
        sandbox.close()
    finally:
        for data in tmp_path.glob("*-data"):
            shutil.rmtree(data)


@pytest.fixture
def servers(deployment, sandbox):
    return Serve(sandbox) if deployment == "serve" else Cluster(sandbox, Minio(sandbox))


def rise_mib(servers, transfer):
    address = servers.lake.address
    gateway = servers.gateways[address]
    # A fresh process, or memory that the allocator kept from one transfer would hide the next one's needs.
    gateway.stop()
    gateway.start()
    gateway.wait_until("to be ready", lambda: status_of(address, "/_ready") == 200)
    memory = PeakMemory(gateway.pid)
    transfer()
    rise = memory.rise_mib()
    print(f"  {transfer.__name__:<13} RSS {memory.start_mib:5.1f} MiB at the start, +{rise:5.1f} MiB at the peak")
    return rise


@pytest.mark.parametrize("size_mib", [256, pytest.param(2048, marks=[pytest.mark.memory, pytest.mark.timeout(1800)])])
def test_transfers_stream(deployment, servers, size_mib):
    transfers = Transfers(servers.lake, size_mib)
    print(f"\n{deployment}, {size_mib} MiB:")
    names = ["s3_put", "s3_multipart", "rest_upload", "s3_get", "rest_get"]
    rises = {name: rise_mib(servers, getattr(transfers, name)) for name in names}
    assert max(rises.values()) < BOUND_MIB, rises


@pytest.mark.memory
@pytest.mark.timeout(1800)
def test_the_largest_part_needs_no_more_memory_than_a_small_one(deployment, servers):
    sizes_mib = [16, 5 * 1024]
    print(f"\n{deployment}, one part of each of {sizes_mib} MiB:")
    small, largest = (rise_mib(servers, Transfers(servers.lake, size).s3_part) for size in sizes_mib)
    assert largest < small + NOISE_MIB
