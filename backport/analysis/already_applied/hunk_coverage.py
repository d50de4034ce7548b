"""Counts how much of the change to one file the release holds, hunk by hunk and each in its place.

The change and the release are both compared with the change's parent. Where the release has not drifted from that
parent, a hunk would apply as it is, so it is missing. Where it has, the hunk's lines must be among the release's.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from posixpath import splitext
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker
from backport.analysis.similarity import find_rewording, line_similarity, tokens
from backport.analysis.source_lines import COMMENT, added_lines, indent_width, line_scopes, removed_lines, substantive
from backport.git.diff import DiffHunk, FilePatch, Patch, significant_lines
from backport_validators.system.git import Git

_NEAR_COPY = 0.75
_IMPORTED_NAMES = re.compile(r"(\w+( as \w+)?, *)*(\w+( as \w+)?)?\)?")


class LineCounts(NamedTuple):
    """What became of a change's lines on the release."""

    made: int = 0
    adapted: int = 0  # those of them that were made in other words or at another place
    skipped: int = 0  # not made, though nothing stood in their way
    differing: int = 0  # not made, in hunks that had to be adapted
    incidental: int = 0  # not made, but only imports, comments or layout
    foreign: int = 0  # in hunks whose code the release lacks
    replaced: int = 0  # those of `made` for which the backport has only a line of its own, or one in another place

    @property
    def unmade(self) -> int:
        return self.skipped + self.differing + self.incidental


class FileComparison:
    """Matches the lines of `file`, a patch of the commit `source`, with those of the release at the commit `at`.

    `drift` leads from the change's parent to `at`. The supposed backport did `own` to this file, and `others` besides.
    """

    def __init__(
        self, git: Git, file: FilePatch, source: str, drift: FilePatch, at: str, own: Patch, others: Patch, mark: Marker
    ) -> None:
        self._git, self._file, self._drift, self._marker = git, file, drift, mark
        self._versions = [f"{source}:{file.path}", f"{at}:{drift.path}"]
        self._own, self._others = own, others if mark else []
        self._own_added, self._own_removed = set(added_lines(own)), set(removed_lines(own))
        self._not_own = self._own_removed.union(file.worded_removed)
        self._drift_removed = set(drift.worded_removed)
        self._has_code = bool(substantive(file.worded_added + file.worded_removed))
        # The release's lines that the change's parent lacks, by position. Each may match one line of the change.
        self._free = {hunk.new + offset: line for hunk in drift.hunks for offset, line in enumerate(hunk.added)}
        self._matched: dict[int, str] = {}
        self._matched_by_text: set[str] = set()  # lines that match wherever they are
        of_its_type = (other for other in self._others if splitext(other.path)[1] == splitext(file.path)[1])
        self._spare = Counter(added_lines([*own, *of_its_type]))  # the backport's lines that match nothing yet

    def count_lines(self) -> LineCounts:
        # A fact, such as a new mode or a rename, counts as one line.
        made, lacking = len(self._file.facts & self._drift.facts), len(self._file.facts - self._drift.facts)
        absent = "deleted file" in self._drift.facts
        facts = LineCounts(made, foreign=lacking) if absent else LineCounts(made, skipped=lacking)
        hunks = [] if "deleted file" in self._file.facts else self._file.hunks
        # Every line that is in its place is matched first, so that it cannot stand in for its twin in another hunk.
        # The smaller hunks choose first, or a large one could take a line that belongs to its neighbour.
        hunks = sorted(hunks, key=lambda hunk: len(hunk.added))
        unmatched = [self._match_in_place(hunk) for hunk in hunks]
        return LineCounts(*map(sum, zip(facts, *map(self._count_hunk, hunks, unmatched), strict=True)))

    def falls_short(self, counts: LineCounts) -> bool:
        """Returns whether the backport does less than the change, although each line seems to have its match.

        A line may be matched with its neighbour's rewording, or with an older look-alike. The file's totals show that.
        """
        file, drift = self._file, self._drift
        removed = Counter(substantive(file.worded_removed)) - Counter(file.worded_added)
        gone = Counter(drift.worded_removed) - Counter(drift.worded_added)
        if removed.keys() - gone.keys() - self._own_removed:
            return True
        hunks = [hunk for own in self._own for hunk in own.hunks]
        elsewhere = (hunk for other in self._others for hunk in other.hunks)
        hunks += [hunk for hunk in elsewhere if self._matched_by_text.intersection(significant_lines(hunk.added))]
        wanted, ported = substantive(file.worded_added), substantive(line for hunk in hunks for line in hunk.added)
        if not counts.replaced and len(ported) >= len(wanted):
            return False
        surplus = _words(ported) + _words(file.worded_removed)
        surplus.subtract(_words(wanted) + _words(line for hunk in hunks for line in hunk.removed))
        lacking = -surplus & _words(wanted)
        return lacking.total() > (+surplus).total()  # A rewording brings as many words as it drops.

    def as_applied(self) -> Patch:
        """Returns the change as the release has it, with the release's paths and places. Call `count_lines` first."""
        by_text = {place: line for place, line in self._free.items() if line.strip() in self._matched_by_text}
        hunks = [DiffHunk(0, place, [], [line]) for place, line in (self._matched | by_text).items()]
        own_removed = [line for file in self._own for hunk in file.hunks for line in hunk.removed]
        for hunk in self._file.hunks:
            if hunk.removed and (near := self._drift_near(hunk)):
                old = dict.fromkeys(significant_lines(hunk.removed))  # The search is quadratic, so equal lines skip it.
                reworded = [line for line in own_removed if line.strip() in old or find_rewording(line.strip(), old)]
                hunks += [DiffHunk(0, drift.new, lines, []) for drift in near for lines in (hunk.removed, reworded)]
        others = (file for file in self._others if self._matched_by_text.intersection(file.worded_added))
        return [self._drift._replace(hunks=hunks, facts=self._file.facts), *others]

    def _match(self, place: int) -> None:
        self._matched[place] = self._free.pop(place)
        self._spare[self._matched[place].strip()] -= 1

    def _drift_near(self, hunk: DiffHunk, slack: int = 1) -> list[DiffHunk]:
        start, end = hunk.old - slack, hunk.old + len(hunk.removed) + slack
        return [drift for drift in self._drift.hunks if drift.old <= end and start <= drift.old + len(drift.removed)]

    def _free_near(self, hunk: DiffHunk, slack: int = 1) -> dict[int, str]:
        places = (drift.new + offset for drift in self._drift_near(hunk, slack) for offset in range(len(drift.added)))
        return {place: self._free[place] for place in places if place in self._free}

    def _match_in_place(self, hunk: DiffHunk) -> dict[int, str]:
        """Matches the added lines that the release has at the hunk's place. Returns the others, by position."""
        places: dict[str, list[int]] = {}
        for place, line in self._free_near(hunk).items():
            places.setdefault(line.strip(), []).append(place)
        unmatched = {}
        shifts: list[int] = []
        for position, line in enumerate(hunk.added, hunk.new):
            if not significant_lines([line]):
                continue
            for place in places.get(line.strip(), ()):
                shift = indent_width(self._free[place]) - indent_width(line)
                # A block may be indented as a whole, but a single line that is means something else.
                ported = self._marker and line.strip() in self._own_added
                may_shift = ported and (self._marker == Marker.COPY or not shifts or shifts[0] == shift)
                if may_shift or (shift == 0 and not any(shifts)):
                    shifts.append(shift)
                    places[line.strip()].remove(place)
                    self._match(place)
                    break
            else:
                unmatched[position] = line.strip()
        return unmatched

    def _count_hunk(self, hunk: DiffHunk, unmatched: dict[int, str]) -> LineCounts:
        near = self._drift_near(hunk)
        old, new = significant_lines(hunk.removed), significant_lines(hunk.added)
        size = len(old) + len(new)
        if not size:  # It changes only brackets or blank lines, and blank lines do not count.
            return LineCounts(skipped=1 if not near and "".join(hunk.removed + hunk.added).strip() else 0)
        gone = significant_lines(line for drift in near for line in drift.removed)
        kept = list((Counter(old) - Counter(gone)).elements())
        on_release = significant_lines(self._free_near(hunk).values())
        ported = [line for line in on_release if line in self._own_added]
        stale = [line for line in old if line not in kept and self._is_kept_reworded(line, on_release, new)]
        lacking = self._match_elsewhere(hunk, unmatched, bool(near))
        if (lacking or stale) and not kept and self._has_same_edit(old, new, ported):
            self._matched_by_text.update(ported)
            return LineCounts(made=size, adapted=1)
        had_drifted = len(ported) < len(on_release) or not self._own_removed.issuperset(gone)
        replaced = 0
        if self._marker == Marker.COPY and (near or len(lacking) < len(new)):
            nowhere_near = self._match_reworded(lacking, old, ported)
            lacking = self._match_reworded(nowhere_near, old, self._spare)
            lacking = self._match_stand_ins(lacking, ported if had_drifted else ())
            replaced = len(nowhere_near) - len(lacking)
        elif self._marker == Marker.PORT:  # The porter, or a later PR in the same commit, may have retouched a line.
            lacking = self._match_reworded(lacking, old or list(self._own_removed), ported)
        missing = [*lacking, *kept, *stale]
        made = max(size - len(missing), 0)
        if self._marker and self._has_code:  # Comments are docs, which a marked backport may lack.
            missing = [line for line in missing if not re.match(COMMENT, line)]
        if not missing:
            return LineCounts(made, adapted=len(unmatched), replaced=replaced)
        has_some = len(lacking) < len(new)
        touched = (
            (self._own and has_some) or self._porters_own(substantive(ported)) or self._own_removed.intersection(old)
        )
        inside_drift = any(drift.old < hunk.old < drift.old + len(drift.removed) for drift in near)
        no_trace = not (touched or ported or kept or stale or has_some)
        if no_trace and (old or inside_drift) and not self._has_moved(hunk, near):
            return LineCounts(foreign=size)
        if _is_incidental(hunk, missing):
            return LineCounts(made, incidental=len(missing))
        if touched and had_drifted:
            return LineCounts(made, differing=len(missing))
        return LineCounts(made, skipped=len(missing))

    def _has_moved(self, hunk: DiffHunk, near: Sequence[DiffHunk]) -> bool:
        """Returns whether the code that a hunk changes, or adds to, is at another place in the release's file."""
        lines = ((place, line) for drift in near for place, line in enumerate(drift.removed, drift.old))
        around = (line for place, line in lines if hunk.old - 2 <= place < hunk.old + 2)
        code = substantive(hunk.removed) or substantive(around)
        others = [line for line in significant_lines(self._free.values()) if line not in self._own_added]
        have_copies = (any(line_similarity(other, line) >= _NEAR_COPY for other in others) for line in code)
        return len(set(tokens(code))) > 2 and all(have_copies)

    def _is_kept_reworded(self, line: str, on_release: Sequence[str], new: Sequence[str]) -> bool:
        """Returns whether the release still has a wording of its own for a line that the change removes."""
        if self._marker and line in self._own_removed:
            on_release = [] if new else [other for other in on_release if other in self._own_added]
        elif self._marker:
            on_release = [other for other in on_release if other not in self._own_added]
        start = tokens([line])[:1]
        alike = (other for other in on_release if other not in self._drift_removed and tokens([other])[:1] == start)
        return find_rewording(line, alike, new) is not None

    def _match_elsewhere(self, hunk: DiffHunk, unmatched: dict[int, str], drifted: bool) -> list[str]:
        """Matches lines elsewhere in the same function, or wherever the release keeps that code. Returns the others."""
        size = len(significant_lines(hunk.added))
        if not unmatched or not (self._marker or size > 1):  # A function may need a statement twice.
            return list(unmatched.values())
        near = self._free_near(hunk)
        # Diff may cut a block in two at lines that it has in common with its neighbours.
        beside = self._free_near(hunk, len(unmatched) + 1) if drifted and len(unmatched) < size else {}
        places: dict[str, list[int]] = {}
        for place, text in self._free.items():
            if place not in near and (self._marker == Marker.COPY or text.strip() in self._own_added):
                places.setdefault(text.strip(), []).append(place)
        lacking = []
        # Of a line that the change moves, the place is all that matters.
        pinned = set(self._file.worded_removed) - (self._own_added if self._marker == Marker.COPY else set())
        in_other_files = Counter(added_lines(self._others) if drifted else ())
        for position, line in unmatched.items():
            free = (place for place in places.get(line, ()) if place in self._free and line not in pinned)
            found = next((place for place in free if place in beside or self._is_same_scope(position, place)), None)
            if found is not None:
                self._match(found)
            elif in_other_files[line]:
                in_other_files[line] -= 1
                self._matched_by_text.add(line)
            else:
                lacking.append(line)
        return lacking

    def _is_same_scope(self, position: int, place: int) -> bool:
        on_source, on_release = self._scopes
        scope = on_source[position]
        renamed = self._marker and scope and not any(scope[-1] in other for other in on_release)
        return bool(renamed) or on_release[place] == scope

    def _has_same_edit(self, old: Sequence[str], new: Sequence[str], ported: Sequence[str]) -> bool:
        """Returns whether the backport adds and removes the same words, in lines that differ or wrap otherwise."""
        before, after = Counter(tokens(old)), Counter(tokens(new))
        same_lines = self._marker != Marker.COPY and set(new) <= set(ported)
        if not self._marker or not ported or before == after or same_lines:
            return False
        for hunk in (
            hunk for file in self._own for hunk in file.hunks if set(ported) & set(significant_lines(hunk.added))
        ):
            removed, added = Counter(tokens(hunk.removed)), Counter(tokens(hunk.added))
            loses_kept_words = any(map(str.isidentifier, (removed - added - (before - after)) & (after - added)))
            if after - before <= added - removed and before - after <= removed - added and not loses_kept_words:
                return True
        return False

    def _match_reworded(self, lines: list[str], old: Sequence[str], candidates: Iterable[str]) -> list[str]:
        """Matches each line with its rewording among the `candidates`. Returns the lines that have none."""
        lacking = []
        for line in lines:
            if found := find_rewording(line, self._porters_own(candidates), old):
                self._match_by_text(found)
            else:
                lacking.append(line)
        return lacking

    def _match_stand_ins(self, lines: list[str], stand_ins: Sequence[str]) -> list[str]:
        """Matches lines with `stand_ins`, whatever those say. Returns the lines that are left over."""
        for line in substantive(stand_ins):
            if lines and self._porters_own([line]):
                self._match_by_text(line)
                lines = lines[:-1]
        return lines

    def _match_by_text(self, line: str) -> None:
        self._spare[line] -= 1
        self._matched_by_text.add(line)

    def _porters_own(self, lines: Iterable[str]) -> list[str]:
        """Returns those of the backport's lines that match nothing yet, and that it has not merely moved."""
        return [line for line in lines if self._spare[line] > 0 and line not in self._not_own]

    @cached_property
    def _scopes(self) -> list[list[tuple[str, ...]]]:
        blobs = self._git.blobs(self._versions)
        return [line_scopes(blobs.get(name, b"")) for name in self._versions]


def _words(lines: Iterable[str]) -> Counter[str]:
    return Counter(re.findall(r"\w+", " ".join(substantive(lines))))


def _is_incidental(hunk: DiffHunk, missing: Sequence[str]) -> bool:
    """Returns whether only imports, comments or a formatter's trailing commas are missing."""
    in_import = hunk.heading.startswith("from ") and all(map(_IMPORTED_NAMES.fullmatch, substantive(missing)))
    before, after = ([line.rstrip(",") for line in lines] for lines in (hunk.removed, hunk.added))
    return in_import or before == after or not substantive(missing)
