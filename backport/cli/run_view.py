"""A run, as the terminal shows it."""

from collections.abc import Iterator
from textwrap import indent

from backport.cli.output import coloured, columns
from backport_evidence.evidence import Evidence
from backport_evidence.reports import words
from backport_evidence.reports.words import clip, printable
from backport_evidence.runs import Finding, Run, Verdict

_LISTED = 10
_OUTPUTS = 3
_OUTPUT_LINES = 30


def run_lines(run: Run) -> Iterator[str]:
    findings = run.findings
    with_output = [each for each in findings if each.verdict.blocks and each.output][:_OUTPUTS]
    for verdict in Verdict:
        notable = verdict not in (Verdict.PASSED, Verdict.SKIPPED)
        listed = [each for each in findings if each.verdict is verdict and (notable or each.warning or each.measures)]
        for finding in listed[:_LISTED]:
            yield from _finding_lines(finding, with_output=finding in with_output)
        if len(listed) > _LISTED:
            yield f"… and {len(listed) - _LISTED} more {verdict}"
    yield from (f"{coloured('warning')}: {printable(warning)}" for warning in run.warnings)
    yield ""
    yield columns(
        [
            (each.check.name, coloured(words.check_verdict(each.findings)), words.counts(each.findings))
            for each in run.results
        ]
    )
    yield ""


def verdict_lines(evidence: Evidence) -> Iterator[str]:
    state, advice = words.headline(evidence)
    yield f"{coloured(state)}: {advice}"
    if any(reason.startswith("the release") for reason in evidence.stale):
        yield "Rebase onto the release if you have not, then run `backport validate`."
    elif evidence.stale:
        yield "Run `backport validate` again."


def _finding_lines(finding: Finding, *, with_output: bool) -> Iterator[str]:
    label = "warning" if finding.warning else finding.verdict
    name = finding.check if finding.id == finding.check else f"{finding.check}: {finding.id}"
    yield f"{coloured(label)} {printable(name)}"
    yield indent(printable(clip(finding.detail, 400)), "    ")
    if with_output:
        yield indent(printable(words.excerpt(finding.output, _OUTPUT_LINES, 200)), "    | ", lambda _: True)
