"""Loopback addresses for servers to listen on."""

import os
import socket
from collections.abc import Iterator

_BLOCK_PORTS = 50
# Below the ephemeral range, so that no outgoing connection takes the port of a server that is restarting.
_BLOCKS = range(15000, 32000, _BLOCK_PORTS)

_claims: list[socket.socket] = []


def _bind(kind: socket.SocketKind, port: int) -> socket.socket | None:
    bound = socket.socket(socket.AF_INET, kind)
    try:
        bound.bind(("127.0.0.1", port))
    except OSError:
        bound.close()
        return None
    return bound


def _claimed_ports() -> Iterator[int]:
    """Ports that no other test process will use, even while nothing listens on them.

    A process claims a block by holding its first port for UDP, which servers do not notice and which ends with it.
    """
    # Runs that follow each other start apart, clear of the connections that the last one left closing.
    start = os.getpid() % len(_BLOCKS)
    for first in [*_BLOCKS[start:], *_BLOCKS[:start]]:
        if claim := _bind(socket.SOCK_DGRAM, first):
            _claims.append(claim)
            yield from range(first, first + _BLOCK_PORTS)


_ports = _claimed_ports()


def free_address() -> str:
    """A `host:port` that nothing listens on, and that no running test process has used."""
    for port in _ports:
        if probe := _bind(socket.SOCK_STREAM, port):
            probe.close()
            return f"127.0.0.1:{port}"
    raise RuntimeError(f"no free port from {_BLOCKS.start} to {_BLOCKS.stop}")
