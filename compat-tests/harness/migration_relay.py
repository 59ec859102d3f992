"""An HTTP relay that records what a migration asks of a server, and lets a test step in between two requests."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from harness.http_server import LoopbackServer, QuietHandler
from harness.rest import http

_OF_ONE_HOP = {"connection", "content-length", "date", "host", "server", "transfer-encoding"}


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: dict[str, str]
    body: bytes


@dataclass
class Answer:
    status: int
    body: bytes


class Recorder:
    """Runs for the length of a `with` block. `on_answer` sees each answer before the client does, and may change it."""

    def __init__(self, target: str, on_answer: Callable[[Call, Answer], object] = lambda *_: None) -> None:
        self.calls: list[Call] = []
        self.bytes_answered = 0
        recorder, lock = self, threading.Lock()

        class Handler(QuietHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def relay(self) -> None:
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                call = Call(self.command, url.path, dict(parse_qsl(url.query)), body)
                headers = {name: value for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP}
                response = http.request(self.command, f"http://{target}{self.path}", body=body or None, headers=headers)
                answer = Answer(response.status, response.data)
                with lock:
                    recorder.calls.append(call)
                    recorder.bytes_answered += len(answer.body)
                on_answer(call, answer)
                self.send_response(answer.status)
                for name, value in response.headers.items():
                    if name.lower() not in _OF_ONE_HOP:
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(answer.body)))
                self.end_headers()
                self.wfile.write(answer.body)

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        self._server = LoopbackServer(Handler)
        self.url = self._server.url

    def __enter__(self) -> "Recorder":
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
