"""The lines of a file in which the release is not what a pick expects, and the commits that wrote them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backport.git.diff import DiffHunk, logged_patches, patches_of
from backport_validators.system.git import Git

_BLAMED = re.compile(r"^([0-9a-f]{40,64}) \d+ (\d+)(?: \d+)?\n((?:[^\t].*\n)*)\t", re.MULTILINE)


class LineMismatch(NamedTuple):
    """Lines by their numbers: those that only the pick's parent has, and those that the release has instead."""

    expected: dict[int, str]
    found: dict[int, str]


def hunks_since(git: Git, parent: str, commits: Sequence[str], paths: Iterable[str]) -> list[dict[str, list[DiffHunk]]]:
    """For each commit, by the path in `parent`. The hunks are cut as git's merge cuts them."""
    patches = patches_of(git, ((parent, commit) for commit in commits), paths, "--histogram")
    return [{file.old_path: file.hunks for file in patches.get(commit, ())} for commit in commits]


def line_mismatches(release: Sequence[DiffHunk], pick: Sequence[DiffHunk]) -> list[LineMismatch]:
    """git lets neither overlapping nor adjoining changes pass, unless they are the same."""
    found = []
    for hunk in release:
        others = (_extent(each) for each in pick if (_extent(each), each.added) != (_extent(hunk), hunk.added))
        if near := [(start, end) for start, end in others if start <= _extent(hunk)[1] and hunk.old <= end]:
            lines = enumerate(hunk.removed, hunk.old + 1)
            expected = {n: line for n, line in lines if any(start <= n <= end + 1 for start, end in near)}
            found.append(LineMismatch(expected, dict(enumerate(hunk.added, hunk.new + 1))))
    return found


def writers(git: Git, scope: Sequence[str], path: str, numbers: Iterable[int]) -> dict[int, str]:
    """The commit that last wrote each line. A line that is older than `scope` is left out."""
    wanted = set(numbers)
    starts = sorted(number for number in wanted if number - 1 not in wanted)
    ends = sorted(number for number in wanted if number + 1 not in wanted)
    if not wanted:
        return {}
    ranges = (f"-L{start},{end}" for start, end in zip(starts, ends, strict=True))
    # A commit that only reformats is a cause too, so the project's list of those to ignore is set aside.
    plain = ("--line-porcelain", "--no-textconv", "--no-ignore-revs-file")
    output = git.text("blame", *plain, *ranges, *scope, "--", path)
    return {int(number): commit for commit, number, facts in _BLAMED.findall(output) if "\nboundary\n" not in facts}


def removers(git: Git, scope: Sequence[str], path: str, lines: Iterable[str]) -> Counter[str]:
    """The commits that last took these lines out of a file, which blame cannot tell, each with how many."""
    wanted = set(lines)
    wanted = {line for line in wanted if re.search(r"\w", line)} or wanted
    counts: Counter[str] = Counter()
    for commit, patch in logged_patches(git, ("--follow", *scope), [path]).items():
        if removed := wanted.intersection(line for file in patch for hunk in file.hunks for line in hunk.removed):
            counts[commit] = len(removed)
            wanted -= removed
    return counts


def _extent(hunk: DiffHunk) -> tuple[int, int]:
    return hunk.old, hunk.old + len(hunk.removed)
