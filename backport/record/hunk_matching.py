"""Matches a pick's hunks with its source's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from backport.analysis.similarity import PLAIN_TOKEN, token_share
from backport.git.diff import WORD, Patch
from backport_evidence.model.backport import Hunk, HunkMatch

_LEAST_LIKENESS = 0.5


class _Content(NamedTuple):
    """What a hunk holds. Each line and token starts with its sign, + or -."""

    lines: frozenset[str]
    tokens: Counter[str]


def match_hunks(source: Patch, pick: Patch) -> tuple[HunkMatch, ...]:
    """Matches the hunks file by file. Files that only one patch has are matched together: they may be renamed."""
    ours, theirs = _hunks_by_path(source), _hunks_by_path(pick)
    matches = [match for path in ours if path in theirs for match in _match(ours[path], theirs[path])]
    matches += _match(_outside(ours, theirs), _outside(theirs, ours))
    return tuple(sorted(matches, key=lambda match: (match.path, (match.source or match.pick)[0].new_start)))


def _hunks_by_path(patch: Patch) -> dict[str, list[Hunk]]:
    hunks: dict[str, list[Hunk]] = defaultdict(list)
    for file in patch:
        facts = file.facts - {"new file"} if file.hunks or len(file.facts) > 1 else file.facts
        hunks[file.path] += [Hunk(file.path, heading=fact) for fact in sorted(facts)]
        hunks[file.path] += [
            Hunk(file.path, hunk.old + 1, hunk.new + 1, tuple(hunk.removed), tuple(hunk.added), hunk.heading)
            for hunk in file.hunks
        ]
    return hunks


def _outside(hunks: Mapping[str, list[Hunk]], other: Mapping[str, list[Hunk]]) -> list[Hunk]:
    return [hunk for path in hunks if path not in other for hunk in hunks[path]]


def _match(source: Sequence[Hunk], pick: Sequence[Hunk]) -> Iterator[HunkMatch]:
    twins: dict[tuple[str, ...], list[Hunk]] = defaultdict(list)
    for hunk in pick:
        twins[tuple(hunk.lines)].append(hunk)
    left = list(source)
    # Where one edit is made in several functions and dropped in one, the heading tells which.
    for by_heading in (True, False):
        waiting, left = left, []
        for hunk in waiting:
            same = twins[tuple(hunk.lines)]
            if twin := next((other for other in same if other.heading == hunk.heading or not by_heading), None):
                same.remove(twin)
                yield HunkMatch("same", (hunk,), (twin,))
            else:
                left.append(hunk)
    yield from _match_changed(left, list(chain(*twins.values())))


def _match_changed(source: Sequence[Hunk], pick: Sequence[Hunk]) -> Iterator[HunkMatch]:
    """Pairs hunks that differ, the most alike first. git may cut a change differently, so a piece may join a pair."""
    contents = {hunk: _content(hunk) for hunk in (*source, *pick)}
    pairs = [(_likeness(contents[ours], contents[theirs]), ours, theirs) for ours in source for theirs in pick]
    groups: list[tuple[list[Hunk], list[Hunk]]] = []
    of_source: dict[Hunk, int] = {}
    of_pick: dict[Hunk, int] = {}
    for _, ours, theirs in sorted((pair for pair in pairs if pair[0] >= _LEAST_LIKENESS), key=lambda pair: -pair[0]):
        if ours not in of_source and theirs not in of_pick:
            of_source[ours] = of_pick[theirs] = len(groups)
            groups.append(([ours], [theirs]))
        elif ours not in of_source and _is_piece(contents[ours], contents[theirs], groups[of_pick[theirs]][0]):
            of_source[ours] = of_pick[theirs]
            groups[of_pick[theirs]][0].append(ours)
        elif theirs not in of_pick and _is_piece(contents[theirs], contents[ours], groups[of_source[ours]][1]):
            of_pick[theirs] = of_source[ours]
            groups[of_source[ours]][1].append(theirs)
    yield from (_classify(*group) for group in groups)
    yield from (HunkMatch("dropped", source=(hunk,)) for hunk in source if hunk not in of_source)
    yield from (HunkMatch("added", pick=(hunk,)) for hunk in pick if hunk not in of_pick)


def _content(hunk: Hunk) -> _Content:
    lines = frozenset(line for line in hunk.lines if WORD.search(line))
    return _Content(lines, Counter(line[0] + token for line in hunk.lines for token in PLAIN_TOKEN.findall(line[1:])))


def _likeness(one: _Content, other: _Content) -> float:
    """Returns the share of tokens in common, raised to the threshold if one has half of the other's lines."""
    shared = 2 * len(one.lines & other.lines) >= max(min(len(one.lines), len(other.lines)), 1)
    return max(token_share(one.tokens, other.tokens), _LEAST_LIKENESS if shared else 0)


def _is_piece(piece: _Content, whole: _Content, other_pieces: Iterable[Hunk]) -> bool:
    return not (piece.lines & whole.lines) <= {line for hunk in other_pieces for line in hunk.lines}


def _classify(ours: list[Hunk], theirs: list[Hunk]) -> HunkMatch:
    source, pick = (tuple(sorted(side, key=lambda hunk: (hunk.path, hunk.old_start))) for side in (ours, theirs))
    return HunkMatch("same" if _changed_lines(source) == _changed_lines(pick) else "adapted", source, pick)


def _changed_lines(hunks: Sequence[Hunk]) -> tuple[list[str], int]:
    """Returns the lines, and the net number of blank ones, which git may put before a new block or after it."""
    lines = sorted((line for hunk in hunks for line in hunk.lines), key=lambda line: line[0])
    return [line for line in lines if line[1:]], lines.count("+") - lines.count("-")
