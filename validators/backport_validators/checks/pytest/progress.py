"""Tells how a pytest process is getting on: how many tests it has, how long they should take, and what fails."""

import time
from statistics import fmean

from msgspec import Struct

from backport_evidence.text import count
from backport_validators.checks.pytest.events import Events
from backport_validators.system.disk_cache import digest
from backport_validators.system.durations import roughly
from backport_validators.workspace.executor import Executor

_MOST_FAILURES = 5
_MANY_FILES = 30  # With fewer, the verdict itself comes soon.
_SLOW_START = 20.0  # seconds
_SAMPLE = 10.0  # for so many seconds the tests run before their pace is taken for the rest


class _Durations(Struct):
    by_file: dict[str, float]  # the mean seconds of a test


class PytestProgress:
    """Counts the tests that have ended. Only a `whole` run announces anything."""

    def __init__(self, executor: Executor, events: Events, *, whole: bool) -> None:
        self._executor = executor
        self._events = events
        self._whole = whole
        self._key = digest("durations", executor.check)
        known = executor.cache.recall(self._key, _Durations) if executor.cache else None
        self._earlier = known.by_file if known else {}
        self._slow_from = time.monotonic() + _SLOW_START
        self._began: float | None = None  # when the first test did
        self._has_estimate = False
        self._failures: set[str] = set()

    def update(self) -> None:
        events = self._events
        events.read()
        if self._began is None and events.last_file:
            self._began = time.monotonic()
            self._announce_size()
        elif self._began is None and time.monotonic() >= self._slow_from:
            self._slow_from = float("inf")
            self._announce("pytest is still collecting the tests")
        left = self._seconds_left()
        if left and not self._has_estimate:
            self._has_estimate = True
            self._announce(f"at this pace, head takes {roughly(left)} more")
        if len(events.files) >= _MANY_FILES:
            self._announce_failures()
        self._executor.progress.advanced(events.done, events.total, left)

    def keep_durations(self) -> None:
        if self._whole and self._executor.cache and (measured := self._measured()):
            self._executor.cache.note(self._key, _Durations(self._earlier | measured))

    def _announce_size(self) -> None:
        events = self._events
        size = f"{count(events.total, 'test')} in {count(len(events.files), 'file')}"
        if not self._earlier.keys().isdisjoint(events.files):
            self._has_estimate = True
            size += f", {roughly(self._estimate(self._earlier, set_aside=False))} on head going by earlier runs"
        self._announce(size)

    def _seconds_left(self) -> float | None:
        if self._began is None:
            return None
        has_sample = time.monotonic() - self._began >= _SAMPLE
        if self._earlier.keys().isdisjoint(self._events.files):
            return self._estimate(self._measured()) if has_sample and self._events.done else None
        return self._estimate(self._measured() | self._earlier)

    def _measured(self) -> dict[str, float]:
        events = self._events  # Under pytest-xdist several tests run at once.
        return {file: events.seconds[file] / ended / len(events.processes) for file, ended in events.ended.items()}

    def _estimate(self, by_file: dict[str, float], *, set_aside: bool = True) -> float:
        """Returns how long the tests take, with `set_aside` only those that have not ended."""
        files, ended = self._events.files, self._events.ended
        known = [file for file in files if file in by_file]
        usual = fmean([by_file[file] for file in known], [ended[file] or files[file] for file in known])
        return sum(by_file.get(file, usual) * (tests - ended[file] * set_aside) for file, tests in files.items())

    def _announce_failures(self) -> None:
        # Without parameters, which may hold anything and are not redacted here.
        failures = {test_id.partition("[")[0] for test_id in self._events.failed_tests}
        for test in sorted(failures - self._failures)[: _MOST_FAILURES - len(self._failures)]:
            self._failures.add(test)
            self._announce(f"{test} fails on head. Base will show whether that is new.")

    def _announce(self, text: str) -> None:
        if self._whole:
            self._executor.announce(text)
