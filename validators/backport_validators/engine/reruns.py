"""Runs failed tests again, to tell a regression from a flaky test and from one that depends on other tests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.engine.side_runner import Seen, SideRunner, counterpart, outcome_of
from backport_validators.workspace.workspace import Side

_PASSED, _FAILED = Outcome.PASSED, Outcome.FAILED
_MOST_SEARCHES = 3  # Each takes many runs, and one polluter usually explains many failures.


class Reruns:
    """`head` and `base` are the first runs. Where a rerun is the better witness, it takes their place in them."""

    def __init__(self, trials: SideRunner, head: Seen, base: Seen) -> None:
        self.contexts: dict[str, tuple[str, ...]] = {}  # what must run before a test for it to fail as it did
        self._trials = trials
        self._head = head
        self._base = base
        self._flaky: dict[str, Side] = {}
        self._polluters: dict[str, str] = {}
        self._answers: dict[tuple[Side, tuple[str, ...]], dict[str, Outcome]] = defaultdict(dict)
        tree = trials.sides.project.change.head
        self._files = list(dict.fromkeys(each.group for each in head.values() if each.group in tree.files))
        self._usual = [each.id for each in head.values() if not each.container and each.outcome is not Outcome.NOT_RUN]
        self._actual: dict[int, list[str]] = defaultdict(list)
        for (process, _), test in sorted((each.turn, each.id) for each in head.values() if each.turn):
            self._actual[process].append(test)

    def hold(self, *, base_ran_less: bool, spare_old: bool) -> None:
        """With `spare_old`, what base fails in the same way is run again only if a leak may explain it."""
        excuses = self._trials.check.excuses
        failures = [id for id, each in self._head.items() if each.outcome is _FAILED and each.group and not excuses(id)]
        failures = [id for id in failures if not spare_old or self._head[id].leaks or self._is_new(id)]
        # Backwards, so that a failing test does not spoil the same others again.
        alone = failures[::-1]
        base_alone = self._replay("base", [id for id in alone if outcome_of(id, self._base) is _PASSED])
        head_alone = self._replay("head", alone)
        spoiled = [id for id in failures if outcome_of(id, head_alone) is _PASSED]
        steady = [id for id in failures if outcome_of(id, head_alone) is not _PASSED]
        needy = {id for id in steady if outcome_of(id, base_alone) is _FAILED}
        self._weigh_steady(
            [id for id in steady if id in needy or outcome_of(id, self._base) is not _PASSED], needy, base_ran_less
        )
        for order in self._orders(spoiled):
            self._weigh_spoiled(*order)

    def annotated(self, finding: Finding) -> Finding:
        if side := self._flaky.get(finding.id):
            verdict = Verdict.INCONCLUSIVE if finding.verdict.blocks else finding.verdict
            return _with_lead(finding, f"Flaky: it both passed and failed on {side}.", verdict=verdict, flaky=True)
        if finding.id not in self._polluters:
            return finding
        polluter = self._polluters[finding.id]
        leaks = self._head[finding.id].leaks
        if polluter:
            left = " and ".join(leak.what for leak in leaks if leak.by == polluter)
            after = f"{polluter}{'' if '::' in polluter else ' is imported'}{f', which leaves {left}' if left else ''}"
        else:
            after = "; ".join(["earlier tests", *(f"{leak.by} left {leak.what}" for leak in leaks)])
        return _with_lead(finding, f"Order-dependent: it passes alone, and fails after {after}.", polluter=polluter)

    def _weigh_steady(self, tests: list[str], needy: Collection[str], base_ran_less: bool) -> None:
        """These fail alone on head, but base does not pass them alone either. They may need what other tests do."""
        # Tests that are shared out among processes cannot count on other files.
        in_one_process = len(self._actual) <= 1
        doubtful = [id for id in tests if id in needy or (base_ran_less and in_one_process and id in self._base)]
        for order, asked in self._orders(doubtful, usual=in_one_process):
            seen = self._replay("base", order, again=bool(needy))
            self._flaky.update((id, "base") for id in asked if id in needy and outcome_of(id, seen) is _FAILED)
            self._take_for_base([id for id in asked if id not in self._flaky], seen)
        moved = self._moved_forward() if in_one_process else set()
        passing_there = {id for id in doubtful if outcome_of(id, self._base) is _PASSED}
        left = [
            id for id in tests if (id in moved or id in passing_there) and id not in self._flaky and self._is_new(id)
        ]
        for order, asked in self._orders(left, usual=in_one_process):
            seen = self._replay("head", order)
            passing = [id for id in asked if outcome_of(id, seen) is _PASSED]
            # We ran it early, and it needs the project's own order. That must hold twice.
            if any(id in moved for id in passing):
                self._replay("head", order)
            for id in passing:
                if id in moved and id not in self._flaky:
                    self._head[id] = replace(seen[id], turn=None)
                else:
                    self._flaky[id] = "head"
            self.contexts.update(dict.fromkeys(passing_there.intersection(asked), tuple(order)))

    def _weigh_spoiled(self, order: list[str], tests: list[str]) -> None:
        """These failed among the others, and passed alone."""
        company = set(order) - {*tests, *(self._head[id].group for id in tests)}
        again = self._replay("head", order) if company or len(tests) > 1 else None
        self._flaky.update((id, "head") for id in tests if again is None or outcome_of(id, again) is _PASSED)
        tests = [id for id in tests if id not in self._flaky]
        if on_base := [id for id in tests if id in self._base]:
            self._take_for_base(on_base, self._replay("base", order, again=False))
        self._polluters.update(dict.fromkeys(tests, ""))
        self.contexts.update(dict.fromkeys(tests, tuple(order)))
        for _ in range(_MOST_SEARCHES):
            if not tests:
                return
            victim, *tests = tests
            if polluter := self._search(victim, order):
                seen = self._replay("head", [polluter, *tests]) if tests else {}
                explained = [victim, *(id for id in tests if outcome_of(id, seen) is _FAILED and id != polluter)]
                self._polluters.update(dict.fromkeys(explained, polluter))
                self.contexts.update(dict.fromkeys(explained, (polluter,)))
                tests = [id for id in tests if not self._polluters[id]]

    def _search(self, victim: str, order: list[str]) -> str:
        def fails_after(steps: Sequence[str]) -> bool:
            return victim in self._flaky or outcome_of(victim, self._replay("head", [*steps, victim])) is _FAILED

        test = self._head[victim]
        # A file that cannot be collected has only imports before it.
        earlier = [
            each for each in (self._files if test.container else order[: order.index(victim)]) if each != test.group
        ]
        polluter = find_polluter(earlier, [leak.by for leak in test.leaks], fails_after)
        if not polluter:
            self._replay("head", order)  # to see whether it fails there every time
        elif fails_after([]):
            self._flaky[victim] = "head"
        elif (file := polluter.partition("::")[0]) not in (polluter, test.group) and fails_after([file]):
            return file
        return "" if victim in self._flaky else polluter

    def _orders(self, tests: Sequence[str], *, usual: bool = False) -> list[tuple[list[str], list[str]]]:
        """For each process that ran some of `tests`: all that it did up to the last of them, and those tests."""
        wanted, orders = set(tests), []
        unplaced = [id for id in tests if self._head[id].container]
        for ran in [self._usual] if usual else list(self._actual.values()) or [[]]:
            own = [id for id in ran if id in wanted]
            if own or unplaced:
                orders.append(([*self._files, *ran[: ran.index(own[-1]) + 1 if own else 0]], [*unplaced, *own]))
                unplaced = []
        return orders

    def _moved_forward(self) -> set[str]:
        """The tests that ran before one that comes earlier in the project's own order."""
        moved, latest = set(), -1
        for id in self._usual:
            turn = self._head[id].turn
            place = turn[1] if turn else len(self._usual)  # An interrupted run had it.
            if place < latest:
                moved.add(id)
            latest = max(latest, place)
        return moved

    def _replay(self, side: Side, steps: Sequence[str], *, again: bool = True) -> Seen:
        """A test is flaky if the same steps give it two results."""
        seen, answers = self._trials.replay(side, steps, again=again), self._answers[side, tuple(steps)]
        for id, each in seen.items():
            suspect = outcome_of(id, self._head) is _FAILED and each.outcome in (_PASSED, _FAILED)
            if suspect and answers.setdefault(id, each.outcome) is not each.outcome:
                self._flaky[id] = side
        return seen

    def _take_for_base(self, tests: Sequence[str], seen: Seen) -> None:
        self._base.update((id, seen[id]) for id in tests if outcome_of(id, seen) in (_PASSED, _FAILED))

    def _is_new(self, failure: str) -> bool:
        test: Observation = self._head[failure]
        return judge("", counterpart(test, self._base), test).verdict.blocks


def _with_lead(finding: Finding, lead: str, **changes: Any) -> Finding:
    return replace(finding, detail=f"{lead} {finding.detail}".strip(), **changes)


def find_polluter(earlier: Sequence[str], likely: Sequence[str], fails_after: Callable[[Sequence[str]], bool]) -> str:
    """The test fails after all of `earlier`. Returns "" if no one of them is enough, time after time."""
    for candidate in dict.fromkeys(likely):
        if candidate in earlier and fails_after([candidate]) and fails_after([candidate]):
            return candidate
    left = list(earlier)
    while len(left) > 1:
        middle = len(left) // 2
        left = left[middle:] if fails_after(left[middle:]) else left[:middle]
    return left[0] if left and fails_after(left) and fails_after(left) else ""
