"""Runs one check on head, and on base as far as its verdicts need."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from backport_evidence.judge import judge
from backport_evidence.runs import Finding, Observation, Outcome, Verdict
from backport_validators.check import Check
from backport_validators.isolation import CannotCompareError
from backport_validators.journal import Journal
from backport_validators.sides import Sides
from backport_validators.workspace import Side

_Seen = dict[str, Observation]
_FAILING = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.UNAVAILABLE)


class Comparison:
    def __init__(self, name: str, check: Check, sides: Sides, journal: Journal) -> None:
        self._name = name
        self._check = check
        self._sides = sides
        self._journal = journal
        self._tests = check.series_tests(sides.project)
        self._obstacles: dict[Side, Finding] = {}

    def findings(self) -> list[Finding]:
        head = self._observe("head", None)
        if self._obstacles:
            return list(self._obstacles.values())
        base = self._observe("base", self._questions(head))
        # Failures are judged against base's own tests: a test that the series rewrites may well fail on base.
        written = {each.group for each in head.values() if each.group in self._tests.written and not each.container}
        overlaid = self._observe("base", sorted(filter(None, written)), self._tests.files)
        findings = [
            self._judge(each, base, overlaid)
            for each in head.values()
            if not (each.container and each.outcome is Outcome.PASSED)
        ]
        return [*findings, *self._gone(base, head), *self._obstacles.values()]

    def _questions(self, head: _Seen) -> list[str] | None:
        """What to run on base. A failure is run with its whole group, whose earlier tests it may depend on."""
        questions: set[str | None] = set(self._tests.replaced) if _ran(head) else set()
        for each in head.values():
            if each.outcome in _FAILING or each.claimed:
                questions.add(each.group)
            elif each.outcome is Outcome.SKIPPED and each.group is not None:
                questions.add(each.id)
        return None if None in questions else sorted(filter(None, questions))

    def _observe(self, side: Side, only: Collection[str] | None, head_files: Collection[str] = ()) -> _Seen:
        if side in self._obstacles or (only is not None and not only):
            return {}
        try:
            runnable = self._check.runs_project_code
            workspace = self._sides.runnable_workspace(side, self._journal) if runnable else self._sides.workspace(side)
            with workspace.with_files_of_head(head_files), self._check.open(workspace, self._journal) as probe:
                return {observation.id: observation for observation in probe.observe(only)}
        except CannotCompareError as error:
            reason, _, output = str(error).partition("\n")
            detail = f"{side.capitalize()} cannot be compared. {reason}"
            self._obstacles[side] = Finding(self._name, f"({side})", Verdict.NOT_RUN, detail, output)
            return {}

    def _judge(self, head: Observation, base: _Seen, overlaid: _Seen) -> Finding:
        counterpart = _counterpart(head, base)
        if head.group in self._tests.written:
            new = head.id not in base
            # A file that cannot be collected hides the tests that the series put in it.
            head = replace(head, claimed=new or head.container)
            laid = _counterpart(head, overlaid)
            passes_there = laid is not None and laid.id == head.id and laid.outcome is Outcome.PASSED
            if head.outcome is Outcome.PASSED or (new and passes_there and head.outcome in _FAILING):
                counterpart = laid
        return judge(self._name, counterpart, head)

    def _gone(self, base: _Seen, head: _Seen) -> Iterator[Finding]:
        renamed = {old: new for new, old in self._sides.project.change.written.items() if old and old != new}
        for each in base.values():
            if each.container or each.group is None or each.outcome not in (Outcome.PASSED, Outcome.FAILED):
                continue
            group = renamed.get(each.group, each.group)
            moved = replace(each, id=each.id.replace(each.group, group, 1), group=group)
            if _counterpart(moved, head) is None:
                yield judge(self._name, each, Observation(each.id, Outcome.SKIPPED, "it is gone or deselected."))


def _counterpart(observation: Observation, other: _Seen) -> Observation | None:
    """The same test on the other side, or else what kept it from running there."""
    if observation.id in other:
        return other[observation.id]
    holder = other.get(observation.group or "")
    if holder and holder.outcome is not Outcome.PASSED:
        return holder
    whole = next(reversed(other.values()), None)
    return whole if whole and whole.group is None and whole.outcome in _FAILING else None


def _ran(seen: _Seen) -> bool:
    return not any(each.group is None and each.outcome in _FAILING for each in seen.values())
