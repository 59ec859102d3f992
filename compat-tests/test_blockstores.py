"""A whole server on each of the GCS and Azure emulators. The other tests run on a directory and on MinIO."""

import hashlib
import re

import lakefs
import pytest

from harness.emulators import Azurite, Gcs
from harness.imports import Import, prefix, single
from harness.multipart import BIG, Upload
from harness.operator import CLUSTER_ENV, Operator
from harness.ports import free_address
from harness.rest import fetch, http, put
from harness.s3 import s3_error
from harness.sandbox import Sandbox
from harness.serve import ADMIN_ENV, Serve

EMULATORS = {"gs": Gcs, "azure": Azurite}


class Cloud:
    def __init__(self, sandbox, kind):
        self.kind, self.emulator = kind, EMULATORS[kind](sandbox)
        self.outside, admin = f"{self.emulator.url}/outside", free_address()
        places = {"VARVE_BLOCKSTORE": f"{self.emulator.url}/varve", "VARVE_ALLOWED_LOCATIONS": self.outside}
        self.env = CLUSTER_ENV | self.emulator.env | places
        self.lake = Serve(sandbox, "--admin-listen", admin, env=ADMIN_ENV | self.env).lake
        self.operator = Operator(sandbox, self.env | {"VARVE_NODES": admin})


@pytest.fixture(scope="module", params=EMULATORS)
def cloud(request, tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp(request.param))
    try:
        yield Cloud(sandbox, request.param)
    finally:
        sandbox.close()


@pytest.fixture
def repo(cloud):
    return cloud.lake.new_repository()


def lakefs_file(lake, repo):
    return lakefs.Repository(repo.name, client=lake.lakefs).branch("main").object("dir/a b")


def assert_holds(file, data):
    assert file.stat().checksum == hashlib.md5(data).hexdigest()
    for presigned in [True, False]:
        with file.reader(pre_sign=presigned) as reader:
            reader.seek(3)
            assert reader.read() == data[3:]


def test_the_config_names_the_store(cloud, repo):
    storage = cloud.lake.rest.call("GET", "/config/storage")
    assert (storage["blockstore_type"], storage["pre_sign_support"]) == (cloud.kind, True)
    assert re.match(storage["blockstore_namespace_ValidityRegex"], repo.call("GET", "")["storage_namespace"])


@pytest.mark.parametrize("data", [b"", b"0123456789", BIG * 4], ids=["empty", "small", "streamed"])
def test_an_object_is_put_and_read(cloud, repo, data):
    s3, at = cloud.lake.s3, repo.at("main/a")
    assert s3.put_object(**at, Body=data)["ETag"] == f'"{hashlib.md5(data).hexdigest()}"'
    with s3_error(400, "BadDigest"):
        s3.put_object(**at, Body=data + b"corrupt", ChecksumCRC32="AAAAAA==")
    assert repo.read("main", "a") == fetch(repo.read_url("main", "a")) == data
    if data:
        assert s3.get_object(**at, Range="bytes=2-4")["Body"].read() == data[2:5]
        assert s3.get_object(**at, Range="bytes=-3")["Body"].read() == data[-3:]


def test_an_upload_in_parts(cloud, repo):
    repo.upload("main", "source", b"0123456789")
    upload, aborted = Upload(cloud.lake, repo.at("main/a")), Upload(cloud.lake, repo.at("main/a"))
    source = {"CopySource": repo.at("main/source"), "CopySourceRange": "bytes=2-4"}
    copied = upload.s3.upload_part_copy(**upload.at, PartNumber=9, **source)["CopyPartResult"]
    last = {"PartNumber": 9, "ETag": copied["ETag"]}
    upload.part(2, b"replaced")
    upload.part(5, b"left out")
    aborted.part(2, b"aborted")
    first = upload.part(2, BIG)
    aborted.s3.abort_multipart_upload(**aborted.at)
    assert upload.complete(first, last)["ETag"] == upload.complete(first, last)["ETag"]
    assert repo.read("main", "a") == BIG + b"234"


def test_an_empty_upload_in_parts(cloud, repo):
    upload = Upload(cloud.lake, repo.at("main/a"))
    upload.complete(upload.part(1, b""))
    assert fetch(repo.read_url("main", "a")) == b""


def test_the_lakefs_package_moves_bytes_straight_to_and_from_the_store(cloud, repo):
    file, backing = lakefs_file(cloud.lake, repo), repo.backing("main", "dir/a b", presign=True)
    assert backing["presigned_url"].startswith(f"http://{cloud.emulator.address}/")
    if cloud.kind == "gs":
        # The package needs the ETag of the write, which GCS gives and its emulator does not.
        assert http.request("PUT", backing["presigned_url"], body=b"presigned").status == 200
        repo.link("main", file.path, backing["physical_address"], b"presigned")
    else:
        file.upload(b"presigned", mode="wb", pre_sign=True)
    assert repo.read_url("main", file.path).startswith(f"http://{cloud.emulator.address}/")
    assert_holds(file, b"presigned")


def test_the_lakefs_package_moves_bytes_through_urls_that_the_gateway_serves(sandbox, cloud):
    env = ADMIN_ENV | cloud.env | {"VARVE_BLOCKSTORE": f"{cloud.emulator.url}/served"}
    lake = Serve(sandbox, "--presign", "gateway", env=env).lake
    file = lakefs_file(lake, lake.new_repository())
    file.upload(b"presigned", mode="wb", pre_sign=True)
    assert file.stat(pre_sign=True).physical_address.startswith(f"{lake.url}/")
    assert_holds(file, b"presigned")


def test_a_presigned_upload_in_parts(repo):
    route = "/branches/main/staging/pmpu"
    upload = repo.call("POST", route, 201, path="a", parts=2)
    etags = map(put, upload["presigned_urls"], [BIG, b"tail"])
    parts = [{"part_number": number, "etag": etag} for number, etag in enumerate(etags, 1)]
    completion = {"physical_address": upload["physical_address"], "parts": parts}
    repo.call("PUT", f"{route}/{upload['upload_id']}", path="a", json=completion)
    assert repo.read("main", "a") == BIG + b"tail"


def test_an_import(cloud, repo, local_files):
    for name, data in local_files.items():
        cloud.emulator.write(f"outside/{repo.name}/{name}", data)
    folder = f"{cloud.outside}/{repo.name}"
    Import(repo, prefix(f"{folder}/", "all/"), single(f"{folder}/a b", "one")).completed()
    expected = {f"all/{name}": data for name, data in local_files.items()} | {"one": b"a b"}
    assert repo.contents() == {path: fetch(repo.read_url("main", path)) for path in repo.paths()} == expected
    assert repo.stat("main", "one")["checksum"] == hashlib.md5(b"a b").hexdigest()
    assert cloud.operator.json("fsck", "--objects", "--repository", repo.name)["objects"] >= len(local_files)


def test_a_merge_is_checked_backed_up_and_restored(sandbox, cloud):
    """On a blockstore of its own, which the restored server takes over."""
    env = cloud.env | {"VARVE_BLOCKSTORE": f"{cloud.emulator.url}/restored"}
    original = Serve(sandbox, env=ADMIN_ENV | env)
    repo = original.lake.new_repository()
    repo.branch("dev")
    repo.commit("main", {"a": b"main"})
    repo.commit("dev", {"b": b"dev"})
    repo.merge("dev", "main")
    repo.upload("main", "staged", b"staged")
    before = repo.state()
    original.process.stop()

    operator = Operator(sandbox, env)
    assert operator.json("fsck", "--objects", "--data-dir", original.data_dir)["objects"] == 3
    operator.text("cluster", "backup", "--data-dir", original.data_dir)
    operator.text("cluster", "restore", "--data-dir", sandbox.directory / "restored-data")
    restored = repo.through(Serve(sandbox, env=env | original.encryption_env(), name="restored").address)
    assert restored.state() == before
    assert restored.contents() == {"a": b"main", "b": b"dev", "staged": b"staged"}
