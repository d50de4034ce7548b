"""The lines of a file in which the release is not what a pick expects, and the commits that wrote them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backport.differences import parse_hunks
from backport_evidence.hunks import Hunk
from backport_validators.git import Git

_PLAIN_DIFF = ("-U0", "--inter-hunk-context=0", "--histogram", "--no-color", "--no-ext-diff", "--no-textconv")
_BLAMED = re.compile(r"^([0-9a-f]{40,64}) \d+ (\d+)(?: \d+)?\n((?:[^\t].*\n)*)\t", re.MULTILINE)


class Clash(NamedTuple):
    """Lines by their numbers: those that only the pick's parent has, and those that the release has instead."""

    expected: dict[int, str]
    found: dict[int, str]


def clashes(git: Git, parent: str, release: str, source: str | None) -> list[Clash]:
    """Takes three blobs. Without `source` the pick deletes the file, so every difference is in its way."""
    edits = _hunks(git, parent, source) if source else None
    found = []
    for hunk in _hunks(git, parent, release):
        expected = dict(enumerate(hunk.removed, hunk.old_start))
        if edits is not None:
            start, end = _extent(hunk)
            # git lets neither overlapping nor adjoining changes pass, unless they are the same.
            others = (_extent(each) for each in edits if (_extent(each), each.added) != ((start, end), hunk.added))
            near = [(first, last) for first, last in others if first <= end and start <= last]
            if not near:
                continue
            expected = {n: line for n, line in expected.items() if any(first - 1 <= n <= last for first, last in near)}
        found.append(Clash(expected, dict(enumerate(hunk.added, hunk.new_start))))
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
    log = ("--literal-pathspecs", "log", "--format=%H", "--no-merges", "--follow", "-p", *_PLAIN_DIFF)
    parts = re.split(r"^([0-9a-f]{40,64})$", git.text(*log, *scope, "--", path), flags=re.MULTILINE)
    counts: Counter[str] = Counter()
    for commit, patch in zip(parts[1::2], parts[2::2], strict=True):
        if removed := wanted.intersection(line for hunk in parse_hunks(path, patch) for line in hunk.removed):
            counts[commit] = len(removed)
            wanted -= removed
    return counts


def _hunks(git: Git, before: str, after: str) -> list[Hunk]:
    return parse_hunks("", git.text("diff", *_PLAIN_DIFF, before, after))


def _extent(hunk: Hunk) -> tuple[int, int]:
    """Its first old line, and the one after its last. A hunk that removes nothing is numbered by the line above it."""
    start = hunk.old_start + (not hunk.removed)
    return start, start + len(hunk.removed)
