"""Says how a long selection is getting on. A short one says nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from backport_evidence.text import count

Announce = Callable[[str], None]
FIRST_SILENCE, _LATER_SILENCE = 1.0, 10.0  # seconds
_MANY_FILES = 30
_listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)


@contextmanager
def announcing(announce: Announce | None) -> Iterator[None]:
    due = time.monotonic() + FIRST_SILENCE

    def listen(files: int) -> None:
        nonlocal due
        if announce and files >= _MANY_FILES and time.monotonic() >= due:
            due = time.monotonic() + _LATER_SILENCE
            announce(f"choosing tests, {count(files, 'file')} read so far")

    token = _listener.set(listen)
    try:
        yield
    finally:
        _listener.reset(token)


def note_files_read(number: int) -> None:
    if listen := _listener.get():
        listen(number)
