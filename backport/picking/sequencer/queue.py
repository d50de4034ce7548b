"""Moves a batch's queue on, and words the record of its steps."""

from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backport.analysis.already_applied import detector
from backport.git import trailers
from backport.git.merge_tree import span_of
from backport.git.repository import Repository
from backport.picking.sequencer.replay import with_earlier_conflicts
from backport.record.state import Batch, SeriesState, save_state
from backport_evidence.model.backport import Step, StepOutcome
from backport_evidence.model.warnings import PickWarning, WarningKind

if TYPE_CHECKING:
    from backport.analysis.missing_names.finder import MissingNames

_MOST_PATHS = 1000  # for one command line


class Queue:
    """The steps that a batch has left. Unless this is a dry run, every move is saved, so that a kill loses none."""

    def __init__(self, repository: Repository, state: SeriesState, batch: Batch, *, dry_run: bool = False) -> None:
        self.repository = repository
        self.state = state
        self.batch = batch
        self.done: list[Step] = []
        self._dry_run = dry_run
        self._paths: dict[str, set[str] | None] = {}  # by source commit, the result of `_changed_paths`

    def hold(self, step: Step) -> None:
        """Replaces the first step with a newer version of it, which stays in the queue."""
        self.batch.queue[0] = step
        self.save()

    def settle(self, step: Step, outcome: StepOutcome, head: str | None = None) -> None:
        """Ends the first step. If it made no commit, it is noted on the next one that does."""
        step = replace(step, outcome=outcome)
        if not step.release_only:
            if outcome == "picked":
                self.state.unnoted = []
            elif step not in self.batch.applied:  # Otherwise the record says so already.
                self.state.unnoted = [*self.state.unnoted, step]
        self.advance(step, head or self.batch.head)

    def advance(self, step: Step, head: str) -> None:
        """Takes the first step off the queue. `head` is what the next one is picked onto."""
        batch = self.batch
        before, batch.head = batch.head, head
        del batch.queue[0]
        self.done.append(step)
        batch.applied = [other for other in batch.applied if other.source != step.source]
        if step.outcome == "applied" and not step.release_only:
            batch.applied.append(step)
        elif step.outcome == "picked" and not step.release_only:
            self._requeue_disturbed(step, before)
        self.save()

    def save(self) -> None:
        if not self._dry_run:
            save_state(self.repository, self.state)

    def message_for(self, step: Step, text: str | None = None) -> str:
        """Returns the step's commit message, with the record. `text` stands in for the source's own words."""
        if step.release_only:
            return trailers.without_notes(text or self.repository.commit(step.source).message)
        earlier = self.batch.refresh.steps.get(step.source) if self.batch.refresh else None
        if earlier and step.replays:
            step = with_earlier_conflicts(step, earlier)
        reworded = earlier.commit if earlier and earlier.source == step.source else None
        text = text or self.repository.commit(reworded or step.source).message
        signature = self.repository.signature() if self.batch.signoff and not self._dry_run else None
        steps = [*self.state.unnoted, replace(step, outcome="picked")]
        return trailers.pick_message(text, self.state.series, steps, signature)

    def with_result_warnings(self, step: Step, result: str) -> Step:
        """Warns of names that the step uses and `result`, a tree or commit, lacks, and for extra lines."""
        if step.release_only:
            return step
        from backport.picking.sequencer.merge_drivers import extra_line_warnings

        warnings = self._missing_names.warnings(self.batch.head, result, step.source)
        extra_lines = extra_line_warnings(self.repository, step, self.batch.head, result)
        return step.with_warnings(*warnings, *extra_lines)

    @cached_property
    def _missing_names(self) -> "MissingNames":
        from backport.analysis.missing_names.finder import MissingNames

        return MissingNames(self.repository, thorough=self._dry_run)

    def _requeue_disturbed(self, picked: Step, before: str) -> None:
        """Queues again the steps that counted as applied until `picked` gave them something to do."""
        # For example, a PR that removes a line changes nothing until the PR that adds the line is picked.
        batch = self.batch
        message = f"It was asked for before {picked.label}, which it builds on, so it is tried after it."
        warning = PickWarning(WarningKind.ORDER, message)
        queued = {step.source for step in batch.queue}
        near = self._sharing_files([step for step in batch.applied if step.source not in queued], before)
        again = [
            step for step in near if detector.needs_picking_again(self.repository, step, picked, before, batch.head)
        ]
        batch.applied = [step for step in batch.applied if step not in again]
        requeued = [replace(step.without_advice(), outcome="pending").with_warnings(warning) for step in again]
        rest_of_pr = len(list(takewhile(lambda step: picked.pr and step.pr == picked.pr, batch.queue)))
        batch.queue[rest_of_pr:rest_of_pr] = requeued

    def _sharing_files(self, applied: list[Step], before: str) -> list[Step]:
        """Returns the steps whose files the last pick may have changed. To try them all would take quadratic time."""
        if not applied:
            return []
        changed = set(self.repository.changed_between(before, self.batch.head))
        near = []
        for step in applied:
            if step.source not in self._paths:
                self._paths[step.source] = self._changed_paths(step, before)
            paths = self._paths[step.source]
            if paths is None or not paths.isdisjoint(changed):
                del self._paths[step.source]
                near.append(step)
        return near

    def _changed_paths(self, step: Step, head: str) -> set[str] | None:
        """Returns the paths that the step changes, or None if `head` lacks one and so may have it by another name."""
        git = self.repository.git
        if not git.commit_id(step.source):
            return None
        paths = self.repository.changed_between(*span_of(self.repository, step.source))
        listing = ("--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", head, "--")
        return set(paths) if set(paths) <= set(git.fields(*listing, *paths[:_MOST_PATHS])) else None
