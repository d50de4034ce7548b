"""Runs one check on head, and on base as far as its verdicts need."""

import time
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from backport_evidence.judge import judge
from backport_evidence.runs import Finding, Observation, Outcome, Verdict
from backport_validators.check import Check
from backport_validators.isolation import CannotCompareError
from backport_validators.journal import Journal
from backport_validators.resources import Resources
from backport_validators.sides import Sides
from backport_validators.workspace import Side

_Seen = dict[str, Observation]
_FAILING = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.UNAVAILABLE)


class Comparison:
    """Call `observe_head`, `observe_base` and `findings`, in that order."""

    def __init__(self, check: Check, sides: Sides, resources: Resources, journal: Journal) -> None:
        self.journal = journal
        self.seconds = 0.0
        self._check = check
        self._sides = sides
        self._resources = resources
        self._tests = check.series_tests(sides.project)
        self._obstacles: dict[Side, Finding] = {}
        self._head: _Seen = {}
        self._base: _Seen = {}
        self._overlaid: _Seen = {}
        self._measured: list[Finding] = []

    def measure(self) -> None:
        """For a check that runs alone, in the place of observing."""
        started = time.monotonic()
        try:
            self._measured = self._check.measure(self._sides, self.journal, self._resources)
        except CannotCompareError as error:
            reason, _, output = str(error).partition("\n")
            name = self.journal.check
            self._measured = [Finding(name, name, Verdict.NOT_RUN, f"The sides cannot be compared. {reason}", output)]
        self.seconds += time.monotonic() - started

    def observe_head(self) -> None:
        self._head = self._observe("head", None, artifacts=True)

    @property
    def needs_same_history(self) -> bool:
        """Whether base's target must first be asked all that head's was."""
        return self._check.reads_log and self._questions(self._head) != []

    def observe_base(self, *, everything: bool = False) -> None:
        if self._obstacles:
            return
        questions = None if everything else self._questions(self._head)
        self._base = self._observe("base", questions, artifacts=True)
        if questions and (wider := self._widened(questions, ())) and self._failures_in_doubt(questions):
            self._base = self._observe("base", wider)
        # Failures are judged against base's own tests: a test that the series rewrites may well fail on base.
        written = sorted(self._tests.written & _groups_with_tests(self._head))
        self._overlaid = self._observe("base", written, self._tests.files)
        if (wider := self._widened(written, self._tests.files)) and self._proofs_in_doubt(written):
            self._overlaid = self._observe("base", wider, self._tests.files)

    def findings(self) -> list[Finding]:
        findings = [
            self._judge(each, self._base, self._overlaid)
            for each in self._head.values()
            if not (each.container and each.outcome is Outcome.PASSED)
        ]
        return [*findings, *self._measured, *self._gone(self._base, self._head), *self._obstacles.values()]

    def _questions(self, head: _Seen) -> list[str] | None:
        """What to run on base. A failure is run with its whole group, whose earlier tests it may depend on."""
        questions: set[str | None] = set()
        if _ran(head):
            questions.update(self._tests.replaced, self._tests.exposed - _groups_with_tests(head))
        for each in head.values():
            if each.outcome in _FAILING or each.claimed or each.sample is not None:
                questions.add(each.group)
            elif each.outcome is Outcome.SKIPPED and each.group is not None:
                questions.add(each.id)
        return None if None in questions else sorted(filter(None, questions))

    def _widened(self, asked: list[str], head_files: Collection[str]) -> list[str]:
        """`asked` and the other groups that head ran beside them, or nothing if these could make no difference."""
        if not self._check.groups_share_state:
            return []
        present = {*self._sides.project.change.base.files, *head_files}
        others = {each.group for each in self._head.values() if each.group and each.group in present} - set(asked)
        return sorted({*asked, *others}) if others else []

    def _failures_in_doubt(self, asked: list[str]) -> bool:
        """Whether base, which ran less than head, might answer otherwise if it ran as much."""
        failures = [each for each in self._head.values() if each.outcome is Outcome.FAILED]
        on_base = {each.id: old.outcome for each in failures if (old := _counterpart(each, self._base))}
        # A test that needs another group's doing fails without it on both sides, so a rerun of head would not tell.
        if set(on_base.values()) - {Outcome.PASSED}:
            return True
        return not self._head_repeats(on_base, asked)

    def _proofs_in_doubt(self, asked: list[str]) -> bool:
        failing = (
            each.id for each in self._overlaid.values() if each.outcome is Outcome.FAILED and not each.wrong_reason
        )
        proofs = [id for id in failing if id in self._head and self._head[id].outcome is Outcome.PASSED]
        return not self._head_repeats(proofs, asked)

    def _head_repeats(self, ids: Collection[str], asked: list[str]) -> bool:
        """Whether these tests end the same way on head when it runs as little as base did."""
        again = self._observe("head", asked) if ids else {}
        return all(id in again and again[id].outcome is self._head[id].outcome for id in ids)

    def _observe(
        self, side: Side, only: Collection[str] | None, head_files: Collection[str] = (), *, artifacts: bool = False
    ) -> _Seen:
        if side in self._obstacles or (only is not None and not only):
            return {}
        started, check, journal = time.monotonic(), self._check, self.journal
        try:
            workspace = (
                self._sides.runnable_workspace(side, journal)
                if check.runs_project_code
                else self._sides.workspace(side)
            )
            with workspace.with_files_of_head(head_files), check.open(workspace, journal, self._resources) as probe:
                seen = {observation.id: observation for observation in probe.observe(only)}
                journal.collect(workspace, check.artifacts if artifacts else ())
                return seen
        except CannotCompareError as error:
            reason, _, output = str(error).partition("\n")
            detail = f"{side.capitalize()} cannot be compared. {reason}"
            self._obstacles[side] = Finding(self.journal.check, f"({side})", Verdict.NOT_RUN, detail, output)
            return {}
        finally:
            self.seconds += time.monotonic() - started

    def _judge(self, head: Observation, base: _Seen, overlaid: _Seen) -> Finding:
        counterpart = _counterpart(head, base)
        if head.group in self._tests.written:
            new = head.id not in base
            if head.outcome is Outcome.SKIPPED and counterpart is None and self._former_id(head) not in base:
                detail = f"The series adds it, but it is skipped: {head.detail}"
                return Finding(self.journal.check, head.id, Verdict.SKIPPED, detail, warning=True)
            # A file that cannot be collected hides the tests that the series put in it.
            head = replace(head, claimed=new or head.container)
            laid = _counterpart(head, overlaid)
            passes_there = laid is not None and laid.id == head.id and laid.outcome is Outcome.PASSED
            if head.outcome is Outcome.PASSED or (new and passes_there and head.outcome in _FAILING):
                counterpart = laid
        return self._check.judge(self.journal, counterpart, head)

    def _former_id(self, head: Observation) -> str:
        group = head.group or ""
        return head.id.replace(group, self._sides.project.change.written.get(group) or group, 1)

    def _gone(self, base: _Seen, head: _Seen) -> Iterator[Finding]:
        renamed = {old: new for new, old in self._sides.project.change.written.items() if old and old != new}
        for each in base.values() if _ran(head) else ():
            if each.container or each.group is None or each.outcome not in (Outcome.PASSED, Outcome.FAILED):
                continue
            group = renamed.get(each.group, each.group)
            moved = replace(each, id=each.id.replace(each.group, group, 1), group=group)
            if _counterpart(moved, head) is None:
                yield judge(
                    self.journal.check, each, Observation(each.id, Outcome.SKIPPED, "it is gone or deselected.")
                )


def _counterpart(observation: Observation, other: _Seen) -> Observation | None:
    """The same test on the other side, or else what kept it from running there."""
    if observation.id in other:
        return other[observation.id]
    holder = other.get(observation.group or "")
    if holder and holder.outcome is not Outcome.PASSED:
        return holder
    whole = next(reversed(other.values()), None)
    return whole if whole and whole.group is None and whole.outcome in _FAILING else None


def _groups_with_tests(seen: _Seen) -> set[str]:
    return {each.group for each in seen.values() if each.group and not each.container}


def _ran(seen: _Seen) -> bool:
    return not any(each.group is None and each.outcome in _FAILING for each in seen.values())
