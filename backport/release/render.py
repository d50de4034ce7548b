"""Writes the state of a release as Markdown and as JSON."""

from collections.abc import Iterator

from backport.release.model import STATES, Entry, Release
from backport_evidence.reports.escaping import code, prose
from backport_evidence.reports.json import SCHEMA, Document
from backport_evidence.reports.size_limit import DetailLevel, capped_table, fit

_HEADERS = ("PR", "Title", "Backport", "Evidence", "Remarks")


def render_markdown(release: Release, limit: int | None = None) -> str:
    return fit(lambda detail: "\n\n".join(_sections(release, detail)), limit)


def _sections(release: Release, detail: DetailLevel) -> Iterator[str]:
    yield f"{code(release.target.name)} at {release.target.commit[:8]}: {prose(release.tally)}."
    yield from (f"> {prose(gap.message)}" for gap in release.gaps)
    for state, number in release.counts.items():
        if number:
            words = STATES[state]
            yield f"### {(words[0].upper() + words[1:]).format(source=code(release.source.name))} ({number})"
            rows = [_row(entry, detail) for entry in release.entries if entry.state == state]
            yield capped_table(_HEADERS, rows, detail.rows)


def _row(entry: Entry, detail: DetailLevel) -> tuple[str, ...]:
    remarks = prose(" ".join(entry.remarks), detail.width) if detail.width else ""
    return entry.label, detail.code(entry.title), entry.carrier, entry.evidence or "", remarks


def release_document(release: Release) -> Document:
    prs = [
        {
            **{name: getattr(entry, name) for name in ("pr", "title", "authors", "state", "evidence", "backport")},
            "commits": entry.sources,
            "as": entry.commits,
            "remarks": entry.remarks,
        }
        for entry in release.entries
    ]
    return {
        "schema": SCHEMA,
        "onto": release.target.name,
        "base": release.target.commit,
        "from": release.source.name,
        "complete": release.complete,
        "forge": release.has_forge,
        "counts": release.counts,
        "prs": prs,
        "warnings": [f"{gap.message} {gap.hint}" for gap in release.gaps],
    }
