"""Tells what a long check knows before it has ended. That is not stored, and decides nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.reports import summary
from backport_evidence.storage.redaction import Redactor
from backport_evidence.text import clip
from backport_validators.engine.side_runner import SideRunner, counterpart

_LISTED = 5


def tell_first_verdict(trials: SideRunner, redactor: Redactor, head: Sequence[Observation]) -> None:
    """Base runs only the failures among `head`, which are the results of the first files."""
    failures = [each.id for each in head if each.outcome is Outcome.FAILED]
    base = trials.replay("base", failures, again=False)
    findings = [trials.check.judge(trials.journal, counterpart(each, base), each) for each in head]
    tell_verdict(trials, redactor, "first verdict, on those files", findings)


def tell_verdict(trials: SideRunner, redactor: Redactor, title: str, findings: Sequence[Finding]) -> None:
    progress = trials.journal.progress
    findings = [replace(each, quarantined=trials.check.excuses(each.id)) for each in findings]
    blocking = [each for each in findings if each.blocks]
    said = summary.counts(findings) + ("" if blocking else "; nothing blocks")
    progress.announce(f"{trials.journal.check}: {title}: {said}.")
    for each in blocking[:_LISTED]:
        progress.announce(clip(redactor.text(f"  {each.verdict} {each.id}: {each.detail}"), 300))
