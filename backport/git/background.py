"""Runs independent git calls side by side, in daemon threads.

Python waits at exit for the threads of a ThreadPoolExecutor, so a long search would hold up Ctrl-C or a refusal.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 8


def in_background(task: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def map_in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Calls `work` on every item, in this thread and a few others, and returns the results in the items' order."""
    listed = list(items)
    waiting = enumerate(listed)  # All threads draw from this one iterator.

    def drain() -> dict[int, R]:
        return {position: work(item) for position, item in waiting}

    others = [in_background(drain) for _ in listed[1:_MOST_THREADS]]
    results = drain()
    for other in others:
        results |= other.result()
    return [results[position] for position in range(len(listed))]
