"""A TCP relay that can be cut as a network is: connections stay open, and nothing passes."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay:
    """Runs for the length of a `with` block. Wherever `garbles` passes, either way, it arrives in the other case."""

    def __init__(self, target: str, garbles: bytes = b"") -> None:
        host, port = target.split(":")
        self.passes = threading.Event()
        self.passes.set()
        # By the text that springs each: that it has sprung, and that it is lifted.
        self._traps: dict[bytes, tuple[threading.Event, threading.Event]] = {}
        passes, traps = self.passes, self._traps

        class Handler(BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError), socket.create_connection((host, int(port))) as upstream:
                    other = {self.request: upstream, upstream: self.request}
                    for end in other:
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    while True:
                        for end in select.select(list(other), [], [])[0]:
                            if not (data := end.recv(1 << 16)):
                                return
                            for text, (sprung, lifted) in list(traps.items()):
                                if end is self.request and text in data:
                                    sprung.set()
                                    lifted.wait()
                                    return
                            passes.wait()
                            other[end].sendall(data.replace(garbles, garbles.swapcase()))

        self._server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"

    @contextmanager
    def trapping(self, text: str) -> Iterator[threading.Event]:
        """A request with this text in it sets the event and never arrives. Its connection ends with the block."""
        sprung, lifted = self._traps[text.encode()] = threading.Event(), threading.Event()
        try:
            yield sprung
        finally:
            del self._traps[text.encode()]
            lifted.set()

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.passes.set()
        self._server.shutdown()
        self._server.server_close()
