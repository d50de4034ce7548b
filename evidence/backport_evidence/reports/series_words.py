"""Words about picks and conflicts, which the terminal and the reports share."""

from backport_evidence.model.backport import Conflict, Pick
from backport_evidence.text import count

_KEPT = {
    "release": "kept the release's version",
    "source": "took the source's version",
    "edited": "edited by hand",
    "removed": "left out",
}


def conflict_kind(conflict: Conflict) -> str:
    return f"{conflict.kind} ({conflict.detail})" if conflict.detail else conflict.kind


def causes(conflict: Conflict) -> str:
    return ", ".join(each.label for each in conflict.caused_by)


def resolution(conflict: Conflict) -> str:
    if conflict.confidence:
        seen = "unreviewed" if conflict.unreviewed else "accepted"
        return f"{conflict.resolution} rule, {conflict.confidence} confidence, {seen}"
    return _KEPT[conflict.kept] if conflict.kept else conflict.resolution or "unresolved"


def pick_state(pick: Pick) -> str:
    if pick.state == "applied":
        return "applied (already there)"
    if pick.state != "resolved":
        return pick.state
    return f"resolved ({count(len(pick.conflicts), 'conflict')}{', unreviewed' if pick.unreviewed else ''})"
