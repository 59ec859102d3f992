"""Waiting for a condition, so that no test depends on how fast the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEADLINE_SECONDS = 60


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {DEADLINE_SECONDS} s for {what}")
        time.sleep(0.05)
    return value
