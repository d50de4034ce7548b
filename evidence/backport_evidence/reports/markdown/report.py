"""The report that a reviewer reads."""

from collections.abc import Iterator

from backport_evidence.model.evidence import Evidence
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, prose
from backport_evidence.reports.markdown.external_results import imported_sections, imported_warning
from backport_evidence.reports.markdown.run import run_sections
from backport_evidence.reports.markdown.series import series_sections
from backport_evidence.reports.size_limit import DetailLevel, fit

_SHORTENED = "_Detail was left out to fit GitHub's size limit. `backport report` prints all of it._"


def render_markdown(evidence: Evidence, limit: int | None = None) -> str:
    """The headline and each check's verdict and counts are kept whatever the limit."""
    return fit(lambda detail: "\n\n".join(_sections(evidence, detail)) + "\n", limit)


def _sections(evidence: Evidence, detail: DetailLevel) -> Iterator[str]:
    state, advice = summary.headline(evidence)
    icon = {"Passed": "✅", "Do not merge": "❌"}.get(state, "⚠️")
    yield f"{icon} **{state}**: {advice}"
    backport, run = evidence.backport, evidence.run
    context = [f"Backport from {code(backport.source)} onto {code(backport.onto)}."] if backport else []
    if run:
        commits = f"head {run.subject.head[:8]} against base {run.subject.base[:8]}"
        context.append(f"Validated {commits} on {run.started} (run {run.id}, {', '.join(run.platforms)}).")
    yield " ".join(context)
    yield from evidence.scope
    yield from imported_warning(evidence.imported)
    if run and run.warnings:
        yield "\n".join(f"- ⚠️ {prose(warning)}" for warning in run.warnings)
    if backport:
        yield from series_sections(backport, detail)
    if run:
        yield from run_sections(run, detail)
    yield from imported_sections(evidence.imported, detail)
    yield from _notes(evidence, detail)
    if detail.reduced:
        yield _SHORTENED


def _notes(evidence: Evidence, detail: DetailLevel) -> Iterator[str]:
    notes = [note for note in evidence.notes if not note.withdrawn][: detail.rows]
    if notes:
        yield "### Notes"
    for note in notes:
        text = note.text if detail.width else note.text[:500]
        yield f"{prose(note.author)}, {prose(note.time[:10])}:"
        yield "  \n".join(f"> {prose(line, len(line) * 4)}" for line in text.splitlines())
