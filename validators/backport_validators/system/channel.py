"""Exchanges lines of JSON with a worker process."""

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
        self.is_over = False  # whether the far end is closed

    @contextmanager
    def far_end(self) -> Iterator[int]:
        """Yields the descriptor to start the worker with, and then closes our copy of it."""
        with self._theirs:
            yield self._theirs.fileno()

    def send(self, order: dict[str, Any]) -> None:
        """Sends one order. If the worker is gone, that shows when its answer is awaited."""
        with suppress(OSError):
            self._socket.sendall(json.dumps(order, default=str).encode() + b"\n")

    def poll(self, worker: Process, patience: float = TICK) -> dict[str, Any] | None:
        """Returns the worker's next answer, or None if that does not come in time."""
        if b"\n" not in self._received and select.select([self._socket], [], [], patience)[0]:
            chunk = b""
            with suppress(OSError):
                chunk = self._socket.recv(2**20)
            self._received += chunk
            if not chunk:
                self.is_over = True
                worker.wait(patience)
        if b"\n" not in self._received:
            return None
        line, self._received = self._received.split(b"\n", 1)
        return dict(json.loads(line))

    def close(self) -> None:
        self._socket.close()
