"""Starts, extends, refreshes, continues and aborts a series."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from backport.git.background import in_background
from backport.git.branches import Branches, Tip
from backport.git.conflicts import with_attribution
from backport.git.merge_tree import Merge, merge_commit
from backport.git.repository import Repository
from backport.picking.request import PickOptions, PreparedSeries, batch_to_add, prepare_series
from backport.picking.sequencer.git_applier import GitApplier
from backport.picking.sequencer.prefetch import find_followups
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.sequencer import Sequencer
from backport.picking.worktree import backup_refs, checkout, crash_recovery
from backport.picking.worktree.cherry_pick import CONTINUE, find_manual_commit, is_waiting_at
from backport.picking.worktree.suggestions import is_untouched, with_suggestions
from backport.record.reader import CurrentBackport, find_current, read_backport, require_current
from backport.record.state import Batch, BatchPhase, SeriesState, load_state, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Step


class PickResult(NamedTuple):
    backport: Backport
    folder: Path
    started_on: Tip | None = None
    dropped: str | None = None  # a ref to work that was dropped
    remarks: Sequence[str] = ()
    offered_in: Sequence[Path] = ()  # other worktrees, in which its resolution is now suggested
    home: Path | None = None  # the user's checkout, if `folder` has been removed
    unchanged: bool = False


class Aborted(NamedTuple):
    now_on: str
    dropped: str | None
    worktree: Path | None = None  # one that the command made, and that is still there
    home: Path | None = None  # the user's checkout, if the worktree has been removed


def start(
    repository: Repository, refs: Sequence[str], onto: str, options: PickOptions, name: str | None, folder: Path | None
) -> PickResult:
    """Picks `refs` on a new backport branch, which may be given a `name`, and a new worktree in `folder`."""
    checkout.clear_unused_branch(repository)
    readiness = in_background(lambda: checkout.require_ready(repository, clean=folder is None))
    try:
        branches = Branches(repository, options.remote)
        prepared = prepare_series(repository, branches, refs, onto, options, name)
    finally:
        came_from = readiness.result()  # Its refusal comes first.
    checkout.require_free(repository, branches, prepared.state.branch)
    return begin(repository, prepared, folder, came_from)


def begin(repository: Repository, prepared: PreparedSeries, worktree: Path | None, came_from: str | None) -> PickResult:
    """Makes the branch of a series that has passed every check, and picks on it. The user is on `came_from`."""
    state, batch, target = prepared
    batch.came_from = target.commit if worktree else came_from or repository.head()
    batch.own_worktree = worktree is not None
    repository = checkout.enter_new_branch(repository, state, worktree)
    _run(GitApplier(Queue(repository, state, batch)))
    backport = read_backport(repository, state, target.commit, batch.head)
    return _remove_finished_worktree(repository, batch, PickResult(backport, repository.root, target))


def append(repository: Repository, refs: Sequence[str], options: PickOptions) -> PickResult:
    """Picks `refs` on top of the backport that is checked out."""
    current = _require_idle_backport(repository, options, "Name the release with --onto BRANCH.")
    current.state.batch = batch = batch_to_add(repository, current, refs, options)
    save_state(repository, current.state)
    return _go_on(_open_batch(repository, current.state, batch))


def refresh(repository: Repository, drop: Sequence[str], options: PickOptions) -> PickResult:
    """Picks the backport again on the release's tip, without the REFs in `drop`."""
    from backport.picking.refresh import plan_refresh

    current = _require_idle_backport(repository, options)
    batch, target, remarks = plan_refresh(repository, current, drop, options)
    if batch is None:
        remarks.append("It is up to date.")
        return PickResult(current.backport, repository.root, target, remarks=remarks, unchanged=True)
    backup = backup_refs.keep(repository, batch.head_before)
    series = replace(current.state.series, onto=current.state.onto, base=target.commit)
    state = replace(current.state, series=series, batch=batch, unnoted=[])
    save_state(repository, state)
    try:
        applier = _open_batch(repository, state, batch)
    except RefusedError:
        save_state(repository, current.state)
        raise
    result = _go_on(applier)
    remarks += [*result.remarks, f"The branch as it was is kept as {backup}."]
    return result._replace(started_on=target, remarks=remarks)


def resume(repository: Repository, note: str, accept: bool, options: PickOptions) -> PickResult:
    """Carries out --continue. On a branch that was published at a conflict, it first takes the series over."""
    _take_over(repository, options)
    state, batch = _require_batch(repository, options)
    if batch.phase is BatchPhase.MOVING_BRANCH:
        crash_recovery.undo_interrupted(repository, batch)
    first = batch.queue[0] if batch.queue else None
    applier = _open_batch(repository, state, batch)
    if first:
        may_retry = options.runs_project_code and not accept and batch.waits and is_waiting_at(repository, first)
        if may_retry and batch.as_left and is_untouched(repository, first, batch.as_left):
            crash_recovery.undo_half_pick(repository, first)  # It is then picked again, with the new options.
        applier.resume(note, accept)
    offered = _offer_elsewhere(repository, first.source) if first and first.outcome == "conflict" else []
    return _go_on(applier, resumed=True)._replace(offered_in=offered)


def skip(repository: Repository, note: str, options: PickOptions) -> PickResult:
    """Leaves out the first step of the queue, keeps a copy of any work on it, and goes on."""
    state, batch = _require_batch(repository, options)
    applier = _open_batch(repository, state, batch)
    if batch.phase is BatchPhase.FINISHING:
        return _go_on(applier)
    step = batch.queue[0]
    if batch.phase is BatchPhase.SKIPPING:
        raise RefusedError(f"The last --skip is done, but was cut short at {step.label}.", hint=f"Run {CONTINUE}.")
    if find_manual_commit(repository, step, batch.head):
        raise RefusedError(f"{step.label} has been committed already.", hint=f"Run {CONTINUE}.")
    crash_recovery.undo_interrupted(repository, batch)
    dropped = backup_refs.drop_work(repository, repository.head())
    batch.begin_skip()
    conflicts = tuple(replace(with_attribution(conflict, {}), resolution=None) for conflict in step.conflicts)
    applier.queue.settle(replace(step, conflicts=conflicts, note=note).without_advice(), "skipped", repository.head())
    return _go_on(applier)._replace(dropped=dropped)


def abort(repository: Repository) -> Aborted:
    """Undoes the command that is in progress. Picks of earlier commands stay."""
    state, batch = _require_batch(repository, PickOptions(), aborting=True)
    crash_recovery.undo_interrupted(repository, batch)
    batch.begin_abort()
    save_state(repository, state)
    dropped = backup_refs.drop_work(repository, batch.head_before)
    if batch.came_from is None:
        state.batch, state.unnoted = None, batch.unnoted_before
        state.series = batch.refresh.series if batch.refresh else state.series
        save_state(repository, state)
        return Aborted(state.branch, dropped)
    now_on = checkout.leave_branch(repository, state.branch, batch.head_before, batch.came_from)
    if batch.home and checkout.remove_worktree_if_unused(repository):
        return Aborted(now_on, dropped, home=Path(batch.home))
    return Aborted(now_on, dropped, repository.root if batch.own_worktree else None)


def _take_over(repository: Repository, options: PickOptions) -> None:
    state = load_state(repository, branch) if (branch := repository.branch()) else None
    current = find_current(repository) if branch and not (state and state.batch) else None
    if current and current.backport.published_at_conflict:
        from backport.picking.take_over import restore_queue

        checkout.require_ready(repository, clean=True)
        restore_queue(repository, current, options)


def _open_batch(repository: Repository, state: SeriesState, batch: Batch) -> GitApplier:
    """Returns the applier for a saved batch. If that is a refresh which has not moved the branch yet, moves it."""
    if batch.phase is BatchPhase.MOVING_BRANCH:
        if repository.head() not in (batch.head_before, batch.head):
            raise RefusedError("The branch has moved since the refresh began.", hint="Use --abort; it keeps a copy.")
        checkout.move_branch(repository, state.branch, batch.head)
        batch.branch_moved()
        save_state(repository, state)
    return GitApplier(Queue(repository, state, batch))


def _run(applier: GitApplier) -> None:
    """Picks until a conflict needs a person or the batch ends."""
    queue, batch = applier.queue, applier.queue.batch

    def on_conflict(step: Step, merge: Merge) -> None:
        from backport.picking.sequencer.conflict_handler import handle_conflict  # It is slow to import.

        handle_conflict(queue, applier, step, merge)

    if not batch.warned:
        batch.add_followups(find_followups(queue.repository, batch).result())
    Sequencer(queue, applier, on_conflict).run()
    if batch.phase is BatchPhase.FINISHING:
        applier.finish()


def _go_on(applier: GitApplier, *, resumed: bool = False) -> PickResult:
    """Runs a batch on a branch that was there before, and reports how it ended."""
    _run(applier)
    repository = applier.queue.repository
    backport = require_current(repository).backport
    remarks = []
    for step in applier.queue.done:
        if step.release_only and step.outcome != "picked":
            reason = "" if step.outcome == "skipped" else ": the release has its change"
            remarks.append(f"{step.label} ({step.title}) is left out{reason}.")
    if resumed and not backport.unfinished and (edited := repository.changed_files()):
        remarks.append(f"Edits to {', '.join(edited)} were not staged, so they are not in the backport.")
    result = PickResult(backport, repository.root, remarks=remarks)
    return _remove_finished_worktree(repository, applier.queue.batch, result)


def _remove_finished_worktree(repository: Repository, batch: Batch, result: PickResult) -> PickResult:
    if not batch.home or result.backport.unfinished:
        return result
    if checkout.remove_worktree_if_unused(repository):
        return result._replace(home=Path(batch.home))
    kept = "The worktree holds files of its own, so it stays until you run `git worktree remove` on it."
    return result._replace(remarks=[*result.remarks, kept])


def _require_idle_backport(repository: Repository, options: PickOptions, hint: str = "") -> CurrentBackport:
    checkout.require_ready(repository, clean=True)
    current = require_current(repository, options.remote, hint=hint)
    if repository.branch() is None:
        raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
    if current.backport.published_at_conflict:
        raise RefusedError("This backport was published at a conflict.", hint=f"Take it over with {CONTINUE}.")
    return current


def _require_batch(repository: Repository, options: PickOptions, aborting: bool = False) -> tuple[SeriesState, Batch]:
    """Returns the batch that is in progress here, with any new --resolve, --resolver and --agent."""
    checkout.clear_unused_branch(repository)
    state = load_state(repository, branch) if (branch := repository.branch()) else None
    if state is None or state.batch is None:
        hint = "Go to the branch or worktree where it stopped. If it was cut short before that, run the command again."
        raise RefusedError("No series is in progress here.", hint=hint)
    if state.batch.phase is BatchPhase.ABORTING and not aborting:
        raise RefusedError("An --abort was cut short.", hint="Run `backport cherry-pick --abort` again.")
    state.batch.resolve = options.resolve or state.batch.resolve
    state.batch.resolver = options.resolver or state.batch.resolver
    state.batch.agent = options.agent or (None if options.resolve else state.batch.agent)
    return state, state.batch


def _offer_elsewhere(repository: Repository, source: str) -> list[Path]:
    """Suggests the resolution just made for `source` in the other worktrees that wait at it, and returns those."""
    offered = []
    for path, branch in repository.checkouts().items():
        state = load_state(repository, branch) if path != repository.root else None
        batch = state.batch if state else None
        if not (state and batch and batch.as_left and batch.waits and path.is_dir()):
            continue
        step = batch.queue[0]
        if step.source == source and not any(conflict.resolution for conflict in step.conflicts):
            there = Repository(path)
            merged = merge_commit(there, step.commit_to_pick, batch.head)._replace(tree=batch.as_left)
            step, _ = with_suggestions(there, batch, step, merged)
            if any(conflict.suggestion and conflict.suggestion.rule == "earlier" for conflict in step.conflicts):
                batch.queue[0] = step
                save_state(repository, state)
                offered.append(path)
    return offered
