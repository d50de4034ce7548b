"""Decides what becomes of each step of a queue."""

import logging
from collections.abc import Callable
from itertools import takewhile
from typing import Protocol

from backport.analysis.already_applied import detector
from backport.git.merge_tree import Merge, effect, merge_drivers, span_of
from backport.picking.sequencer.prefetch import detect_applied
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.replay import choose_commit
from backport.picking.worktree.files import FileModes, lfs_warnings, written_by
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

_log = logging.getLogger(__name__)


class Applier(Protocol):
    """Makes the commits, which is all that differs between `cherry-pick` and `plan`."""

    def apply(self, step: Step, written: FileModes) -> str | Merge | None:
        """Picks the step onto the batch's head. Returns the new commit, the conflict, or None if nothing changed."""

    def reword(self, step: Step, commit: str) -> str:
        """Brings the record in the newest commit up to date, and returns that commit's new id."""

    def take_suggestions(self, step: Step, merge: Merge, tree: str) -> None:
        """Settles a conflict with the suggested `tree`, which no person has reviewed."""

    def stop(self, step: Step, merge: Merge, tree: str) -> None:
        """Deals with a conflict that needs a person. `tree` is its likeliest resolution."""


class Sequencer:
    """Leaves out each step whose change the branch has already, and has `applier` commit the others.

    `on_conflict` either settles the step, so that the run goes on, or holds it with the outcome "conflict".
    Calls run one way: from here to `on_conflict`, from both to the applier, and from all three to the queue.
    """

    def __init__(
        self, queue: Queue, applier: Applier, on_conflict: Callable[[Step, Merge], None], *, check_names: bool = True
    ) -> None:
        self._queue = queue
        self._repository = queue.repository
        self._batch = queue.batch
        self._applier = applier
        self._on_conflict = on_conflict
        self._check_names = check_names

    def run(self) -> None:
        """Goes on until the queue is empty or its first step is held at a conflict."""
        steps = self._batch.queue
        while steps and steps[0].outcome != "conflict":
            if steps[0].outcome != "pending":  # A refresh carries it over as it was.
                self._queue.settle(steps[0], steps[0].outcome)
            elif not self._settle_applied_pr():
                self._pick(steps[0])

    def _settle_applied_pr(self) -> bool:
        """Settles a PR of several commits at once if the branch has its whole change, and returns whether it did."""
        # Tried by itself, one of its commits might conflict with the later ones, or undo them.
        first, head = self._batch.queue[0], self._batch.head
        span = self._batch.spans.get(first.source)
        if span is None:
            return False
        steps = list(takewhile(lambda step: step.pr == first.pr, self._batch.queue))
        warnings: tuple[PickWarning, ...] = ()
        if effect(self._repository, span, head) != "nothing":
            found = detector.detect(self._repository, steps, head, span)
            if not (found and found.applied):
                return False
            warnings = found.warnings()
        _log.debug("%s counts as applied: the branch has the whole change of its %d commits", first.label, len(steps))
        for step in steps:
            self._queue.settle(step.with_warnings(*warnings), "applied")
        return True

    def _pick(self, step: Step) -> None:
        repository, queue, batch = self._repository, self._queue, self._batch
        found = detect_applied(repository, step, batch.head).result()
        if batch.refresh:
            step = choose_commit(repository, batch.refresh, step, batch.head, applied=bool(found and found.applied))
            queue.hold(step)
        if found and found.applied:
            _log.debug("%s counts as applied: the branch has it as %.8s", step.label, found.commit.id)
            queue.settle(step.with_warnings(*found.warnings()), "applied")
            return
        commit = repository.commit(step.commit_to_pick)
        written = written_by(repository, commit)
        lfs = lfs_warnings(repository, commit, written)
        doubts, conflict_doubts = (found.warnings(), found.warnings(conflicted=True)) if found else ((), ())
        result = self._applier.apply(step.with_warnings(*doubts, *lfs), written)
        if result is None:
            self._settle_empty_pick(step)
        elif isinstance(result, Merge):
            self._on_conflict(step.with_warnings(*conflict_doubts, *lfs), result)
        else:
            self._settle_clean_pick(step.with_warnings(*doubts, *lfs), result)

    def _settle_clean_pick(self, step: Step, commit: str) -> None:
        if len(self._batch.queue) > 1:  # The next step's look-up can run while this one's names are checked.
            detect_applied(self._repository, self._batch.queue[1], commit)
        checked = self._queue.with_result_warnings(step, commit) if self._check_names else step
        if checked != step:
            commit = self._applier.reword(checked, commit)
        self._queue.settle(checked, "picked", commit)

    def _settle_empty_pick(self, step: Step) -> None:
        """Counts the step as applied, unless it was a merge driver that left nothing of its change."""
        repository, head = self._repository, self._batch.head
        if merge_drivers(repository) and effect(repository, span_of(repository, step.source), head) != "nothing":
            message = "A merge driver, such as merge=ours, discarded its change. Port it by hand."
            self._queue.settle(step.with_warnings(PickWarning(WarningKind.DISCARDED, message)), "skipped")
        else:
            _log.debug("%s counts as applied: picking it changes nothing", step.label)
            self._queue.settle(step, "applied")
