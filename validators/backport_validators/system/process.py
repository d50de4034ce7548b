"""Starts a process, and makes sure that it ends together with everything that it started."""

import os
import re
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from backport_evidence.storage.redaction import strip_colour

TICK = 0.2
KILLED = (-9, 128 + 9)  # the exit codes of a process, and of its shell
_SCAN_INTERVAL = 0.5
_TERMINATE_TIMEOUT = 5.0
_KILL_TIMEOUT = 30.0
_TAIL_BYTES = 8_000
LARGEST_LOG = 32 * 2**20  # that is searched at once


class Finished(NamedTuple):
    exit_code: int | None  # None if we had to end it
    seconds: float
    log: Path
    was_stopped: bool = False  # We asked it to end early, and it did not time out.

    @property
    def ending(self) -> str:
        if self.exit_code is None:
            return f"timed out after {self.seconds:.0f} s"
        if self.exit_code < 0:
            return f"was killed by signal {-self.exit_code}"
        return f"exited with {self.exit_code}"

    def tail(self) -> str:
        return read_log(self.log, limit=_TAIL_BYTES)


def read_log(log: Path, start: int = 0, *, limit: int = LARGEST_LOG) -> str:
    """Returns the log's text from `start` on, or its last `limit` bytes if that is less."""
    with log.open("rb") as file:
        position = file.seek(max(start, log.stat().st_size - limit))
        text = file.read(limit).decode(errors="replace")
    # Redaction would not recognise a secret that was cut in two.
    return strip_colour(text.partition("\n")[2] if position > start else text).strip("\n")


def _peak_memory(process: psutil.Process) -> int:
    """Returns a process's peak memory in bytes. Only Linux keeps that; elsewhere its present size stands in."""
    with suppress(OSError):
        if peak := re.search(rb"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_bytes()):
            return int(peak[1]) * 1024
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


class Child(Protocol):
    """What is needed of `subprocess.Popen`."""

    pid: int

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class Process:
    """A running command, with the processes that it starts. Its output streams to `log`."""

    def __init__(
        self, command: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path, pass_fds: Sequence[int] = ()
    ) -> None:
        # A worker may leave the group, and a daemon the tree, but both inherit this.
        mark = f"BACKPORT_PROCESS_{secrets.token_hex(8)}"
        with log.open("wb") as output:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**env, mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self._follow(child, mark, log)

    @classmethod
    def forked(
        cls, parent: "Process", fork: Callable[[dict[str, str]], Child], env: Mapping[str, str], log: Path
    ) -> "Process":
        """Follows the session that `fork` starts from `parent` with the given variables. One may run at a time."""
        log.write_bytes(b"")
        process = cls.__new__(cls)
        # The system shows a fork with its parent's variables, so only its age tells it from the parent.
        process._follow(fork({**env, parent._mark: "1"}), parent._mark, log)
        return process

    def _follow(self, child: Child, mark: str, log: Path) -> None:
        self.log = log
        self._popen = child
        self._mark = mark
        self._was_stopped = False
        self._descendants: set[psutil.Process] = set()
        self._started = time.monotonic()
        self._ended = threading.Event()
        self.handle = psutil.Process(child.pid)
        self._watcher = threading.Thread(target=self._watch_tree, daemon=True)
        self._watcher.start()

    def running(self) -> bool:
        return self._popen.poll() is None

    def owns(self, other: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return self._is_ours(other) or other in self.handle.children(recursive=True)
        return False

    def wait(self, timeout: float, on_tick: Callable[[], bool | None] | None = None) -> None:
        """Waits for its end. If `on_tick` returns True, it is interrupted as by Ctrl-C, and may clean up."""
        deadline = time.monotonic() + timeout
        while self.running() and (left := deadline - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(min(left, TICK))
            if on_tick and on_tick() and self.running():
                self._was_stopped, on_tick = True, None
                deadline = min(deadline, time.monotonic() + _TERMINATE_TIMEOUT)
                with suppress(psutil.Error):
                    self.handle.send_signal(signal.SIGINT)

    def peak_memory(self) -> int:
        """Returns the sum of the peaks of the tree's living processes, in bytes."""
        return int(self._sum_over_tree(_peak_memory))

    def memory(self) -> int:
        """Returns the resident memory of the tree's living processes, in bytes."""
        return int(self._sum_over_tree(lambda process: process.memory_info().rss))

    def cpu_seconds(self) -> float:
        return self._sum_over_tree(lambda process: sum(process.cpu_times()[:4]))

    def end(self) -> Finished:
        """Asks the tree to stop, then kills what is left. Returns once its memory and its ports are free."""
        code = None if self._was_stopped else self._popen.poll()
        finished = Finished(code, time.monotonic() - self._started, self.log, self._was_stopped)
        try:
            self._ended.set()
            self._watcher.join()
            self._signal_tree(signal.SIGTERM, _TERMINATE_TIMEOUT)
        finally:
            self._signal_tree(signal.SIGKILL, _KILL_TIMEOUT)
            self._popen.wait()
        return finished

    def note_descendants(self) -> None:
        with suppress(psutil.Error):
            known = {*self._descendants, *self.handle.children(recursive=True)}
            self._descendants = {child for child in known if child.is_running()}

    def _sum_over_tree(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        with suppress(psutil.Error):
            for process in {self.handle, *self._descendants, *self.handle.children(recursive=True)}:
                with suppress(psutil.Error):
                    total += measure(process)
        return total

    def _watch_tree(self) -> None:
        """Remembers the descendants while they are still in the tree: one that sets its title loses the mark."""
        ended = False
        while not ended:
            ended = self._ended.wait(_SCAN_INTERVAL)
            self.note_descendants()

    def _signal_tree(self, number: int, timeout: float) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS reports a group of zombies as forbidden.
            os.killpg(self._popen.pid, number)
        deadline = time.monotonic() + timeout
        signalled: set[psutil.Process] = set()
        while (alive := set(filter(self._is_ours, psutil.process_iter()))) and time.monotonic() < deadline:
            for process in alive - signalled:
                with suppress(psutil.Error, ProcessLookupError):
                    if os.getpgid(process.pid) != self._popen.pid:
                        process.send_signal(number)
            signalled |= alive
            self._descendants |= alive  # A process that is dying no longer shows its mark.
            time.sleep(0.02)

    def _is_ours(self, process: psutil.Process) -> bool:
        try:
            if process.create_time() < self.handle.create_time():
                return False
            # A process shows as a zombie while its other threads still hold a GPU's memory.
            if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                return False
            grouped = os.getpgid(process.pid) == self._popen.pid
            return grouped or process in self._descendants or self._mark in process.environ()
        except (psutil.Error, ProcessLookupError):
            return False
