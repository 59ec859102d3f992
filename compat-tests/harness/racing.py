"""Calls that overlap in time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def at_once(calls: Iterable[Callable[[], T]]) -> list[T]:
    """Starts them together, and returns their results in order."""
    calls = list(calls)
    start = threading.Barrier(len(calls))

    def run(call: Callable[[], T]) -> T:
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


@contextmanager
def meanwhile(call: Callable[[], T]) -> Iterator[list[T]]:
    """Repeats `call` from before the block until after it. Gives the list of its results."""
    results, done = [call()], threading.Event()

    def repeat() -> None:
        while not done.is_set():
            results.append(call())
        results.append(call())

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield results
        finally:
            done.set()
        repeating.result()
