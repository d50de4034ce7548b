"""Announces what a long suite knows before it has ended. That is not stored, and decides nothing."""

from collections.abc import Sequence

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.reports import summary
from backport_evidence.storage.redaction import Redactor
from backport_evidence.text import clip
from backport_evidence.verdicts.suite import SuiteFacts, judge_test
from backport_validators.api.suite import SuiteCheck
from backport_validators.engine.side_runner import SideRunner, counterpart

_LISTED = 5


def announce_first_files(
    runner: SideRunner, suite: SuiteCheck, redactor: Redactor, head: Sequence[Observation]
) -> None:
    """Judges `head`, the results of the first files. Base runs only the failures among them."""
    base = runner.replay("base", [test.id for test in head if test.outcome is Outcome.FAILED], use_cache=True)
    findings = [
        judge_test(runner.name, counterpart(test, base), test, SuiteFacts(quarantined=suite.is_quarantined(test.id)))
        for test in head
    ]
    announce_findings(runner, redactor, "first verdict, on those files", findings)


def announce_findings(runner: SideRunner, redactor: Redactor, title: str, findings: Sequence[Finding]) -> None:
    progress = runner.executor.progress
    blocking = [finding for finding in findings if finding.blocks]
    progress.announce(f"{runner.name}: {title}: {summary.counts(findings)}{'' if blocking else '; nothing blocks'}.")
    for finding in blocking[:_LISTED]:
        progress.announce(clip(redactor.text(f"  {finding.verdict} {finding.id}: {finding.detail}"), 300))
