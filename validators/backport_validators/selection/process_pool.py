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
    """In the order of `texts`. What another process fails to do is done here, and fails here if it must."""
    own, *others = _shares(texts)
    found: dict[int, T] = {}
    with ExitStack() as stack:
        answers = [stack.enter_context(_elsewhere(extract, {index: texts[index] for index in each})) for each in others]
        found.update((index, extract(texts[index])) for index in own)
        for answer in answers:
            with suppress(msgspec.DecodeError):
                found.update(msgspec.msgpack.decode(answer(), type=dict[int, shape]))  # type: ignore[valid-type]
    return [found[index] if index in found else extract(text) for index, text in enumerate(texts)]


def _shares(texts: Sequence[str]) -> list[list[int]]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A fork would copy the locks that other threads hold.
    number = min(cores, _MOST_PROCESSES, sum(map(len, texts)) // _LEAST_SHARE) if threading.active_count() == 1 else 1
    shares: list[list[int]] = [[] for _ in range(max(number, 1))]
    sizes = [0] * len(shares)
    for index in sorted(range(len(texts)), key=lambda each: -len(texts[each])):
        lightest = sizes.index(min(sizes))
        shares[lightest].append(index)
        sizes[lightest] += len(texts[index])
    return shares


@contextmanager
def _elsewhere(extract: Callable[[str], object], texts: dict[int, str]) -> Iterator[Callable[[], bytes]]:
    """A fork has the texts and the compiled patterns already, and does not import the program's main module again."""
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
