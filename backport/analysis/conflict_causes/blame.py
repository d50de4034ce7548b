"""Finds the lines of a file in which the release is not what a pick expects, and the commits behind them.

Unlike `git log -L`, blame on those lines seldom suspects a commit that was backported, since that leaves none.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from backport.git.diff import DiffHunk, logged_patches
from backport_validators.system.git import Git

_BLAMED = re.compile(r"^([0-9a-f]{40,64}) \d+ (\d+)(?: \d+)?\n((?:[^\t].*\n)*)\t", re.MULTILINE)


class LineMismatch(NamedTuple):
    expected: dict[int, str]  # the lines that only the pick's parent has, by number
    found: dict[int, str]  # those that the release has instead


def line_mismatches(release: Sequence[DiffHunk], pick: Sequence[DiffHunk]) -> Iterator[LineMismatch]:
    """Yields the release's hunks that overlap or adjoin the pick's. git merges those only if they are the same."""
    for hunk in release:
        touching = (other for other in pick if other.old <= _end(hunk) and hunk.old <= _end(other))
        edit = (hunk.old, _end(hunk), hunk.added)
        if near := [other for other in touching if (other.old, _end(other), other.added) != edit]:
            lines = enumerate(hunk.removed, hunk.old + 1)
            expected = {n: line for n, line in lines if any(other.old <= n <= _end(other) + 1 for other in near)}
            yield LineMismatch(expected, dict(enumerate(hunk.added, hunk.new + 1)))


def blame_lines(git: Git, scope: Sequence[str], path: str, numbers: set[int]) -> dict[int, str]:
    """Returns the commit that last wrote each line. A line that is older than the revisions in `scope` is left out."""
    if not numbers:
        return {}
    starts = sorted(number for number in numbers if number - 1 not in numbers)
    ends = sorted(number for number in numbers if number + 1 not in numbers)
    ranges = (f"-L{start},{end}" for start, end in zip(starts, ends, strict=True))
    # A commit that only reformats is a cause too, so the project's list of those to ignore is set aside.
    plain = ("--line-porcelain", "--no-textconv", "--no-ignore-revs-file")
    output = git.text("blame", *plain, *ranges, *scope, "--", path)
    return {int(number): commit for commit, number, facts in _BLAMED.findall(output) if "\nboundary\n" not in facts}


def blame_removals(git: Git, scope: Sequence[str], path: str, lines: Iterable[str]) -> Counter[str]:
    """Counts the lines by the commit that last removed them from a file, which `git blame` cannot tell."""
    wanted = set(lines)
    wanted = {line for line in wanted if re.search(r"\w", line)} or wanted
    counts: Counter[str] = Counter()
    for commit, patch in logged_patches(git, ("--follow", *scope), [path]).items():
        if removed := wanted.intersection(line for file in patch for hunk in file.hunks for line in hunk.removed):
            counts[commit] = len(removed)
            wanted -= removed
    return counts


def _end(hunk: DiffHunk) -> int:
    return hunk.old + len(hunk.removed)
