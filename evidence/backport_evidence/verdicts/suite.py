"""Judges one test of a suite, with all that is known of it: who wrote it, what its reruns showed, and quarantine."""

from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.verdicts.pass_fail import judge


class SuiteFacts(NamedTuple):
    """What is known of a test beyond its outcome on each side."""

    is_new: bool = False  # The series adds it.
    flaky_on: str = ""  # the side on which it both passed and failed
    polluter: str | None = None  # If it passes alone: the test or file that it fails after, or "" if none is enough.
    quarantined: bool = False


def judge_test(check: str, base: Observation | None, head: Observation, facts: SuiteFacts) -> Finding:
    finding = replace(judge(check, base, head), quarantined=facts.quarantined)
    if facts.is_new and head.outcome is Outcome.SKIPPED:
        return replace(finding, detail=f"The series adds it, but it is skipped: {head.detail}", warning=True)
    if head.container and head.group and finding.verdict is Verdict.PREEXISTING:
        finding = replace(finding, detail=f"None of its tests ran on either side. {finding.detail}", warning=True)
    if facts.flaky_on:
        verdict = Verdict.INCONCLUSIVE if finding.verdict.blocks else finding.verdict
        detail = f"Flaky: it both passed and failed on {facts.flaky_on}. {finding.detail}"
        return replace(finding, verdict=verdict, detail=detail.strip(), flaky=True)
    if facts.polluter is not None:
        after = _describe(facts.polluter, head)
        detail = f"Order-dependent: it passes alone, and fails after {after}. {finding.detail}"
        return replace(finding, detail=detail.strip(), polluter=facts.polluter)
    return finding


def judge_gone(check: str, base: Observation, *, quarantined: bool) -> Finding:
    """Judges a test that ran on base and that head does not have."""
    gone = Observation(base.id, Outcome.SKIPPED, "it is gone or deselected.")
    return judge_test(check, base, gone, SuiteFacts(quarantined=quarantined))


def _describe(polluter: str, victim: Observation) -> str:
    if not polluter:
        return "; ".join(["earlier tests", *(f"{leak.by} left {leak.what}" for leak in victim.leaks)])
    event = polluter if "::" in polluter else f"{polluter} is imported"
    leaked = " and ".join(leak.what for leak in victim.leaks if leak.by == polluter)
    return f"{event}, which leaves {leaked}" if leaked else event
