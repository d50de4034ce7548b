"""Stops head's tests while the budget still has room for base, and says what is left."""

import time
from collections.abc import Sequence

from backport_evidence.model.run import OVER_BUDGET, Observation, Outcome
from backport_evidence.text import count, first_few
from backport_validators.api.context import CheckContext
from backport_validators.checks.pytest.events import SESSION, Events
from backport_validators.workspace.budget import MORE_TIME

_LEAST_SHARE = 0.1  # of the time that the check began with
_MOST_SHARE = 0.5  # of the time that was left when the first test began


class HeadBudget:
    """Follows a check's whole runs on head, of which there are several if the selection is widened."""

    def __init__(self, context: CheckContext) -> None:
        self.final: list[Observation] = []  # all that is known, once the tests have been stopped
        self._context = context
        self._budget = context.executor.budget
        self._began, self._total = time.monotonic(), self._budget.left
        self._most_room = _MOST_SHARE * self._total
        self._has_begun = False
        self._repeated = 0.0  # how long the part took that base must run too
        self._results: dict[str, Observation] = {}

    def must_stop(self, events: Events) -> bool:
        """Whether what is left is needed for base, which runs the series' own tests and the failures, each twice."""
        if not self._budget.is_limited:
            return False
        self._has_begun |= bool(events.last_file)
        if not self._has_begun:  # Until a test has run, base has nothing to be compared with.
            self._most_room = _MOST_SHARE * self._budget.left
            return False
        if events.failed_tests or events.last_file in self._context.project.change.written:
            self._repeated = time.monotonic() - self._began
        room = min(_LEAST_SHARE * self._total + 2 * self._repeated, self._most_room)
        is_over = events.total and events.done == events.total
        return self._budget.left <= room and not is_over

    def note(self, observations: Sequence[Observation]) -> None:
        self._results.update((test.id, test) for test in observations if test.id != SESSION)

    def stopped(self, events: Events) -> list[Observation]:
        """Returns the results so far."""
        seen = events.results_so_far(OVER_BUDGET)
        self.note([test for test in seen if test.outcome is not Outcome.NOT_RUN or test.id not in self._results])
        left = [test for test in self._results.values() if test.outcome is Outcome.NOT_RUN]
        files = list(dict.fromkeys(test.group for test in left if test.group))
        what = f"{count(len(left), 'test')} in {first_few(files, 3)}" if left else "a further run that was needed"
        detail = f"The budget left no time for {what}. {MORE_TIME}"
        self._context.executor.announce(detail)
        self.final = [*self._results.values(), Observation(SESSION, Outcome.NOT_RUN, detail, container=True)]
        return self.final
