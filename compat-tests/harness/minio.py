"""A real MinIO server, to be a blockstore."""

import base64
import secrets

from harness import environment
from harness.ports import free_address
from harness.rest import status_of
from harness.s3 import Keys, aws_env, s3_client
from harness.sandbox import Sandbox

BUCKET = "blockstore"
# It encrypts only what a writer asks it to.
KMS_KEY = "test-key"


class Minio:
    def __init__(self, sandbox: Sandbox, address: str | None = None) -> None:
        self.address = address or free_address()
        self.keys = Keys("minio-test", secrets.token_hex(16))
        data = str(sandbox.directory / "minio-data")
        self.process = sandbox.add_dependency(
            "minio",
            [environment.minio_binary(), "server", "--quiet", "--address", self.address, "--certs-dir", "certs", data],
            {
                "MINIO_ROOT_USER": self.keys.id,
                "MINIO_ROOT_PASSWORD": self.keys.secret,
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
                "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(secrets.token_bytes(32)).decode()}",
            },
        )
        self.start()
        s3_client(self.address, self.keys).create_bucket(Bucket=BUCKET)

    @property
    def env(self) -> dict[str, str]:
        """What a gateway needs to reach this server."""
        return aws_env(self.address, self.keys)

    def start(self) -> None:
        self.process.start()
        self.process.wait_until("to be ready", lambda: status_of(self.address, "/minio/health/cluster") == 200)

    def new_blockstore(self) -> str:
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"
