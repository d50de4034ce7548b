"""Makes the pick's own edits on the release's side of a conflict."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backport.analysis.similarity import VERSION, text_similarity
from backport.resolving.base import indentation
from backport.resolving.base.edits import Cluster, Edit, apply_edits, clusters, edits, line_by_line
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.proposal import NoRuleError, RuleUse
from backport.resolving.base.three_way import ConflictHunk, Lines
from backport.resolving.rules.token_merge import merge_tokens

CONTEXT = 3
_SAME_CODE = 0.7  # the least similarity of two versions of one piece of code
_COMMA = re.compile(r",(?=\s*$)")


class DisplacedEdit(NamedTuple):
    """An edit of the pick, among lines that the release does not have at that place."""

    above: Lines
    old: Lines
    new: Lines
    below: Lines


def displaced_edit(lines: Lines, edit: Edit) -> DisplacedEdit:
    above, below = lines[max(edit.start - CONTEXT, 0) : edit.start], lines[edit.end : edit.end + CONTEXT]
    return DisplacedEdit(above, lines[edit.start : edit.end], list(edit.new), below)


class LineMerge:
    """Resolves the hunks of one file and records how. `ours` are the release's edits, `theirs` the pick's."""

    def __init__(self) -> None:
        self.uses: list[RuleUse] = []
        self.displaced: list[DisplacedEdit] = []  # the pick's edits that were set aside
        self.overruled: Lines = []  # the release's lines that gave way to the pick's
        self.outdated: Lines = []  # the pick's lines that gave way to the release's
        self.variants: dict[str, str] = {}  # the release's form of overruled lines, by main's, both stripped

    def resolve(self, hunk: ConflictHunk, *, finely: bool = False) -> Lines:
        """Returns the merged lines. Edits are taken whole, and then `finely`, line by line, where they overlap."""
        base = hunk.base
        ours, theirs = edits(base, hunk.release), edits(base, hunk.source)
        if finely:
            ours = [part for edit in ours for part in line_by_line(base, edit)]
            theirs = [part for edit in theirs for part in line_by_line(base, edit)]
        theirs = [edit for edit in _slide_insertions(base, theirs, ours) if not _is_made_already(edit, ours)]
        theirs = [edit for edit in theirs if not self._set_aside(base, edit, ours)]
        ours, theirs = _move_comma(base, ours, theirs)
        self.uses.append(RuleUse("own-lines", not any(_is_beside_rewrite(base, edit, ours) for edit in theirs)))
        merged = [Edit(group.start, group.end, self._merge(base, group, finely)) for group in clusters(ours, theirs)]
        return apply_edits(base, merged, 0, len(base))

    def _set_aside(self, base: Lines, edit: Edit, ours: Sequence[Edit]) -> bool:
        """Sets an edit aside if it belongs to code that the release lacks, and returns whether it did."""
        gaps = (gap for gap in ours if not gap.new and gap.start <= edit.start and edit.end <= gap.end)
        absent = next(gaps, None)
        if absent is None or not edit.new or not non_blank(base[absent.start : absent.end]):
            return False
        decorates = edit.start < absent.end and all(indentation.ends_with_lead_in([line]) for line in edit.new)
        continues = indentation.continues_block(base[absent.start : edit.start], edit.new)
        if belongs := decorates or continues or bool(non_blank(base[edit.start : edit.end])):
            self.displaced.append(displaced_edit(base, edit))
        return belongs

    def _merge(self, base: Lines, cluster: Cluster, finely: bool) -> Lines:
        """Merges one cluster of edits by the first rule that fits. Raises NoRuleError if none does."""
        start, end, ours, theirs = cluster
        release, source = apply_edits(base, ours, start, end), apply_edits(base, theirs, start, end)
        hunk = ConflictHunk(base[start:end], release, source)
        if not (ours and theirs) or hunk.release == hunk.source:
            return hunk.source if theirs else hunk.release
        if not hunk.base:
            self.uses.append(RuleUse("both-added", False))
            return indentation.join_insertions(hunk.release, hunk.source)
        if not hunk.release:
            if not all(indentation.is_balanced(edit.new) for edit in theirs):
                raise NoRuleError("The pick reshapes code that the release does not have.")
            self.uses.append(RuleUse("own-lines", False))
            return [line for edit in theirs for line in edit.new]
        if not hunk.source:
            return self._overrule(hunk, [])
        if _differs_in_one_version(hunk):
            return self._newer(hunk)
        divisible = not finely and max(map(len, hunk)) > 1
        whole_lines = all(edit.inserts or not edit.new for edit in theirs)
        close = all(text_similarity(hunk.base, side) >= _SAME_CODE for side in (hunk.release, hunk.source))
        tokens = merge_tokens(hunk) if close and not (divisible and whole_lines) else None
        if tokens and not tokens.overruled:
            self.uses.append(RuleUse("own-tokens", False))
            return tokens.lines
        if divisible:
            return self.resolve(hunk, finely=True)
        if tokens is None:
            raise NoRuleError("Both sides rewrite the same lines.")
        return self._overrule(hunk, tokens.lines)

    def _newer(self, hunk: ConflictHunk) -> Lines:
        """Returns the newer of two lines that differ only in a version."""
        self.uses.append(RuleUse("version", False))
        ours, theirs = ([int(part[:18]) for part in re.findall(r"\d+", side[0])] for side in hunk[1:])
        if ours > theirs:
            self.outdated += hunk.source
            return hunk.release
        return hunk.source

    def _overrule(self, hunk: ConflictHunk, lines: Lines) -> Lines:
        """Lets the pick remove or replace what the release has in a slightly different form, and returns `lines`."""
        if text_similarity(hunk.base, hunk.release) < _SAME_CODE:
            raise NoRuleError("The pick removes lines that are quite different on the release.")
        self.uses.append(RuleUse("pick-wins", False))
        self.overruled += [line for line in non_blank(hunk.release) if line not in hunk.base and line not in lines]
        for edit in edits(hunk.base, hunk.release):
            for part in line_by_line(hunk.base, edit):
                if part.end - part.start == 1 and len(part.new) == 1:
                    self.variants[hunk.base[part.start].strip()] = part.new[0].strip()
        return lines


def _differs_in_one_version(hunk: ConflictHunk) -> bool:
    """Returns whether each side is one line, and only one version number sets them apart. A range has two."""
    if any(len(side) != 1 for side in hunk) or len({VERSION.sub("", side[0]) for side in hunk}) != 1:
        return False
    numbers = set(zip(*(VERSION.findall(side[0]) for side in hunk), strict=False))
    return sum(len(set(on_each_side)) > 1 for on_each_side in numbers) == 1


def _is_beside_rewrite(base: Lines, edit: Edit, ours: Sequence[Edit]) -> bool:
    """Returns whether lines are inserted next to code that the release has replaced with something else."""
    beside = (other for other in ours if other.new and not other.inserts and edit.start in (other.start, other.end))
    return edit.inserts and any(text_similarity(base[other.start : other.end], other.new) < 0.5 for other in beside)


def _is_made_already(edit: Edit, ours: Sequence[Edit]) -> bool:
    """Returns whether the release has the inserted lines too, a little way off."""
    new = "".join(non_blank(edit.new))
    distinctive = edit.inserts and any(map(indentation.is_distinctive, edit.new))
    return distinctive and any(f"\n{new}" in "\n" + "".join(non_blank(other.new)) for other in ours)


def _move_comma(base: Lines, ours: list[Edit], theirs: list[Edit]) -> tuple[list[Edit], list[Edit]]:
    """Moves the comma up where the release ends a list without one, and the pick adds to the list there."""
    if not ours or not ours[-1].new:
        return ours, theirs
    last = ours[-1]
    for number, edit in enumerate(theirs):
        if edit.inserts and edit.start == last.start + len(last.new) and edit.start <= last.end:
            item = base[edit.start - 1]
            if _COMMA.search(item) and last.new[-1] == _COMMA.sub("", item) and _COMMA.search(edit.new[-1]):
                items = Edit(last.start, last.end, [*last.new[:-1], item, *edit.new[:-1], _COMMA.sub("", edit.new[-1])])
                return [*ours[:-1], items], theirs[:number] + theirs[number + 1 :]
    return ours, theirs


def _slide_insertions(base: Lines, theirs: list[Edit], ours: Sequence[Edit]) -> list[Edit]:
    """Slides insertions out of the release's edits, where they read the same a few lines up or down."""
    moved = list(theirs)
    for number, edit in enumerate(theirs):
        around = next((other for other in ours if edit.inserts and other.start < edit.start < other.end), None)
        if around is None:
            continue
        above, below, new = base[around.start : edit.start], base[edit.start : around.end], list(edit.new)
        free_above = all(other.end < around.start for other in moved[:number])
        free_below = all(other.start > around.end for other in moved[number + 1 :])
        if free_above and (above + new)[len(new) :] == above:
            moved[number] = Edit(around.start, around.start, (above + new)[: len(new)])
        elif free_below and (new + below)[: len(below)] == below:
            moved[number] = Edit(around.end, around.end, (new + below)[len(below) :])
    return moved
