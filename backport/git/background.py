"""Runs independent git calls side by side. concurrent.futures takes as long to import as several calls to run."""

from collections.abc import Callable, Iterable
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 8


class Later(Generic[T]):
    """Starts a task at once. Calling it waits for the task's result, or raises its error."""

    def __init__(self, task: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread = Thread(target=self._run, args=(task,), daemon=True)
        self._thread.start()

    def __call__(self) -> T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._result

    def _run(self, task: Callable[[], T]) -> None:
        try:
            self._result = task()
        except BaseException as error:
            self._error = error


def each_together(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    listed = list(items)
    waiting = enumerate(listed)

    def drain() -> dict[int, R]:
        return {position: work(item) for position, item in waiting}

    others = [Later(drain) for _ in listed[1:_MOST_THREADS]]
    results = drain()
    for other in others:
        results |= other()
    return [results[position] for position in range(len(listed))]


def together(*tasks: Callable[[], Any]) -> list[Any]:
    return each_together(lambda task: task(), tasks)
