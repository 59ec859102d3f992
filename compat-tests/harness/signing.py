"""Signature Version 4 and aws-chunked framing, with every step open to a test that wants to get one wrong."""

import base64
import hashlib
import hmac
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime

from harness.environment import REGION
from harness.s3 import Keys

UNSIGNED = "UNSIGNED-PAYLOAD"
CHUNKS_SIGNED = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
CHUNKS_SIGNED_TRAILER = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"
CHUNKS_UNSIGNED_TRAILER = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
CHUNKED_FORMS = [CHUNKS_SIGNED, CHUNKS_SIGNED_TRAILER, CHUNKS_UNSIGNED_TRAILER]

_TRAILER = "x-amz-checksum-crc32"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def crc32(data: bytes) -> str:
    return base64.b64encode(zlib.crc32(data).to_bytes(4, "big")).decode()


class Signer:
    """Signs one request. `target` is its path and query, already percent-encoded."""

    def __init__(self, address: str, keys: Keys, now: datetime | None = None) -> None:
        self._address = address
        self._keys = keys
        self._time = (now or datetime.now(UTC)).strftime("%Y%m%dT%H%M%SZ")
        self._scope = f"{self._time[:8]}/{REGION}/s3/aws4_request"
        self._previous = ""

    def headers(
        self, method: str, target: str, headers: dict[str, str] | None = None, payload: str = UNSIGNED
    ) -> dict[str, str]:
        signed = {name.lower(): value for name, value in (headers or {}).items()}
        signed |= {"host": self._address, "x-amz-date": self._time, "x-amz-content-sha256": payload}
        names = ";".join(sorted(signed))
        path, _, query = target.partition("?")
        pairs = sorted(pair.partition("=")[::2] for pair in query.split("&") if pair)
        request = [
            method,
            path,
            "&".join(f"{name}={value}" for name, value in pairs),
            "".join(f"{name}:{signed[name]}\n" for name in sorted(signed)),
            names,
            payload,
        ]
        signature = self._sign("AWS4-HMAC-SHA256", sha256("\n".join(request).encode()))
        fields = f"Credential={self._keys.id}/{self._scope}, SignedHeaders={names}, Signature={signature}"
        return signed | {"authorization": f"AWS4-HMAC-SHA256 {fields}"}

    def chunked_put(
        self, target: str, form: str, chunks: Sequence[bytes], checksum: str | None = None
    ) -> tuple[dict[str, str], list[bytes]]:
        """The headers, and the body in frames: one for each chunk, the empty chunk, and whatever ends the body."""
        data = b"".join(chunks)
        headers = {"content-encoding": "aws-chunked", "x-amz-decoded-content-length": str(len(data))}
        if form != CHUNKS_SIGNED:
            headers["x-amz-trailer"] = _TRAILER
        headers = self.headers("PUT", target, headers, form)

        frames = []
        for chunk in [*chunks, b""]:
            line = f"{len(chunk):x}"
            if form != CHUNKS_UNSIGNED_TRAILER:
                signature = self._sign("AWS4-HMAC-SHA256-PAYLOAD", self._previous, sha256(b""), sha256(chunk))
                line += f";chunk-signature={signature}"
            frames.append(f"{line}\r\n".encode() + (chunk + b"\r\n" if chunk else b""))

        trailer = f"{_TRAILER}:{checksum or crc32(data)}"
        lines = [] if form == CHUNKS_SIGNED else [trailer]
        if form == CHUNKS_SIGNED_TRAILER:
            signature = self._sign("AWS4-HMAC-SHA256-TRAILER", self._previous, sha256(f"{trailer}\n".encode()))
            lines.append(f"x-amz-trailer-signature:{signature}")
        return headers, [*frames, "".join(f"{line}\r\n" for line in [*lines, ""]).encode()]

    def _sign(self, algorithm: str, *lines: str) -> str:
        key = f"AWS4{self._keys.secret}".encode()
        for step in [*self._scope.split("/"), "\n".join([algorithm, self._time, self._scope, *lines])]:
            key = hmac.digest(key, step.encode(), "sha256")
        self._previous = key.hex()
        return self._previous
