"""Judges whether each pull request's changed code ran in something that passed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from backport_evidence.model.backport import Cause
from backport_evidence.model.coverage import LOADED, ChangedFile, ChangedStatement, LinesRun
from backport_evidence.model.evidence import Note
from backport_evidence.model.run import CheckResult, Finding, PlannedCheck, Run, SeriesStep
from backport_evidence.text import count, first_few

DIFF_COVERAGE = "diff-coverage"  # the name and the kind of the result that holds this module's findings
State = Literal["ran", "not measured", "not run"]


class FileCoverage(NamedTuple):
    path: str
    statements: list[tuple[ChangedStatement, State]]
    opaque: State | None  # the state of the part that has no probes, if there is one

    @property
    def is_unrun(self) -> bool:
        """Whether it has changed statements, and none of them can have run."""
        return bool(self.statements) and all(state == "not run" for _, state in self.statements)

    def lines(self, state: State) -> list[int]:
        own = (statement for statement, found in self.statements if found == state)
        return sorted({statement.line + offset for statement in own for offset in range(statement.size)})


class PrCoverage(NamedTuple):
    cause: Cause
    digest: str  # what a waiver must name
    files: list[FileCoverage]
    waiver: Note | None = None

    def count(self, state: State) -> int:
        return sum(len(file.lines(state)) for file in self.files)

    @property
    def total(self) -> int:
        return self.count("ran") + self.count("not measured") + self.count("not run")

    def places(self, state: State) -> list[str]:
        """Returns such as "a.py:3-5, 9" for each file that has code in this state."""
        lines = (f"{file.path}:{_ranges(file.lines(state))}" for file in self.files if file.lines(state))
        return [*lines, *(file.path for file in self.files if file.opaque == state)]

    def is_enough(self, required: float) -> bool:
        """Whether enough of it ran. Where Python changed, a file that cannot be measured does not make up for it."""
        if not self.total:
            return all(file.opaque != "not run" for file in self.files)
        ran = self.total - self.count("not run")
        return ran > 0 and ran / self.total >= required


def file_coverage(file: ChangedFile, lines: LinesRun) -> FileCoverage:
    seen, assumed = set(lines.seen.get(file.path, ())), set(lines.assumed.get(file.path, ()))

    def state(probes: Sequence[int]) -> State:
        if seen.intersection(probes):
            return "ran"
        return "not measured" if assumed.intersection(probes) else "not run"

    statements = [(statement, state(statement.probes)) for statement in file.statements]
    opaque: State = "not measured" if LOADED in assumed else "not run"
    return FileCoverage(file.path, statements, opaque if file.opaque else None)


def pr_coverage(series: Iterable[SeriesStep], lines: LinesRun, notes: Iterable[Note] = ()) -> list[PrCoverage]:
    """Returns one for each pull request or plain commit that changes code."""
    steps_by_label: dict[str, list[SeriesStep]] = defaultdict(list)
    for step in series:
        steps_by_label[step.cause.label].append(step)
    waivers = {note.waives: note for note in notes if note.waives and not note.withdrawn}
    found = []
    for steps in steps_by_label.values():
        files = [file_coverage(file, lines) for step in steps for file in step.files if file.statements or file.opaque]
        digest = " ".join(step.digest for step in steps)
        if files:
            found.append(PrCoverage(steps[-1].cause, digest, files, waivers.get(digest)))
    return found


def run_coverage(run: Run, notes: Iterable[Note] = ()) -> list[PrCoverage]:
    """Joins what the run's checks ran, on every shard and platform. It is empty if `diff-coverage` is off."""
    lines = LinesRun()
    for result in run.results:
        lines |= result.lines_run
    return [] if run.required_coverage is None else pr_coverage(run.series, lines, notes)


def with_diff_coverage(run: Run, notes: Iterable[Note]) -> Run:
    """Adds a result for the changes that did not run, if there are any. `run` must hold every planned check.

    That result is never stored, because a later run of another check, or a waiver, changes it.
    """
    run = replace(run, results=tuple(result for result in run.results if result.check.kind != DIFF_COVERAGE))
    if run.verdict.blocks:
        return run  # What failed or has not run yet may be the very thing that covers the change.
    findings = tuple(filter(None, (_judge(pr, run) for pr in run_coverage(run, notes))))
    result = CheckResult(PlannedCheck(DIFF_COVERAGE, DIFF_COVERAGE, ""), findings, run.platforms[0])
    return replace(run, results=(*run.results, result)) if findings else run


def _judge(pr: PrCoverage, run: Run) -> Finding | None:
    label, required = pr.cause.label, run.required_coverage or 0
    if pr.is_enough(required):
        if pr.total and not pr.count("ran"):
            places = first_few(pr.places("not measured"), 5, "; ")
            return Finding.skipped(
                DIFF_COVERAGE, f"A check passed, but whether it ran {places} was not measured.", id=label
            )
        if unrun_files := [file.path for file in pr.files if file.is_unrun]:
            reason = f"No check ran its change to {first_few(unrun_files, 5)}."
            return Finding.skipped(DIFF_COVERAGE, reason, id=label)
        return None
    unrun = first_few(pr.places("not run"), 5, "; ")
    if pr.waiver:
        return Finding.skipped(DIFF_COVERAGE, f"No check ran {unrun}, and {pr.waiver.author} vouches for it.", id=label)
    if ran := pr.total - pr.count("not run"):
        reason = f"Only {ran} of its {count(pr.total, 'changed line')} ran, and {required:.0%} must. Not run: {unrun}."
    else:
        reason = f"No check ran this change: {unrun}."
    has_tests = any(
        finding.passed for result in run.results if not result.check.only_reads_code for finding in result.findings
    )
    advice = "Add a test or a check that runs it" if has_tests else "Set up a check that runs it (see `backport init`)"
    waive = f"backport waive {pr.cause.pr or label} --reason TEXT"
    return Finding.not_run(DIFF_COVERAGE, f"{reason} {advice}, or vouch for it with `{waive}`.", id=label)


def _ranges(lines: Sequence[int]) -> str:
    known = set(lines)
    starts, ends = (line for line in lines if line - 1 not in known), (line for line in lines if line + 1 not in known)
    return first_few(
        [f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)], 8
    )
