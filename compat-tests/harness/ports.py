"""Loopback addresses for servers to listen on."""

import itertools
import os
import socket

# Below the ephemeral range, so that no outgoing connection takes the port of a server that is restarting.
_PORTS = range(15000, 32000)
# Suites that run side by side start far apart.
_counter = itertools.count(os.getpid() * 997)


def free_address() -> str:
    """A `host:port` that nothing listens on, and that this run has not used."""
    for _ in _PORTS:
        port = _PORTS[next(_counter) % len(_PORTS)]
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"
    raise RuntimeError(f"no free port in {_PORTS}")
