"""Judges one test of a suite, with all that is known of it: who wrote it, what its reruns showed, and quarantine."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.text import first_few
from backport_evidence.verdicts.pass_fail import is_same_failure, judge

OLD_TESTS = "(base's version)"  # starts the id of a warning that the tests as base has them fail on head


class SuiteFacts(NamedTuple):
    """What is known of a test beyond its outcome on each side."""

    is_new: bool = False  # The series adds it.
    flaky_on: Collection[str] = ()  # the sides on which it both passed and failed
    polluter: str | None = None  # If it passes alone: the test or file that it fails after, or "" if none is enough.
    quarantined: bool = False
    unaffected: bool = False  # It provably runs no changed code.
    unconfirmed: bool = False  # Base's rerun neither passed it nor failed it in the same way.
    overlaid: Observation | None = None  # on base under head's tests


def judge_test(check: str, base: Observation | None, head: Observation, facts: SuiteFacts) -> Finding:
    finding = replace(judge(check, base, head), quarantined=facts.quarantined)
    if facts.is_new and head.outcome is Outcome.SKIPPED:
        return replace(finding, detail=f"The series adds it, but it is skipped: {head.detail}", warning=True)
    if head.container and (module := missing_dependency(head)) and is_same_failure(facts.overlaid, head):
        advice = f"Base cannot import {module} either, and it is not the project's own. Install or repair it."
        return replace(finding, verdict=Verdict.NOT_RUN, detail=f"{head.problems[0].text}. {advice}")
    if facts.unconfirmed and finding.verdict is Verdict.PREEXISTING:
        detail = f"Base failed in this way once, but its rerun did not confirm that. {finding.detail}"
        finding = replace(finding, verdict=Verdict.INCONCLUSIVE, detail=detail)
    if head.container and head.group and finding.verdict is Verdict.PREEXISTING:
        finding = replace(finding, detail=f"None of its tests ran on either side. {finding.detail}", warning=True)
    if facts.flaky_on:
        return _judge_flaky(finding, facts)
    if facts.polluter is not None:
        after = _describe(facts.polluter, head)
        detail = f"Order-dependent: it passes alone, and fails after {after}. {finding.detail}"
        return replace(finding, detail=detail.strip(), polluter=facts.polluter)
    return finding


def judge_in_haste(finding: Finding, *, is_rerun_due: bool) -> Finding:
    """Judges again where the budget ended before a failure had been looked into."""
    if finding.verdict is Verdict.FAILED:
        question = "new"
    elif finding.verdict is Verdict.REGRESSED and is_rerun_due:
        question = "a flake"
    else:
        return finding
    detail = f"It fails on head, and the budget left no time to see whether that is {question}. {finding.detail}"
    return replace(finding, verdict=Verdict.INCONCLUSIVE, detail=detail)


def judge_gone(check: str, base: Observation, *, quarantined: bool) -> Finding:
    """Judges a test that ran on base and that head does not have."""
    gone = Observation(base.id, Outcome.SKIPPED, "it is gone or deselected.")
    return judge_test(check, base, gone, SuiteFacts(quarantined=quarantined))


def judge_old_tests(check: str, file: str, failures: Sequence[Observation]) -> Finding:
    """Warns that base's version of these tests, which passes on base, fails on head's code."""
    names = first_few([test.id.removeprefix(f"{file}::") for test in failures], 3)
    detail = (
        f"The series changes the tests, and base's version of {names} fails on head. "
        f"Check that the new behaviour is meant. {judge(check, None, failures[0]).detail}"
    )
    return replace(Finding.skipped(check, detail, id=f"{OLD_TESTS} {file}"), output=failures[0].output)


def missing_dependency(test: Observation) -> str:
    return next((problem.dependency for problem in test.problems), "")


def _judge_flaky(finding: Finding, facts: SuiteFacts) -> Finding:
    said = f"Flaky: it both passed and failed on {' and on '.join(sorted(facts.flaky_on))}"
    if "head" in facts.flaky_on and ("base" in facts.flaky_on or facts.unaffected):
        said += "" if "base" in facts.flaky_on else ", and runs no changed code"
        finding = replace(finding, verdict=Verdict.PREEXISTING, warning=True)
    elif finding.verdict.blocks or (finding.verdict is Verdict.PREEXISTING and "base" in facts.flaky_on):
        finding = replace(finding, verdict=Verdict.INCONCLUSIVE)
    return replace(finding, detail=f"{said}. {finding.detail}".strip(), flaky=True)


def _describe(polluter: str, victim: Observation) -> str:
    if not polluter:
        return "; ".join(["earlier tests", *(f"{leak.by} left {leak.what}" for leak in victim.leaks)])
    event = polluter if "::" in polluter else f"{polluter} is imported"
    leaked = " and ".join(leak.what for leak in victim.leaks if leak.by == polluter)
    return f"{event}, which leaves {leaked}" if leaked else event
