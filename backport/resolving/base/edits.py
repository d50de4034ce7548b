"""Finds the edits that turn one sequence into another, and where two sets of them overlap."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from backport.analysis.similarity import TOKEN, token_share

_MOST_COST = 20_000_000  # Past this, all between the first and the last difference counts as one edit.
_MOST_LINE_PAIRS = 10_000
_ALIKE = 0.6


class Edit(NamedTuple):
    """Replaces the items from `start` to `end` with `new`."""

    start: int
    end: int
    new: Sequence[str]

    @property
    def inserts(self) -> bool:
        return self.start == self.end


class Cluster(NamedTuple):
    """Edits that overlap each other, or a single edit."""

    start: int
    end: int
    release: list[Edit]
    source: list[Edit]


def edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if _diff_cost(old, new) > _MOST_COST:
        return [Edit(head, head + len(old), new)]
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [Edit(head + start, head + end, new[a:b]) for tag, start, end, a, b in steps if tag != "equal"]


def only_inserts(old: Sequence[str], new: Sequence[str]) -> bool:
    return all(edit.inserts for edit in edits(old, new))


def line_by_line(old: Sequence[str], edit: Edit) -> list[Edit]:
    """Splits an edit at the lines that it only retouches."""
    if not 0 < (edit.end - edit.start) * len(edit.new) <= _MOST_LINE_PAIRS:
        return [edit] if edit.new or not edit.inserts else []
    before = [Counter(TOKEN.findall(line)) for line in old[edit.start : edit.end]]
    after = [Counter(TOKEN.findall(line)) for line in edit.new]
    shares = {(i, j): token_share(one, other) for i, one in enumerate(before) for j, other in enumerate(after)}
    pairs: list[tuple[int, int]] = []
    # The most alike lines pair up first, and of those the nearest. No pair may cross another.
    for i, j in sorted(shares, key=lambda pair: (-shares[pair], abs(pair[0] - pair[1]))):
        if shares[i, j] >= _ALIKE and all((i - a) * (j - b) > 0 for a, b in pairs):
            pairs.append((i, j))
    parts, a, b = [], 0, 0
    for i, j in sorted(pairs):
        parts += [Edit(edit.start + a, edit.start + i, edit.new[b:j])]
        parts += [Edit(edit.start + i, edit.start + i + 1, edit.new[j : j + 1])]
        a, b = i + 1, j + 1
    parts.append(Edit(edit.start + a, edit.end, edit.new[b:]))
    return [part for part in parts if list(part.new) != list(old[part.start : part.end])]


def clusters(release: Sequence[Edit], source: Sequence[Edit]) -> list[Cluster]:
    """Groups the two sides' edits by overlap. Edits that only touch do not overlap, unless both insert there."""
    found: list[Cluster] = []
    marked = [(edit, "release") for edit in release] + [(edit, "source") for edit in source]
    for edit, side in sorted(marked, key=lambda pair: (pair[0].start, pair[0].end)):
        if found and (edit.start < found[-1].end or edit.end == found[-1].start):
            found[-1] = found[-1]._replace(end=max(found[-1].end, edit.end))
        else:
            found.append(Cluster(edit.start, edit.end, [], []))
        (found[-1].release if side == "release" else found[-1].source).append(edit)
    return found


def apply_edits(old: Sequence[str], changes: Sequence[Edit], start: int, end: int) -> list[str]:
    """Returns what the edits make of the items from `start` to `end`."""
    items: list[str] = []
    for edit in changes:
        items += [*old[start : edit.start], *edit.new]
        start = edit.end
    return [*items, *old[start:end]]


def _diff_cost(old: Sequence[str], new: Sequence[str]) -> int:
    """Estimates the cost of difflib. At worst, it goes through all pairs of equal items again for each difference."""
    counts = Counter(new)
    differences = (Counter(pairwise(old)) - Counter(pairwise(new))).total()
    return sum(counts[item] + 1 for item in old) * (differences + 10)


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    unlike = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))
