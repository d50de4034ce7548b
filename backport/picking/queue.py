"""Moves a batch's queue on. The state is saved after every move."""

from itertools import takewhile

from msgspec.structs import replace

from backport.picking import presence
from backport.repository import Repository
from backport.state import Batch, State, save_state
from backport_evidence.series import Notice, Step


class Queue:
    def __init__(self, repository: Repository, state: State, batch: Batch) -> None:
        self._repository = repository
        self._state = state
        self._batch = batch

    def hold(self, step: Step) -> None:
        self._batch.queue[0] = step
        save_state(self._repository, self._state)

    def settle(self, step: Step) -> None:
        if step.outcome == "picked":
            self._state.unnoted = []
        elif step not in self._batch.applied:  # The record says so already.
            self._state.unnoted = [*self._state.unnoted, step]
        self.advance(step)

    def advance(self, step: Step) -> None:
        batch = self._batch
        before, batch.head = batch.head, self._repository.head()
        del batch.queue[0]
        batch.applied = [each for each in batch.applied if each.source != step.source]
        if step.outcome == "applied":
            batch.applied.append(step)
        elif step.outcome == "picked":
            self._requeue_disturbed(step, before)
        save_state(self._repository, self._state)

    def _requeue_disturbed(self, picked: Step, before: str) -> None:
        """A PR that removes a line has nothing to do until the PR that adds the line is picked."""
        batch = self._batch
        notice = Notice(
            "order", f"It was asked for before {picked.label}, which it builds on, so it is tried after it."
        )
        waiting = {step.source for step in batch.queue}
        again = [
            step
            for step in batch.applied
            if step.source not in waiting and presence.is_disturbed(self._repository, step, picked, before, batch.head)
        ]
        batch.applied = [step for step in batch.applied if step not in again]
        place = len(list(takewhile(lambda step: picked.pr and step.pr == picked.pr, batch.queue)))
        batch.queue[place:place] = [with_warnings(replace(decided(step), outcome="pending"), notice) for step in again]


def with_warnings(step: Step, *notices: Notice) -> Step:
    return replace(step, warnings=tuple(dict.fromkeys(step.warnings + notices)))


def decided(step: Step) -> Step:
    """Without what was said about its presence, which holds only until it is resolved or tried again."""
    return replace(
        step, warnings=tuple(each for each in step.warnings if each.kind not in ("maybe-applied", "changed-since"))
    )
