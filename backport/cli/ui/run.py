"""A run, as the terminal shows it."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from backport.cli.ui.output import coloured, columns
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckDecision, Finding, Run, Verdict
from backport_evidence.reports import summary
from backport_evidence.reports.summary import proof_summary
from backport_evidence.text import clip, count, excerpt, printable
from backport_evidence.verdicts.proofs import proofs

_LISTED = 10
_OUTPUTS = 3
_OUTPUT_LINES = 30


def run_lines(run: Run) -> Iterator[str]:
    findings = summary.placed_findings(run)
    with_output = [each for each in findings if each.blocks and each.output][:_OUTPUTS]
    for verdict in Verdict:
        notable = verdict not in (Verdict.PASSED, Verdict.SKIPPED)
        listed = [each for each in findings if each.verdict is verdict and (notable or each.warning or each.measures)]
        for finding in listed[:_LISTED]:
            yield from _finding_lines(finding, with_output=finding in with_output)
        if len(listed) > _LISTED:
            yield f"… and {len(listed) - _LISTED} more {'warnings' if verdict is Verdict.SKIPPED else verdict}"
    yield from (f"{coloured('warning')}: {printable(warning)}" for warning in run.warnings)
    yield ""
    yield columns(
        [
            (
                summary.placed_name(each, run),
                coloured(summary.check_verdict(each.findings)),
                summary.counts(each.findings),
                summary.carried_over(each),
            )
            for each in run.results
        ]
    )
    if any(each.carried_from for each in run.results):
        yield "  To run those again, use --fresh."
    yield ""
    if run.subject.branch and (rows := [(each.cause.label, proof_summary(each)) for each in proofs(run)]):
        yield from ("Proof:", columns(rows), "")


def intent_lines(intents: Sequence[CheckDecision]) -> Iterator[str]:
    for intent in intents:
        tests = f" {count(len(intent.selection), 'test file')}" if intent.selection else ""
        yield printable(f"{intent.name} {f'runs{tests}' if intent.runs else 'does not run'}. {intent.reason}".strip())
        for chosen in intent.selection:
            yield printable(f"  {chosen.path}\n      {chosen.reason}")


def verdict_lines(evidence: Evidence) -> Iterator[str]:
    state, advice = summary.headline(evidence)
    yield f"{coloured(state)}: {advice}"
    if evidence.release_moved:
        yield "Run `backport refresh` if the branch is behind the release, then `backport validate`."
    elif evidence.stale:
        yield "Run `backport validate` again."


def _finding_lines(finding: Finding, *, with_output: bool) -> Iterator[str]:
    label = "warning" if finding.warning else finding.verdict
    name = finding.check if finding.id == finding.check.partition(" ")[0] else f"{finding.check}: {finding.id}"
    shown = label if finding.warning else summary.verdict_of(finding)
    cause = f", caused by {summary.cause_of(finding)}" if finding.caused_by else ""
    yield f"{coloured(label if not finding.quarantined else '', shown)} {printable(name)}{cause}"
    yield indent(printable(clip(finding.detail, 400)), "    ")
    if with_output:
        yield indent(printable(excerpt(finding.output, _OUTPUT_LINES, 200)), "    | ", lambda _: True)
