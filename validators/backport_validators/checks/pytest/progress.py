"""Tells how a pytest process is getting on, while it runs."""

from backport_validators.checks.pytest.events import Events
from backport_validators.workspace.executor import Executor

_MOST_FAILURES = 5
_MANY_FILES = 30  # With fewer, the verdict itself comes soon.


class PytestProgress:
    """Counts the tests that have ended. For a `whole` run of many files, it also names the first failures."""

    def __init__(self, executor: Executor, events: Events, *, whole: bool) -> None:
        self._executor = executor
        self._events = events
        self._whole = whole
        self._failures: set[str] = set()

    def update(self) -> None:
        events = self._events
        events.read()
        if self._whole and len(events.files) >= _MANY_FILES:
            self._announce_failures()
        self._executor.progress.advanced(events.done, events.total)

    def _announce_failures(self) -> None:
        # Without parameters, which may hold anything and are not redacted here.
        failures = {test_id.partition("[")[0] for test_id in self._events.failed if "::" in test_id}
        for test in sorted(failures - self._failures)[: _MOST_FAILURES - len(self._failures)]:
            self._failures.add(test)
            self._announce(f"{test} fails on head. Base will show whether that is new.")

    def _announce(self, text: str) -> None:
        self._executor.progress.announce(f"{self._executor.check}: {text}")
