"""Makes the pick's own edits on the release's side of a conflict."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backport.resolving.base import indentation
from backport.resolving.base.edits import VERSION, Cluster, Edit, applied, clusters, edits, likeness, line_by_line
from backport.resolving.base.proposal import NoRuleError, RuleUse
from backport.resolving.base.three_way import ConflictHunk, Lines
from backport.resolving.rules.token_merge import merge_tokens

CONTEXT = 3
_SAME_CODE = 0.7  # the least likeness of two versions of one piece of code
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
    """Resolves the hunks of one file, and keeps what that took."""

    def __init__(self) -> None:
        self.uses: list[RuleUse] = []
        self.strays: list[DisplacedEdit] = []
        self.overruled: Lines = []  # the release's lines that gave way to the pick's
        self.outdated: Lines = []  # the pick's lines that gave way to the release's
        self.variants: dict[str, str] = {}  # the release's form of overruled lines, by main's, both stripped

    def resolve(self, hunk: ConflictHunk, *, finely: bool = False) -> Lines:
        """Edits are first taken as git sees them, and then line by line where those overlap."""
        base = hunk.base
        ours, theirs = edits(base, hunk.release), edits(base, hunk.source)
        if finely:
            ours, theirs = ([part for edit in each for part in line_by_line(base, edit)] for each in (ours, theirs))
        theirs = [edit for edit in _slid_clear(base, theirs, ours) if not _made_already(edit, ours)]
        theirs = [edit for edit in theirs if not self._set_aside(base, edit, ours)]
        ours, theirs = _with_commas(base, ours, theirs)
        self.uses.append(RuleUse("own-lines", not any(_adrift(base, edit, ours) for edit in theirs)))
        merged = [Edit(each.start, each.end, self._merge(base, each, finely)) for each in clusters(ours, theirs)]
        return applied(base, merged, 0, len(base))

    def _set_aside(self, base: Lines, edit: Edit, ours: Sequence[Edit]) -> bool:
        """Sets an edit aside if it belongs to code that the release lacks."""
        absent = next((gap for gap in ours if not gap.new and gap.start <= edit.start <= edit.end <= gap.end), None)
        if absent is None or not edit.new or not indentation.filled(base[absent.start : absent.end]):
            return False
        decorates = edit.start < absent.end and all(indentation.leads_on([line]) for line in edit.new)
        continues = indentation.continues(base[absent.start : edit.start], edit.new)
        if belongs := decorates or continues or bool(indentation.filled(base[edit.start : edit.end])):
            self.strays.append(displaced_edit(base, edit))
        return belongs

    def _merge(self, base: Lines, cluster: Cluster, finely: bool) -> Lines:
        start, end, ours, theirs = cluster
        hunk = ConflictHunk(base[start:end], applied(base, ours, start, end), applied(base, theirs, start, end))
        if not (ours and theirs) or hunk.release == hunk.source:
            return hunk.source if theirs else hunk.release
        if not hunk.base:
            self.uses.append(RuleUse("both-added", False))
            return indentation.both_inserted(hunk.release, hunk.source)
        if not hunk.release:
            if not all(indentation.stands_alone(edit.new) for edit in theirs):
                raise NoRuleError("The pick reshapes code that the release does not have.")
            self.uses.append(RuleUse("own-lines", False))
            return [line for edit in theirs for line in edit.new]
        if not hunk.source:
            return self._overrule(hunk, [])
        if all(len(side) == 1 for side in hunk) and len({VERSION.sub("", side[0]) for side in hunk}) == 1:
            return self._newer(hunk)
        divisible = not finely and max(map(len, hunk)) > 1
        whole_lines = all(edit.inserts or not edit.new for edit in theirs)
        close = min(likeness(hunk.base, hunk.release), likeness(hunk.base, hunk.source)) >= _SAME_CODE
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
        """Of two lines that differ only in a version."""
        self.uses.append(RuleUse("version", False))
        ours, theirs = ([int(part[:18]) for part in re.findall(r"\d+", side[0])] for side in hunk[1:])
        if ours > theirs:
            self.outdated += hunk.source
            return hunk.release
        return hunk.source

    def _overrule(self, hunk: ConflictHunk, lines: Lines) -> Lines:
        """The pick removes or replaces what the release has in a slightly different form."""
        if likeness(hunk.base, hunk.release) < _SAME_CODE:
            raise NoRuleError("The pick removes lines that are quite different on the release.")
        self.uses.append(RuleUse("pick-wins", False))
        self.overruled += [
            line for line in indentation.filled(hunk.release) if line not in hunk.base and line not in lines
        ]
        for edit in edits(hunk.base, hunk.release):
            parts = [part for part in line_by_line(hunk.base, edit) if part.end - part.start == len(part.new) == 1]
            self.variants |= {hunk.base[part.start].strip(): part.new[0].strip() for part in parts}
        return lines


def _adrift(base: Lines, edit: Edit, ours: Sequence[Edit]) -> bool:
    """Whether lines are inserted next to code that the release has replaced with something else."""
    beside = (each for each in ours if each.new and not each.inserts and edit.start in (each.start, each.end))
    return edit.inserts and any(likeness(base[each.start : each.end], each.new) < 0.5 for each in beside)


def _made_already(edit: Edit, ours: Sequence[Edit]) -> bool:
    """Whether the release has the inserted lines too, a little way off."""
    new = "".join(indentation.filled(edit.new))
    telling = edit.inserts and any(map(indentation.is_telling, edit.new))
    return telling and any(f"\n{new}" in "".join(["\n", *indentation.filled(each.new)]) for each in ours)


def _with_commas(base: Lines, ours: list[Edit], theirs: list[Edit]) -> tuple[list[Edit], list[Edit]]:
    """Where the release ends a list without a comma, and the pick adds to it there, the comma moves up."""
    last = ours[-1] if ours else None
    for number, edit in enumerate(theirs):
        if last and edit.inserts and last.new and edit.start == last.start + len(last.new) <= last.end:
            item = base[edit.start - 1]
            if last.new[-1] == _COMMA.sub("", item) != item and _COMMA.search(edit.new[-1]):
                items = Edit(last.start, last.end, [*last.new[:-1], item, *edit.new[:-1], _COMMA.sub("", edit.new[-1])])
                return [*ours[:-1], items], theirs[:number] + theirs[number + 1 :]
    return ours, theirs


def _slid_clear(base: Lines, theirs: list[Edit], ours: Sequence[Edit]) -> list[Edit]:
    """An insertion can often be read as being a few lines up or down, outside the release's edit."""
    moved = list(theirs)
    for number, edit in enumerate(theirs):
        around = next((each for each in ours if edit.inserts and each.start < edit.start < each.end), None)
        if around is None:
            continue
        above, below, new = base[around.start : edit.start], base[edit.start : around.end], list(edit.new)
        if (above + new)[len(new) :] == above and all(each.end < around.start for each in moved[:number]):
            moved[number] = Edit(around.start, around.start, (above + new)[: len(new)])
        elif (new + below)[: len(below)] == below and all(each.start > around.end for each in moved[number + 1 :]):
            moved[number] = Edit(around.end, around.end, (new + below)[len(below) :])
    return moved
