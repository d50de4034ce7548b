"""Decides what becomes of each step of a queue. `cherry-pick` and `plan` differ only in how they apply one."""

from abc import ABC, abstractmethod
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from backport.analysis.already_applied import detector
from backport.git import trailers
from backport.git.conflicts import read_conflicts
from backport.git.merge_tree import Merge, effect, merge_drivers, span_of
from backport.git.repository import Repository
from backport.picking.sequencer.prefetch import look_for
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree.files import lfs_warning, written_by
from backport.record.state import Batch, SeriesState
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

if TYPE_CHECKING:
    from backport.picking.sequencer.conflict_handler import Advisor

# The new commit, or what git left at a conflict, or that there is nothing to commit.
Result = str | Merge | None


class Walk(ABC):
    def __init__(self, repository: Repository, state: SeriesState, batch: Batch) -> None:
        self._repository = repository
        self._state = state
        self._batch = batch
        self._queue = Queue(repository, state, batch, self._save)
        self._advisor: Advisor | None = None
        self.done = self._queue.done

    def _save(self) -> None:  # noqa: B027
        """Called whenever the queue has moved."""

    @abstractmethod
    def _apply(self, step: Step, written: dict[str, str]) -> Result:
        """Commits the step on the batch's head, if it applies cleanly."""

    @abstractmethod
    def _reword(self, step: Step, commit: str) -> str:
        """Brings the record in the newest commit up to date."""

    @abstractmethod
    def _take(self, step: Step, merge: Merge, tree: str) -> None:
        """Settles a conflict with the tree that was suggested, unreviewed."""

    @abstractmethod
    def _stop(self, step: Step, merge: Merge, tree: str) -> None:
        """Deals with a conflict that needs a person. `tree` is the likeliest outcome."""

    def run(self) -> None:
        """Goes on until the queue is empty or its first commit waits at a conflict."""
        queue = self._batch.queue
        while queue and queue[0].outcome != "conflict":
            if queue[0].outcome != "pending":  # A refresh carries it over.
                self._queue.settle(queue[0], self._batch.head)
            elif not self._settle_whole_pr():
                self._try(queue[0])

    def _settle_whole_pr(self) -> bool:
        """For a PR of several commits, where one by itself may conflict with its successors, or undo them."""
        queue, head = self._batch.queue, self._batch.head
        span = self._batch.spans.get(queue[0].source)
        if span is None:
            return False
        steps = list(takewhile(lambda step: step.pr == queue[0].pr, queue))
        notices: tuple[PickWarning, ...] = ()
        if effect(self._repository, span, head) != "nothing":
            found = detector.detect(self._repository, steps, head, span)
            if not (found and found.applied):
                return False
            notices = found.notices()
        for step in steps:
            self._queue.settle(replace(step, outcome="applied").with_warnings(*notices), head)
        return True

    def _try(self, step: Step) -> None:
        repository, head = self._repository, self._batch.head
        found = look_for(repository, step, head)()
        if self._batch.refresh:
            from backport.picking.sequencer.replay import chosen

            step = chosen(repository, self._batch.refresh, step, head, applied=bool(found and found.applied))
            self._queue.hold(step)
        if found and found.applied:
            self._queue.settle(replace(step, outcome="applied").with_warnings(*found.notices()), head)
            return
        commit = repository.commit(step.applies)
        written = written_by(repository, commit)
        lfs = lfs_warning(repository, commit, written)
        warned = step.with_warnings(*(found.notices() if found else ()), *lfs)
        result = self._apply(warned, written)
        if result is None:
            self._queue.settle(self._without_effect(step), head)
        elif isinstance(result, Merge):
            self._meet_conflict(step.with_warnings(*(found.notices(conflicted=True) if found else ()), *lfs), result)
        else:
            for following in self._batch.queue[1:2]:
                look_for(repository, following, result)
            checked = self._checked(warned, result)
            self._settle_as("picked", checked, result if checked == warned else self._reword(checked, result))

    def _without_effect(self, step: Step) -> Step:
        """An empty pick means that the change is there, unless a merge driver threw it away."""
        repository, head = self._repository, self._batch.head
        if not merge_drivers(repository) or effect(repository, span_of(repository, step.source), head) == "nothing":
            return replace(step, outcome="applied")
        notice = PickWarning(
            WarningKind.DISCARDED, "A merge driver, such as merge=ours, discarded its change. Port it by hand."
        )
        return replace(step, outcome="skipped").with_warnings(notice)

    def _meet_conflict(self, step: Step, merge: Merge) -> None:
        from backport.git.merge_tree import one_sided
        from backport.picking.sequencer.conflict_handler import Advisor

        git, head = self._repository.git, self._batch.head
        step = replace(step, outcome="conflict", conflicts=read_conflicts(git, merge.stages, step.applies, head))
        self._batch.as_left = None
        self._queue.hold(step)  # Advice takes a while, and may be interrupted.
        self._advisor = self._advisor or Advisor(self._repository, self._state, self._batch)
        step, tree = self._advisor.advise(step, merge)
        auto = (
            self._batch.resolve == "auto" and bool(step.conflicts) and all(each.suggestion for each in step.conflicts)
        )
        if auto and (reason := _needs_person(step, tree == git.tree_id(head))):
            auto, step = (
                False,
                step.with_warnings(PickWarning(WarningKind.NOT_TAKEN, f"--resolve auto leaves it to you: {reason}.")),
            )
        if auto:
            self._take(step, merge, tree)
        else:
            open_stages = {each.path: merge.stages[each.path] for each in step.conflicts if not each.suggestion}
            tree = one_sided(git, tree, open_stages, "theirs")
            self._stop(self._checked(step, tree), merge, tree)

    def _checked(self, step: Step, result: str) -> Step:
        """With a warning for each thing that it uses and `result` lacks."""
        if step.release_only:
            return step
        from backport.analysis.missing_names.finder import missing_name_warnings

        return step.with_warnings(
            *missing_name_warnings(self._repository, self._batch.head, result, [step.source])[step.source]
        )

    def _settle_as(self, outcome: Literal["picked", "skipped"], step: Step, head: str) -> None:
        self._queue.settle(replace(step, outcome=outcome), head)

    def _message(self, step: Step, text: str | None = None) -> str:
        if step.release_only:
            return trailers.without_notes(text or self._repository.commit(step.source).message)
        earlier = self._batch.refresh.steps.get(step.source) if self._batch.refresh else None
        if earlier and step.replays:
            from backport.picking.sequencer.replay import with_earlier_conflicts

            step = with_earlier_conflicts(step, earlier)
        worded = earlier.commit if earlier and earlier.source == step.source else None  # It may have been reworded.
        text = text or self._repository.commit(worded or step.source).message
        steps = [*self._state.unnoted, replace(step, outcome="picked")]
        return trailers.pick_message(text, self._state.series, steps, self._signature())

    def _signature(self) -> str | None:
        return None


def _needs_person(step: Step, emptied: bool) -> str:
    """Why not even a whole suggestion may be committed unseen."""
    if emptied:
        return "nothing of the change would be left"
    if step.release_only:
        return "a release-only commit cannot be marked as unreviewed"
    return (
        "the release may have it already"
        if any(each.kind == WarningKind.MAYBE_APPLIED for each in step.warnings)
        else ""
    )
