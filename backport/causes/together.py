"""Runs independent git calls side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def each_together(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, items))


def together(*tasks: Callable[[], Any]) -> list[Any]:
    return each_together(lambda task: task(), tasks)
