"""Runs a suite's failed tests again, and keeps what all those runs show."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from backport_evidence.model.run import Outcome
from backport_evidence.verdicts.pass_fail import is_similar_failure
from backport_validators.engine.side_runner import Observations, SideRunner, outcome_of
from backport_validators.workspace.workspace import Side

_SETTLED = (Outcome.PASSED, Outcome.FAILED)
_log = logging.getLogger(__name__)


class Replays:
    """Follows the failures in `head`. A test is flaky on a side where the same steps have given it both outcomes."""

    def __init__(self, runner: SideRunner, head: Observations, base: Observations) -> None:
        self.can_isolate = runner.suite is not None and runner.suite.can_isolate
        self.flaky: dict[str, set[Side]] = {}
        self.failed_in: dict[str, tuple[str, ...]] = {}  # the fewest steps in which a test has failed again on head
        self.failed_alike_on_base: set[str] = set()
        self._runner = runner
        self._head = head
        self._outcomes: dict[tuple[Side, tuple[str, ...]], dict[str, Outcome]] = defaultdict(dict)
        self._note("base", (), base)
        self._note("head", (), head)

    def run(self, side: Side, steps: Sequence[str], *, use_cache: bool = False) -> Observations:
        return self._note(side, tuple(steps), self._runner.replay(side, steps, use_cache=use_cache))

    def confirm_on_base(self, steps: Sequence[str]) -> Observations:
        return self._note("base", tuple(steps), self._runner.confirm_on_base(steps))

    def mark_flaky(self, side: Side, tests: Iterable[str]) -> None:
        for id in tests:
            self.flaky.setdefault(id, set()).add(side)

    def is_flaky(self, side: Side, test_id: str) -> bool:
        return side in self.flaky.get(test_id, ())

    def _note(self, side: Side, steps: tuple[str, ...], seen: Observations) -> Observations:
        """Takes in a run. No steps stand for the first, which a suite that cannot isolate always repeats."""
        earlier = self._outcomes[side, steps if self.can_isolate else ()]
        for id, test in seen.items():
            if outcome_of(id, self._head) is not Outcome.FAILED or test.outcome not in _SETTLED:
                continue
            if steps:
                _log.debug("%s, rerun on %s with %d others: %s", id, side, len(steps) - 1, test.outcome.name.lower())
            if earlier.setdefault(id, test.outcome) is not test.outcome:
                self.mark_flaky(side, [id])
            if side == "base" and is_similar_failure(test, self._head[id]):
                self.failed_alike_on_base.add(id)
            if side == "head" and steps and test.outcome is Outcome.FAILED:
                self.failed_in[id] = min(self.failed_in.get(id, steps), steps, key=len)
        return seen
