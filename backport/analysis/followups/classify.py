"""Decides whether a later PR reverts an earlier one, or fixes it, or only passes through its lines."""

import logging
import re
from typing import Literal, NamedTuple

from backport.analysis.already_applied.backport_markers import REVERTING, ids_in, numbers_in
from backport.analysis.followups.line_overlap import Overlap, edits_made, edits_undone, measure_overlap, takes_back
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import blames, is_chore, is_feature, is_fix
from backport.analysis.source_lines import added_lines, core_files, is_code, is_doc, removed_lines, substantive
from backport.git.diff import Patch
from backport.git.merge_tree import span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.warnings import PickWarning, WarningKind

_SWEEPING_FILES = 10
# At least one in so many of the lines that a follow-up replaces are the change's.
_FIX_SHARE, _OTHER_SHARE = 4, 2
_QUOTED = re.compile(r'[Rr]evert "([^"]{1,30})')
_SAYS_REVERT = re.compile(r"\breverts? (?:commit |pr |pull request |\S*(?=#))?(#?[0-9a-f]+)\b", re.IGNORECASE)
_log = logging.getLogger(__name__)


class OriginalChange(NamedTuple):
    """A PR or a commit whose follow-ups are sought."""

    commits: tuple[Commit, ...]  # any of which may be named; the first has its lines
    pr: int | None
    patch: Patch
    next_index: int  # of the first change in the searched history that came after it

    def is_named_in(self, text: str) -> bool:
        ids = ids_in(text)
        return self.pr in numbers_in(text) or any(commit.id.startswith(ids) for commit in self.commits)


class Followup(NamedTuple):
    change: MergedChange
    kind: Literal["reverted", "follow-up"]
    verb: str

    @property
    def warning(self) -> PickWarning:
        change = self.change
        message = f"{change.cause.label} {self.verb}: {change.plain_title}"
        # A merged PR is picked as its own commits.
        first = change.parts[0] if change.parts and change.pr else change.commit
        return PickWarning(WarningKind(self.kind), message, settled_by=first.id)


def classify(repository: Repository, change: OriginalChange, later: MergedChange, patch: Patch) -> Followup | None:
    """Returns what `later`, whose diff is `patch`, is to the change; None if it is neither a revert nor a fix."""
    pointed = REVERTING.search(later.title) or change.is_named_in(later.words)
    if not patch or (change.pr and later.pr == change.pr) or (not pointed and is_chore(later.title)):
        return None
    code, overlap = core_files(change.patch), Overlap()
    later_paths, paths = {file.old_path for file in patch}, {file.path for file in code}
    edits = edits_made([file for file in code if file.path in later_paths])
    shared = [file for file in patch if file.old_path in paths]
    by_text = sum((file.old_path, line) in edits for file in shared for line in file.worded_removed)
    by_text += sum(line.startswith("-") for _, line in edits & edits_undone(shared))
    # Reading the files is costly, and can only lower the count.
    if not pointed and by_text * _FIX_SHARE < _size(patch):
        return None
    if by_text:
        parent = span_of(repository, later.commit.id)[0]
        overlap = measure_overlap(repository.git, code, change.commits[0].id, patch, parent)
    found = None
    if _reverts(change, later, patch, overlap):
        found = Followup(later, "reverted", "reverts it" if takes_back(code, patch) else "reverts part of it")
    elif _follows_by_name(change, later, patch, overlap):
        found = Followup(later, "follow-up", "names it, and follows it up")
    elif _follows_by_lines(later, patch, overlap):
        found = Followup(later, "follow-up", "rewrites lines of it")
    verb = found.verb if found else "neither reverts nor fixes it"
    _log.debug("After %.8s, %s %s: %s", change.commits[0].id, later.cause.label, verb, overlap)
    return found


def _reverts(change: OriginalChange, later: MergedChange, patch: Patch, overlap: Overlap) -> bool:
    said = any(map(change.is_named_in, _SAYS_REVERT.findall(later.words)))
    reverting = REVERTING.search(later.title)
    if said or (reverting and _share_a_file(change.patch, patch) and change.is_named_in(later.title)):
        return True
    quoted = _QUOTED.search(later.title)
    if reverting and overlap.undone and (not quoted or any(quoted[1] in commit.message for commit in change.commits)):
        return True
    # A revert that does not say so does little else, and takes back all of one file's change.
    files = (file for file in core_files(change.patch) if substantive(file.worded_added + file.worded_removed))
    little_else = not overlap.rewritten and 2 * overlap.undone > _size(patch)
    return little_else and any(takes_back([file], patch) for file in files)


def _follows_by_name(change: OriginalChange, later: MergedChange, patch: Patch, overlap: Overlap) -> bool:
    naming = [line for line in later.words.split("\n") if change.is_named_in(line)]
    if not naming or _rank(patch) < _rank(change.patch):  # Docs do not fix tests, and tests do not fix code.
        return False
    if any(blames(line, later.title) for line in naming):
        return True
    pointed = is_fix(later.title) or change.is_named_in(later.title)
    return not is_chore(later.title) and (any(overlap) or (pointed and _share_a_file(core_files(change.patch), patch)))


def _follows_by_lines(later: MergedChange, patch: Patch, overlap: Overlap) -> bool:
    fix = is_fix(later.title)
    if is_chore(later.title) or len(core_files(patch)) > _SWEEPING_FILES or (not fix and is_feature(later.title)):
        return False
    # A PR that is mostly about other lines only passes through.
    return any(overlap) and sum(overlap) * (_FIX_SHARE if fix else _OTHER_SHARE) >= _size(patch)


def _share_a_file(earlier: Patch, later: Patch) -> bool:
    return not {file.path for file in earlier}.isdisjoint(file.old_path for file in later)


def _size(patch: Patch) -> int:
    return len(substantive(removed_lines(core_files(patch))) or substantive(added_lines(core_files(patch))))


def _rank(patch: Patch) -> tuple[bool, bool]:
    """Returns a key that puts a patch with code above one with tests, and that above one with only docs."""
    return any(is_code(file.path) for file in patch), not all(is_doc(file.path) for file in patch)
