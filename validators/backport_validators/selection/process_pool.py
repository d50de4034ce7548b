"""Shares pure work on many texts among the machine's cores."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import msgspec

T = TypeVar("T")
_LEAST_SHARE = 100_000  # characters; less does not pay for a process
_MOST_PROCESSES = 4


def extract_all(extract: Callable[[str], T], texts: Sequence[str], shape: type[T]) -> list[T]:
    """Returns `extract` of each text, in order. What another process fails to do is done again in this one."""
    own, *others = _shares(texts)
    found: dict[int, T] = {}
    with ExitStack() as stack:
        answers = [stack.enter_context(_in_child_process(extract, share)) for share in others]
        found.update((index, extract(text)) for index, text in own.items())
        for answer in answers:
            with suppress(msgspec.DecodeError):
                found.update(msgspec.msgpack.decode(answer(), type=dict[int, shape]))  # type: ignore[valid-type]
    return [found[index] if index in found else extract(text) for index, text in enumerate(texts)]


def _shares(texts: Sequence[str]) -> list[dict[int, str]]:
    """Divides the texts, by index, into shares of about equal size."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A fork would copy the locks that other threads hold.
    number = min(cores, _MOST_PROCESSES, sum(map(len, texts)) // _LEAST_SHARE) if threading.active_count() == 1 else 1
    shares: list[dict[int, str]] = [{} for _ in range(max(number, 1))]
    sizes = [0] * len(shares)
    for index in sorted(range(len(texts)), key=lambda index: -len(texts[index])):
        lightest = sizes.index(min(sizes))
        shares[lightest][index] = texts[index]
        sizes[lightest] += len(texts[index])
    return shares


@contextmanager
def _in_child_process(extract: Callable[[str], object], texts: dict[int, str]) -> Iterator[Callable[[], bytes]]:
    """Yields a reader of a fork's results. A fork has the texts and patterns, and does not import `__main__` again."""
    reading, writing = os.pipe()
    child = None
    with open(reading, "rb") as answer:
        with open(writing, "wb") as pipe, suppress(OSError):
            child = os.fork()
            if not child:
                try:
                    answer.close()
                    pipe.write(msgspec.msgpack.encode({index: extract(text) for index, text in texts.items()}))
                    pipe.flush()
                finally:
                    os._exit(0)
        try:
            yield answer.read
        finally:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
