"""Whether a change that reached a branch is still in force there, or was undone since."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import REVERTING, ids_in, is_port, numbers_in, own_words
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.source_lines import added_lines, counterpart, removed_lines, telling
from backport.git.diff import FilePatch, Patch, patch_between, worded
from backport.git.repository import Commit

_MOST_LATER_COMMITS = 300
_MOST_REWRITTEN = 1 / 3
_DROPPING = re.compile(r"\b(drop|disable)", re.IGNORECASE)


class UndoStatus(NamedTuple):
    changed: bool = False
    doubt: str = ""  # why it may have been undone


def undo_status(branch: BranchHistory, change: Patch, named: Sequence[Commit], pr: int | None, at: str) -> UndoStatus:
    """`change` has the paths and places of `at`, where it is in force. `named` are its commits on both branches."""
    paths = [file.path for file in change]
    overall = {each.path: each for each in patch_between(branch.repository.git, at, branch.head, paths)}
    files = {file.path: _File(file, overall[file.path]) for file in change if file.path in overall}
    files = {path: file for path, file in files.items() if file.live or file.is_back}
    if not files:
        return UndoStatus()
    size = len(added_lines(change))
    rewritten = 0
    for name, patch in branch.edits(at, files, _MOST_LATER_COMMITS).items():
        commit = branch.repository.commit(name)
        touched = [(files[each.path], each) for each in patch if each.path in files]
        lost = sum(file.lost_by(each).total() for file, each in touched)
        restores = any(file.is_restored_by(each) for file, each in touched)
        dropped = sum(file.dropped_by(each) for file, each in touched)
        unreplaced = sum(file.follow(each) for file, each in touched)
        # A later backport moves the code on as the source branch did, and the change with it.
        ported = is_port(commit) and not _takes_back(commit) and 2 * dropped < size
        rewritten += 0 if ported else unreplaced
        undone = restores or (dropped and not ported)
        accused = lost and _names(commit, named, pr) and (2 * lost > size or _takes_back(commit))
        if undone or accused or rewritten > size * _MOST_REWRITTEN:
            return UndoStatus(True, f"{name[:8]} may have undone it")
    # A merge can drop lines too.
    if any(file.is_back or file.unexplained for file in files.values()):
        return UndoStatus(True, "some of its lines are gone")
    return UndoStatus(changed=True)


class _File:
    """Follows those lines of a change that have left their places since."""

    def __init__(self, patch: FilePatch, overall: FilePatch) -> None:
        gone = {each.old + offset for each in overall.hunks for offset in range(len(each.removed))}
        lines = (line for hunk in patch.hunks for at, line in enumerate(hunk.added, hunk.new) if at in gone)
        self.live = Counter(worded(lines))
        self.unexplained = set(self.live)
        added = set(added_lines([patch]))
        self._old = [line for line in removed_lines([patch]) if line not in added]
        self._moved = added.intersection(telling(removed_lines([patch])))
        # Binary content, a mode or a deletion has no lines to follow.
        opaque = any(not fact.startswith(("new file", "rename")) for fact in patch.facts)
        self.is_back = opaque or "deleted file" in overall.facts or _is_brought_back(patch, overall)
        self.is_back |= _is_reordered(patch, overall, len(self._moved))

    def lost_by(self, later: FilePatch) -> Counter[str]:
        return self.live & Counter(removed_lines([later]))

    def is_restored_by(self, later: FilePatch) -> bool:
        """Whether it puts the old code in the place of the change's, or moves what the change moved."""
        if self._moved.intersection(self.lost_by(later), added_lines([later])):
            return True
        ours = (hunk for hunk in later.hunks if not self.live.keys().isdisjoint(telling(hunk.removed)))
        return any(set(telling(hunk.added)).intersection(self._old) - set(worded(hunk.removed)) for hunk in ours)

    def dropped_by(self, later: FilePatch) -> int:
        """The lines that it takes away with nothing in their place."""
        gone = self.lost_by(later) - Counter(added_lines([later]))
        bare = (hunk for hunk in later.hunks if set(telling(hunk.added)) <= set(telling(hunk.removed)))
        return sum(line in gone for hunk in bare for line in telling(hunk.removed))

    def follow(self, later: FilePatch) -> int:
        """Takes up the new wording of each line. Returns the number of lines that have none."""
        lost, added = self.lost_by(later), Counter(added_lines([later]))
        self.unexplained -= lost.keys()
        candidates = list((added - Counter(removed_lines([later]))).elements())
        unreplaced = 0
        for line in (lost - added).elements():
            self.live[line] -= 1
            if found := counterpart(line, candidates, self._old):
                candidates.remove(found)
                self.live[found] += 1
            else:
                unreplaced += 1
        self.live = +self.live
        return unreplaced


def _is_brought_back(patch: FilePatch, overall: FilePatch) -> bool:
    """Whether most of what a hunk removed stands there again, as it stood."""
    added = Counter(line for hunk in patch.hunks for line in hunk.added)
    for hunk in patch.hunks:
        removed = Counter(line for line in hunk.removed if worded([line]))
        removed = removed - added or removed  # A hunk may only have moved them.
        reach = len(hunk.removed) + len(hunk.added)
        near = [each for each in overall.hunks if each.old - reach <= hunk.new <= each.old + len(each.removed) + reach]
        back = Counter(line for each in near for line in each.added)
        if not removed <= added:
            back -= Counter(line for each in near for line in each.removed)
        if 2 * len(removed & back) > len(removed):
            return True
    return False


def _is_reordered(patch: FilePatch, overall: FilePatch, moved: int) -> bool:
    """When moved lines go back, diff may show their neighbours as moving instead."""
    places = [hunk.new for hunk in patch.hunks] if moved else []
    near = [each for each in overall.hunks if any(abs(each.old - place) <= moved + 1 for place in places)]
    removed = {line for each in near for line in each.removed}
    return bool(telling(line for each in near for line in each.added if line in removed))


def _names(commit: Commit, named: Sequence[Commit], pr: int | None) -> bool:
    words = own_words(commit)
    numbers = {pr}.union(*(numbers_in(each.subject) for each in named))
    return bool(numbers & numbers_in(words)) or any(
        each.id.startswith(tuple(ids_in(words))) or f'"{each.subject}"' in words for each in named
    )


def _takes_back(commit: Commit) -> bool:
    return bool(REVERTING.search(commit.message) or _DROPPING.search(commit.subject))
