"""Runs one check on head, and on base as far as its verdicts need."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.engine.bisection import Suspect
from backport_validators.engine.reruns import Reruns
from backport_validators.engine.side_runner import FAILING, Seen, SideRunner, counterpart, outcome_of

_RED_FILES = 3  # With failures in so many of its own test files, a release was probably red before.


class Comparison:
    """Call `observe_head`, `observe_base` and `look_for_proofs`, in that order. `findings` may come before the last."""

    def __init__(self, trials: SideRunner) -> None:
        self._trials = trials
        self._check = trials.check
        self._journal = trials.journal
        self._change = trials.sides.project.change
        self._tests = trials.check.series_tests(trials.sides.project)
        self._head: Seen = {}
        self._base: Seen = {}
        self._overlaid: Seen = {}
        self._inquiry: Reruns | None = None

    def observe_head(self) -> None:
        self._head = self._trials.observe("head", None, artifacts=True)

    @property
    def needs_same_history(self) -> bool:
        """Whether base's target must first be asked all that head's was."""
        return self._trials.reads_log and self._questions() != []

    def observe_base(self, *, everything: bool = False) -> None:
        trials = self._trials
        if trials.obstacles:
            return
        questions = None if everything else self._questions()
        red = self._check.reruns and self._is_red()
        # Base would have to run these too in the end, to show that the failures are old.
        more = self._others(questions) & _groups_with_tests(self._head) if red and questions else set()
        self._base = trials.observe("base", questions and sorted({*questions, *more}), artifacts=True)
        for each in self._head.values():
            if each.group in more and each.outcome is Outcome.PASSED:
                self._base.pop(each.id, None)  # Base ran it in another order, so a failure there shows no fix.
        if self._check.reruns and not trials.obstacles:
            ran_less = not red and questions is not None and bool(self._others(questions))
            self._inquiry = Reruns(trials, self._head, self._base)
            self._inquiry.hold(base_ran_less=ran_less, spare_old=red)

    def look_for_proofs(self) -> None:
        trials = self._trials
        if trials.obstacles:
            return
        # Failures are judged against base's own tests: a test that the series rewrites may well fail on base.
        written = sorted(self._tests.written & _groups_with_tests(self._head))
        self._overlaid = trials.observe("base", written, self._tests.files)
        if written and self._proofs_in_doubt(written):
            self._overlaid = trials.observe("base", sorted({*written, *self._others(written)}), self._tests.files)

    def findings(self) -> list[Finding]:
        shown = (each for each in self._head.values() if not (each.container and each.outcome is Outcome.PASSED))
        findings = [self._judge(each) for each in shown]
        if self._inquiry:
            findings = list(map(self._inquiry.annotated, findings))
        return [*findings, *self._gone(), *self._trials.obstacles.values()]

    def suspect(self, finding: Finding) -> Suspect | None:
        """What it takes to look for the cause of a failure, if the series has one."""
        head = self._head.get(finding.id)
        if head is None:
            return None
        base = self._witness(head)
        if not (
            finding.verdict is Verdict.REGRESSED or (finding.verdict is Verdict.FAILED and not _fails_like(base, head))
        ):
            return None
        after = self._inquiry.contexts.get(head.id, ()) if self._inquiry else ()
        laid = base is not None and base is self._overlaid.get(head.id)
        return Suspect(head, base, after, self._tests.files if laid else frozenset())

    def _is_red(self) -> bool:
        """Files that cannot be collected are not enough, since one bad import of the series gives many."""
        old = (each for each in self._head.values() if each.group and each.group not in self._tests.written)
        failures = [each for each in old if each.outcome is Outcome.FAILED]
        return len({each.group for each in failures}) >= _RED_FILES and not all(each.container for each in failures)

    def _questions(self) -> list[str] | None:
        """What to run on base. A failure is run with its whole group, whose earlier tests it may depend on."""
        questions: set[str | None] = set()
        if _ran(self._head):
            questions.update(self._tests.replaced, self._tests.exposed - _groups_with_tests(self._head))
        for each in self._head.values():
            if each.outcome in FAILING or each.claimed or each.sample is not None:
                questions.add(each.group)
            elif each.outcome is Outcome.SKIPPED and each.group is not None:
                questions.add(each.id)
        return None if None in questions else sorted(filter(None, questions))

    def _others(self, asked: list[str]) -> set[str]:
        """The groups of base that head ran beside `asked`."""
        groups = {each.group for each in self._head.values() if each.group}
        return groups.intersection(self._change.base.files).difference(asked)

    def _proofs_in_doubt(self, written: list[str]) -> bool:
        """Whether a test may fail on base only for want of the other tests that ran before it on head."""
        others = self._others(written)
        first_other = min(
            (
                each.turn[1] if each.turn else -1
                for each in self._head.values()
                if each.group in others and not each.container
            ),
            default=None,
        )
        if first_other is None:
            return False
        failing = (
            id for id, each in self._overlaid.items() if each.outcome is Outcome.FAILED and not each.wrong_reason
        )
        proofs = (self._head[id] for id in failing if outcome_of(id, self._head) is Outcome.PASSED)
        late = [each.id for each in proofs if each.turn is None or each.turn[1] > first_other]
        again = self._trials.observe("head", written) if late else {}
        return any(outcome_of(id, again) is not Outcome.PASSED for id in late)

    def _witness(self, head: Observation) -> Observation | None:
        """What base has to say about it: with its own tests, or with head's where those show more."""
        if head.container and head.group is None and head.outcome is Outcome.SKIPPED:
            return None  # It only says that no test had to run.
        if head.group in self._tests.written:
            passes_there = outcome_of(head.id, self._overlaid) is Outcome.PASSED
            if head.outcome is Outcome.PASSED or (
                head.id not in self._base and passes_there and head.outcome in FAILING
            ):
                return counterpart(head, self._overlaid)
        return counterpart(head, self._base)

    def _judge(self, head: Observation) -> Finding:
        witness = self._witness(head)
        if head.group in self._tests.written:
            if head.outcome is Outcome.SKIPPED and witness is None and self._former_id(head) not in self._base:
                detail = f"The series adds it, but it is skipped: {head.detail}"
                return Finding(self._journal.check, head.id, Verdict.SKIPPED, detail, warning=True)
            # A file that cannot be collected hides the tests that the series put in it.
            head = replace(head, claimed=head.id not in self._base or head.container)
        finding = self._check.judge(self._journal, witness, head)
        if self._check.reruns and head.container and head.group and finding.verdict is Verdict.PREEXISTING:
            return replace(finding, detail=f"None of its tests ran on either side. {finding.detail}", warning=True)
        return finding

    def _former_id(self, head: Observation) -> str:
        group = head.group or ""
        return head.id.replace(group, self._change.written.get(group) or group, 1)

    def _gone(self) -> Iterator[Finding]:
        renamed = {old: new for new, old in self._change.written.items() if old and old != new}
        on_base, on_head = _cases(self._base), _cases(self._head)
        for each in self._base.values() if _ran(self._head) else ():
            if each.container or each.group is None or each.outcome not in (Outcome.PASSED, Outcome.FAILED):
                continue
            group = renamed.get(each.group, each.group)
            moved = replace(each, id=each.id.replace(each.group, group, 1), group=group)
            # A row that is put into a list of parameters changes the ids of the others.
            fewer = on_head[_function(moved)] < on_base[_function(each)]
            if fewer and counterpart(moved, self._head) is None:
                gone = Observation(each.id, Outcome.SKIPPED, "it is gone or deselected.")
                yield judge(self._journal.check, each, gone)


def _fails_like(base: Observation | None, head: Observation) -> bool:
    """A fix that does nothing has failed, but no commit of the series caused that."""
    return judge("", base, replace(head, claimed=False)).verdict is Verdict.PREEXISTING


def _function(test: Observation) -> str:
    group = test.group or ""
    return group + test.id.removeprefix(group).partition("[")[0]


def _cases(seen: Seen) -> Counter[str]:
    return Counter(_function(each) for each in seen.values() if each.outcome in (Outcome.PASSED, Outcome.FAILED))


def _groups_with_tests(seen: Seen) -> set[str]:
    return {each.group for each in seen.values() if each.group and not each.container}


def _ran(seen: Seen) -> bool:
    return not any(each.group is None and each.outcome in FAILING for each in seen.values())
