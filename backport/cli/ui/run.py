"""Renders a run for the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import indent

from backport.cli.ui.output import coloured, columns
from backport_evidence.model.evidence import Evidence, Note
from backport_evidence.model.run import OVER_BUDGET, CheckDecision, CheckResult, Finding, Run, Verdict
from backport_evidence.reports import summary
from backport_evidence.text import clip, count, excerpt, first_few, printable
from backport_evidence.verdicts.diff_coverage import PrCoverage, run_coverage
from backport_evidence.verdicts.proofs import proofs

_LISTED = 10
_OUTPUTS = 3
_OUTPUT_LINES = 30


def run_lines(run: Run, notes: Sequence[Note]) -> Iterator[str]:
    findings = summary.placed_findings(run)
    with_output = [finding for finding in findings if finding.blocks and finding.output][:_OUTPUTS]
    for verdict in Verdict:
        notable = verdict not in (Verdict.PASSED, Verdict.SKIPPED)
        alike = (finding for finding in findings if finding.verdict is verdict and finding.detail != OVER_BUDGET)
        listed = [finding for finding in alike if notable or finding.warning or finding.measures]
        for finding in listed[:_LISTED]:
            yield from _finding_lines(finding, with_output=finding in with_output)
        if len(listed) > _LISTED:
            yield f"… and {len(listed) - _LISTED} more {'warnings' if verdict is Verdict.SKIPPED else verdict}"
    yield from (f"{coloured('warning')}: {printable(warning)}" for warning in run.warnings)
    yield ""
    yield columns([_check_row(result, run) for result in run.results])
    if any(result.carried_from for result in run.results):
        yield "  To run those again, use --fresh."
    yield ""
    if coverage := list(map(_coverage_row, run_coverage(run, notes))):
        yield from ("Diff coverage, in checks that passed:", columns(coverage), "")
    if run.subject.branch and (rows := [(proof.cause.label, summary.proof_summary(proof)) for proof in proofs(run)]):
        yield from ("Proof:", columns(rows), "")


def decision_lines(decisions: Sequence[CheckDecision]) -> Iterator[str]:
    for decision in decisions:
        tests = f" {count(len(decision.selection), 'test file')}" if decision.selection else ""
        action = f"runs{tests}" if decision.runs else "does not run"
        yield printable(f"{decision.name} {action}. {decision.reason}".strip())
        for reason, alike in groupby(decision.selection, lambda chosen: chosen.reason):
            paths = [printable(f"  {chosen.path}") for chosen in alike]
            yield from paths
            yield printable(f"      {reason}" if len(paths) == 1 else f"      each of these {len(paths)}: {reason}")


def verdict_lines(evidence: Evidence) -> Iterator[str]:
    state, advice, tone = summary.headline(evidence)
    yield f"{coloured(tone, state)}: {advice}"
    if evidence.release_moved:
        yield "Run `backport refresh` if the branch is behind the release, then `backport validate`."
    elif evidence.stale:
        yield "Run `backport validate` again."


def _check_row(result: CheckResult, run: Run) -> tuple[str, ...]:
    verdict = coloured(summary.check_verdict(result.findings))
    return summary.placed_name(result, run), verdict, summary.counts(result.findings), summary.carried_over(result)


def _coverage_row(pr: PrCoverage) -> tuple[str, str]:
    unrun = f"; not run: {first_few(places, 3)}" if (places := pr.places("not run")) else ""
    return pr.cause.label, printable(summary.coverage_summary(pr) + unrun)


def _finding_lines(finding: Finding, *, with_output: bool) -> Iterator[str]:
    label = "warning" if finding.warning else finding.verdict
    name = finding.check if finding.id == finding.check.partition(" ")[0] else f"{finding.check}: {finding.id}"
    shown = label if finding.warning else summary.verdict_of(finding)
    cause = f", caused by {summary.cause_of(finding)}" if finding.caused_by else ""
    yield f"{coloured('' if finding.quarantined else label, shown)} {printable(name)}{cause}"
    yield indent(printable(clip(finding.detail, 400)), "    ")
    if with_output:
        yield indent(printable(excerpt(finding.output, _OUTPUT_LINES, 200)), "    | ", lambda _: True)
