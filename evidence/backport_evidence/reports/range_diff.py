"""Shows how the picks differ from their sources, like `git range-diff`, so that a reviewer reads only that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from backport_evidence.model.backport import Backport, HunkMatch, HunkState, Pick
from backport_evidence.reports.escaping import code, fence, folded
from backport_evidence.reports.size_limit import DetailLevel
from backport_evidence.text import clip, count

_STATES = {"same": "as on the source"}
_LEGEND = (
    "An adapted hunk is a diff of two diffs: "
    "the first column is `-` for what only the source does, and `+` for what only the backport does."
)


def divergence_summary(pick: Pick) -> str:
    """Returns a tally of the hunks that differ, or of the files if this clone lacks the source commits."""
    matches = hunk_matches(pick)
    if any(match.state != "same" for match in matches):
        return hunk_tally(matches)
    if kinds := Counter(difference.kind for difference in pick.differences):
        return ", ".join(f"{count(number, 'file')} {kind}" for kind, number in kinds.items())
    return "same change" if pick.state in ("clean", "resolved") else ""


def divergence_section(backport: Backport, detail: DetailLevel) -> Iterator[str]:
    files = [(pick, path, matches) for pick in backport.picks for path, matches in differing_files(pick).items()]
    blocks = []
    for index, (pick, path, matches) in enumerate(files[: detail.extras]):
        kinds = dict.fromkeys(difference.kind for difference in pick.differences if difference.path == path)
        differing = [match for match in matches if match.state != "same"]
        others = sorted({hunk.path for match in matches for hunk in match.source} - {path})
        origin = f" (on the source: {', '.join(map(code, others))})" if others else ""
        blocks.append(f"{pick.label}, {code(path)}{origin}: {hunk_tally(matches) if differing else ', '.join(kinds)}")
        if differing and index < detail.outputs:
            blocks.append(fence(_diff(differing, detail), "diff"))
    if blocks:
        shown = (match for _, _, matches in files[: detail.outputs] for match in matches)
        legend = [_LEGEND] if any(match.state == "adapted" for match in shown) else []
        summary = f"How the picks differ from their sources ({count(len(files), 'file')})"
        yield folded(summary, "\n\n".join(legend + blocks))


def hunk_matches(pick: Pick) -> list[HunkMatch]:
    return [match for step in pick.steps for match in step.hunks]


def differing_files(pick: Pick) -> dict[str, list[HunkMatch]]:
    """Returns the hunks of each file that the pick does not change as its source does."""
    matches = hunk_matches(pick)
    # A file that was renamed and adapted shows under its new name alone.
    renamed = {hunk.path for match in matches for hunk in match.source} - {match.path for match in matches}
    paths = {match.path for match in matches if match.state != "same"} | {file.path for file in pick.differences}
    return {path: [match for match in matches if match.path == path] for path in sorted(paths - renamed)}


def hunk_tally(matches: Sequence[HunkMatch]) -> str:
    states = Counter(match.state for match in matches)
    if len(states) == 1:
        return f"{count(len(matches), 'hunk')} {matches[0].state}"
    parts = (f"{states[state]} {_STATES.get(state, state)}" for state in get_args(HunkState) if states[state])
    return f"{count(len(matches), 'hunk')}: {', '.join(parts)}"


def _diff(matches: Sequence[HunkMatch], detail: DetailLevel) -> str:
    """Returns a diff in which each hunk gets its share of the lines, so that a long one does not hide the rest."""
    from difflib import unified_diff  # A clean pick is spared its import.

    most = max(detail.output_lines // len(matches), 4)
    shown = matches[: detail.output_lines // most or 1]
    lines = []
    for match in shown:
        source, pick = ([line for hunk in side for line in hunk.lines] for side in (match.source, match.pick))
        body = source or pick
        if source and pick:
            body = ["…" if line.startswith("@@") else line for line in list(unified_diff(source, pick, n=2))[3:]]
        lines += [_heading(match), *body[:most]]
        if len(body) > most:
            lines.append(f"… {count(len(body) - most, 'more line')}")
    if len(matches) > len(shown):
        lines.append(f"… {count(len(matches) - len(shown), 'more hunk')}")
    return "\n".join(clip(line, detail.width) for line in lines)


def _heading(match: HunkMatch) -> str:
    places = []
    for side, hunks in ("source", match.source), ("backport", match.pick):
        if hunks and (hunks[0].removed or hunks[0].added):
            prefix = "line " if hunks[0].path == match.path else f"{hunks[0].path}:"
            places.append(f"{side} {prefix}{hunks[0].new_start}")
    if not places:
        return f"@@ {match.state} @@"
    return f"@@ {match.state}: {', '.join(places)} @@ {(match.pick or match.source)[0].heading}".rstrip()
