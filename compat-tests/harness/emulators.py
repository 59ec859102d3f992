"""Emulators of GCS and of Azure Blob Storage, each with one empty bucket. `scripts/with-emulators` provides both.

Each has its bucket's `url`, and in `env` what a gateway needs to reach it and to sign URLs, with no metadata service.
"""

import base64
import hmac
import json
import os
import secrets
from urllib.parse import quote, urlencode

from harness.ports import free_address
from harness.rest import http, status_of
from harness.sandbox import Sandbox

BUCKET = "lake"


class Gcs:
    def __init__(self, sandbox: Sandbox) -> None:
        self.address, self.url = free_address(), f"gs://{BUCKET}"
        host, port = self.address.split(":")
        flags = ["-scheme", "http", "-host", host, "-port", port, "-public-host", self.address, "-backend", "memory"]
        process = sandbox.add_dependency("gcs", [os.environ["VARVE_TEST_GCS_EMULATOR"], *flags], {})
        process.start()
        key = sandbox.output_of(["openssl", "genpkey", "-algorithm", "RSA"], {})
        account = {"private_key": key, "private_key_id": "1", "client_email": "tester@example.invalid"}
        self.env = {"STORAGE_EMULATOR_HOST": self.address, "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account)}
        process.wait_until("to listen", lambda: status_of(self.address, "/storage/v1/b") == 200)
        self._post("/storage/v1/b", json.dumps({"name": BUCKET}).encode())

    def write(self, key: str, data: bytes) -> None:
        self._post(f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={quote(key, safe='')}", data)

    def _post(self, target: str, body: bytes) -> None:
        response = http.request("POST", f"http://{self.address}{target}", body=body)
        assert response.status == 200, response.data


class Azurite:
    _ACCOUNT = "tester"

    def __init__(self, sandbox: Sandbox) -> None:
        self.address, self.url = free_address(), f"az://{BUCKET}"
        self._key, self._endpoint = secrets.token_bytes(32), f"http://{self.address}/{self._ACCOUNT}"
        (host, port), key = self.address.split(":"), base64.b64encode(self._key).decode()
        self.env = {
            "AZURE_STORAGE_ENDPOINT": self._endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": self._ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": key,
        }
        flags = ["--blobHost", host, "--blobPort", port, "--inMemoryPersistence", "--silent", "--disableTelemetry"]
        accounts = {"AZURITE_ACCOUNTS": f"{self._ACCOUNT}:{key}"}
        process = sandbox.add_dependency("azurite", [os.environ["VARVE_TEST_AZURITE"], *flags], accounts)
        process.start()
        process.wait_until("to listen", lambda: status_of(self.address, "/") is not None)
        self._put(f"{BUCKET}?restype=container&{self._signature()}", b"", {})

    def write(self, key: str, data: bytes) -> None:
        self._put(f"{BUCKET}/{quote(key)}?{self._signature()}", data, {"x-ms-blob-type": "BlockBlob"})

    def _signature(self) -> str:
        """A shared access signature for the whole account."""
        grant = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2099-01-01T00:00:00Z", "sv": "2021-08-06"}
        signed = "{account}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n\n".format(account=self._ACCOUNT, **grant)
        return urlencode(grant | {"sig": base64.b64encode(hmac.digest(self._key, signed.encode(), "sha256")).decode()})

    def _put(self, target: str, body: bytes, headers: dict[str, str]) -> None:
        response = http.request("PUT", f"{self._endpoint}/{target}", body=body, headers=headers)
        assert response.status == 201, response.data
