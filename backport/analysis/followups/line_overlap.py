"""What a later PR does to the lines of an earlier one."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from backport.analysis.source_lines import added_lines, essence, removed_lines, scopes, telling, tokens
from backport.git.diff import DiffHunk, FilePatch, Patch, worded
from backport_validators.system.git import Git, to_bytes

_MOST = 0.8
_VALUES = frozenset({"True", "False", "None", "true", "false", "NULL", "and", "or", "min", "max", "any", "all"})

Edit = tuple[str, str]  # a path and a line


class Overlap(NamedTuple):
    undone: int = 0  # lines of the earlier PR that it takes back
    rewritten: int = 0  # those that it replaces with others


def done(patch: Patch) -> set[Edit]:
    """Its lines, and its plain removals."""
    edits = {(file.path, line) for file in patch for line in telling(added_lines([file]))}
    removals = ((file.path, hunk) for file in patch for hunk in file.hunks if not worded(hunk.added))
    return edits | {(path, f"-{line}") for path, hunk in removals for line in telling(hunk.removed)}


def opposed(patch: Patch) -> set[Edit]:
    """What an earlier patch must have `done` to overlap with it. That is the cheap sign, by text alone."""
    edits = {(file.old_path, line) for file in patch for line in removed_lines([file])}
    insertions = ((file.old_path, hunk) for file in patch for hunk in file.hunks if not worded(hunk.removed))
    return edits | {(path, f"-{line}") for path, hunk in insertions for line in worded(hunk.added)}


def overlap(git: Git, earlier: Patch, source: str, later: Patch, parent: str) -> Overlap:
    """`source` has the lines of `earlier`, and `later` starts from `parent`. To move, wrap or rename is no overlap."""
    files = {file.path: file for file in earlier}
    shared = [each for each in later if each.old_path in files and done([files[each.old_path]]) & opposed([each])]
    blobs = git.blobs(f"{commit}:{each.old_path}" for each in shared for commit in (source, parent))
    kept, renamed = set(added_lines(later)), _renamed(later)
    undone = rewritten = 0
    for each in shared:
        file = files[each.old_path]
        is_ours = _Ownership(file, *(blobs.get(f"{commit}:{file.path}", b"") for commit in (source, parent))).has
        old = set(removed_lines([file]))
        for hunk in each.hunks:
            lines = enumerate(map(str.strip, hunk.removed), hunk.old)
            hits = sum(is_ours(line, place) for place, line in lines if line not in kept)
            if old.issuperset(telling(hunk.added)):
                undone += hits or _restored([file], [hunk])
            elif [renamed.get(token, token) for token in tokens(hunk.removed)] != tokens(hunk.added):
                rewritten += hits
    return Overlap(undone, rewritten)


class _Ownership:
    """Tells the lines that a change put into a file from their twins, in a later version of it."""

    def __init__(self, file: FilePatch, then: bytes, now: bytes) -> None:
        self._versions = then, now
        self._places: dict[str, list[int]] = {}
        for hunk in file.hunks:
            moved = set(worded(hunk.removed))
            for place, line in enumerate(hunk.added, hunk.new):
                if telling([line]) and line.strip() not in moved:
                    self._places.setdefault(line.strip(), []).append(place)

    def has(self, line: str, place: int) -> bool:
        own = self._places.get(line)
        if not own or all(version.count(to_bytes(line)) <= len(own) for version in self._versions):
            return bool(own)
        then, now = self._scopes
        return any(then[each : each + 1] == now[place : place + 1] for each in own)

    @cached_property
    def _scopes(self) -> list[list[tuple[str, ...]]]:
        return [scopes(version) for version in self._versions]


def takes_back(earlier: Patch, later: Patch) -> bool:
    """Whether `later` does the opposite of nearly all of the code of `earlier`."""
    code = essence(earlier)
    added, removed = Counter(added_lines(code)), Counter(removed_lines(code))
    opposite = ((added - removed) & Counter(removed_lines(later))) + ((removed - added) & Counter(added_lines(later)))
    touched = {path for file in later for path in (file.path, file.old_path)}
    every_file = all(file.path in touched for file in code)
    return every_file and opposite.total() >= _MOST * ((added - removed) + (removed - added)).total()


def _restored(earlier: Patch, hunks: Iterable[DiffHunk]) -> int:
    """The lines of a plain removal that come back, as they were."""
    removals = [telling(hunk.removed) for file in earlier for hunk in file.hunks if not worded(hunk.added)]
    insertions = [telling(hunk.added) for hunk in hunks if not worded(hunk.removed)] if removals else []
    return sum(len(lines) for lines in removals if lines in insertions)


def _renamed(patch: Patch) -> dict[str, str]:
    """The names that it replaces wherever it meets them, more than once."""
    swaps: Counter[tuple[str, str]] = Counter()
    for hunk in (hunk for file in patch for hunk in file.hunks):
        before, after = tokens(hunk.removed), tokens(hunk.added)
        if len(before) == len(after):
            swaps.update(pair for pair in zip(before, after, strict=True) if pair[0] != pair[1])
    left = set(tokens(added_lines(patch)))
    return {
        old: new
        for (old, new), times in swaps.items()
        if times > 1 and old not in left and all(name.isidentifier() and name not in _VALUES for name in (old, new))
    }
