"""Runs one check on head, and on base as far as its verdicts need, and pairs up what the two sides did."""

import logging
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from backport_evidence.model.run import OVER_BUDGET, Finding, Observation, Outcome, Verdict
from backport_evidence.verdicts.pass_fail import is_blocking, is_same_failure
from backport_evidence.verdicts.suite import SuiteFacts, judge_gone, judge_in_haste, judge_test, missing_dependency
from backport_validators.api.suite import SeriesTests, SuiteCheck
from backport_validators.engine.bisection import Suspect
from backport_validators.engine.old_tests import old_test_warnings
from backport_validators.engine.reruns import RerunResult, Reruns
from backport_validators.engine.side_runner import FAILING, Observations, SideRunner, counterpart, outcome_of
from backport_validators.workspace.budget import BUDGET

_RED_FILES = 3  # With failures in so many of its own test files, a release was probably red before.
_log = logging.getLogger(__name__)


class Comparison:
    """Call `observe_head`, `observe_base`, `look_for_proofs` and `try_old_tests`, and then `findings`."""

    def __init__(self, runner: SideRunner) -> None:
        self._runner = runner
        self._change = runner.sides.project.change
        self._series_tests = runner.suite.series_tests(runner.sides.project) if runner.suite else SeriesTests()
        self._head: Observations = {}
        self._base: Observations = {}
        self._overlaid: Observations = {}  # base's code under head's tests
        self._reruns = RerunResult({}, {}, {}, {}, {}, set(), set())
        self._old_test_warnings: list[Finding] = []
        self._unfinished: set[str | None] = set()  # the budget cut them short, and what is left is for the others
        self._is_hasty = False  # The budget ended before base had been asked all about the failures.

    def observe_head(self) -> None:
        self._head = self._runner.observe("head", None, artifacts=True)
        self._unfinished = {test.group for test in self._head.values() if test.detail == OVER_BUDGET}

    @property
    def needs_same_history(self) -> bool:
        """Whether base's server or pipeline must first be asked all that head's was."""
        return self._runner.reads_log and self._needed_on_base() != []

    def observe_base(self, *, everything: bool = False) -> None:
        """Runs on base what head's results call for, and then reruns a suite's failures."""
        runner = self._runner
        runner.head_is_closed = bool(runner.check.services)
        if runner.obstacles:
            return
        needed = None if everything else self._needed_on_base()
        if needed is not None:
            needed = sorted({*needed, *self._files_that_lost_tests(needed)})
        was_red = runner.suite is not None and self._looks_red()
        extra: set[str] = set()
        if was_red and needed:
            _log.debug("%s: the release looks red already, so base runs every file that head ran", runner.name)
            # Base would have to run these too in the end, to show that the failures are old.
            extra = self._other_groups(needed) & _groups_with_tests(self._head)
            needed = sorted({*needed, *extra})
        _log.debug("%s: base must run %s", runner.name, "everything" if needed is None else needed or "nothing")
        self._base = runner.observe("base", needed, artifacts=True)
        for test in self._head.values():
            if test.group in extra and test.outcome is Outcome.PASSED:
                self._base.pop(test.id, None)  # Base ran it in another order, so a failure there shows no fix.
        if runner.suite and not runner.obstacles:
            base_ran_less = not was_red and needed is not None and bool(self._other_groups(needed))
            failures = self._failures(runner.suite)
            # On a red release, an old failure is looked into only if a leak may explain it.
            unexplained = [id for id in failures if not was_red or self._head[id].leaks or self._blocks(id)]
            reruns = Reruns(runner, self._head, self._base)
            self._reruns = reruns.run(failures, unexplained, base_ran_less=base_ran_less)
            self._head, self._base = self._reruns.head, self._reruns.base

    def look_for_proofs(self) -> None:
        """Runs the series' own tests on base. One that fails there and passes on head proves a fix."""
        runner, files = self._runner, self._series_tests.files
        self._is_hasty = any(obstacle.id == BUDGET for obstacle in runner.obstacles.values())
        if runner.obstacles:
            return
        lacking = {test.id for test in self._head.values() if missing_dependency(test)}
        written = sorted(self._series_tests.written & (_groups_with_tests(self._head) | lacking) - self._unfinished)
        self._overlaid = runner.observe("base", written, files)
        if written and self._proofs_need_other_tests(written):
            self._overlaid = runner.observe("base", sorted({*written, *self._other_groups(written)}), files)

    def try_old_tests(self) -> None:
        """Runs on head base's version of the tests that the series changes."""
        runner = self._runner
        if runner.suite and not runner.obstacles:
            gone = {finding.id for finding in self._gone_tests()}
            head = {id: test for id, test in self._head.items() if test.group not in self._unfinished}
            self._old_test_warnings = old_test_warnings(runner, runner.suite, head, self._base, gone)

    def findings(self) -> list[Finding]:
        shown = (head for head in self._head.values() if not (head.container and head.outcome is Outcome.PASSED))
        warnings = [*self._gone_tests(), *self._old_test_warnings]
        return [
            *map(self._allowing_for_haste, map(self._judge, shown)),
            *warnings,
            *dict.fromkeys(self._runner.obstacles.values()),
        ]

    def suspect(self, finding: Finding) -> Suspect | None:
        """Returns what it takes to bisect a failure, or None if no commit of the series can have caused it."""
        head = self._head.get(finding.id)
        if head is None or finding.verdict not in (Verdict.REGRESSED, Verdict.FAILED):
            return None
        base = self._base_of(head)
        if finding.verdict is Verdict.FAILED and is_same_failure(base, head):
            return None  # It is a fix that does nothing.
        is_overlaid = base is not None and base is self._overlaid.get(head.id)
        head_files = self._series_tests.files if is_overlaid else frozenset()
        return Suspect(head, base, self._reruns.fails_after.get(head.id, ()), head_files)

    def _looks_red(self) -> bool:
        """Whether many old test files fail. Errors of collection are not enough, since one bad import gives many."""
        old = (test for test in self._head.values() if test.group and test.group not in self._series_tests.written)
        failures = [test for test in old if test.outcome is Outcome.FAILED]
        return len({test.group for test in failures}) >= _RED_FILES and not all(test.container for test in failures)

    def _blocks(self, test_id: str) -> bool:
        return is_blocking(counterpart(self._head[test_id], self._base), self._head[test_id])

    def _failures(self, suite: SuiteCheck) -> list[str]:
        failures = [test for test in self._head.values() if test.outcome is Outcome.FAILED and test.group]
        return [test.id for test in failures if not suite.is_quarantined(test.id)]

    def _needed_on_base(self) -> list[str] | None:
        """Returns the ids and groups to run on base, or None for everything."""
        needed: set[str | None] = set()
        if _completed(self._head):
            needed.update(self._series_tests.replaced, self._series_tests.exposed - _groups_with_tests(self._head))
            needed -= self._unfinished
        for test in self._head.values():
            if test.outcome in FAILING or test.claimed or test.sample is not None or test.stream_end is not None:
                needed.add(test.group)  # The whole group, since it may depend on the earlier tests there.
            elif test.outcome is Outcome.SKIPPED and test.group is not None:
                needed.add(test.id)
        return None if None in needed else sorted(filter(None, needed))

    def _files_that_lost_tests(self, asked: list[str]) -> set[str]:
        """Returns the files, beside `asked`, of which the series' settings or a conftest.py leave out some tests."""
        files = sorted(self._series_tests.exposed.difference(asked)) if _completed(self._head) else []
        collected = self._runner.collect_on_base(files).values()
        return {test.group for test in collected if test.group and not test.container and test.id not in self._head}

    def _other_groups(self, asked: list[str]) -> set[str]:
        """Returns the files that base has too, and that head ran beside `asked`."""
        groups = {test.group for test in self._head.values() if test.group}
        return groups.intersection(self._change.base.files).difference(asked)

    def _proofs_need_other_tests(self, written: list[str]) -> bool:
        """Whether a test may fail on base only for want of the other tests that ran before it on head."""
        groups = self._other_groups(written)
        others = [test for test in self._head.values() if test.group in groups and not test.container]
        if not others:
            return False
        first_other = min(test.turn[1] if test.turn else -1 for test in others)
        failing = (
            id for id, test in self._overlaid.items() if test.outcome is Outcome.FAILED and not test.wrong_reason
        )
        proofs = (self._head[id] for id in failing if outcome_of(id, self._head) is Outcome.PASSED)
        late = [test.id for test in proofs if test.turn is None or test.turn[1] > first_other]
        alone = self._runner.observe("head", written) if late else {}
        return any(outcome_of(id, alone) is not Outcome.PASSED for id in late)

    def _base_of(self, head: Observation) -> Observation | None:
        """Returns the observation on base to judge `head` against.

        A proof is judged against base under head's tests. A failure is judged against base's own tests, because one
        that the series rewrites may fail on both sides in the same way, which would hide a regression.
        """
        if head.container and head.group is None and head.outcome is Outcome.SKIPPED:
            return None  # It only says that no test had to run.
        if head.group in self._series_tests.written:
            is_new_failure = head.outcome in FAILING and head.id not in self._base
            passes_on_base = outcome_of(head.id, self._overlaid) is Outcome.PASSED
            if head.outcome is Outcome.PASSED or (is_new_failure and passes_on_base):
                return counterpart(head, self._overlaid)
        return counterpart(head, self._base)

    def _judge(self, head: Observation) -> Finding:
        base, suite = self._base_of(head), self._runner.suite
        if not suite:
            return self._runner.judge(base, head)
        is_new = False
        if head.group and head.group in self._series_tests.written:
            former_id = head.id.replace(head.group, self._change.written.get(head.group) or head.group, 1)
            was_asked = "base" not in self._runner.obstacles or not self._change.written.get(head.group)
            is_new = was_asked and base is None and former_id not in self._base
            # A file that cannot be collected hides the tests that the series put in it.
            head = replace(head, claimed=head.id not in self._base or head.container)
        reruns = self._reruns
        facts = SuiteFacts(
            is_new,
            flaky_on=reruns.flaky.get(head.id, ()),
            polluter=reruns.polluters.get(head.id),
            quarantined=suite.is_quarantined(head.id),
            unaffected=head.id in reruns.unaffected,
            unconfirmed=head.id in reruns.unconfirmed and not self._is_hasty,  # The budget's finding says why.
            overlaid=self._overlaid.get(head.id),
        )
        return judge_test(self._runner.name, base, head, facts)

    def _allowing_for_haste(self, finding: Finding) -> Finding:
        is_rerun_due = self._runner.suite is not None and finding.id not in self._reruns.repeated
        return judge_in_haste(finding, is_rerun_due=is_rerun_due) if self._is_hasty else finding

    def _gone_tests(self) -> Iterator[Finding]:
        """Yields a warning for each test that ran on base and that head no longer has."""
        if not _completed(self._head):
            return
        suite = self._runner.suite
        renamed = {old: new for new, old in self._change.written.items() if old and old != new}
        cases_on_base, cases_on_head = _cases_by_function(self._base), _cases_by_function(self._head)
        spared = suite.spared_tests(self._runner.sides.project) if suite else ()
        for test in (test for test in self._base.values() if test.id not in spared):
            if test.container or test.group is None or test.outcome not in (Outcome.PASSED, Outcome.FAILED):
                continue
            group = renamed.get(test.group, test.group)
            moved = replace(test, id=test.id.replace(test.group, group, 1), group=group)
            # A row that is put into a list of parameters changes the ids of the others.
            has_fewer_cases = cases_on_head[_function(moved)] < cases_on_base[_function(test)]
            if has_fewer_cases and counterpart(moved, self._head) is None:
                yield judge_gone(self._runner.name, test, quarantined=bool(suite and suite.is_quarantined(test.id)))


def _function(test: Observation) -> str:
    """Returns the test's id without its parameters. The name of its file may have brackets of its own."""
    file = test.group or ""
    return file + test.id.removeprefix(file).partition("[")[0]


def _cases_by_function(tests: Observations) -> Counter[str]:
    return Counter(_function(test) for test in tests.values() if test.outcome in (Outcome.PASSED, Outcome.FAILED))


def _groups_with_tests(tests: Observations) -> set[str]:
    return {test.group for test in tests.values() if test.group and not test.container}


def _completed(tests: Observations) -> bool:
    """Whether the run as a whole came to its end."""
    return not any(test.group is None and test.outcome in FAILING for test in tests.values())
