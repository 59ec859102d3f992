"""HTTP over a bare socket, for requests that no SDK would send: cut short, paused, or oddly signed."""

import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from http.client import HTTPMessage, HTTPResponse

from harness.lake import Lake
from harness.polling import DEADLINE_SECONDS
from harness.signing import Signer, sha256


@dataclass(frozen=True)
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def outcome(self) -> tuple[int, str | None]:
        """The status, and S3's error code if there is one. A code must come with a message."""
        code = re.search(rb"<Code>(\w+)</Code>", self.body)
        assert not code or b"<Message>" in self.body, self.body
        return self.status, code[1].decode() if code else None


class Exchange:
    """One request on its own connection. Opening it sends the head; the caller sends as much body as it likes."""

    def __init__(self, address: str, method: str, target: str, headers: dict[str, str]) -> None:
        host, port = address.split(":")
        self._method = method
        self._socket = socket.create_connection((host, int(port)), DEADLINE_SECONDS)
        lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in ({"host": address} | headers).items())]
        self.send("\r\n".join([*lines, "", ""]).encode())

    def __enter__(self) -> "Exchange":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def wait_for_continue(self) -> None:
        """After `Expect: 100-continue`, returns once the server has started to read the body."""
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self._socket.recv(1)):
            head += byte
        assert head.startswith(b"HTTP/1.1 100"), head

    def reply(self) -> Reply:
        with HTTPResponse(self._socket, method=self._method) as response:
            response.begin()
            return Reply(response.status, response.headers, response.read())

    def hang_up(self) -> Reply | None:
        """Stops sending, and waits for the server to answer or to close the connection."""
        self._socket.shutdown(socket.SHUT_WR)
        try:
            return self.reply()
        except ConnectionError:
            return None


def http_chunks(pieces: Iterable[bytes]) -> bytes:
    """A whole body for `Transfer-Encoding: chunked`."""
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def send(address: str, method: str, target: str, headers: dict[str, str], body: bytes = b"") -> Reply:
    if "transfer-encoding" not in headers:
        headers = {"content-length": str(len(body))} | headers
    with Exchange(address, method, target, headers) as exchange:
        exchange.send(body)
        return exchange.reply()


def send_s3(lake: Lake, method: str, target: str, headers: dict[str, str] | None = None, body: bytes = b"") -> Reply:
    signed = Signer(lake.address, lake.keys).headers(method, target, headers, sha256(body))
    return send(lake.address, method, target, signed, body)
