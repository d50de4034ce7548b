"""Which of many landings a branch holds. Marks and lines are indexed once, and `presence` decides the doubtful ones."""

from collections.abc import Collection, Sequence
from functools import cache

from backport.analysis.already_applied import detector
from backport.analysis.already_applied.backport_markers import REVERTING, Marker, is_port, numbers_in
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.already_applied.patch_coverage import patch_coverage
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.source_lines import added_lines, essence, is_code, removed_lines, signature, telling
from backport.git.diff import FilePatch, Patch
from backport.git.merge_tree import span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Step


class ReleaseIndex(BranchHistory):
    def __init__(self, repository: Repository, head: str, own: list[Commit]) -> None:
        super().__init__(repository, head, own)
        self._age = {commit.id: age for age, commit in enumerate(own)}
        self._patches = super().patches([each for each in own if len(each.parents) == 1])
        self._writers: dict[str, set[str]] = {}
        for name, patch in self._patches.items():
            for path in {path for file in patch for path in (file.path, file.old_path)}:
                self._writers.setdefault(path, set()).add(name)
        self._marks = cache(lambda landing: self.marks.of(landing.commit, landing.pr))
        self._lines: set[str] = set()
        # For a path and a line, the age of the newest commit that may have undone a backport by adding or removing it.
        self._added: dict[tuple[str, str], int] = {}
        self._removed: dict[tuple[str, str], int] = {}
        for commit in reversed(own):
            suspect = not is_port(commit) or REVERTING.search(commit.message)
            for file in essence(self._patches.get(commit.id, [])):
                added, removed = set(added_lines([file])), set(removed_lines([file]))
                self._lines |= added | {f"-{line}" for line in removed}
                if suspect:
                    self._added |= {(file.path, line): self._age[commit.id] for line in added}
                    self._removed |= {(file.path, line): self._age[commit.id] for line in removed}

    def patches(self, commits: Sequence[Commit]) -> dict[str, Patch]:
        known = {each.id: self._patches[each.id] for each in commits if each.id in self._patches}
        return known | super().patches([each for each in commits if each.id not in known])

    def edits(self, after: str, paths: Collection[str], most: int) -> dict[str, Patch]:
        """From the index: git would walk the whole branch each time."""
        names = set().union(*(self._writers.get(path, ()) for path in paths))
        ages = sorted(age for name in names if (age := self._age[name]) < self._age.get(after, len(self.own)))
        newest = (self.own[age].id for age in reversed(ages[:most]))
        return {
            name: [file for file in self._patches[name] if file.path in paths or file.old_path in paths]
            for name in newest
        }

    def is_worth_reading(self, landing: MergedChange, paths: Sequence[str]) -> bool:
        """Without a mark, the branch holds it only if it has changed most of the same files."""
        code = [path for path in paths if is_code(path)] or paths
        return bool(self._marks(landing)) or 2 * len(self._writers.keys() & code) > len(code)

    def may_hold(self, landing: MergedChange, patch: Patch) -> bool:
        """By the index alone."""
        marks = self._marks(landing)
        named = any(mark == Marker.COPY or landing.pr in numbers_in(commit.subject) for commit, mark in marks.items())
        return named or self._has_lines(essence(patch))

    def _copy_of(self, landing: MergedChange) -> Commit | None:
        """The newest commit that claims to be its copy."""
        copies = (commit for commit, mark in self._marks(landing).items() if mark == Marker.COPY)
        return min(copies, key=lambda commit: self._age[commit.id], default=None)

    def trace(self, landing: MergedChange, patch: Patch) -> detector.Detection | None:
        code, copy = essence(patch), self._copy_of(landing)
        if copy and copy.id in self._patches and code and not self._may_be_undone(copy):
            carried = self._patches[copy.id]
            if all(_edit(file) in map(_edit, carried) for file in code):
                return detector.Detection(copy, True)
            span = span_of(self.repository, landing.commit.id)
            if not patch_coverage(self.repository.git, code, span, copy.id, [carried], Marker.COPY).doubt:
                return detector.Detection(copy, True)
        if self._marks(landing) or self._has_lines(code):
            return detector.detect_on(self, [Step(landing.commit.id, "pending", landing.pr)])
        return None

    def _has_lines(self, code: Patch) -> bool:
        lines = set().union(*map(signature, code))
        return bool(lines) and self._lines.issuperset(lines)

    def _may_be_undone(self, copy: Commit) -> bool:
        """Whether later commits took back most of one of its hunks."""
        age = self._age[copy.id]
        for file in essence(self._patches[copy.id]):
            for hunk in file.hunks:
                for lines, index in ((telling(hunk.added), self._removed), (telling(hunk.removed), self._added)):
                    if 2 * sum(index.get((file.path, line), age) < age for line in lines) > len(lines):
                        return True
        return False


def _edit(file: FilePatch) -> object:
    return file.path, file.facts, [(hunk.heading, hunk.removed, hunk.added) for hunk in file.hunks]
