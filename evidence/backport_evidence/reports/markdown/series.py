"""The Markdown sections about the series: picks, conflicts, differences and release-only commits."""

from collections.abc import Iterator

from backport_evidence.model.backport import Backport
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, prose
from backport_evidence.reports.range_diff import divergence_section, divergence_summary
from backport_evidence.reports.size_limit import DetailLevel, capped_table


def series_sections(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    yield "### Picks"
    picks = [
        (
            str(order),
            pick.label,
            _short(pick.title, detail),
            summary.pick_state(pick),
            divergence_summary(pick),
        )
        for order, pick in enumerate(backport.picks[: detail.rows], 1)
    ]
    yield capped_table(
        ("Order", "Source", "Title", "Result", "Against its source"), picks, detail.rows, len(backport.picks)
    )
    notices = [(pick, notice) for pick in backport.picks for notice in pick.warnings]
    warnings = [
        f"- ⚠️ {pick.label}: {prose(notice.message, detail.width) if detail.width else code(notice.kind)}"
        for pick, notice in notices[: detail.rows]
    ]
    if warnings:
        yield "\n".join(warnings)
    yield from _conflicts(backport, detail)
    yield from divergence_section(backport, detail)
    if backport.release_only:
        yield "### Release-only commits"
        rows = [
            (each.commit[:8], _short(each.subject, detail), _short(each.author, detail))
            for each in backport.release_only
        ]
        yield capped_table(("Commit", "Subject", "Author"), rows, detail.rows)


def _conflicts(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    conflicts = [(pick, each) for pick in backport.picks for each in pick.conflicts]
    rows = [
        (
            pick.label,
            code(each.path),
            prose(summary.conflict_kind(each)),
            prose(summary.resolution(each)),
            summary.causes(each),
        )
        for pick, each in conflicts[: detail.rows]
    ]
    if conflicts:
        yield f"### Conflicts ({len(conflicts)})"
        yield capped_table(("Source", "File", "Kind", "Resolution", "Caused by"), rows, detail.rows, len(conflicts))
    noted = [step for pick in backport.picks for step in pick.steps if step.note]
    notes = [
        f"- Note on {step.label}: {prose(step.note, max(detail.width * 10, 200))}" for step in noted[: detail.rows]
    ]
    if notes:
        yield "\n".join(notes)


def _short(text: str, detail: DetailLevel) -> str:
    return code(text, detail.width) if detail.width else ""
