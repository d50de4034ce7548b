"""Reads objects from `git cat-file --batch`."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock
from typing import IO

_SMALLEST_PIPE = 4096  # bytes


def read_object(output: IO[bytes]) -> bytes | None:
    """Reads one answer, which is None for an object that is missing. Raises EOFError if it is cut short."""
    header = output.readline()
    if not header.endswith(b"\n"):
        raise EOFError
    if not (size := header.split()[-1]).isdigit():
        return None
    content = output.read(int(size))
    if output.read(1) != b"\n":
        raise EOFError
    return content


def _groups(names: list[bytes]) -> Iterator[list[bytes]]:
    """Yields as many names at a time as any pipe holds. With more, git and we could both wait to write."""
    size = max(_SMALLEST_PIPE // (max(map(len, names), default=0) + 1), 1)
    return (names[start : start + size] for start in range(0, len(names), size))


class CatFile:
    """One git that answers many questions, from any thread. It starts at the first, and ends with us at the latest."""

    def __init__(self, start: Callable[[], "subprocess.Popen[bytes]"]) -> None:
        self._start = start
        self._process: subprocess.Popen[bytes] | None = None
        self._is_usable = True
        self._lock = Lock()
        self._owner = os.getpid()

    def read(self, names: list[bytes]) -> list[bytes | None] | None:
        """Returns each object, or None if this git has ended."""
        if os.getpid() != self._owner:  # A fork must not share the pipes.
            return None
        with self._lock:
            if not self._is_usable:
                return None
            self._is_usable = False  # An answer that is left unread would be taken for the next one.
            process = self._process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            contents: list[bytes | None] = []
            try:
                for group in _groups(names):
                    process.stdin.write(b"\n".join(group) + b"\n")
                    process.stdin.flush()
                    contents += [read_object(process.stdout) for _ in group]
            except (BrokenPipeError, EOFError):
                return None
            self._is_usable = True
            return contents

    def close(self) -> None:
        if self._process:
            self._process.terminate()  # This frees a thread that waits for an answer.
        with self._lock:
            self._is_usable = False
            if self._process:
                with suppress(BrokenPipeError), self._process:
                    self._process.terminate()
