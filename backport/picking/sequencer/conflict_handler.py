"""The sequencer's usual `on_conflict`: finds a conflict's causes and a resolution, then takes that or stops."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backport.git.background import in_background
from backport.git.conflicts import read_conflicts
from backport.git.merge_tree import Merge, one_sided
from backport.picking.sequencer.applier import Applier
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree.suggestions import with_suggestions
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

if TYPE_CHECKING:
    from backport.analysis.conflict_causes.finder import CauseFinder

_log = logging.getLogger(__name__)


class ConflictHandler:
    def __init__(self, queue: Queue, applier: Applier) -> None:
        self._queue = queue
        self._applier = applier

    def handle(self, step: Step, merge: Merge) -> None:
        git, batch = self._queue.repository.git, self._queue.batch
        step = replace(step, outcome="conflict", conflicts=read_conflicts(git, merge.stages, step.applies, batch.head))
        batch.meet_conflict()
        self._queue.hold(step)  # Advice takes a while, and may be interrupted.
        step, tree = self._with_advice(step, merge)
        unresolved = {file.path: merge.stages[file.path] for file in step.conflicts if not file.suggestion}
        if batch.resolve == "auto" and step.conflicts and not unresolved:
            reason = _why_person_is_needed(step, emptied=tree == git.tree_id(batch.head))
            if reason is None:
                _log.debug("%s is resolved unreviewed: every conflicted file has a suggestion", step.label)
                self._applier.take_suggestions(step, merge, tree)
                return
            step = step.with_warnings(PickWarning(WarningKind.NOT_TAKEN, f"--resolve auto leaves it to you: {reason}."))
        tree = one_sided(git, tree, unresolved, "theirs")
        self._applier.stop(self._queue.with_missing_names(step, tree), merge, tree)

    def _with_advice(self, step: Step, merge: Merge) -> tuple[Step, str]:
        """Returns the step with its causes and suggestions, and the merged tree with whatever could be resolved."""
        finder = self._cause_finder
        explaining = in_background(lambda: self._with_causes(finder, step, merge))
        suggested, tree = with_suggestions(self._queue.repository, self._queue.batch, step, merge)
        explained = explaining.result()
        pairs = zip(suggested.conflicts, explained.conflicts, strict=True)
        conflicts = tuple(replace(conflict, caused_by=other.caused_by) for conflict, other in pairs)
        return replace(suggested, conflicts=conflicts).with_warnings(*explained.warnings), tree

    def _with_causes(self, finder: "CauseFinder", step: Step, merge: Merge) -> Step:
        """Adds the causes of each conflict and, at the batch's first conflict, the ways round them."""
        from backport.picking.sequencer.alternative_orders import alternative_orders

        causes = finder.of(step.applies, self._queue.batch.head, merge.stages)
        step = replace(step, conflicts=tuple(replace(file, caused_by=causes[file.path]) for file in step.conflicts))
        if not self._queue.batch.claim_advice():
            return step
        return step.with_warnings(*alternative_orders(self._queue, finder, step))

    @cached_property
    def _cause_finder(self) -> "CauseFinder":
        from backport.analysis.conflict_causes.finder import CauseFinder

        batch = self._queue.batch
        start = self._queue.state.series.base if batch.refresh else batch.head_before
        return CauseFinder(self._queue.repository, start, batch.asked or batch.queue)


def _why_person_is_needed(step: Step, *, emptied: bool) -> str | None:
    """Returns the reason, if there is one, why not even a complete suggestion may be committed unreviewed."""
    if emptied:
        return "nothing of the change would be left"
    if step.release_only:
        return "a release-only commit cannot be marked as unreviewed"
    if any(warning.kind == WarningKind.MAYBE_APPLIED for warning in step.warnings):
        return "the release may have it already"
    return None
