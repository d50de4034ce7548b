"""Decides whether a change that reached a branch is still in force there, or was undone since."""

import re
from collections import Counter
from collections.abc import Sequence

from backport.analysis.already_applied.backport_markers import (
    REVERTING,
    ids_in,
    is_port,
    name_of,
    numbers_in,
    own_words,
)
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.similarity import find_rewording
from backport.analysis.source_lines import added_lines, substantive
from backport.git.diff import FilePatch, Patch, patch_between, significant_lines
from backport.git.repository import Commit

_MOST_LATER_COMMITS = 300
_MOST_REWRITTEN = 1 / 3
_DROPPING = re.compile(r"\b(drop|disable)", re.IGNORECASE)


def undo_status(
    branch: BranchHistory, change: Patch, commits: Sequence[Commit], pr: int | None, at: str
) -> tuple[bool, str]:
    """Returns whether the change's lines have changed since the commit `at`, and any reason to think it undone.

    `change` has the paths and places of `at`, where it is in force. `commits` are its commits on both branches.
    """
    paths = [file.path for file in change]
    since = {file.path: file for file in patch_between(branch.repository.git, at, branch.head, paths)}
    trackers = {file.path: _LineTracker(file, since[file.path]) for file in change if file.path in since}
    trackers = {path: tracker for path, tracker in trackers.items() if tracker.live or tracker.looks_undone}
    if not trackers:
        return False, ""
    size = len(added_lines(change))
    rewritten = 0
    for commit_id, patch in branch.edits(at, trackers, _MOST_LATER_COMMITS).items():
        later = branch.repository.commit(commit_id)
        touched = [(trackers[file.path], file) for file in patch if file.path in trackers]
        lost = sum(tracker.lost_by(file).total() for tracker, file in touched)
        restores = any(tracker.is_restored_by(file) for tracker, file in touched)
        dropped = sum(tracker.dropped_by(file) for tracker, file in touched)
        unreplaced = sum(tracker.follow(file) for tracker, file in touched)
        says_revert = REVERTING.search(later.message) or _DROPPING.search(later.subject)
        # A later backport moves the code on as the source branch did, and the change with it.
        ported = is_port(later) and not says_revert and 2 * dropped < size
        rewritten += 0 if ported else unreplaced
        undoes_by_name = lost and _names_change(later, commits, pr) and (2 * lost > size or says_revert)
        if restores or (dropped and not ported) or undoes_by_name or rewritten > size * _MOST_REWRITTEN:
            return True, f"{name_of(later)} may have undone it"
    # A merge can drop lines too.
    if any(tracker.looks_undone or tracker.unexplained for tracker in trackers.values()):
        return True, "some of its lines are gone"
    return True, ""


class _LineTracker:
    """Follows, from commit to commit, those lines of a file's `patch` that the diff `since` it shows as removed."""

    def __init__(self, patch: FilePatch, since: FilePatch) -> None:
        gone = {hunk.old + offset for hunk in since.hunks for offset in range(len(hunk.removed))}
        lines = (line for hunk in patch.hunks for place, line in enumerate(hunk.added, hunk.new) if place in gone)
        self.live = Counter(significant_lines(lines))  # in their latest wording
        self.unexplained = set(self.live)  # those that no commit has been seen to remove
        added = set(patch.worded_added)
        self._old = [line for line in patch.worded_removed if line not in added]
        self._moved = added.intersection(substantive(patch.worded_removed))
        # Binary content, a mode or a deletion has no lines to follow.
        opaque = any(not fact.startswith(("new file", "rename")) for fact in patch.facts)
        is_back = _is_old_code_back(patch, since) or _is_old_order_back(patch, since, len(self._moved))
        self.looks_undone = opaque or "deleted file" in since.facts or is_back

    def lost_by(self, later: FilePatch) -> Counter[str]:
        return self.live & Counter(later.worded_removed)

    def is_restored_by(self, later: FilePatch) -> bool:
        """Returns whether `later` puts the old code in the place of the change's, or moves what the change moved."""
        if self._moved.intersection(self.lost_by(later), later.worded_added):
            return True
        ours = (hunk for hunk in later.hunks if not self.live.keys().isdisjoint(substantive(hunk.removed)))
        return any(
            set(substantive(hunk.added)).intersection(self._old) - set(significant_lines(hunk.removed)) for hunk in ours
        )

    def dropped_by(self, later: FilePatch) -> int:
        """Counts the lines that `later` removes with nothing in their place."""
        gone = self.lost_by(later) - Counter(later.worded_added)
        removals = (hunk for hunk in later.hunks if set(substantive(hunk.added)) <= set(substantive(hunk.removed)))
        return sum(line in gone for hunk in removals for line in substantive(hunk.removed))

    def follow(self, later: FilePatch) -> int:
        """Takes up the new wording of each line. Returns the number of lines that have none."""
        lost, added = self.lost_by(later), Counter(later.worded_added)
        self.unexplained -= lost.keys()
        candidates = list((added - Counter(later.worded_removed)).elements())
        unreplaced = 0
        for line in (lost - added).elements():
            self.live[line] -= 1
            if found := find_rewording(line, candidates, self._old):
                candidates.remove(found)
                self.live[found] += 1
            else:
                unreplaced += 1
        self.live = +self.live  # This drops the counts of zero.
        return unreplaced


def _is_old_code_back(patch: FilePatch, since: FilePatch) -> bool:
    """Returns whether most of what one hunk removed is there again, as it was."""
    added = Counter(line for hunk in patch.hunks for line in hunk.added)
    for hunk in patch.hunks:
        removed = Counter(line for line in hunk.removed if significant_lines([line]))
        removed = removed - added or removed  # A hunk may only have moved them.
        reach = len(hunk.removed) + len(hunk.added)
        near = [edit for edit in since.hunks if edit.old - reach <= hunk.new <= edit.old + len(edit.removed) + reach]
        back = Counter(line for edit in near for line in edit.added)
        if not removed <= added:
            back -= Counter(line for edit in near for line in edit.removed)
        if 2 * len(removed & back) > len(removed):
            return True
    return False


def _is_old_order_back(patch: FilePatch, since: FilePatch, moved: int) -> bool:
    """Returns whether lines move near the `moved` ones. When those go back, diff may show their neighbours moving."""
    places = [hunk.new for hunk in patch.hunks] if moved else []
    near = [edit for edit in since.hunks if any(abs(edit.old - place) <= moved + 1 for place in places)]
    removed = {line for edit in near for line in edit.removed}
    return bool(substantive(line for edit in near for line in edit.added if line in removed))


def _names_change(later: Commit, commits: Sequence[Commit], pr: int | None) -> bool:
    words = own_words(later)
    numbers = {pr}.union(*(numbers_in(commit.subject) for commit in commits))
    quoted = any(commit.id.startswith(ids_in(words)) or f'"{commit.subject}"' in words for commit in commits)
    return quoted or not numbers.isdisjoint(numbers_in(words))
