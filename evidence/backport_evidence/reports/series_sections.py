"""The Markdown sections about the series: picks, conflicts, differences and release-only commits."""

from collections.abc import Iterator

from backport_evidence.reports import series_words, words
from backport_evidence.reports.detail import Detail, capped_table
from backport_evidence.reports.inert import code, fence, folded, prose
from backport_evidence.reports.words import clip
from backport_evidence.series import Backport, Difference


def series_sections(backport: Backport, detail: Detail) -> Iterator[str]:
    yield "### Picks"
    picks = [
        (
            str(order),
            pick.label,
            _short(pick.title, detail),
            series_words.pick_state(pick),
            series_words.divergence(pick),
        )
        for order, pick in enumerate(backport.picks, 1)
    ]
    yield capped_table(("Order", "Source", "Title", "Result", "Against its source"), picks, detail.rows)
    warnings = [
        f"- ⚠️ {pick.label}: {prose(notice.message, detail.width) if detail.width else code(notice.kind)}"
        for pick in backport.picks
        for notice in pick.warnings
    ]
    if warnings[: detail.rows]:
        yield "\n".join(warnings[: detail.rows])
    yield from _conflicts(backport, detail)
    yield from _differences(backport, detail)
    if backport.release_only:
        yield "### Release-only commits"
        rows = [
            (each.commit[:8], _short(each.subject, detail), _short(each.author, detail))
            for each in backport.release_only
        ]
        yield capped_table(("Commit", "Subject", "Author"), rows, detail.rows)


def _conflicts(backport: Backport, detail: Detail) -> Iterator[str]:
    rows = [
        (pick.label, code(each.path), prose(series_words.conflict_kind(each)), prose(series_words.resolution(each)))
        for pick in backport.picks
        for each in pick.conflicts
    ]
    if rows:
        yield f"### Conflicts ({len(rows)})"
        yield capped_table(("Source", "File", "Kind", "Resolution"), rows, detail.rows)
    notes = [
        f"- Note on {step.label}: {prose(step.note, max(detail.width * 10, 200))}"
        for pick in backport.picks
        for step in pick.steps
        if step.note
    ]
    if notes[: detail.rows]:
        yield "\n".join(notes[: detail.rows])


def _differences(backport: Backport, detail: Detail) -> Iterator[str]:
    differences = [(pick, difference) for pick in backport.picks for difference in pick.differences]
    blocks = []
    for index, (pick, difference) in enumerate(differences[: detail.extras]):
        blocks.append(f"{pick.label}, {code(difference.path)}: {difference.kind}")
        if index < detail.outputs and (text := _difference_text(difference, detail)):
            blocks.append(fence(text, "diff"))
    if blocks:
        summary = f"How the picks differ from their sources ({words.count(len(differences), 'file')})"
        yield folded(summary, "\n\n".join(blocks))


def _difference_text(difference: Difference, detail: Detail) -> str:
    lines = []
    most = detail.output_lines // 2
    for where, own in (("source", difference.only_in_source), ("backport", difference.only_in_pick)):
        if own:
            lines += [f"@@ only in the {where} @@", *(clip(line, detail.width) for line in own[:most])]
        if len(own) > most:
            lines.append(f"… {words.count(len(own) - most, 'more line')}")
    return "\n".join(lines)


def _short(text: str, detail: Detail) -> str:
    return code(text, detail.width) if detail.width else ""
