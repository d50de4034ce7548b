"""Moves a batch's queue on."""

from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from backport.analysis.already_applied import detector
from backport.git.merge_tree import span_of
from backport.git.repository import Repository
from backport.record.state import Batch, SeriesState
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

_MOST_PATHS = 1000  # for one command line


class Queue:
    """`save` is called after every move."""

    def __init__(self, repository: Repository, state: SeriesState, batch: Batch, save: Callable[[], None]) -> None:
        self._repository = repository
        self._state = state
        self._batch = batch
        self._save = save
        self.done: list[Step] = []
        self._footing: dict[str, set[str] | None] = {}

    def hold(self, step: Step) -> None:
        self._batch.queue[0] = step
        self._save()

    def settle(self, step: Step, head: str) -> None:
        """Leaves a step that made no commit to be noted on the next one that does."""
        if step.release_only:
            pass
        elif step.outcome == "picked":
            self._state.unnoted = []
        elif step not in self._batch.applied:  # The record says so already.
            self._state.unnoted = [*self._state.unnoted, step]
        self.advance(step, head)

    def advance(self, step: Step, head: str) -> None:
        batch = self._batch
        before, batch.head = batch.head, head
        del batch.queue[0]
        self.done.append(step)
        batch.applied = [each for each in batch.applied if each.source != step.source]
        if step.outcome == "applied" and not step.release_only:
            batch.applied.append(step)
        elif step.outcome == "picked" and not step.release_only:
            self._requeue_disturbed(step, before)
        self._save()

    def _requeue_disturbed(self, picked: Step, before: str) -> None:
        """A PR that removes a line has nothing to do until the PR that adds the line is picked."""
        batch = self._batch
        notice = PickWarning(
            WarningKind.ORDER, f"It was asked for before {picked.label}, which it builds on, so it is tried after it."
        )
        waiting = {step.source for step in batch.queue}
        near = self._within_reach([step for step in batch.applied if step.source not in waiting], before)
        again = [step for step in near if detector.is_disturbed(self._repository, step, picked, before, batch.head)]
        batch.applied = [step for step in batch.applied if step not in again]
        place = len(list(takewhile(lambda step: picked.pr and step.pr == picked.pr, batch.queue)))
        batch.queue[place:place] = [
            replace(step.without_advice(), outcome="pending").with_warnings(notice) for step in again
        ]

    def _within_reach(self, applied: list[Step], before: str) -> list[Step]:
        """Those whose files the last pick may have changed. To try each after every pick would take quadratic time."""
        if not applied:
            return []
        changed = set(self._repository.git.fields("diff-tree", "-r", "-z", "--name-only", before, self._batch.head))
        near = []
        for step in applied:
            if step.source not in self._footing:
                self._footing[step.source] = self._paths_of(step, before)
            paths = self._footing[step.source]
            if paths is None or not paths.isdisjoint(changed):
                del self._footing[step.source]
                near.append(step)
        return near

    def _paths_of(self, step: Step, head: str) -> set[str] | None:
        """None if `head` lacks one of them, and so may have that file under another name."""
        git = self._repository.git
        if not git.commit_id(step.source):
            return None
        paths = git.fields("diff-tree", "-r", "-z", "--name-only", *span_of(self._repository, step.source))
        found = git.fields(
            "--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", head, "--", *paths[:_MOST_PATHS]
        )
        return set(paths) if set(paths) <= set(found) else None
