"""Which tests and checks show that each pull request does something on this release."""

from collections import defaultdict
from typing import NamedTuple

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import Finding, Run, SeriesStep, Verdict, names_test, worst_of_each


class Proof(NamedTuple):
    cause: Cause
    shown_by: list[Finding]  # They fail on base and pass on head.
    others: list[Finding]  # the rest of its own tests and checks


def proofs(run: Run) -> list[Proof]:
    """One for each pull request, and for each plain commit that has tests or is part of a backport."""
    by_file: dict[str, list[Finding]] = defaultdict(list)
    by_check: dict[str, list[Finding]] = defaultdict(list)
    test_checks = {result.check.name for result in run.results if result.check.kind == "pytest"}
    # A test that ran on several platforms counts once, by its worst verdict.
    for finding in worst_of_each(each for each in run.findings if not each.warning):
        by_check[finding.check].append(finding)
        if finding.check in test_checks:
            by_file[finding.id.partition("::")[0]].append(finding)
    parts: dict[str, list[SeriesStep]] = defaultdict(list)
    for each in run.series:
        if each.cause.pr or each.tests or run.subject.branch:
            parts[each.cause.label].append(each)
    found = []
    for own in parts.values():
        entries = dict.fromkeys(entry for each in own for entry in each.tests)
        findings = [
            each for name in dict.fromkeys(name for each in own for name in each.checks) for each in by_check[name]
        ]
        findings += [
            each for entry in entries for each in by_file[entry.partition("::")[0]] if names_test(entry, each.id)
        ]
        fixed = [each for each in findings if each.verdict is Verdict.FIXED]
        found.append(Proof(own[-1].cause, fixed, [each for each in findings if each.verdict is not Verdict.FIXED]))
    return found
