"""Prepares the diffs that show how a conflict was resolved, how else a pick differs, and which lines ran."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backport_evidence.model.backport import Backport, Conflict, Hunk, HunkMatch, Pick, Step
from backport_evidence.reports.range_diff import differing_files
from backport_evidence.text import clip, count
from backport_evidence.verdicts.diff_coverage import FileCoverage

_MOST_LINES, _WIDTH = 300, 500
_KINDS = {"+": "added", "-": "removed"}


class DiffLine(NamedTuple):
    kind: str
    text: str
    differs: bool = False  # The other side lacks it.


def resolution_hunks(step: Step, conflict: Conflict) -> list[HunkMatch]:
    paths = {conflict.path, *conflict.elsewhere}
    return [match for match in step.hunks if any(hunk.path in paths for hunk in (*match.source, *match.pick))]


def other_files(backport: Backport) -> Iterator[tuple[Pick, str, list[HunkMatch]]]:
    """Yields the files with a difference that no conflict's resolution shows."""
    for pick in backport.picks:
        resolutions = [resolution_hunks(step, conflict) for step in pick.steps for conflict in step.conflicts]
        shown = {match for matches in resolutions for match in matches}
        conflicted = {conflict.path for conflict in pick.conflicts}
        for path, matches in differing_files(pick).items():
            rest = [match for match in matches if match not in shown]
            if any(match.state != "same" for match in rest) or not (path in conflicted or shown.intersection(matches)):
                yield pick, path, rest


def side(hunks: Sequence[Hunk], other: Sequence[Hunk], path: str) -> list[DiffLine]:
    """Returns the hunks' lines, marking those that `other` lacks. A hunk outside `path` is headed by its file."""
    theirs = {line for hunk in other for line in hunk.lines}
    lines = []
    for hunk in hunks:
        place = [hunk.path] if hunk.path != path else []
        if hunk.removed or hunk.added:
            place += [f"line {hunk.new_start}", hunk.heading]
        if place:
            lines.append(DiffLine("place", clip(", ".join(filter(None, place)), _WIDTH)))
        lines += (_line(text, text not in theirs) for text in hunk.lines)
    return _capped(lines)


def covered_lines(file: FileCoverage) -> list[DiffLine]:
    """Returns the file's changed lines, each behind its number and whether it ran."""
    lines = []
    for statement, state in sorted(file.statements, key=lambda pair: pair[0].line):
        kind = {"ran": "added", "not run": "removed"}.get(state, "context")
        for number, text in enumerate(statement.text or ["(deleted code)"], statement.line):
            lines.append(DiffLine(kind, f"{state:12} {number:5}  {text}"))
    return _capped(lines)


def unified(diff: str) -> list[DiffLine]:
    return _capped([_line(text, False) for text in diff.splitlines()])


def _line(text: str, differs: bool) -> DiffLine:
    return DiffLine(_KINDS.get(text[:1], "context"), clip(text, _WIDTH), differs)


def _capped(lines: list[DiffLine]) -> list[DiffLine]:
    """Cuts a long diff short, but keeps the lines that differ, since those are what a reviewer looks for."""
    if len(lines) <= _MOST_LINES:
        return lines
    differing = [line for line in lines[_MOST_LINES:] if line.differs][:_MOST_LINES]
    left_out = DiffLine("place", f"… {count(len(lines) - _MOST_LINES - len(differing), 'line')} left out")
    return [*lines[:_MOST_LINES], left_out, *differing]
