"""Runs a process that always ends, together with its process group."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backport_evidence.redaction import strip_colour

_TICK = 0.2
_GRACE = 3.0
_TAIL_BYTES = 8_000


class Finished(NamedTuple):
    exit_code: int | None  # None after a time-out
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
        with self.log.open("rb") as log:
            start = log.seek(max(0, self.log.stat().st_size - _TAIL_BYTES))
            text = log.read(_TAIL_BYTES).decode(errors="replace")
        # Redaction would not recognise a secret that was cut in two.
        return strip_colour(text.partition("\n")[2] if start else text).strip("\n")


def run_process(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float,
    on_tick: Callable[[], None] | None = None,
) -> Finished:
    """Output streams to `log`. Whatever the process leaves running in its group is ended too."""
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while process.poll() is None and (left := started + timeout - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(left, _TICK))
            if on_tick:
                on_tick()
        return Finished(process.returncode, time.monotonic() - started, log)
    finally:
        _end_group(process)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    try:
        if process.poll() is None:
            _signal_group(process, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
    finally:
        _signal_group(process, signal.SIGKILL)
        process.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS reports a group of zombies as forbidden.
        os.killpg(process.pid, number)
