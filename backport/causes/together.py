"""Runs independent git calls side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def each_together(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    listed = list(items)
    if len(listed) < 2:
        return [work(item) for item in listed]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, listed))


def together(*tasks: Callable[[], Any]) -> list[Any]:
    return each_together(lambda task: task(), tasks)
