"""Puts the sections of the Markdown report in order.

To add a section, write a function that yields its blocks (a heading, paragraphs, tables), or nothing if it has nothing
to say, and call it in `_sections`. Pass other people's text through `escaping`, and show no more than `detail` allows.
"""

from collections.abc import Iterator

from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import RANK
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, prose
from backport_evidence.reports.markdown import run as run_sections
from backport_evidence.reports.markdown.external_results import imported_section, imported_warnings
from backport_evidence.reports.markdown.series import series_sections
from backport_evidence.reports.markdown.timing import timing_sections
from backport_evidence.reports.size_limit import DetailLevel, fit
from backport_evidence.verdicts.diff_coverage import run_coverage

_ICONS = {"good": "✅", "bad": "❌", "warn": "⚠️"}


def render_markdown(evidence: Evidence, limit: int | None = None) -> str:
    """Returns the report within `limit` characters. The headline and each check's verdict and counts always stay."""
    return fit(lambda detail: "\n\n".join(_sections(evidence, detail)) + "\n", limit)


def _sections(evidence: Evidence, detail: DetailLevel) -> Iterator[str]:
    yield from _header(evidence)
    if evidence.backport:
        yield from series_sections(evidence.backport, detail)
    if run := evidence.run:
        findings = sorted(summary.placed_findings(run), key=lambda finding: RANK[finding.verdict])
        yield from run_sections.checks(run)
        yield from run_sections.needs_attention(findings, detail)
        yield from timing_sections(run, detail)
        yield from run_sections.coverage(run_coverage(run, evidence.notes), detail)
        yield from run_sections.proof(run, detail)
        yield from run_sections.other_findings(findings, detail)
        yield from run_sections.commands_and_environment(run, detail)
    yield from imported_section(evidence.imported, detail)
    yield from _notes(evidence, detail)
    if detail.reduced:
        yield "_Detail was left out to fit GitHub's size limit. `backport report` prints all of it._"


def _header(evidence: Evidence) -> Iterator[str]:
    state, advice, tone = summary.headline(evidence)
    yield f"{_ICONS[tone]} **{state}**: {advice}"
    backport, run = evidence.backport, evidence.run
    context = [f"Backport from {code(backport.source)} onto {code(backport.onto)}."] if backport else []
    if run:
        commits = f"head {run.subject.head[:8]} against base {run.subject.base[:8]}"
        context.append(f"Validated {commits} on {run.started} (run {run.id}, {', '.join(run.platforms)}).")
    yield " ".join(context)
    yield from evidence.scope
    yield from (f"⚠️ {warning}" for warning in imported_warnings(evidence.imported))
    if run and run.warnings:
        yield "\n".join(f"- ⚠️ {prose(warning)}" for warning in run.warnings)


def _notes(evidence: Evidence, detail: DetailLevel) -> Iterator[str]:
    notes = [note for note in evidence.notes if not note.withdrawn][: detail.rows]
    if notes:
        yield "### Notes"
    for note in notes:
        text = note.text if detail.width else note.text[:500]
        yield f"{prose(note.author)}, {prose(note.time[:10])}:"
        yield "  \n".join(f"> {prose(line, len(line) * 4)}" for line in text.splitlines())
