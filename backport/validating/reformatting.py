"""Finds the hunks of a patch that change only the layout or the comments of Python code."""

import re
from collections.abc import Sequence
from itertools import accumulate, count, pairwise

from backport.git.diff import DiffHunk, FilePatch
from backport_validators.python.parsing import parse_module
from backport_validators.python.statements import has_same_code
from backport_validators.system.git import Git, to_bytes, to_text

_LAYOUT = re.compile(r"""#.*|\b[bfruBFRU]{1,2}(?=["'])|[\s"'(),\\]""")
_MOST_PARSES = 16  # of one file. The hunks that are still in doubt then count as changes.


def reformatting_hunks(git: Git, commit: str, file: FilePatch) -> list[DiffHunk]:
    """Returns those of the commit's hunks without which the file has the same syntax tree."""
    hunks = [hunk for hunk in file.hunks if hunk.removed and hunk.added] if file.path.endswith(".py") else []
    hunks = [hunk for hunk in hunks if "".join(map(_letters, hunk.removed)) == "".join(map(_letters, hunk.added))]
    source = git.blobs([f"{commit}:{file.path}"]).get(f"{commit}:{file.path}") if hunks else None
    if not source or not (after := parse_module(source)):
        return []
    parses = count(1)

    def reformatting_among(some: list[DiffHunk]) -> list[DiffHunk]:
        if next(parses) > _MOST_PARSES:
            return []
        lines = to_text(source).split("\n")
        for hunk in reversed(some):
            lines[hunk.new : hunk.new + len(hunk.added)] = hunk.removed
        if (before := parse_module(to_bytes("\n".join(lines)))) and has_same_code(before, after):
            return some
        half = len(some) // 2
        return [*reformatting_among(some[:half]), *reformatting_among(some[half:])] if half else []

    return reformatting_among(hunks)


def rewrapped(hunk: DiffHunk, index: int) -> list[int]:
    """Returns the indexes of the added lines that hold what a removed line of such a hunk held."""
    start, end = _spans(hunk.removed)[index]
    start, end = max(min(start, end - 1), 0), max(end, 1)  # A lone bracket goes with the letter before it.
    places = [place for place, (first, last) in enumerate(_spans(hunk.added)) if first < end and start < last]
    return places or [0]


def _spans(lines: Sequence[str]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate((len(_letters(line)) for line in lines), initial=0)))


def _letters(line: str) -> str:
    """Returns what no formatter changes in a line."""
    return _LAYOUT.sub("", line)
