"""Runs failed tests again, to tell a regression from a flaky test and from one that depends on other tests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome
from backport_evidence.verdicts.pass_fail import is_blocking, is_same_failure, is_similar_failure
from backport_validators.engine.flakiness import examine_flakiness
from backport_validators.engine.replays import Replays
from backport_validators.engine.side_runner import Observations, SideRunner, counterpart, outcome_of
from backport_validators.workspace.workspace import Side

_PASSED, _FAILED = Outcome.PASSED, Outcome.FAILED
_MOST_SEARCHES = 3  # Each takes many runs, and one polluter usually explains many failures.
_MESSAGE_REPEATS = 4  # how often base runs again to show what varies in its message


class RerunResult(NamedTuple):
    """What the reruns showed. In `head` and `base`, a fairer run of a test has taken the place of its first."""

    head: Observations
    base: Observations
    flaky: dict[str, set[Side]]  # the sides on which a test both passed and failed
    polluters: dict[str, str]  # of the tests that pass alone and fail among others
    fails_after: dict[str, tuple[str, ...]]  # what must run before a test for it to fail as it did
    unconfirmed: set[str]  # Base's rerun neither passed these nor failed them in the same way.
    unaffected: set[str]  # These provably run no changed code.
    repeated: Collection[str] = ()  # These failed again on head.


class Reruns:
    """Reruns the failures in `head`. It changes neither `head` nor `base`, which are the first runs."""

    def __init__(self, runner: SideRunner, head: Observations, base: Observations) -> None:
        self._runner = runner
        self._replays = Replays(runner, head, base)
        self._replay, self._mark_flaky = self._replays.run, self._replays.mark_flaky
        self._result = RerunResult(dict(head), dict(base), self._replays.flaky, {}, {}, set(), set())
        self._head, self._base, self._flaky, self._polluters, self._fails_after, *_ = self._result
        tests, on_head = head.values(), runner.sides.project.change.head.files
        self._files = list(dict.fromkeys(test.group for test in tests if test.group in on_head))
        # The project's own order, and the order in which each of our processes really ran them.
        self._usual_order = [test.id for test in tests if not test.container and test.outcome is not Outcome.NOT_RUN]
        self._actual_orders: dict[int, list[str]] = defaultdict(list)
        for (process, _), id in sorted((test.turn, test.id) for test in tests if test.turn):
            self._actual_orders[process].append(id)

    def run(self, failures: list[str], worth_isolating: list[str], *, base_ran_less: bool) -> RerunResult:
        """Looks into `failures`. Those that are not `worth_isolating` look old, and at first only base reruns them."""
        self._isolate(worth_isolating, base_ran_less)
        self._confirm([id for id in failures if is_similar_failure(self._base.get(id), self._head[id])])
        left = {id: self._head[id] for id in failures if self._head[id].outcome is _FAILED}
        self._result.unaffected.update(examine_flakiness(self._runner, self._replays, left, self._base))
        return self._result._replace(repeated=self._replays.failed_in)

    def _isolate(self, failures: list[str], base_ran_less: bool) -> None:
        """Runs each of `failures` without the passing tests around it, and then looks into what that shows."""
        # Backwards, so that a failing test does not pollute the same others again.
        backwards = failures[::-1]
        base_alone = self._replay("base", [id for id in backwards if outcome_of(id, self._base) is _PASSED])
        head_alone = self._replay("head", backwards)
        if not self._replays.can_isolate:
            return
        pass_alone = [id for id in failures if outcome_of(id, head_alone) is _PASSED]
        fail_alone = [id for id in failures if outcome_of(id, head_alone) is not _PASSED]
        # Base passed these among other tests, and fails them alone.
        need_others = {id for id in fail_alone if outcome_of(id, base_alone) is _FAILED}
        # A test that passes alone on base and fails alone on head is plainly a regression.
        unclear = [id for id in fail_alone if id in need_others or outcome_of(id, self._base) is not _PASSED]
        self._recheck_in_order(unclear, need_others, base_ran_less)
        for order, tests in self._orders(pass_alone):
            self._explain_passing_alone(order, tests)

    def _confirm(self, tests: list[str]) -> None:
        """Has base fail again the tests that look like old failures, since one failure may be a flake."""
        seen = self._replays.confirm_on_base(tests)
        passing = [id for id in tests if outcome_of(id, seen) is _PASSED]
        on_head = self._replay("head", tests) if set(passing) - self._polluters.keys() else {}
        # In the same steps base passes these and head fails them, whatever the reason for base's first failure.
        worse = [id for id in passing if outcome_of(id, on_head) is _FAILED and id not in self._polluters]
        self._pass_on_base(worse, seen)
        left = self._take_repeats(tests, [id for id in tests if id not in worse], seen)
        if not self._replays.can_isolate:
            self._pass_on_base([id for id in left if id in passing], seen)
        for order, asked in self._orders(left) if self._replays.can_isolate else ():
            seen = self._replays.confirm_on_base(order)
            unconfirmed = self._take_repeats(order, asked, seen)
            unsteady = [id for id in unconfirmed if outcome_of(id, seen) is _PASSED]
            self._pass_on_base(unsteady, seen)
            on_head = self._replay("head", order) if unsteady else {}
            self._mark_flaky("head", [id for id in unsteady if outcome_of(id, on_head) is _PASSED])
            left = [id for id in left if id not in asked or id in unconfirmed]
        self._result.unconfirmed.update(left)

    def _take_repeats(self, steps: list[str], tests: list[str], seen: Observations) -> list[str]:
        """Learns what varies in base's messages, from its run of `steps`. Returns what it did not fail again."""
        again = [id for id in tests if is_similar_failure(seen.get(id), self._head[id])]
        # A message that is head's own may have been the flake, so it counts only if it comes again.
        first = {id: self._base[id] for id in again if is_same_failure(self._base[id], self._head[id])}
        self._base.update((id, seen[id]) for id in first)
        left = again
        for repeat in range(_MESSAGE_REPEATS + 1):
            if repeat and left:
                seen = self._replay("base", steps)
            self._base.update((id, _with_messages(self._base[id], seen[id])) for id in left if id in seen)
            left = [id for id in left if not is_same_failure(self._base[id], self._head[id])]
        self._base.update((id, first[id]) for id in left if id in first)
        return [id for id in tests if id not in again or (id in left and id in first)]

    def _pass_on_base(self, tests: list[str], seen: Observations) -> None:
        self._replace_on_base(tests, seen)
        self._mark_flaky("base", tests)

    def _recheck_in_order(self, tests: list[str], need_others: Collection[str], base_ran_less: bool) -> None:
        """Reruns, after the tests that come before them, those that pass alone on neither side."""
        # A failure is old only if base has it after the same tests. Alone, it may fail for want of an earlier one.
        # Tests that are shared out among processes cannot count on other files.
        one_process = len(self._actual_orders) <= 1
        doubtful = [id for id in tests if id in need_others or (base_ran_less and one_process and id in self._base)]
        for order, asked in self._orders(doubtful, usual=one_process):
            seen = self._replay("base", order, use_cache=not need_others)
            self._mark_flaky("base", [id for id in asked if id in need_others and outcome_of(id, seen) is _FAILED])
            self._replace_on_base([id for id in asked if id not in self._flaky], seen)
        ran_early = self._ran_early() if one_process else set()
        pass_on_base = {id for id in doubtful if outcome_of(id, self._base) is _PASSED}
        left = [id for id in tests if (id in ran_early or id in pass_on_base) and id not in self._flaky]
        left = [id for id in left if is_blocking(counterpart(self._head[id], self._base), self._head[id])]
        for order, asked in self._orders(left, usual=one_process):
            seen = self._replay("head", order)
            passing = [id for id in asked if outcome_of(id, seen) is _PASSED]
            # We ran it early, and it needs the project's own order. That must hold twice.
            if ran_early.intersection(passing):
                self._replay("head", order)
            for id in passing:
                if id in ran_early and id not in self._flaky:
                    self._head[id] = replace(seen[id], turn=None)
                else:
                    self._mark_flaky("head", [id])
            self._fails_after.update(dict.fromkeys(pass_on_base.intersection(asked), tuple(order)))

    def _explain_passing_alone(self, order: list[str], tests: list[str]) -> None:
        """Marks each of `tests`, which failed in `order` and passed alone, as flaky or as polluted."""
        others = set(order) - {*tests, *(self._head[id].group for id in tests)}
        again = self._replay("head", order) if others or len(tests) > 1 else None
        self._mark_flaky("head", [id for id in tests if again is None or outcome_of(id, again) is _PASSED])
        tests = [id for id in tests if id not in self._flaky]
        if on_base := [id for id in tests if id in self._base]:
            self._replace_on_base(on_base, self._replay("base", order, use_cache=True))
        self._polluters.update(dict.fromkeys(tests, ""))
        self._fails_after.update(dict.fromkeys(tests, tuple(order)))
        for _ in range(_MOST_SEARCHES):
            if not tests:
                return
            victim, *tests = tests
            if polluter := self._find_polluter(victim, order):
                seen = self._replay("head", [polluter, *tests]) if tests else {}
                explained = [victim, *(id for id in tests if outcome_of(id, seen) is _FAILED and id != polluter)]
                self._polluters.update(dict.fromkeys(explained, polluter))
                self._fails_after.update(dict.fromkeys(explained, (polluter,)))
                tests = [id for id in tests if id not in explained]

    def _find_polluter(self, victim: str, order: list[str]) -> str:
        """Returns the one test or file of `order` after which `victim` fails, or "" if there is none."""

        def fails_after(steps: Sequence[str]) -> bool:
            return victim in self._flaky or outcome_of(victim, self._replay("head", [*steps, victim])) is _FAILED

        test = self._head[victim]
        # A file that cannot be collected has only imports before it.
        earlier = self._files if test.container else order[: order.index(victim)]
        earlier = [step for step in earlier if step != test.group]
        polluter = bisect_polluter(earlier, [leak.by for leak in test.leaks], fails_after)
        file = self._head[polluter].group if polluter in self._head else None
        if not polluter:
            self._replay("head", order)  # to see whether it fails there every time
        elif fails_after([]):
            self._mark_flaky("head", [victim])
        elif file and file not in (polluter, test.group) and fails_after([file]):
            return file
        return "" if victim in self._flaky else polluter

    def _orders(self, tests: Sequence[str], *, usual: bool = False) -> list[tuple[list[str], list[str]]]:
        """Returns, for each process that ran some of `tests`, its steps up to the last of them, and those tests."""
        wanted, orders = set(tests), []
        files = [id for id in tests if self._head[id].container]  # Any process loads them, so the first will do.
        processes = [self._usual_order] if usual else list(self._actual_orders.values())
        for ran in processes or [[]]:
            own = [id for id in ran if id in wanted]
            if own or files:
                end = ran.index(own[-1]) + 1 if own else 0
                orders.append(([*self._files, *ran[:end]], [*files, *own]))
                files = []
        return orders

    def _ran_early(self) -> set[str]:
        """Returns the tests that ran before one that comes earlier in the project's own order."""
        early, latest = set(), -1
        for id in self._usual_order:
            turn = self._head[id].turn
            place = turn[1] if turn else len(self._usual_order)  # An interrupted run had it.
            if place < latest:
                early.add(id)
            latest = max(latest, place)
        return early

    def _replace_on_base(self, tests: Sequence[str], seen: Observations) -> None:
        self._base.update((id, seen[id]) for id in tests if outcome_of(id, seen) in (_PASSED, _FAILED))


def _with_messages(test: Observation, repeat: Observation) -> Observation:
    """Adds the messages of another run, if that had the same problems."""
    if [problem.key for problem in test.problems] != [problem.key for problem in repeat.problems]:
        return test
    pairs = zip(test.problems, repeat.problems, strict=True)
    return replace(test, problems=tuple(replace(old, messages=old.messages + new.messages) for old, new in pairs))


def bisect_polluter(earlier: Sequence[str], likely: Sequence[str], fails_after: Callable[[Sequence[str]], bool]) -> str:
    """Returns the one of `earlier` after which a test fails twice in a row, or "". `likely` ones are tried first."""
    for candidate in dict.fromkeys(likely):
        if candidate in earlier and fails_after([candidate]) and fails_after([candidate]):
            return candidate
    left = list(earlier)
    while len(left) > 1:
        middle = len(left) // 2
        left = left[middle:] if fails_after(left[middle:]) else left[:middle]
    return left[0] if left and fails_after(left) and fails_after(left) else ""
