"""Settles the step at which a batch stopped, for --continue, from whatever a person or a kill left in the checkout."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import unmerged_stages
from backport.git.repository import Commit
from backport.picking.sequencer.git_applier import GitApplier
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree.cherry_pick import is_waiting_at, staged_files
from backport.picking.worktree.crash_recovery import undo_half_pick
from backport.picking.worktree.staged_resolution import (
    CONTINUE,
    find_manual_commit,
    refuse_markers,
    unresolved_error,
    with_resolution,
)
from backport.picking.worktree.suggestions import safe_to_write, with_suggestions_taken, write_suggestions
from backport.record.state import BatchPhase
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step


def resume_first_step(applier: GitApplier, note: str, accept: bool) -> None:
    """Commits the staged resolution, adopts a commit made with plain git, or has the step picked again."""
    queue, batch, repository = applier.queue, applier.queue.batch, applier.queue.repository
    step = replace(batch.queue[0], note=note or batch.queue[0].note)
    batch.end_skip()
    queue.hold(step)
    made = find_manual_commit(repository, step, batch.head)
    if _git_still_waits(applier, step, committed=made is not None):
        auto = any(conflict.unreviewed for conflict in step.conflicts)
        if accept or auto:
            step = _accept_suggestions(queue, step)
        applier.commit_resolution(step, verify=not auto)
    elif operation := repository.operation():
        raise RefusedError(f"A git {operation} of your own is in progress.", hint=f"Finish it, then run {CONTINUE}.")
    elif made:
        _adopt(applier, step, made)
    elif staged := staged_files(applier.git):
        hint = f"Commit them with `git commit -C {step.applies[:12]}`, or stash them. Then run {CONTINUE}."
        raise RefusedError(f"git is no longer picking {step.label}, but {staged[0]} has staged changes.", hint=hint)
    else:
        batch.head = repository.head()
        queue.hold(replace(step.without_advice(), outcome="pending", conflicts=()))


def _git_still_waits(applier: GitApplier, step: Step, *, committed: bool) -> bool:
    """Clears away what a kill or a full disk left half done, and returns whether git then waits at the step."""
    repository = applier.queue.repository
    waiting = is_waiting_at(repository, step)
    if committed:
        if waiting and not staged_files(applier.git):
            applier.git.run("cherry-pick", "--quit")
            return False
        return waiting
    if applier.queue.batch.phase in (BatchPhase.WAITING, BatchPhase.AUTO_RESOLVING):
        return waiting
    half_done = unmerged_stages(applier.git) if waiting else not repository.operation()
    if half_done and undo_half_pick(repository, step):
        return False
    return waiting


def _accept_suggestions(queue: Queue, step: Step) -> Step:
    """Writes the suggestions for the files that no person has edited, and refuses if others are left."""
    repository, batch = queue.repository, queue.batch
    safe = safe_to_write(repository, step.conflicts, batch.as_left) if batch.as_left else []
    new = [conflict for conflict in safe if not conflict.resolution]
    step = with_suggestions_taken(repository.git, step, batch.head, new, unreviewed=False)
    queue.hold(step)
    write_suggestions(repository, safe)
    unmerged = unmerged_stages(repository.git)
    if edited := [conflict.path for conflict in step.conflicts if conflict.suggestion and conflict.path in unmerged]:
        problem = "The suggestion would overwrite your edits, so it was not taken for"
        raise unresolved_error(problem, edited, "Finish each, and `git add` it")
    return step


def _adopt(applier: GitApplier, step: Step, made: Commit) -> None:
    """Settles the step with a commit that is on the branch already, and completes that commit's record."""
    queue, git, repository = applier.queue, applier.git, applier.queue.repository
    amendable = made.id == repository.head() and not step.release_only
    refuse_markers(git, step, made.parents[0], "HEAD", "Remove them and `git commit --amend`")
    recorded = step.release_only or trailers.has_pick(made.message)
    if amendable and (step.conflicts or not recorded):
        own_words = None if recorded else made.message.replace(trailers.picked_line(step.source), "")
        step = queue.with_missing_names(with_resolution(git, step, made.parents[0], made.id), made.id)
        applier.amend(queue.message_for(step, own_words))
    elif amendable:  # A kill came before the pick's names were checked.
        if warnings := queue.with_missing_names(replace(step, warnings=()), made.id).warnings:
            record = trailers.parse(made.message)
            step = step.with_warnings(*(record.steps[-1].warnings if record else ()), *warnings)
            applier.reword(step, made.id)
    elif not recorded:
        # Its message cannot be changed without rewriting the commits above it, so a later commit takes its record.
        resolved = with_resolution(git, step, made.parents[0], made.id)
        queue.state.unnoted.append(replace(resolved, outcome="picked", commit=made.id))
        queue.advance(replace(step, outcome="picked"), repository.head())
        return
    queue.settle(step, "picked", repository.head())
