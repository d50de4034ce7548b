"""Measures what a later PR does to the lines of an earlier one."""

from collections import Counter
from typing import NamedTuple

from backport.analysis.similarity import tokens
from backport.analysis.source_lines import added_lines, core_files, line_scopes, removed_lines, substantive
from backport.git.diff import FilePatch, Patch, significant_lines
from backport_validators.system.git import Git, to_bytes

_NEARLY_ALL = 0.8
_VALUES = frozenset({"True", "False", "None", "true", "false", "NULL", "and", "or", "min", "max", "any", "all"})


class Overlap(NamedTuple):
    undone: int = 0  # lines of the earlier PR that the later takes back
    rewritten: int = 0  # those that it replaces with others


def edits_made(patch: Patch) -> set[tuple[str, str]]:
    """Returns the lines that a patch adds, and behind a minus those that it only removes, each after its path."""
    edits = {(file.path, line) for file in patch for line in substantive(file.worded_added)}
    removals = ((file.path, hunk) for file in patch for hunk in file.hunks if not significant_lines(hunk.added))
    return edits | {(path, f"-{line}") for path, hunk in removals for line in substantive(hunk.removed)}


def edits_undone(patch: Patch) -> set[tuple[str, str]]:
    """Returns the `edits_made` that this patch would undo. That is a cheap sign of overlap, by text alone."""
    edits = {(file.old_path, line) for file in patch for line in file.worded_removed}
    insertions = ((file.old_path, hunk) for file in patch for hunk in file.hunks if not significant_lines(hunk.removed))
    return edits | {(path, f"-{line}") for path, hunk in insertions for line in significant_lines(hunk.added)}


def measure_overlap(git: Git, earlier: Patch, source: str, later: Patch, parent: str) -> Overlap:
    """Compares `earlier`, ending at `source`, with `later`, starting at `parent`. Moves, wraps and renames count 0."""
    files = {file.path: file for file in earlier}
    pairs = [(files[file.old_path], file) for file in later if file.old_path in files]
    pairs = [(first, second) for first, second in pairs if edits_made([first]) & edits_undone([second])]
    blobs = git.blobs(f"{commit}:{first.path}" for first, _ in pairs for commit in (source, parent))
    kept, renamed = set(added_lines(later)), _renamed_names(later)
    undone = rewritten = 0
    for first, second in pairs:
        own_lines = _OwnLines(first, *(blobs.get(f"{commit}:{first.path}", b"") for commit in (source, parent)))
        old = set(first.worded_removed)
        removals = [substantive(hunk.removed) for hunk in first.hunks if not significant_lines(hunk.added)]
        for hunk in second.hunks:
            lines, added = enumerate(map(str.strip, hunk.removed), hunk.old), substantive(hunk.added)
            hits = sum(own_lines.has(line, place) for place, line in lines if line not in kept)
            if old.issuperset(added):
                restored = 0 if significant_lines(hunk.removed) else len(added) * removals.count(added)
                undone += hits or restored
            elif [renamed.get(token, token) for token in tokens(hunk.removed)] != tokens(hunk.added):
                rewritten += hits
    return Overlap(undone, rewritten)


class _OwnLines:
    """Tells the lines that a change put into a file from their twins, in a later version of it."""

    def __init__(self, file: FilePatch, then: bytes, now: bytes) -> None:
        self._versions = then, now
        self._places: dict[str, list[int]] = {}
        for hunk in file.hunks:
            moved = set(significant_lines(hunk.removed))
            for place, line in enumerate(hunk.added, hunk.new):
                if substantive([line]) and line.strip() not in moved:
                    self._places.setdefault(line.strip(), []).append(place)

    def has(self, line: str, place: int) -> bool:
        own = self._places.get(line)
        if not own or all(version.count(to_bytes(line)) <= len(own) for version in self._versions):
            return bool(own)
        then, now = map(line_scopes, self._versions)  # The line has twins, so its scope decides.
        return any(then[old : old + 1] == now[place : place + 1] for old in own)


def takes_back(earlier: Patch, later: Patch) -> bool:
    """Returns whether `later` does the opposite of nearly all of the code of `earlier`."""
    code = core_files(earlier)
    added, removed = Counter(added_lines(code)), Counter(removed_lines(code))
    added, removed = added - removed, removed - added  # A line that only moved does not count.
    undone = (added & Counter(removed_lines(later))) + (removed & Counter(added_lines(later)))
    touched = {path for file in later for path in (file.path, file.old_path)}
    return all(file.path in touched for file in code) and undone.total() >= _NEARLY_ALL * (added + removed).total()


def _renamed_names(patch: Patch) -> dict[str, str]:
    """Maps the names that a patch replaces wherever it meets them, and more than once, to their new spelling."""
    swaps: Counter[tuple[str, str]] = Counter()
    for hunk in (hunk for file in patch for hunk in file.hunks):
        before, after = tokens(hunk.removed), tokens(hunk.added)
        if len(before) == len(after):
            swaps.update((old, new) for old, new in zip(before, after, strict=True) if old != new)
    still_used = set(tokens(added_lines(patch)))
    repeated = [(old, new) for (old, new), times in swaps.items() if times > 1 and old not in still_used]
    return dict(pair for pair in repeated if all(name.isidentifier() and name not in _VALUES for name in pair))
