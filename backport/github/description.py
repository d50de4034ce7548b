"""The title and the body of a backport's pull request."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.github.hidden import hide, reveal
from backport_evidence.reports.detail import GITHUB_LIMIT, Detail, fit
from backport_evidence.reports.inert import code
from backport_evidence.reports.series_sections import series_sections
from backport_evidence.reports.words import clip, count, printable
from backport_evidence.series import Backport, Difference, Pick

_START, _END = "<!-- backport:start -->", "<!-- backport:end -->"
# It never spans another start, so that a marker which a person deleted does not cost them their text.
_OURS = re.compile(rf"^{_START}(?:(?!^{_START}).)*?^{_END}", re.DOTALL | re.MULTILINE)
_NAMED_IN_TITLE = 8


class PullRecord(Struct):
    """A copy of the record, since a squash merge loses the trailers. `title` is the one that we last wrote."""

    title: str
    backport: Backport


class Description(NamedTuple):
    title: str
    body: str


def describe(backport: Backport, existing: Description | None = None) -> Description:
    """A title that a person changed stays, and so does their text around our part of the body."""
    title = _title(backport)
    old_body = existing.body if existing else ""
    ours = _OURS.search(old_body)
    before, after = (old_body[: ours.start()], old_body[ours.end() :]) if ours else (old_body and f"{old_body}\n\n", "")
    room = GITHUB_LIMIT - len(before) - len(after)
    copy = hide("record", PullRecord(title, replace(backport, picks=tuple(map(_summary, backport.picks)))))
    copy = copy if len(copy) < room * 0.9 else "The record is too large to copy here; it is in the commits' trailers."
    section = fit(lambda detail: "\n\n".join([_START, *_sections(backport, detail), copy, _END]), room)
    if existing:
        record = read_record(old_body)
        title = title if record and record.title == existing.title else existing.title
    return Description(title, before + section + after)


def read_record(body: str) -> PullRecord | None:
    return reveal("record", body, PullRecord)


def _title(backport: Backport) -> str:
    picks = [pick for pick in backport.picks if pick.state in ("clean", "resolved")] or list(backport.picks)
    labels = ", ".join(pick.label for pick in picks[:_NAMED_IN_TITLE])
    title = f"Backport {labels}" if len(picks) <= _NAMED_IN_TITLE else f"Backport {count(len(picks), 'change')}"
    if len(picks) == 1:
        # A title becomes a commit message, where a mention or "fixes #1" would be live.
        words = picks[0].title.removesuffix(f"({labels})").strip()
        title += "" if not words or re.search(r"@|#\d|GH-\d|://", words, re.I) else f": {words}"
    return clip(printable(f"[{backport.onto}] {title}"), 250)


def _sections(backport: Backport, detail: Detail) -> list[str]:
    unmerged = ", ".join(pick.label for pick in backport.picks if pick.unmerged)
    warning = [f"⚠️ **Unmerged code**: {clip(unmerged, 500)} had not been merged when picked."] if unmerged else []
    opening = f"Backport from {code(backport.source)} onto {code(backport.onto)}. The evidence is in a comment below."
    return [*warning, opening, *series_sections(backport, replace(detail, outputs=0))]


def _summary(pick: Pick) -> Pick:
    return Pick(
        tuple(
            replace(step, differences=tuple(Difference(each.path, each.kind) for each in step.differences))
            for step in pick.steps
        )
    )
