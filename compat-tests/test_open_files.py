"""Connections cannot take the descriptors that RocksDB needs."""

import socket
from contextlib import ExitStack
from pathlib import Path

from harness.polling import wait_for
from harness.serve import Serve

LIMIT = 900


def restart_under(serve, ulimit):
    serve.process.stop()
    serve.process.command = ["bash", "-c", f'ulimit {ulimit} && exec "$@"', "bash", *serve.process.command]
    serve.start()


def test_the_soft_limit_is_raised_to_the_hard_one(sandbox):
    serve = Serve(sandbox)
    restart_under(serve, "-S -n 256")
    (line,) = (
        line for line in Path(f"/proc/{serve.process.pid}/limits").read_text().splitlines() if "open files" in line
    )
    soft, hard = line.split()[3:5]
    assert soft == hard != "256"


def test_connections_beyond_the_limit_wait(sandbox):
    serve = Serve(sandbox)
    restart_under(serve, f"-n {LIMIT}")
    host, port = serve.address.split(":")
    served = (LIMIT - 768) // 4
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_connection((host, int(port)), 60)) for _ in range(served + 50)]

        def accepted():
            links = (path.readlink().name for path in Path(f"/proc/{serve.process.pid}/fd").iterdir() if path.exists())
            return sum(link.startswith("socket:") for link in links)

        wait_for("connections to be accepted", lambda: accepted() >= served)
        sockets[0].sendall(b"GET /_health HTTP/1.1\r\nhost: varve\r\n\r\n")
        assert sockets[0].recv(100).startswith(b"HTTP/1.1 200")
        assert accepted() < served + 10

        sockets[-1].sendall(b"GET /_health HTTP/1.1\r\nhost: varve\r\n\r\n")
        for earlier in sockets[:-1]:
            earlier.close()
        assert sockets[-1].recv(100).startswith(b"HTTP/1.1 200")
