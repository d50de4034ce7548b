"""Finds the tests and checks which show that each pull request does something on this release."""

from collections import defaultdict
from typing import NamedTuple

from backport_evidence.model.backport import Cause
from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Finding, Run, SeriesStep, Verdict, worst_of_each


class Proof(NamedTuple):
    cause: Cause
    shown_by: list[Finding]  # They fail on base and pass on head.
    others: list[Finding]  # the rest of its own tests and checks


def proofs(run: Run) -> list[Proof]:
    """Returns one for each pull request, and for each plain commit that has tests or is part of a backport."""
    by_file: dict[str, list[Finding]] = defaultdict(list)
    by_check: dict[str, list[Finding]] = defaultdict(list)
    suites = {result.check.name for result in run.results if result.is_suite}
    # A test that ran on several platforms counts once, by its worst verdict.
    for finding in worst_of_each(finding for finding in run.findings if not finding.warning):
        by_check[finding.check].append(finding)
        if finding.check in suites:
            by_file[file_of(finding.id)].append(finding)
    steps_by_cause: dict[str, list[SeriesStep]] = defaultdict(list)
    for step in run.series:
        if step.cause.pr or step.tests or run.subject.branch:
            steps_by_cause[step.cause.label].append(step)
    found = []
    for steps in steps_by_cause.values():
        checks = dict.fromkeys(name for step in steps for name in step.checks)
        findings = [finding for name in checks for finding in by_check[name]]
        for entry in dict.fromkeys(entry for step in steps for entry in step.tests):
            findings += [finding for finding in by_file[file_of(entry)] if names_test(entry, finding.id)]
        fixed = [finding for finding in findings if finding.verdict is Verdict.FIXED]
        others = [finding for finding in findings if finding.verdict is not Verdict.FIXED]
        found.append(Proof(steps[-1].cause, fixed, others))
    return found
