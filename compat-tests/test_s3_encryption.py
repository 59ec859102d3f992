"""`--s3-encryption`: the blockstore encrypts every file, however it came to be written."""

import hashlib

import lakefs
import pytest

from harness.minio import BUCKET, KMS_KEY
from harness.multipart import BIG, Upload
from harness.polling import wait_for
from harness.rest import fetch, put
from harness.s3 import s3_client, s3_error
from harness.serve import ADMIN_ENV, Serve

STAGING = "/branches/main/staging"


def write_in_every_way(lake, repo):
    """Returns what `main` must then hold."""
    lake.s3.put_object(**repo.at("main/put"), Body=b"put")
    repo.upload("main", "streamed", BIG * 4)
    upload = Upload(lake, repo.at("main/parts"))
    upload.complete(upload.part(1, BIG), upload.part(2, b"tail"))
    other = lake.new_repository()
    other.upload("main", "a", b"copied")
    lake.s3.copy_object(**repo.at("main/copied"), CopySource=other.at("main/a"))

    branch = lakefs.Repository(repo.name, client=lake.lakefs).branch("main")
    branch.object("presigned").upload(b"presigned", mode="wb", pre_sign=True)
    opened = repo.call("POST", f"{STAGING}/pmpu", 201, path="presigned-parts", parts=1)
    part = {"part_number": 1, "etag": put(opened["presigned_urls"][0], b"part")}
    completion = {"physical_address": opened["physical_address"], "parts": [part]}
    repo.call("PUT", f"{STAGING}/pmpu/{opened['upload_id']}", path="presigned-parts", json=completion)

    repo.commit("main")
    repo.call("PUT", "/refs/dump", 201)
    repo.call("POST", "/refs/main/symlink", 201)
    small = {"put": b"put", "copied": b"copied", "presigned": b"presigned", "presigned-parts": b"part"}
    return small | {"streamed": BIG * 4, "parts": BIG + b"tail"}


@pytest.mark.parametrize(
    ("setting", "header", "other"), [("aes256", "AES256", "aws:kms"), (f"aws:kms:{KMS_KEY}", "aws:kms", "AES256")]
)
def test_every_file_is_encrypted(sandbox, minio, setting, header, other):
    def files():
        listing = store.list_objects_v2(Bucket=BUCKET, Prefix=blockstore.removeprefix(f"s3://{BUCKET}/") + "/")
        return [entry["Key"] for entry in listing["Contents"]]

    store, blockstore = s3_client(minio.address, minio.keys), minio.new_blockstore()
    flags = ["--blockstore", blockstore, "--s3-encryption", setting, "--backup-interval", "1s"]
    lake = Serve(sandbox, *flags, env=ADMIN_ENV | minio.env).lake
    repo = lake.new_repository()
    written = write_in_every_way(lake, repo)
    assert repo.contents() == written
    for path in ["put", "presigned"]:
        assert fetch(repo.read_url("main", path)) == written[path]
    assert repo.stat("main", "put")["checksum"] == hashlib.md5(b"put").hexdigest()

    # A client may ask for what is done anyway, and for nothing else.
    lake.s3.put_object(**repo.at("main/asked"), Body=b"1", ServerSideEncryption=header)
    with s3_error(501, "NotImplemented"):
        lake.s3.put_object(**repo.at("main/asked"), Body=b"2", ServerSideEncryption=other)

    wait_for("a backup", lambda: any("backup" in key for key in files()))
    heads = {key: store.head_object(Bucket=BUCKET, Key=key) for key in files()}
    assert [key for key, head in heads.items() if head.get("ServerSideEncryption") != header] == []
    if header == "aws:kms":
        assert all(head["SSEKMSKeyId"].endswith(KMS_KEY) for head in heads.values())
