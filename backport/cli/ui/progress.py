"""Shows the progress of a run on standard error: live in a terminal, plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backport.cli.ui.output import say
from backport_evidence.model.run import CheckResult
from backport_evidence.reports import summary
from backport_evidence.text import printable
from backport_validators.system.durations import roughly
from backport_validators.workspace.executor import Progress

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 30
_BETWEEN_CHECKS = "preparing"


@contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield _PlainProgress()
        return
    from rich import progress  # It is slow to import.
    from rich.console import Console

    parts = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*parts, console=Console(stderr=True), transient=True) as display:
        yield _LiveProgress(display)


def _summary(result: CheckResult) -> str:
    return f"{result.check.name}: {summary.counts(result.findings)} ({summary.effort(result)})"


def _time_left(seconds: float | None) -> str:
    return f", {roughly(seconds)} left" if seconds else ""


class _PlainProgress:
    def __init__(self) -> None:
        self._doing = ""
        self._last_line = 0.0

    def announce(self, text: str) -> None:
        self._say(printable(text))

    def started(self, check: str, side: str) -> None:
        self._doing = f"{check}: running on {side}"
        self._say(self._doing)

    def advanced(self, done: int, total: int, seconds_left: float | None = None) -> None:
        if total and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._say(f"{self._doing}, {done} of {total}{_time_left(seconds_left)}")

    def finished(self, result: CheckResult) -> None:
        self._say(_summary(result))

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        say(line, err=True)


class _LiveProgress:
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display
        self._task = display.add_task(_BETWEEN_CHECKS, total=None, count="")

    def announce(self, text: str) -> None:
        self._display.console.print(printable(text), markup=False, highlight=False, style="dim")

    def started(self, check: str, side: str) -> None:
        self._show(f"{check} on {side}")

    def advanced(self, done: int, total: int, seconds_left: float | None = None) -> None:
        if total:
            self._display.update(
                self._task, completed=done, total=total, count=f"{done}/{total}{_time_left(seconds_left)}"
            )

    def finished(self, result: CheckResult) -> None:
        self.announce(_summary(result))
        self._show(_BETWEEN_CHECKS)

    def _show(self, doing: str) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(doing, total=None, count="")
