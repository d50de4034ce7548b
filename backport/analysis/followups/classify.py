"""Whether a later PR reverts an earlier one, or fixes it, or only passes through its lines."""

import re
from typing import Literal, NamedTuple

from backport.analysis.already_applied.backport_markers import REVERTING, ids_in, numbers_in
from backport.analysis.followups.line_overlap import Overlap, done, opposed, overlap, takes_back
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import blames, is_feature, is_fix, is_upkeep
from backport.analysis.source_lines import added_lines, essence, is_code, is_doc, removed_lines, telling
from backport.git.diff import Patch
from backport.git.merge_tree import span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.warnings import PickWarning, WarningKind

_SWEEPING_FILES = 10
# At least one in so many of the lines that a follow-up replaces are the change's.
_FIX_SHARE, _OTHER_SHARE = 4, 2
_QUOTED = re.compile(r'[Rr]evert "([^"]{1,30})')
_SAYS_REVERT = re.compile(r"\breverts? (?:commit |pr |pull request |\S*(?=#))?(#?[0-9a-f]+)\b", re.IGNORECASE)


class OriginalChange(NamedTuple):
    """A PR or a commit. The landings from `later` on came after it."""

    commits: tuple[Commit, ...]  # any of which may be named; the first has its lines
    pr: int | None
    patch: Patch
    later: int

    def is_named_in(self, text: str) -> bool:
        ids = tuple(ids_in(text))
        return self.pr in numbers_in(text) or any(commit.id.startswith(ids) for commit in self.commits)


class Followup(NamedTuple):
    landing: MergedChange
    kind: Literal["reverted", "follow-up"]
    verb: str

    @property
    def notice(self) -> PickWarning:
        landing, label = self.landing, self.landing.cause.label
        message = f"{label} {self.verb}: {landing.title.removesuffix(f' ({label})')}"
        # A merged PR is picked as its own commits.
        first = landing.parts[0] if landing.parts and landing.pr else landing.commit
        return PickWarning(WarningKind(self.kind), message, settled_by=first.id)


def classify(repository: Repository, change: OriginalChange, landing: MergedChange, patch: Patch) -> Followup | None:
    if not patch or (change.pr and landing.pr == change.pr):
        return None
    pointed = REVERTING.search(landing.title) or change.is_named_in(landing.words)
    if not pointed and is_upkeep(landing.title):
        return None
    code, lines = essence(change.patch), Overlap()
    later_paths, paths = {file.old_path for file in patch}, {file.path for file in code}
    edits = done([file for file in code if file.path in later_paths])
    shared = [file for file in patch if file.old_path in paths]
    alike = sum((file.old_path, line) in edits for file in shared for line in removed_lines([file]))
    alike += sum(line.startswith("-") for _, line in edits & opposed(shared))
    # Reading the files is costly, and can only lower the count.
    if not pointed and alike * _FIX_SHARE < _size(essence(patch)):
        return None
    if alike:
        parent = span_of(repository, landing.commit.id)[0]
        lines = overlap(repository.git, code, change.commits[0].id, patch, parent)
    if _reverts(change, landing, patch, lines):
        return Followup(landing, "reverted", "reverts it" if takes_back(code, patch) else "reverts part of it")
    if _follows_by_name(change, landing, patch, lines):
        return Followup(landing, "follow-up", "names it, and follows it up")
    if _follows_by_lines(landing, essence(patch), lines):
        return Followup(landing, "follow-up", "rewrites lines of it")
    return None


def _reverts(change: OriginalChange, landing: MergedChange, patch: Patch, lines: Overlap) -> bool:
    said = any(change.is_named_in(each) for each in _SAYS_REVERT.findall(landing.words))
    reverting = REVERTING.search(landing.title)
    if said or (reverting and _meet(change.patch, patch) and change.is_named_in(landing.title)):
        return True
    quoted = _QUOTED.search(landing.title)
    if reverting and lines.undone and (not quoted or any(quoted[1] in each.message for each in change.commits)):
        return True
    # A revert that does not say so does little else, and takes back all of one file's change.
    files = (file for file in essence(change.patch) if telling(added_lines([file]) + removed_lines([file])))
    little_else = not lines.rewritten and 2 * lines.undone > _size(essence(patch))
    return little_else and any(takes_back([file], patch) for file in files)


def _follows_by_name(change: OriginalChange, landing: MergedChange, patch: Patch, lines: Overlap) -> bool:
    naming = [line for line in landing.words.split("\n") if change.is_named_in(line)]
    if not naming or _weight(patch) < _weight(change.patch):
        return False
    if any(blames(line, landing.title) for line in naming):
        return True
    pointed = is_fix(landing.title) or change.is_named_in(landing.title)
    return not is_upkeep(landing.title) and (any(lines) or (pointed and _meet(essence(change.patch), patch)))


def _follows_by_lines(landing: MergedChange, code: Patch, lines: Overlap) -> bool:
    fix = is_fix(landing.title)
    if is_upkeep(landing.title) or len(code) > _SWEEPING_FILES or (not fix and is_feature(landing.title)):
        return False
    # A PR that is mostly about other lines only passes through.
    return any(lines) and sum(lines) * (_FIX_SHARE if fix else _OTHER_SHARE) >= _size(code)


def _meet(earlier: Patch, later: Patch) -> bool:
    return not {file.path for file in earlier}.isdisjoint(file.old_path for file in later)


def _size(code: Patch) -> int:
    return len(telling(removed_lines(code))) or len(telling(added_lines(code)))


def _weight(patch: Patch) -> int:
    """Docs do not fix tests, and tests do not fix code."""
    return max((is_code(file.path) + (not is_doc(file.path)) for file in patch), default=0)
