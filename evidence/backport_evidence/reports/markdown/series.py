"""Writes the Markdown sections about the series, which the report and the PR's body share."""

from collections.abc import Iterator

from backport_evidence.model.backport import Backport
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, prose
from backport_evidence.reports.range_diff import divergence_section, divergence_summary
from backport_evidence.reports.size_limit import DetailLevel, capped_table


def series_sections(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    yield from _picks(backport, detail)
    yield from _conflicts(backport, detail)
    yield from divergence_section(backport, detail)
    if commits := backport.release_only:
        yield "### Release-only commits"
        rows = [(commit.commit[:8], detail.code(commit.subject), detail.code(commit.author)) for commit in commits]
        yield capped_table(("Commit", "Subject", "Author"), rows, detail.rows)


def _picks(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    rows, warnings = [], []
    for order, pick in enumerate(backport.picks, 1):
        state = summary.pick_state(pick)
        title = detail.code(pick.title.removesuffix(f" ({pick.label})"))
        rows.append((str(order), pick.label, title, state, divergence_summary(pick)))
        for warning in pick.warnings:
            text = _warning(warning.message, detail.width) if detail.width else code(warning.kind)
            warnings.append(f"- ⚠️ {pick.label}: {text}")
    yield "### Picks"
    yield capped_table(("Order", "Source", "Title", "Result", "Against its source"), rows, detail.rows)
    if shown := warnings[: detail.rows]:
        yield "\n".join(shown)


def _warning(message: str, width: int) -> str:
    """A command at the end of the message is set as code, so that it can be copied."""
    words, found, arguments = message.partition(": backport cherry-pick ")
    return f"{prose(words, width)}: {code(found[2:] + arguments, width)}" if found else prose(message, width)


def _conflicts(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    rows = []
    for pick in backport.picks:
        for conflict in pick.conflicts:
            kind, resolution = prose(summary.conflict_kind(conflict)), prose(summary.resolution(conflict))
            rows.append((pick.label, code(conflict.path), kind, resolution, summary.causes(conflict)))
    if rows:
        yield f"### Conflicts ({len(rows)})"
        yield capped_table(("Source", "File", "Kind", "Resolution", "Caused by"), rows, detail.rows)
    verified = [(pick.label, step.verified) for pick in backport.picks for step in pick.steps if step.verified]
    if shown := verified[: detail.rows]:
        yield "\n".join(f"- {label} was verified by {prose(summary.verification(how), 500)}" for label, how in shown)
    if noted := [step for pick in backport.picks for step in pick.steps if step.note][: detail.rows]:
        yield "\n".join(f"- Note on {step.label}: {prose(step.note, max(detail.width * 10, 200))}" for step in noted)
