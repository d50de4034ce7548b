"""Announces the first results of a long run on head, while it goes on."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from backport_evidence.model.run import Observation, Outcome
from backport_validators.checks.pytest.events import Events
from backport_validators.workspace.executor import Executor

_MOST_FAILURES = 5


class FirstResults:
    """Watches the `files` that run first, out of `total`. pytest waits for as long as `marker` exists."""

    def __init__(self, executor: Executor, files: Collection[str], total: int, marker: Path) -> None:
        self._executor = executor
        self._files = files
        self._total = total
        self._marker = marker
        self._failures: set[str] = set()
        self._results: list[Observation] = []

    def update(self, events: Events) -> None:
        is_waiting = self._marker.exists()
        events.read()
        # Without parameters, which may hold anything and are not redacted here.
        failures = {test_id.partition("[")[0] for test_id in events.failed if "::" in test_id}
        for test in sorted(failures - self._failures)[: _MOST_FAILURES - len(self._failures)]:
            self._failures.add(test)
            self._announce(f"{test} fails on head. Base will show whether that is new.")
        if not self._results and (results := events.results_of(self._files)):
            self._results = results
            number = Counter(result.outcome for result in results)
            said = ", ".join(f"{number[outcome]} {outcome.name.lower()}" for outcome in Outcome if number[outcome])
            self._announce(f"on head, the first {len(self._files)} of {self._total} test files: {said}.")
        if is_waiting:
            if self._results and self._executor.on_first_results:
                self._executor.on_first_results(self._results)
                self._executor.progress.started(self._executor.check, "head")
            self._marker.unlink()

    def _announce(self, text: str) -> None:
        self._executor.progress.announce(f"{self._executor.check}: {text}")
