"""Runs groups of checks side by side, each process with a pair of worktrees of its own."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

from backport_evidence.errors import ExternalError
from backport_evidence.model.run import CheckResult
from backport_validators.engine.group_runner import RunSpec
from backport_validators.engine.group_runners import open_group_runner
from backport_validators.workspace.executor import Progress

Group = Sequence[str]
_PACKAGE_LOG = logging.getLogger("backport_validators")


def run_side_by_side(
    spec: RunSpec, groups: Sequence[Group], most: int, progress: Progress, needs_devices: Callable[[Group], bool]
) -> Iterator[CheckResult]:
    """Yields the results of up to `most` groups at once. Only one at a time has the machine's accelerators."""
    context = multiprocessing.get_context("spawn")
    workers: dict[Connection, BaseProcess] = {}
    waiting, busy = list(groups), dict[Connection, Group]()
    try:
        for _ in range(min(most, len(groups))):
            ours, theirs = context.Pipe()
            workers[ours] = context.Process(target=_work, args=(theirs, _PACKAGE_LOG.getEffectiveLevel()))
            workers[ours].start()
            theirs.close()
        for connection in workers:
            connection.send(spec)
        while waiting or busy:
            for connection in workers.keys() - busy.keys():
                if group := _next_group(waiting, busy.values(), needs_devices):
                    busy[connection] = group
                    connection.send(group)
            ready = wait(list(busy))
            yield from _receive(next(connection for connection in busy if connection in ready), busy, progress)
    finally:
        for connection, worker in workers.items():
            if connection in busy:
                worker.terminate()
            connection.close()
        for worker in workers.values():
            worker.join()


def _next_group(
    waiting: list[Group], running: Collection[Group], needs_devices: Callable[[Group], bool]
) -> Group | None:
    devices_busy = any(map(needs_devices, running))
    group = next((group for group in waiting if not (devices_busy and needs_devices(group))), None)
    if group:
        waiting.remove(group)
    return group


def _receive(connection: Connection, busy: dict[Connection, Group], progress: Progress) -> Iterator[CheckResult]:
    try:
        kind, *content = connection.recv()
    except (EOFError, ConnectionError):
        names = ", ".join(busy[connection])
        raise ExternalError(f"The process that ran {names} died.", hint="Run it again, with fewer --jobs.") from None
    if kind == "result":
        yield content[0]
    elif kind == "log":
        _PACKAGE_LOG.handle(content[0])
    elif kind == "idle":
        del busy[connection]
    elif kind == "error":
        del busy[connection]
        raise content[0]
    else:
        getattr(progress, kind)(*content)


class _Relay(QueueHandler):
    """Sends a worker's progress and log to the parent. It leaves out counts of tests, which would get mixed."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(SimpleQueue())
        self._sending = threading.RLock()
        self._connection = connection

    def enqueue(self, record: logging.LogRecord) -> None:
        self.send("log", record)

    def announce(self, text: str) -> None:
        self.send("announce", text)

    def started(self, check: str, side: str) -> None:
        self.send("started", check, side)

    def advanced(self, done: int, total: int, seconds_left: float | None = None) -> None:
        pass

    def finished(self, result: CheckResult) -> None:
        self.send("result", result)

    def send(self, *message: Any) -> None:
        with self._sending:  # Any thread may log.
            self._connection.send(message)


def _work(connection: Connection, log_level: int) -> None:
    os.setsid()  # Ctrl-C comes once, through the parent. A second would cut the clean-up short.
    signal.signal(signal.SIGTERM, _stop)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    relay = _Relay(connection)
    _PACKAGE_LOG.addHandler(relay)
    _PACKAGE_LOG.setLevel(log_level)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        try:
            with open_group_runner(connection.recv(), relay) as group_runner:
                while True:
                    for result in group_runner.run(connection.recv()):
                        relay.finished(result)
                    relay.send("idle")
        except (EOFError, ConnectionError):
            raise
        except Exception as error:
            relay.send("error", error)


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_with_parent() -> None:
    """Ends this worker's checks when the parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
