"""The commits that make a pick conflict: those that the release lacks, and those that only it has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from posixpath import dirname
from typing import NamedTuple

from backport.analysis.already_applied import detector
from backport.analysis.conflict_causes.blame import LineMismatch, hunks_since, line_mismatches, removers, writers
from backport.git.background import each_together
from backport.git.conflicts import Stages
from backport.git.merge_tree import ANYONE
from backport.git.pr_index import MergeIndex
from backport.git.pr_refs import pr_number, title_of
from backport.git.repository import Commit, Repository
from backport_evidence.errors import GitError
from backport_evidence.model.backport import ConflictCause, Step
from backport_validators.system.git_trees import Tree

_MOST_CAUSES = 5


class _DivergedSide(NamedTuple):
    """The pick's parent or the release, with the history that the other lacks."""

    tree: Tree
    history: MergeIndex
    on_release: bool

    def names(self, stages: Stages) -> dict[str, str]:
        """A conflict goes by one path, although this side may have the file under another."""
        stage = "2" if self.on_release else "1"
        blobs = {path: each[stage].id for path, each in stages.items() if stage in each}
        listing = ("--literal-pathspecs", "ls-tree", "-z", "--name-only", self.tree.commit, "--", *blobs)
        moved = blobs.keys() - self.tree.git.fields(*listing) if blobs else set()
        by_blob = {entry.id: name for name, entry in self.tree.files.items()} if moved else {}
        return {path: by_blob.get(blobs[path], path) if path in moved else path for path in stages}


_Weights = Counter[tuple[_DivergedSide, str]]  # how many lines each commit accounts for


class CauseFinder:
    """For one series, which starts on the commit `base`. Its own steps are never causes."""

    def __init__(self, repository: Repository, base: str, steps: Sequence[Step]) -> None:
        self.repository = repository
        self.base = base
        self._git = repository.git
        self._own = {step.source for step in steps} | {step.pr for step in steps if step.pr}
        self._backported: dict[ConflictCause, bool] = {}

    def of(self, source: str, onto: str, stages: Stages) -> dict[str, tuple[ConflictCause, ...]]:
        """By conflicted path, most telling first. `onto` is the tree or commit that `source` is picked on."""
        ranked = self.suspects(source, onto, stages)
        there = self.backported(cause for each in ranked.values() for cause in each)
        return {path: tuple(cause for cause in each if cause not in there) for path, each in ranked.items()}

    def backported(self, causes: Iterable[ConflictCause]) -> set[ConflictCause]:
        missing = {cause for cause in causes if not cause.on_release}
        new = list(missing.difference(self._backported))
        self._backported.update(zip(new, each_together(self._is_backported, new), strict=True))
        return {cause for cause in missing if self._backported[cause]}

    def suspects(self, source: str, onto: str, stages: Stages) -> dict[str, list[ConflictCause]]:
        """The causes, with those that are backported already."""
        parents = self.repository.commit(source).parents
        if not parents:
            return {path: [] for path in stages}
        # Blame puts what the earlier picks wrote on this commit, which is then left out.
        picks = ("commit-tree", "--no-gpg-sign", f"{onto}^{{tree}}", "-p", self.base, "-m", "picks")
        tip = self._git.text(*picks, env=ANYONE)
        self._own.add(tip)
        main = _DivergedSide(Tree(self._git, parents[0]), MergeIndex(self.repository, parents[0], self.base), False)
        release = _DivergedSide(Tree(self._git, tip), MergeIndex(self.repository, tip, parents[0]), True)
        on_main, on_release = each_together(lambda side: side.names(stages), (main, release))
        ours, theirs = hunks_since(
            self._git, parents[0], (tip, source), {*stages, *on_main.values(), *on_release.values()}
        )

        def weigh(path: str) -> _Weights:
            names = {main: on_main[path], release: on_release[path]}
            if not stages[path].keys() >= {"1", "2"}:
                return self._by_existence(names)
            has_lines = all(entry.is_file for entry in stages[path].values())
            found = line_mismatches(ours.get(names[main], ()), theirs.get(names[main], ())) if has_lines else []
            return self._by_lines(found, names) or self._by_files(names, "--max-count=2")

        def explain(path: str) -> list[ConflictCause]:
            try:
                return self._ranked(weigh(path))
            except GitError:  # A partial clone may be unable to get old versions, which the pick itself does not need.
                return []

        return dict(zip(stages, each_together(explain, stages), strict=True))

    def _by_existence(self, names: Mapping[_DivergedSide, str]) -> _Weights:
        added_or_deleted = ("--max-count=1", "--diff-filter=AD")
        # git proposes a path that neither side ever had for a new file whose folder has another name on the release.
        folders = {side: dirname(name) for side, name in names.items()}
        return self._by_files(names, *added_or_deleted) or self._by_files(folders, *added_or_deleted)

    def _by_lines(self, found: Sequence[LineMismatch], names: Mapping[_DivergedSide, str]) -> _Weights:
        main, release = names
        lines = {main: [clash.expected for clash in found], release: [clash.found for clash in found]}
        written = {
            side: writers(self._git, side.history.scope, names[side], (n for each in lines[side] for n in each))
            for side in names
        }
        weights = Counter((side, commit) for side in names for commit in written[side].values())
        for keeper, remover in ((main, release), (release, main)):
            # An old line that one side still has, where the other wrote none in its place, was removed there.
            gone = [
                line
                for kept, instead in zip(lines[keeper], lines[remover], strict=True)
                if written[remover].keys().isdisjoint(instead)
                for number, line in kept.items()
                if number not in written[keeper]
            ]
            if gone:
                counts = removers(self._git, remover.history.scope, names[remover], gone)
                weights.update({(remover, commit): count for commit, count in counts.items()})
        return weights

    def _by_files(self, names: Mapping[_DivergedSide, str], *which: str) -> _Weights:
        log = ("--literal-pathspecs", "log", "--format=%H", "--no-patch", "--no-renames", "--no-follow", *which)
        return Counter(
            (side, commit)
            for side, name in names.items()
            if name
            for commit in self._git.text(*log, *side.history.scope, "--", name).split()
        )

    def _ranked(self, weights: _Weights) -> list[ConflictCause]:
        """What the release lacks comes first, since that can be picked."""
        landed: Counter[ConflictCause] = Counter()
        for (side, commit_id), lines in weights.items():
            if commit_id not in self._own:
                cause = _cause(side.history.of(commit_id), side.on_release)
                if self._own.isdisjoint((cause.commit, cause.pr)):
                    landed[cause] += lines
        return sorted(landed, key=lambda cause: (cause.on_release, -landed[cause]))[:_MOST_CAUSES]

    def _is_backported(self, cause: ConflictCause) -> bool:
        found = detector.detect(self.repository, [Step(cause.commit, "pending", cause.pr, cause.title)], self.base)
        return bool(found and found.applied)


def _cause(commit: Commit, on_release: bool) -> ConflictCause:
    return ConflictCause(commit.id, pr_number(commit), on_release, title_of(commit))
