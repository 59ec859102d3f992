"""A bucket on a real MinIO, at an address that pods can reach."""

import secrets

from harness import environment
from harness.rest import status_of
from harness.s3 import Keys, aws_env, s3_client
from harness.sandbox import Sandbox
from k8s import host

_NAME = "blockstore"


class Bucket:
    def __init__(self, sandbox: Sandbox) -> None:
        address, keys = f"{host.ADDRESS}:9000", Keys("minio-test", secrets.token_hex(16))
        process = sandbox.add_dependency(
            "minio",
            [environment.minio_binary(), "server", "--quiet", "--address", address, "--certs-dir", "certs", "data"],
            {"MINIO_ROOT_USER": keys.id, "MINIO_ROOT_PASSWORD": keys.secret}
            | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"},
        )
        process.start()
        process.wait_until("to be ready", lambda: status_of(address, "/minio/health/cluster") == 200)
        s3_client(address, keys).create_bucket(Bucket=_NAME)
        self.env = aws_env(address, keys)

    def new_blockstore(self) -> str:
        return f"s3://{_NAME}/{secrets.token_hex(4)}"
