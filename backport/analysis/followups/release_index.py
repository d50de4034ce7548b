"""Tells which of many changes a release has. Markers and lines are indexed once; the detector decides the rest."""

import logging
from collections.abc import Collection, Sequence
from functools import cache

from backport.analysis.already_applied.backport_markers import REVERTING, Marker, is_port, numbers_in
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.already_applied.detector import Detection, Detector
from backport.analysis.already_applied.patch_coverage import patch_coverage
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import is_bump
from backport.analysis.source_lines import core_files, is_code, signature, substantive
from backport.git.diff import FilePatch, Patch
from backport.git.merge_tree import span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Step

_log = logging.getLogger(__name__)


class ReleaseIndex(BranchHistory):
    def __init__(self, repository: Repository, head: str, own: list[Commit]) -> None:
        super().__init__(repository, head, own)
        self._age = {commit.id: age for age, commit in enumerate(own)}
        self._patches = super().patches([commit for commit in own if len(commit.parents) == 1])
        self._ages_by_path: dict[str, set[int]] = {}
        for commit_id, patch in self._patches.items():
            for path in {path for file in patch for path in (file.path, file.old_path)}:
                self._ages_by_path.setdefault(path, set()).add(self._age[commit_id])
        self._markers_for = cache(lambda change: self.markers.find(change.commit, change.pr))
        self._lines: set[str] = set()
        # For a path and a line, the age of the newest commit that may have undone a backport by adding or removing it.
        self._added: dict[tuple[str, str], int] = {}
        self._removed: dict[tuple[str, str], int] = {}
        for commit in reversed(own):
            may_undo = not is_port(commit) or REVERTING.search(commit.message)
            for file in core_files(self._patches.get(commit.id, [])):
                self._lines.update(file.worded_added, (f"-{line}" for line in file.worded_removed))
                if may_undo:
                    self._added |= {(file.path, line): self._age[commit.id] for line in file.worded_added}
                    self._removed |= {(file.path, line): self._age[commit.id] for line in file.worded_removed}

    def patches(self, commits: Sequence[Commit]) -> dict[str, Patch]:
        known = {commit.id: self._patches[commit.id] for commit in commits if commit.id in self._patches}
        return known | super().patches([commit for commit in commits if commit.id not in known])

    def edits(self, after: str, paths: Collection[str], most: int) -> dict[str, Patch]:
        """Answers from the index, because git would walk the whole branch each time."""
        limit = self._age.get(after, len(self.own))
        ages = sorted({age for path in paths for age in self._ages_by_path.get(path, ()) if age < limit})
        patches = {self.own[age].id: self._patches[self.own[age].id] for age in reversed(ages[:most])}
        return {key: [file for file in patches[key] if file.path in paths or file.old_path in paths] for key in patches}

    def is_worth_reading(self, change: MergedChange, paths: Sequence[str]) -> bool:
        """Returns whether the release has a marker for the change, or has changed most of the same files."""
        code = [path for path in paths if is_code(path)] or paths
        return bool(self._markers_for(change)) or 2 * len(self._ages_by_path.keys() & code) > len(code)

    def may_hold(self, change: MergedChange, patch: Patch) -> bool:
        """Returns whether the index alone suggests that the release has the change."""
        markers = self._markers_for(change)
        named = Marker.COPY in markers.values() or any(change.pr in numbers_in(commit.subject) for commit in markers)
        return named or self._has_lines(core_files(patch))

    def detect(self, change: MergedChange, patch: Patch) -> Detection | None:
        """Finds the change on the release. An intact copy is accepted at once, and the detector decides otherwise."""
        code, markers = core_files(patch), self._markers_for(change)
        copies = (commit for commit, marker in markers.items() if marker == Marker.COPY)
        copy = min(copies, key=lambda commit: self._age[commit.id], default=None)
        if is_bump(change.title):  # A bot bumps each branch in turn, by the thousand, and each bump undoes the last.
            twin = copy or next(iter(markers), None)
            return Detection(twin, True) if twin and self._has_lines(code) else None
        if copy and copy.id in self._patches and code and not self._may_be_undone(copy):
            copied, span = self._patches[copy.id], span_of(self.repository, change.commit.id)
            identical = all(_without_places(file) in map(_without_places, copied) for file in code)
            if identical or not patch_coverage(self.repository.git, code, span, copy.id, [copied], Marker.COPY).doubt:
                _log.debug("%.8s counts as applied: %.8s is marked as its copy and is whole", change.commit.id, copy.id)
                return Detection(copy, True)
        if markers or self._has_lines(code):
            return Detector(self, [Step(change.commit.id, "pending", change.pr)]).find_copy()
        return None

    def _has_lines(self, code: Patch) -> bool:
        lines = set().union(*map(signature, code))
        return bool(lines) and self._lines.issuperset(lines)

    def _may_be_undone(self, copy: Commit) -> bool:
        """Returns whether later commits took back most of one of its hunks."""
        age = self._age[copy.id]
        for file in core_files(self._patches[copy.id]):
            for hunk in file.hunks:
                for lines, ages in ((substantive(hunk.added), self._removed), (substantive(hunk.removed), self._added)):
                    if 2 * sum(ages.get((file.path, line), age) < age for line in lines) > len(lines):
                        return True
        return False


def _without_places(file: FilePatch) -> object:
    return file.path, file.facts, [(hunk.heading, hunk.removed, hunk.added) for hunk in file.hunks]
