"""Finds the later PRs that revert a change or fix it."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from backport.analysis.followups.classify import Followup, OriginalChange, classify
from backport.analysis.followups.line_overlap import edits_made, edits_undone, takes_back
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import is_chore, is_fix
from backport.analysis.source_lines import core_files
from backport.git.diff import Patch, first_parent_spans, patches_of
from backport.git.repository import Repository

# A PR that names a change is found at any distance. One that does not must be among the next few, or the next fixes.
NEXT_CHANGES = 30
_NEXT_FIXES = 100
_log = logging.getLogger(__name__)


class FollowupSearch:
    """Searches `history`, a stretch of the source branch from its oldest change on. An index is a position in it."""

    def __init__(self, repository: Repository, history: Sequence[MergedChange]) -> None:
        self._repository, self.history = repository, history
        self._patches: dict[str, Patch] = {}
        self._fixes: list[int] = []
        self._later_fixes = (index for index, change in enumerate(history) if is_fix(change.title))
        # All the messages are kept as one text, which is quick to search, with the offset at which each starts.
        messages = ["".join(f"{commit.message}\n" for commit in change.commits) for change in history]
        self._messages, self._starts = "".join(messages), [0, *accumulate(map(len, messages))]

    def patches(self, changes: Sequence[MergedChange]) -> list[Patch]:
        unread = [change.commit for change in changes if change.commit.id not in self._patches]
        read = patches_of(self._repository.git, first_parent_spans(unread))
        self._patches |= {commit.id: read.get(commit.id, []) for commit in unread}
        return [self._patches[change.commit.id] for change in changes]

    def find(self, changes: Sequence[OriginalChange]) -> list[list[Followup]]:
        """Returns each change's follow-ups. One diff, limited to their files, tells which PRs are worth reading."""
        changes = [change._replace(patch=_without_settings(change.patch)) for change in changes]
        nearby = [self._nearby(change) for change in changes]
        paths = {file.path for change in changes for file in core_files(change.patch)}
        partial = self._partial_patches(set().union(*nearby), paths) if paths else {}
        undone = {index: edits_undone(patch) for index, patch in partial.items()}
        suspects = []
        for change, indexes in zip(changes, nearby, strict=True):
            edits = edits_made(core_files(change.patch))
            overlapping = {index for index in indexes if not edits.isdisjoint(undone.get(index, ()))}
            suspects.append(sorted(overlapping | self._naming(change)))
        self.patches([self.history[index] for index in set().union(*suspects)])  # One git call reads them all.
        return [list(self._in_force(change, indexes)) for change, indexes in zip(changes, suspects, strict=True)]

    def change_at(self, index: int) -> OriginalChange:
        change = self.history[index]
        return OriginalChange(change.commits, change.pr, self.patches([change])[0], index + 1)

    def _in_force(self, change: OriginalChange, suspects: list[int]) -> Iterator[Followup]:
        """Yields the follow-ups among the suspects, except a revert that was undone and the change that undid it."""
        relands = set()
        for index in suspects:
            if index in relands:
                continue
            followup = classify(self._repository, change, self.history[index], self.change_at(index).patch)
            if followup and followup.kind == "reverted" and (reland := self._find_reland(index, suspects)) is not None:
                _log.debug("%s undoes the revert %s", self.history[reland].cause.label, followup.change.cause.label)
                relands.add(reland)
            elif followup:
                yield followup

    def _find_reland(self, revert_index: int, suspects: list[int]) -> int | None:
        """Returns the index of the first change that undoes a revert."""
        revert = self.change_at(revert_index)
        indexes = self._naming(revert) | self._nearby(revert) | {index for index in suspects if index > revert_index}
        patches = self._partial_patches(indexes, {file.path for file in core_files(revert.patch)})
        return next((index for index in sorted(patches) if takes_back(revert.patch, patches[index])), None)

    def _nearby(self, change: OriginalChange) -> set[int]:
        end = min(change.next_index + NEXT_CHANGES, len(self.history))
        following = (index for index in range(change.next_index, end) if not is_chore(self.history[index].title))
        return {*following, *self._fixes_from(end)}

    def _fixes_from(self, start: int) -> list[int]:
        """Returns the indexes of the next fixes. Titles are read only as far as that takes."""
        while (first := bisect_left(self._fixes, start)) + _NEXT_FIXES > len(self._fixes):
            if (index := next(self._later_fixes, None)) is None:
                break
            self._fixes.append(index)
        return self._fixes[first : first + _NEXT_FIXES]

    def _naming(self, change: OriginalChange) -> set[int]:
        """Returns the indexes of the later changes whose messages name this one."""
        indexes = set()
        for name in {str(change.pr or change.commits[0].id), *(commit.id[:7] for commit in change.commits)}:
            index = change.next_index - 1
            while (offset := self._messages.find(name, self._starts[index + 1])) >= 0:
                index = bisect_right(self._starts, offset) - 1
                indexes.add(index)
        return {index for index in indexes if change.is_named_in(self.history[index].words)}

    def _partial_patches(self, indexes: Iterable[int], paths: set[str]) -> dict[int, Patch]:
        """Returns patches by index. One that has not been read whole is limited to `paths`, or left out if empty."""
        commits = {index: self.history[index].commit for index in sorted(indexes)}
        unread = [commit for commit in commits.values() if commit.id not in self._patches]
        patches = patches_of(self._repository.git, first_parent_spans(unread), paths) | self._patches
        return {index: patches[commit.id] for index, commit in commits.items() if commit.id in patches}


def _without_settings(patch: Patch) -> Patch:
    """Leaves out hidden files and folders. They hold the settings of CI and tools, which every PR edits in turn."""
    return [file for file in patch if not file.path.startswith(".")] or patch
