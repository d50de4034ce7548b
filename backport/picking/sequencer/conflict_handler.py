"""The sequencer's usual `on_conflict`: finds a conflict's causes and a resolution, then takes that or stops."""

import logging
from functools import lru_cache

from msgspec.structs import replace

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.git.background import in_background
from backport.git.conflicts import read_conflicts
from backport.git.merge_tree import Merge, one_sided
from backport.picking.sequencer.alternative_orders import alternative_orders
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.sequencer import Applier
from backport.picking.worktree.suggestions import with_suggestions
from backport.verifying.permission import granted
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

_log = logging.getLogger(__name__)


def handle_conflict(queue: Queue, applier: Applier, step: Step, merge: Merge) -> None:
    git, batch = queue.repository.git, queue.batch
    conflicts = read_conflicts(git, merge.stages, step.commit_to_pick, batch.head)
    step = replace(step, outcome="conflict", conflicts=conflicts)
    batch.meet_conflict()
    queue.hold(step)  # Advice takes a while, and may be interrupted.
    step, tree = _with_advice(queue, step, merge)
    unresolved = {conflict.path: merge.stages[conflict.path] for conflict in step.conflicts if not conflict.suggestion}
    if batch.resolve == "auto" and not batch.agent and step.conflicts and not unresolved:
        reason = _why_person_is_needed(step, emptied=tree == git.tree_id(batch.head))
        if reason is None:
            _log.debug("%s is resolved unreviewed: every conflicted file has a suggestion", step.label)
            applier.take_suggestions(step, merge, tree)
            return
        step = step.with_warnings(PickWarning(WarningKind.NOT_TAKEN, f"--resolve auto leaves it to you: {reason}."))
    likeliest = one_sided(git, tree, unresolved, "theirs")
    applier.stop(queue.with_result_warnings(step, likeliest), merge, likeliest)
    asked = batch.resolve == "verified" or batch.agent
    # A release-only commit has no record in which to mark it as unreviewed.
    if asked and step.conflicts and not step.release_only and (permission := granted.get()):
        from backport.picking.sequencer.verification import verify_conflict  # It imports the validation engine.

        verify_conflict(queue, applier, step, merge, tree, permission)


def _with_advice(queue: Queue, step: Step, merge: Merge) -> tuple[Step, str]:
    """Returns the step with its causes and suggestions, and the merged tree with whatever could be resolved."""
    explaining = in_background(lambda: _with_causes(queue, step, merge))
    suggested, tree = with_suggestions(queue.repository, queue.batch, step, merge)
    explained = explaining.result()
    pairs = zip(suggested.conflicts, explained.conflicts, strict=True)
    conflicts = tuple(replace(conflict, caused_by=other.caused_by) for conflict, other in pairs)
    return replace(suggested, conflicts=conflicts).with_warnings(*explained.warnings), tree


def _with_causes(queue: Queue, step: Step, merge: Merge) -> Step:
    """Adds the causes of each conflict and, at the batch's first conflict, the ways round them."""
    causes = _cause_finder(queue).find(step.commit_to_pick, queue.batch.head, merge.stages)
    step = replace(step, conflicts=tuple(replace(file, caused_by=causes[file.path]) for file in step.conflicts))
    if not queue.batch.claim_advice():
        return step
    return step.with_warnings(*alternative_orders(queue, _cause_finder(queue), step))


@lru_cache(maxsize=1)  # A queue's conflicts share one finder, which keeps what it has found out.
def _cause_finder(queue: Queue) -> CauseFinder:
    start = queue.state.series.base if queue.batch.refresh else queue.batch.head_before
    return CauseFinder(queue.repository, start, queue.batch.asked or queue.batch.queue)


def _why_person_is_needed(step: Step, *, emptied: bool) -> str | None:
    """Returns the reason, if there is one, why not even a complete suggestion may be committed unreviewed."""
    if emptied:
        return "nothing of the change would be left"
    if step.release_only:
        return "a release-only commit cannot be marked as unreviewed"
    if any(warning.kind == WarningKind.MAYBE_APPLIED for warning in step.warnings):
        return "the release may have it already"
    return None
