"""A process that always ends, together with everything that it started."""

import os
import secrets
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from backport_evidence.redaction import strip_colour

TICK = 0.2
_GRACE = 3.0
_TAIL_BYTES = 8_000


class Finished(NamedTuple):
    exit_code: int | None  # None if we had to end it
    seconds: float
    log: Path

    @property
    def ending(self) -> str:
        if self.exit_code is None:
            return f"timed out after {self.seconds:.0f} s"
        if self.exit_code < 0:
            return f"was killed by signal {-self.exit_code}"
        return f"exited with {self.exit_code}"

    def tail(self) -> str:
        return read_log(self.log, limit=_TAIL_BYTES)


def read_log(log: Path, start: int = 0, *, limit: int) -> str:
    """The text from `start` on, or its last `limit` bytes."""
    with log.open("rb") as file:
        position = file.seek(max(start, log.stat().st_size - limit))
        text = file.read(limit).decode(errors="replace")
    # Redaction would not recognise a secret that was cut in two.
    return strip_colour(text.partition("\n")[2] if position > start else text).strip("\n")


class Process:
    """Its output streams to `log`."""

    def __init__(
        self, command: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path, pass_fds: Sequence[int] = ()
    ) -> None:
        self.log = log
        # A worker may leave the group, and a daemon the tree, but both inherit this.
        self._mark = f"BACKPORT_PROCESS_{secrets.token_hex(8)}"
        self._descendants: set[psutil.Process] = set()
        self._next_census = self._started = time.monotonic()
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                command,
                cwd=cwd,
                env={**env, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self._handle = psutil.Process(self._popen.pid)

    def running(self) -> bool:
        if time.monotonic() >= self._next_census:
            self._take_census()
        return self._popen.poll() is None

    def wait(self, timeout: float, on_tick: Callable[[], None] | None = None) -> None:
        deadline = time.monotonic() + timeout
        while self.running() and (left := deadline - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(min(left, TICK))
            if on_tick:
                on_tick()

    def end(self) -> Finished:
        """Asks the tree to stop, then kills what is left of it."""
        finished = Finished(self._popen.poll(), time.monotonic() - self._started, self.log)
        try:
            self._take_census()
            if finished.exit_code is None:
                self._signal_group(signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    self._popen.wait(_GRACE)
        finally:
            self._signal_group(signal.SIGKILL)
            self._kill_strays()
            self._popen.wait()
        return finished

    def _take_census(self) -> None:
        """Remembers the tree while it hangs together: a process that sets its title loses the mark."""
        self._next_census = time.monotonic() + 1
        with suppress(psutil.Error):
            self._descendants = {each for each in self._descendants if each.is_running()}
            self._descendants.update(self._handle.children(recursive=True))

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS reports a group of zombies as forbidden.
            os.killpg(self._popen.pid, number)

    def _kill_strays(self) -> None:
        """Returns once they are gone, so that the next server finds their memory and ports free."""
        deadline = time.monotonic() + _GRACE
        while (strays := list(filter(self._is_ours, psutil.process_iter()))) and time.monotonic() < deadline:
            for stray in strays:
                with suppress(psutil.Error):
                    stray.kill()
            time.sleep(0.01)

    def _is_ours(self, process: psutil.Process) -> bool:
        try:
            if process.create_time() < self._handle.create_time() or process.status() == psutil.STATUS_ZOMBIE:
                return False
            return process in self._descendants or self._mark in process.environ()
        except psutil.Error:
            return False
