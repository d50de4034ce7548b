"""Lines of JSON to and from a worker process."""

import json
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from backport_validators.system.process import TICK, Process


class Channel:
    def __init__(self) -> None:
        self._socket, self._theirs = socket.socketpair()
        self._received = b""

    @contextmanager
    def far_end(self) -> Iterator[int]:
        """The descriptor to start the worker with."""
        with self._theirs:
            yield self._theirs.fileno()

    def send(self, order: dict[str, Any]) -> None:
        """A worker that is gone shows when its answer is awaited."""
        with suppress(OSError):
            self._socket.sendall(json.dumps(order, default=str).encode() + b"\n")

    def poll(self, worker: Process) -> dict[str, Any] | None:
        """Its next answer, if that comes within a tick."""
        if b"\n" not in self._received and select.select([self._socket], [], [], TICK)[0]:
            try:
                chunk = self._socket.recv(2**20)
            except OSError:
                chunk = b""
            self._received += chunk
            if not chunk:
                worker.wait(TICK)
        line, end, rest = self._received.partition(b"\n")
        if not end:
            return None
        self._received = rest
        return dict(json.loads(line))

    def close(self) -> None:
        self._socket.close()
