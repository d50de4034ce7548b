"""Tells how a long run on head begins, while it goes on. That is not stored, and decides nothing."""

from collections import Counter
from collections.abc import Collection

from backport_evidence.runs import Outcome
from backport_validators.journal import Journal
from backport_validators.kinds.pytest_events import Events

_MOST_FAILURES = 5


class FirstResults:
    """`files` are those that run first, out of `total`."""

    def __init__(self, journal: Journal, files: Collection[str], total: int) -> None:
        self._journal = journal
        self._files = files
        self._total = total
        self._failures: set[str] = set()

    def tell(self, events: Events) -> None:
        # Without parameters, which may hold anything and are not redacted here.
        failures = {each.partition("[")[0] for each in events.failed if "::" in each}
        for test in sorted(failures - self._failures)[: _MOST_FAILURES - len(self._failures)]:
            self._failures.add(test)
            self._announce(f"{test} fails on head. Base will show whether that is new.")
        if self._files and (outcomes := events.outcomes_of(self._files)):
            number = Counter(outcomes)
            said = ", ".join(f"{number[each]} {each.name.lower()}" for each in Outcome if number[each])
            self._announce(f"on head, the first {len(self._files)} of {self._total} test files: {said}.")
            self._files = ()

    def _announce(self, text: str) -> None:
        self._journal.progress.announce(f"{self._journal.check}: {text}")
