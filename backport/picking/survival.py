"""Tells a change that was adapted or tuned from one that was cut short or undone, by its lines."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher

from backport.differences import Edits, compare

_TOKEN = re.compile(r"\w+|\S")
_LEAST_LIKENESS = 0.5


def is_whole_copy(source: Edits, copy: Edits) -> bool:
    """Whether `copy` has a counterpart for every file and line of `source`."""
    for difference in compare(source, copy):
        if difference.kind == "dropped":
            return False
        if difference.kind != "adapted":
            continue
        wanted, made = source[difference.path], copy[difference.path]
        missing = Counter({line: wanted[line] - made[line] for line in wanted.keys() | made.keys()})
        # What is left to do takes out the copy's own wording of a line, and puts in the source's.
        if not _all_replaced(_added(missing) & _added(wanted), _removed(missing) & _added(made), _removed(wanted)):
            return False
        if _removed(made).total() < _removed(wanted).total() or _facts(wanted) != _facts(made):
            return False
    return True


def undoes(change: Edits, later: Edits) -> bool:
    """Whether `later` brings back a line that `change` removed, or takes one of its lines away for good."""
    for path in change.keys() & later.keys():
        ours, theirs = change[path], later[path]
        if _facts(ours) or _facts(theirs) or _removed(ours) & _added(theirs):
            return True
        if not _all_replaced(_added(ours) & _removed(theirs), _added(theirs), _removed(ours)):
            return True
    return False


def lost_lines(change: Edits, later: Edits) -> set[tuple[str, str]]:
    """The lines of `change` that `later` takes away, with their paths."""
    return {
        (path, line) for path in change.keys() & later.keys() for line in _added(change[path]) & _removed(later[path])
    }


def _all_replaced(lines: Counter[str], candidates: Counter[str], old: Iterable[str]) -> bool:
    """A replacement starts as its line does, and is no nearer to the old code than to that line."""
    free = [_TOKEN.findall(line) for line in candidates.elements()]
    before = [_TOKEN.findall(line) for line in old]
    for tokens in map(_TOKEN.findall, lines.elements()):
        best = max(free, key=lambda candidate: _likeness(candidate, tokens), default=[])
        if _likeness(best, tokens) < max([_LEAST_LIKENESS, *(_likeness(best, each) for each in before)]):
            return False
        free.remove(best)
    return True


def _likeness(one: list[str], other: list[str]) -> float:
    return SequenceMatcher(None, one, other).ratio() if one[:1] == other[:1] else 0


def _added(lines: Counter[str]) -> Counter[str]:
    """Blank lines and lone brackets come and go with any edit, so they tell nothing."""
    return Counter({line: number for line, number in (+lines).items() if re.search(r"\w", line) and line[0] != "\0"})


def _removed(lines: Counter[str]) -> Counter[str]:
    return _added(-lines)


def _facts(lines: Counter[str]) -> set[str]:
    """Binary content, a mode, a deletion or a rename: there are no lines to follow."""
    return {line for line in lines if line.startswith("\0")}
