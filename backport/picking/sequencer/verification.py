"""Carries out `--resolve verified` and `--agent` at a conflict."""

from msgspec.structs import replace

from backport.git.merge_tree import Merge
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.sequencer import Applier
from backport.picking.worktree.cherry_pick import is_waiting_at
from backport.picking.worktree.suggestions import is_untouched, with_resolutions_offered
from backport.verifying.conflicted_pick import Candidate, ConflictedPick
from backport.verifying.permission import Permission
from backport.verifying.search import Search
from backport_evidence.model.backport import Conflict, Step
from backport_evidence.model.warnings import PickWarning, WarningKind


def verify_conflict(
    queue: Queue, applier: Applier, step: Step, merge: Merge, suggested: str, permission: Permission
) -> None:
    """Commits a verified resolution, or leaves the stop with the best candidate as its suggestion.

    The series has been stopped already, so that an interruption leaves what any conflict does.
    """
    repository, batch = queue.repository, queue.batch
    pick = ConflictedPick(repository, step, batch.head, merge, suggested)
    lacking = (warning for warning in batch.queue[0].warnings if warning.kind == WarningKind.DANGLING_IMPORT)
    needed = [warning.settled_by for warning in lacking if warning.settled_by]
    with permission.show_progress() as progress:
        best, remarks = Search(pick, batch, permission.checkout, progress).run(needed)
    if not is_waiting_at(repository, step):
        return  # A person has ended the pick with plain git meanwhile.
    tree = best.candidate.suggestion.tree if best else suggested
    if best is None:
        step = batch.queue[0]
    else:
        step = _with_candidate(pick, best.candidate)
        if best.verification and best.candidate.suggestion.complete:
            if is_untouched(repository, step, merge.tree):
                applier.take_suggestions(replace(step, verified=best.verification), merge, tree)
                return
            remarks = ["The suggestion is verified, but was not committed, because the checkout was edited meanwhile."]
        step = queue.with_result_warnings(step, pick.with_release_side(tree, best.candidate.suggestion.unresolved))
    applier.stop(step.with_warnings(*(PickWarning(WarningKind.NOT_VERIFIED, text) for text in remarks)), merge, tree)


def _with_candidate(pick: ConflictedPick, candidate: Candidate) -> Step:
    """Makes the candidate the step's suggestion. Each warning goes with its file, and lapses if that is redone."""

    def with_warnings(conflict: Conflict) -> Conflict:
        if not (suggestion := conflict.suggestion):
            return conflict
        own = tuple(warning for warning in candidate.warnings if warning.path in (conflict.path, *suggestion.elsewhere))
        return replace(conflict, suggestion=replace(suggestion, warnings=own))

    step = with_resolutions_offered(pick.git, pick.step, pick.merge, candidate.suggestion)
    return replace(step, conflicts=tuple(map(with_warnings, step.conflicts)))
