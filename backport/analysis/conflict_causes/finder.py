"""Finds the commits that make a pick conflict: those that the release lacks, and those that only it has."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from posixpath import dirname
from typing import NamedTuple

from backport.analysis.already_applied.detector import is_applied
from backport.analysis.conflict_causes.blame import LineMismatch, blame_lines, blame_removals, line_mismatches
from backport.git.background import map_in_threads
from backport.git.conflicts import Stages
from backport.git.diff import patches_of
from backport.git.merge_tree import scratch_commit
from backport.git.pr_index import MergeIndex
from backport.git.pr_refs import pr_number, title_of
from backport.git.repository import Repository
from backport_evidence.errors import GitError
from backport_evidence.model.backport import ConflictCause, Step
from backport_validators.system.git_trees import Tree

_MOST_CAUSES = 5
_log = logging.getLogger(__name__)


class _DivergedSide(NamedTuple):
    """The pick's parent or the release, with the history that the other lacks."""

    tree: Tree
    history: MergeIndex
    on_release: bool

    def own_paths(self, stages: Stages) -> dict[str, str]:
        """Maps each conflicted path to the one that the file has on this side, which differs after a rename."""
        stage = "2" if self.on_release else "1"
        blobs = {path: entries[stage].id for path, entries in stages.items() if stage in entries}
        listing = ("--literal-pathspecs", "ls-tree", "-z", "--name-only", self.tree.commit, "--", *blobs)
        moved = blobs.keys() - self.tree.git.fields(*listing) if blobs else set()
        by_blob = {entry.id: name for name, entry in self.tree.files.items()} if moved else {}
        return {path: by_blob.get(blobs[path], path) if path in moved else path for path in stages}


_Weights = Counter[tuple[_DivergedSide, str]]  # how many lines each commit accounts for


class CauseFinder:
    """Explains the conflicts of one series, which starts on the commit `base`. Its own steps are never causes."""

    def __init__(self, repository: Repository, base: str, steps: Sequence[Step]) -> None:
        self.repository, self.base, self._git = repository, base, repository.git
        self._own = {step.source for step in steps} | {step.pr for step in steps if step.pr}
        self._backported: dict[ConflictCause, bool] = {}

    def find(self, source: str, onto: str, stages: Stages) -> dict[str, tuple[ConflictCause, ...]]:
        """Returns each conflicted path's causes, best first. `onto` is the tree or commit that `source` goes on."""
        suspects = self.suspects(source, onto, stages)
        backported = self.backported(cause for causes in suspects.values() for cause in causes)
        return {path: tuple(cause for cause in suspects[path] if cause not in backported) for path in suspects}

    def backported(self, causes: Iterable[ConflictCause]) -> set[ConflictCause]:
        """Returns those causes from the source branch that the release has a backport of."""
        on_main = {cause for cause in causes if not cause.on_release}
        new = list(on_main.difference(self._backported))
        answers = map_in_threads(lambda cause: is_applied(self.repository, cause.commit, cause.pr, self.base), new)
        self._backported.update(zip(new, answers, strict=True))
        return {cause for cause in on_main if self._backported[cause]}

    def suspects(self, source: str, onto: str, stages: Stages) -> dict[str, list[ConflictCause]]:
        """Returns each conflicted path's causes, including those that are backported already."""
        parents = self.repository.commit(source).parents
        if not parents:
            return {path: [] for path in stages}
        # Blame puts what the earlier picks wrote on this commit, which is then left out.
        parent, tip = parents[0], scratch_commit(self._git, onto, "picks", self.base)
        self._own.add(tip)
        main = _DivergedSide(Tree(self._git, parent), MergeIndex(self.repository, parent, self.base), False)
        release = _DivergedSide(Tree(self._git, tip), MergeIndex(self.repository, tip, parent), True)
        on_main, on_release = map_in_threads(lambda side: side.own_paths(stages), (main, release))
        all_paths = {*stages, *on_main.values(), *on_release.values()}
        # With --histogram the hunks are cut as git's merge cuts them.
        patches = patches_of(self._git, [(parent, tip), (parent, source)], all_paths, "--histogram")
        ours, theirs = ({file.old_path: file.hunks for file in patches.get(commit, ())} for commit in (tip, source))

        def weigh(path: str) -> _Weights:
            paths = {main: on_main[path], release: on_release[path]}
            if not stages[path].keys() >= {"1", "2"}:
                return self._weigh_by_existence(paths)
            has_lines = all(entry.is_file for entry in stages[path].values())
            mismatches = line_mismatches(ours.get(paths[main], ()), theirs.get(paths[main], ())) if has_lines else ()
            return self._weigh_by_lines(list(mismatches), paths) or self._weigh_by_log(paths, "--max-count=2")

        def explain(path: str) -> list[ConflictCause]:
            try:
                return self._rank(path, weigh(path))
            except GitError as error:  # A partial clone may be unable to get old versions, which a pick does not need.
                _log.debug("The causes of the conflict in %s cannot be traced: %s", path, error)
                return []

        return dict(zip(stages, map_in_threads(explain, stages), strict=True))

    def _weigh_by_existence(self, paths: Mapping[_DivergedSide, str]) -> _Weights:
        added_or_deleted = ("--max-count=1", "--diff-filter=AD")
        # git proposes a path that neither side ever had for a new file whose folder has another name on the release.
        folders = {side: dirname(path) for side, path in paths.items()}
        return self._weigh_by_log(paths, *added_or_deleted) or self._weigh_by_log(folders, *added_or_deleted)

    def _weigh_by_lines(self, mismatches: Sequence[LineMismatch], paths: Mapping[_DivergedSide, str]) -> _Weights:
        main, release = paths
        hunks = {main: [hunk.expected for hunk in mismatches], release: [hunk.found for hunk in mismatches]}
        numbers = {side: {number for lines in hunks[side] for number in lines} for side in paths}
        blamed = {side: blame_lines(self._git, side.history.scope, paths[side], numbers[side]) for side in paths}
        weights = Counter((side, commit) for side in paths for commit in blamed[side].values())
        for keeper, remover in ((main, release), (release, main)):
            # An old line that one side still has, where the other wrote none in its place, was removed there.
            pairs = zip(hunks[keeper], hunks[remover], strict=True)
            unreplaced = [kept for kept, instead in pairs if blamed[remover].keys().isdisjoint(instead)]
            if gone := [line for kept in unreplaced for number, line in kept.items() if number not in blamed[keeper]]:
                counts = blame_removals(self._git, remover.history.scope, paths[remover], gone)
                weights.update({(remover, commit): count for commit, count in counts.items()})
        return weights

    def _weigh_by_log(self, paths: Mapping[_DivergedSide, str], *filters: str) -> _Weights:
        log = ("--literal-pathspecs", "log", "--format=%H", "--no-patch", "--no-renames", "--no-follow", *filters)
        logs = {side: self._git.text(*log, *side.history.scope, "--", path) for side, path in paths.items() if path}
        return Counter((side, commit) for side, commits in logs.items() for commit in commits.split())

    def _rank(self, path: str, weights: _Weights) -> list[ConflictCause]:
        """Returns the heaviest causes. Those that the release lacks come first, since they can be picked."""
        by_cause: Counter[ConflictCause] = Counter()
        for (side, commit_id), lines in weights.items():
            if commit_id not in self._own:
                commit = side.history.pr_commit_of(commit_id)
                cause = ConflictCause(commit.id, pr_number(commit), side.on_release, title_of(commit))
                if self._own.isdisjoint((cause.commit, cause.pr)):
                    by_cause[cause] += lines
        for cause, weight in by_cause.items():
            branch = "release" if cause.on_release else "source branch"
            _log.debug("%s conflicts because of %s on the %s (weight %d)", path, cause.label, branch, weight)
        return sorted(by_cause, key=lambda cause: (cause.on_release, -by_cause[cause]))[:_MOST_CAUSES]
