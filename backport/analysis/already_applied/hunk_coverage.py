"""How much of the change to one file the release holds, hunk by hunk and each in its place.

The change and the release are both compared with the change's parent. Where the release has not drifted from that
parent, a hunk would apply as it is, so it is missing. Where it has, the hunk's lines must be among the release's.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker
from backport.analysis.source_lines import (
    added_lines,
    counterpart,
    has_near_copy,
    indentation,
    is_comment,
    removed_lines,
    scopes,
    telling,
    tokens,
)
from backport.git.diff import DiffHunk, FilePatch, Patch, worded
from backport_validators.system.git import Git


class LineCounts(NamedTuple):
    """The lines of one file's change."""

    made: int = 0
    adapted: int = 0  # those of them that were made in other words or at another place
    skipped: int = 0  # not made, though nothing stood in their way
    differing: int = 0  # not made, in hunks that had to be adapted; or only imports and comments
    foreign: int = 0  # in hunks whose code the release lacks


class FileComparison:
    def __init__(
        self, git: Git, file: FilePatch, source: str, drift: FilePatch, at: str, own: Patch, others: Patch, mark: Marker
    ) -> None:
        self._git, self._file, self._drift, self._mark = git, file, drift, mark
        self._versions = [f"{source}:{file.path}", f"{at}:{drift.path}"]
        self._own, self._others = own, others if mark else []
        self._put, self._taken = set(added_lines(own)), set(removed_lines(own))
        self._spare = Counter(added_lines([*own, *self._others]))
        self._used: dict[int, str] = {}
        self._borrowed: set[str] = set()  # lines that answer for the change's by their text, wherever they are
        self._has_code = bool(telling(added_lines([file]) + removed_lines([file])))
        self._shuffled = set(removed_lines([drift]))
        # The release's lines that the change's parent lacks, by position. Each answers for one line of the change.
        self._free = {hunk.new + offset: line for hunk in drift.hunks for offset, line in enumerate(hunk.added)}

    def tally(self) -> LineCounts:
        absent = "deleted file" in self._drift.facts
        lacking = len(self._file.facts - self._drift.facts)
        facts = LineCounts(
            len(self._file.facts) - lacking, skipped=0 if absent else lacking, foreign=lacking if absent else 0
        )
        hunks = [] if "deleted file" in self._file.facts else self._file.hunks
        # First every line that is in its place, so that it cannot stand in for its twin in another hunk.
        wanted = [self._not_in_place(hunk) for hunk in hunks]
        return LineCounts(*map(sum, zip(facts, *map(self._judge, hunks, wanted), strict=True)))

    def held(self) -> Patch:
        """After `tally`: the change as the release has it, with the release's paths and places."""
        lines = self._used | {place: line for place, line in self._free.items() if line.strip() in self._borrowed}
        hunks = [DiffHunk(0, place, [], [line]) for place, line in lines.items()]
        for hunk in self._file.hunks:
            near = self._near(hunk)
            if near and hunk.removed:
                theirs = [line for file in self._own for each in file.hunks for line in each.removed]
                removed = [line for line in theirs if counterpart(line.strip(), worded(hunk.removed))]
                hunks += [DiffHunk(0, each.new, lines, []) for each in near for lines in (hunk.removed, removed)]
        others = (file for file in self._others if self._borrowed.intersection(added_lines([file])))
        return [self._drift._replace(hunks=hunks, facts=self._file.facts), *others]

    def _use(self, place: int) -> None:
        self._used[place] = self._free.pop(place)
        self._spare[self._used[place].strip()] -= 1

    def _near(self, hunk: DiffHunk, slack: int = 1) -> list[DiffHunk]:
        start, end = hunk.old - slack, hunk.old + len(hunk.removed) + slack
        return [each for each in self._drift.hunks if each.old <= end and start <= each.old + len(each.removed)]

    def _free_near(self, hunk: DiffHunk, slack: int = 1) -> dict[int, str]:
        places = (each.new + offset for each in self._near(hunk, slack) for offset in range(len(each.added)))
        return {place: self._free[place] for place in places if place in self._free}

    def _not_in_place(self, hunk: DiffHunk) -> dict[int, str]:
        """The added lines that the release lacks there, by position."""
        places: dict[str, list[int]] = {}
        for place, line in self._free_near(hunk).items():
            places.setdefault(line.strip(), []).append(place)
        wanted = {}
        shifts: list[int] = []
        for offset, line in enumerate(hunk.added):
            if not worded([line]):
                continue
            for place in places.get(line.strip(), ()):
                shift = indentation(self._free[place]) - indentation(line)
                # A block may stand deeper as a whole; a single line that does means something else.
                ported = self._mark and line.strip() in self._put
                shifted = ported and (self._mark == Marker.COPY or not shifts or shifts[0] == shift)
                if shifted or (shift == 0 and not any(shifts)):
                    shifts.append(shift)
                    places[line.strip()].remove(place)
                    self._use(place)
                    break
            else:
                wanted[hunk.new + offset] = line.strip()
        return wanted

    def _judge(self, hunk: DiffHunk, wanted: dict[int, str]) -> LineCounts:
        near = self._near(hunk)
        old, new = worded(hunk.removed), worded(hunk.added)
        size = len(old) + len(new)
        if not size:
            return LineCounts(skipped=int(not near and bool("".join(hunk.removed + hunk.added).strip())))
        gone = worded(line for each in near for line in each.removed)
        kept = list((Counter(old) - Counter(gone)).elements())
        theirs = worded(self._free_near(hunk).values())
        put = [line for line in theirs if line in self._put]
        stale = [line for line in old if line not in kept and self._stale(line, theirs, new)]
        lacking = self._not_elsewhere(hunk, wanted, bool(near))
        if (lacking or stale) and not kept and self._has_same_edit(old, new, put):
            self._borrowed.update(put)
            return LineCounts(made=size, adapted=1)
        had_drifted = len(put) < len(theirs) or not self._taken.issuperset(gone)
        if self._mark == Marker.COPY and (near or len(lacking) < len(new)):
            lacking = self._not_reworded(lacking, old, put if had_drifted else ())
        missing = [*lacking, *kept, *stale]
        made = max(size - len(missing), 0)
        if self._mark and self._has_code:  # Comments are docs.
            missing = [line for line in missing if not is_comment(line)]
        if not missing:
            return LineCounts(made, adapted=len(wanted))
        touched = (self._own and len(lacking) < len(new)) or put or self._taken.intersection(old)
        within = any(each.old < hunk.old < each.old + len(each.removed) for each in near)
        untouched = not (touched or kept or stale or len(lacking) < len(new))
        if untouched and (old or within) and not self._has_moved(hunk, near):
            return LineCounts(foreign=size)
        if (touched and had_drifted) or _is_incidental(hunk, missing):
            return LineCounts(made, differing=len(missing))
        return LineCounts(made, skipped=len(missing))

    def _has_moved(self, hunk: DiffHunk, near: Sequence[DiffHunk]) -> bool:
        """Whether the code that a hunk changes, or adds to, stands unchanged at another place of the release's file."""
        lines = ((place, line) for each in near for place, line in enumerate(each.removed, each.old))
        around = (line for place, line in lines if hunk.old - 2 <= place < hunk.old + 2)
        code = telling(hunk.removed) or telling(around)
        theirs = [line for line in worded(self._free.values()) if line not in self._put]
        return len(set(tokens(code))) > 2 and all(has_near_copy(line, theirs) for line in code)

    def _stale(self, line: str, theirs: Sequence[str], new: Sequence[str]) -> bool:
        """Whether the release still has a wording of its own for a line that the change removes."""
        if self._mark and line in self._taken:
            theirs = [] if new else [each for each in theirs if each in self._put]
        elif self._mark:
            theirs = [each for each in theirs if each not in self._put]
        start = tokens([line])[:1]
        alike = (each for each in theirs if each not in self._shuffled and tokens([each])[:1] == start)
        return counterpart(line, alike, new) is not None

    def _not_elsewhere(self, hunk: DiffHunk, wanted: dict[int, str], drifted: bool) -> list[str]:
        """Lines may stand at another place of the same function, or wherever the release keeps that code."""
        if not wanted or not (self._mark or len(worded(hunk.added)) > 1):  # A function may need a statement twice.
            return list(wanted.values())
        near = self._free_near(hunk)
        # Diff may cut a block in two at lines that it has in common with its neighbours.
        begun = drifted and len(wanted) < len(worded(hunk.added))
        beside = self._free_near(hunk, len(wanted) + 1) if begun else {}
        places: dict[str, list[int]] = {}
        for place, text in self._free.items():
            if place not in near and (self._mark == Marker.COPY or text.strip() in self._put):
                places.setdefault(text.strip(), []).append(place)
        lacking = []
        # Of a line that the change moves, the place is all that matters.
        pinned = set() if self._mark == Marker.COPY else set(removed_lines([self._file]))
        moved = Counter(added_lines(self._others) if drifted else ())
        for position, line in wanted.items():
            free = (each for each in places.get(line, ()) if each in self._free and line not in pinned)
            found = next((each for each in free if each in beside or self._same_scope(position, each)), None)
            if found is not None:
                self._use(found)
            elif moved[line]:
                moved[line] -= 1
                self._borrowed.add(line)
            else:
                lacking.append(line)
        return lacking

    def _same_scope(self, position: int, place: int) -> bool:
        source, release = self._scopes
        wanted = source[position]
        renamed = self._mark and wanted and wanted not in release and not any(wanted[-1] in each for each in release)
        return bool(renamed) or release[place] == wanted

    def _has_same_edit(self, old: Sequence[str], new: Sequence[str], put: Sequence[str]) -> bool:
        """Whether the same words came and went, in lines that differ or are wrapped otherwise."""
        before, after = Counter(tokens(old)), Counter(tokens(new))
        if not self._mark or not put or before == after or (self._mark != Marker.COPY and set(new) <= set(put)):
            return False
        for hunk in (hunk for file in self._own for hunk in file.hunks if set(put).intersection(worded(hunk.added))):
            made = Counter(tokens(hunk.added))
            made.subtract(tokens(hunk.removed))
            if after - before <= +made and before - after <= -made:
                return True
        return False

    def _not_reworded(self, lines: list[str], old: Sequence[str], put: Sequence[str]) -> list[str]:
        """A line may have another wording anywhere. `put` are lines that may take its place whatever they say."""
        lacking = []
        for line in lines:
            if found := counterpart(line, +self._spare, old):
                self._spare[found] -= 1
                self._borrowed.add(found)
            else:
                lacking.append(line)
        for line in telling(put):
            if lacking and self._spare[line] > 0 and line not in old:
                self._spare[line] -= 1
                self._borrowed.add(line)
                lacking.pop()
        return lacking

    @cached_property
    def _scopes(self) -> list[list[tuple[str, ...]]]:
        blobs = self._git.blobs(self._versions)
        return [scopes(blobs.get(name, b"")) for name in self._versions]


def _is_incidental(hunk: DiffHunk, missing: Sequence[str]) -> bool:
    """Imports, comments and a formatter's trailing commas."""
    in_import = hunk.heading.startswith("from ") and all(re.fullmatch(r"\w+( as \w+)?,?", line) for line in missing)
    before, after = ([line.rstrip(",") for line in lines] for lines in (hunk.removed, hunk.added))
    return in_import or before == after or not telling(missing)
