"""Decides whether a change is on a branch already. To say so wrongly loses a fix, so a marker is never enough."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker, ids_in, name_of, numbers_in
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.already_applied.prefilter import is_much_of, looks_applied, shared_lines
from backport.analysis.source_lines import core_files, removed_lines
from backport.git.diff import Patch, cached_patch
from backport.git.merge_tree import Span, effect, span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

MOST_COMMITS = 10_000  # of one branch since it parted from the other
_MOST_UNMARKED = 100
_MOST_MARKED = 4
_log = logging.getLogger(__name__)


class Detection(NamedTuple):
    """The commit that seems to have brought a change to the branch."""

    commit: Commit
    applied: bool
    doubt: str = ""  # why the change may be missing all the same; empty if the commit only speaks of it
    likely: bool = True  # False where nothing but a part of its lines points to the commit
    marked: bool = False
    changed: bool = False  # it was adapted, or its lines have changed since
    missing: tuple[str, ...] = ()  # the files whose change is not all there

    @property
    def _subject(self) -> str:
        """The commit's name, at the start of a sentence."""
        return name_of(self.commit).replace("the ", "The ")

    @property
    def explanation(self) -> str:
        return f"{self._subject} looks like it, but {self.doubt}." if self.doubt else ""

    def warnings(self, conflicted: bool = False) -> tuple[PickWarning, ...]:
        """Returns the warnings for the PR, whether it counts as applied or is picked all the same."""
        name, messages = self._subject, {}
        if self.applied and self.changed:
            messages[WarningKind.CHANGED_SINCE] = f"It is there as {name_of(self.commit)}, adapted or changed since."
        if self.applied and self.missing:
            messages[WarningKind.INCOMPLETE] = f"{name} lacks some or all of its change to {', '.join(self.missing)}."
        if self.marked and not self.applied:
            messages[WarningKind.MENTIONED] = f"{name} on the branch names it already: {self.commit.subject}"
        if self.doubt and conflicted and self.likely:
            messages[WarningKind.MAYBE_APPLIED] = f"{self.explanation} If the change is there, use --skip."
        elif self.doubt:
            messages[WarningKind.PARTLY_APPLIED] = self.explanation
        return tuple(PickWarning(kind, message) for kind, message in messages.items())


@lru_cache(maxsize=8)
def own_commits(repository: Repository, source: str, head: str) -> list[Commit]:
    """Returns the commits that `head` has and `source` lacks, newest first. It is cached, so both must be ids."""
    return repository.log("--topo-order", f"--max-count={MOST_COMMITS}", f"{source}..{head}")


def detect(repository: Repository, steps: Sequence[Step], head: str, span: Span | None = None) -> Detection | None:
    """Looks on `head` for one commit's change, or for that of all the commits of one PR, which is `span`."""
    last = steps[-1].source
    own = own_commits(repository, last, head)
    detector = Detector(BranchHistory(repository, head, own), steps, span)
    must_ask_git = len(own) in (0, MOST_COMMITS)  # Otherwise an ancestor is the parent of one of `own`.
    if any(last in commit.parents for commit in own) or (must_ask_git and repository.git.is_ancestor(last, head)):
        return detector.check_ancestor()
    found = detector.find_copy() if own else None
    if not found:
        _log.debug("%.8s is not applied: no commit of the branch at %.8s looks like it", last, head)
    return found


def is_applied(repository: Repository, commit: str, pr: int | None, head: str) -> bool:
    found = detect(repository, [Step(commit, "pending", pr)], head)
    return bool(found and found.applied)


class Detector:
    """Looks for one change on one branch. It imports the line-by-line comparisons late, as most picks need none."""

    def __init__(self, branch: BranchHistory, steps: Sequence[Step], span: Span | None = None) -> None:
        self._branch, self._git = branch, branch.repository.git
        self._sources = [branch.repository.commit(step.source) for step in steps]
        self._last = self._sources[-1].id
        self._span = span or (span_of(branch.repository, steps[0].source)[0], steps[-1].source)
        # For a part of a PR the number tells nothing: its other commits, picked a moment ago, name it too.
        self._pr = steps[0].pr if len(steps) == steps[0].parts else None
        self._patches: dict[str, Patch] = {}

    def check_ancestor(self) -> Detection:
        """Checks that a change which the branch has inherited is still in force."""
        from backport.analysis.already_applied.undo_detection import undo_status

        change = core_files(cached_patch(self._branch.repository, self._span))
        changed, doubt = undo_status(self._branch, change, self._sources, self._pr, self._last)
        _log.debug("%.8s is an ancestor of the branch, and %s", self._last, doubt or "counts as applied")
        return Detection(self._sources[-1], not doubt, doubt, changed=changed)

    def find_copy(self) -> Detection | None:
        """Returns the commit that applied the change, or else the likeliest that resembles it or names it."""
        change = cached_patch(self._branch.repository, self._span)
        by_source = [self._branch.markers.find(source, self._pr) for source in self._sources]
        marked = [commit for commit in self._branch.own if any(commit in markers for markers in by_source)]
        copies = [[commit for commit in marked if markers.get(commit) == Marker.COPY] for markers in by_source]
        ports = {commit for commit in marked if by_source[-1].get(commit) == Marker.PORT}
        doubtful = []
        for commits, marker in self._candidates(change, marked, copies) if change else ():
            if found := self._compare(change, commits, Marker.PORT if ports.issuperset(commits) else marker):
                if found.applied:
                    return found
                doubtful.append(found._replace(marked=found.commit in marked))
        for commit in marked:
            # A number in the body, or a like title, is too common to warn about.
            named = self._pr in numbers_in(commit.subject) or self._last.startswith(ids_in(commit.subject))
            if named or any(commit in of_source for of_source in copies):
                doubtful.append(Detection(commit, False, marked=True))
        return doubtful[0] if doubtful else None

    def _candidates(
        self, change: Patch, marked: list[Commit], copies: list[list[Commit]]
    ) -> Iterator[tuple[list[Commit], Marker]]:
        """Yields the sets of commits that may hold the change, likeliest first. `copies` has a list for each source."""
        newest_copies = {of_source[0] for of_source in copies} if all(copies) else set()
        if newest_copies:
            yield [commit for commit in marked if commit in newest_copies], Marker.COPY
        if not marked and not looks_applied(self._git, change, self._branch.head, or_lacks_old=True):
            return
        paths = {path for file in core_files(change) for path in (file.path, file.old_path)}
        nearby = self._branch.edits(self._last, paths, _MOST_UNMARKED)
        self._read_patches(marked[:_MOST_MARKED])
        patches = nearby | self._patches
        read = [commit for commit in self._branch.own if commit.id in patches]
        shared = {commit: shared_lines(change, patches[commit.id]) for commit in read}
        sharing = [commit for commit in read if shared[commit]]
        touching = [commit for commit in marked[:_MOST_MARKED] if commit in sharing or commit.id in nearby]
        yield from (([commit], Marker.MENTION) for commit in touching if commit not in newest_copies)
        marker = Marker.MENTION if marked else Marker.NONE
        if is_much_of(change, set().union(*shared.values())):
            if unmarked := [commit for commit in sharing if commit not in touching]:
                yield [max(unmarked, key=lambda commit: len(shared[commit]))], marker
            if len(sharing) > 1:
                yield sharing, marker

    def _compare(self, change: Patch, commits: list[Commit], marker: Marker) -> Detection | None:
        """Checks that the commits, newest first, hold the whole change, and that nothing has undone it since."""
        from backport.analysis.already_applied.patch_coverage import patch_coverage
        from backport.analysis.already_applied.undo_detection import undo_status

        newest, patches = commits[0], self._read_patches(commits)
        files = [file for patch in patches for file in patch]
        doubt, counts, missing, as_applied = patch_coverage(self._git, change, self._span, newest.id, patches, marker)
        if doubt:
            _log.debug("%.8s is not whole in %.8s (marker %s): %s", self._last, newest.id, marker.name, counts)
            has_every_line = shared_lines(change, files) == shared_lines(change, change)
            likely = marker == Marker.COPY or has_every_line or (marker != Marker.NONE and counts.made > 0)
            return Detection(newest, False, doubt, likely=likely) if likely or counts.made else None
        changed, doubt = undo_status(self._branch, as_applied, [*self._sources, *commits], self._pr, newest.id)
        # A value may come round again: an older change to the same text, since replaced, is not this one.
        replaces_same_lines = set(removed_lines(core_files(change))) <= set(removed_lines(files))
        if changed and marker != Marker.COPY and not replaces_same_lines:
            doubt = doubt or "its lines have changed since"
        outcome = f"but {doubt}" if doubt else "so it counts as applied"
        _log.debug("%.8s is whole in %.8s (marker %s), %s", self._last, newest.id, marker.name, outcome)
        return Detection(newest, not doubt, doubt, changed=changed or counts.adapted > 0, missing=missing)

    def _read_patches(self, commits: Sequence[Commit]) -> list[Patch]:
        unread = [commit for commit in commits if commit.id not in self._patches]
        self._patches |= {commit.id: [] for commit in unread} | self._branch.patches(unread)
        return [self._patches[commit.id] for commit in commits]


def needs_picking_again(repository: Repository, applied: Step, picked: Step, before: str, after: str) -> bool:
    """Returns whether an applied step has something to do again, after a pick that precedes it on the source branch."""
    if (applied.pr and applied.pr == picked.pr) or not repository.git.commit_id(applied.source):
        return False
    if repository.git.is_ancestor(applied.source, picked.source):
        return False
    span = span_of(repository, applied.source)
    effect_after = effect(repository, span, after)
    return effect_after != "nothing" and effect_after != effect(repository, span, before)
