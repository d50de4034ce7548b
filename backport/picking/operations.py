"""Starts, extends, refreshes, continues and aborts a series."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from backport.git.background import Later
from backport.git.branches import Branches, Tip
from backport.git.merge_tree import merge, span_of
from backport.git.repository import Repository
from backport.picking.request import PickOptions, PreparedSeries, addition, new_series
from backport.picking.sequencer.git_applier import Picker
from backport.picking.worktree.backup_refs import drop_work, keep
from backport.picking.worktree.branch import (
    clear_unused_branch,
    enter_new_branch,
    leave_branch,
    move_branch,
    require_free,
    require_ready,
)
from backport.picking.worktree.cherry_pick import undo_half_pick
from backport.picking.worktree.linked import checkouts, remove_if_unused
from backport.record.reader import CurrentBackport, read_backport, require_current
from backport.record.state import Batch, SeriesState, load_state, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport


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
    repository: Repository,
    refs: Sequence[str],
    onto: str,
    options: PickOptions,
    branch: str | None,
    worktree: Path | None,
) -> PickResult:
    clear_unused_branch(repository)
    ready = Later(lambda: require_ready(repository, clean=worktree is None))
    try:
        branches = Branches(repository, options.remote)
        prepared = new_series(repository, branches, refs, onto, options, branch)
    finally:
        ready()  # Its refusal comes first.
    require_free(repository, branches, prepared.state.branch)
    return begin(repository, prepared, worktree)


def append(repository: Repository, refs: Sequence[str], options: PickOptions) -> PickResult:
    current = _on_branch(repository, options, "Name the release with --onto BRANCH.")
    current.state.batch = batch = addition(repository, current, refs, options)
    save_state(repository, current.state)
    return _go_on(repository, Picker(repository, current.state, batch), batch)


def refresh(repository: Repository, drop: Sequence[str], options: PickOptions) -> PickResult:
    from backport.picking.refresh import plan_refresh

    current = _on_branch(repository, options)
    batch, target, remarks = plan_refresh(repository, current, drop, options)
    if batch is None:
        return PickResult(
            current.backport, repository.root, target, remarks=[*remarks, "It is up to date."], unchanged=True
        )
    old = keep(repository, batch.head_before)
    state = replace(current.state, series=replace(current.state.series, base=target.commit), batch=batch, unnoted=[])
    save_state(repository, state)
    try:
        picker = _picker(repository, state, batch)
    except RefusedError:
        save_state(repository, current.state)
        raise
    outcome = _go_on(repository, picker, batch)
    remarks += [*outcome.remarks, f"The branch as it was is kept as {old}."]
    return outcome._replace(started_on=target, remarks=remarks)


def resume(repository: Repository, note: str, accept: bool, options: PickOptions) -> PickResult:
    state, batch = _in_progress(repository, options)
    if batch.refresh and not batch.refresh.begun:
        _undo_half_written(repository, batch)
    stopped = [step.source for step in batch.queue[:1] if step.outcome == "conflict"]
    picker = _picker(repository, state, batch)
    picker.resume(note, accept)
    offered = _offer_elsewhere(repository, stopped[0]) if stopped else []
    return _go_on(repository, picker, batch, resumed=True)._replace(offered_in=offered)


def skip(repository: Repository, note: str, options: PickOptions) -> PickResult:
    state, batch = _in_progress(repository, options)
    picker = _picker(repository, state, batch)
    dropped = None
    if batch.queue:
        picker.prepare_skip()
        _undo_half_written(repository, batch)
        dropped = drop_work(repository, repository.head())
        picker.skip(note)
    return _go_on(repository, picker, batch)._replace(dropped=dropped)


def abort(repository: Repository) -> Aborted:
    """Undoes the command that is in progress. Picks of earlier commands stay."""
    state, batch = _in_progress(repository, PickOptions(), aborting=True)
    _undo_half_written(repository, batch)
    batch.aborting = True
    save_state(repository, state)
    dropped = drop_work(repository, batch.head_before)
    if batch.came_from is None:
        state.batch, state.unnoted = None, batch.unnoted_before
        state.series = batch.refresh.series if batch.refresh else state.series
        save_state(repository, state)
        return Aborted(state.branch, dropped)
    now_on = leave_branch(repository, state.branch, batch.head_before, batch.came_from)
    if batch.home and remove_if_unused(repository):
        return Aborted(now_on, dropped, home=Path(batch.home))
    return Aborted(now_on, dropped, repository.root if batch.own_worktree else None)


def begin(repository: Repository, prepared: PreparedSeries, worktree: Path | None) -> PickResult:
    state, batch, target = prepared
    batch.came_from = target.commit if worktree else repository.branch() or repository.head()
    batch.own_worktree = worktree is not None
    repository = enter_new_branch(repository, state, worktree)
    Picker(repository, state, batch).run()
    backport = read_backport(repository, state, target.commit, batch.head)
    return _tidied(repository, batch, PickResult(backport, repository.root, target))


def _undo_half_written(repository: Repository, batch: Batch) -> None:
    """A reset would leave the new files of a switch or a pick that was cut short."""
    from backport.picking.worktree.crash_recovery import undo_writing

    if batch.aborting:
        if batch.came_from and repository.git.commit_id(batch.came_from):
            undo_writing(repository, batch.came_from)
    elif batch.refresh and not batch.refresh.begun:
        undo_writing(repository, batch.head)
    elif batch.queue and batch.queue[0].outcome == "pending" and not repository.operation():
        undo_half_pick(repository, batch.queue[0])


def _picker(repository: Repository, state: SeriesState, batch: Batch) -> Picker:
    """A refresh moves the branch only once its queue is saved, so it may have been cut short in between."""
    if batch.refresh and not batch.refresh.begun:
        if repository.head() not in (batch.head_before, batch.head):
            raise RefusedError("The branch has moved since the refresh began.", hint="Use --abort; it keeps a copy.")
        move_branch(repository, state.branch, batch.head)
        batch.refresh.begun = True
        save_state(repository, state)
    return Picker(repository, state, batch)


def _go_on(repository: Repository, picker: Picker, batch: Batch, *, resumed: bool = False) -> PickResult:
    picker.run()
    backport = require_current(repository).backport
    remarks = [
        f"{step.label} ({step.title}) is left out{'' if step.outcome == 'skipped' else ': the release has its change'}."
        for step in picker.done
        if step.release_only and step.outcome != "picked"
    ]
    if resumed and not backport.unfinished and (edited := repository.changed_files()):
        remarks.append(f"Edits to {', '.join(edited)} were not staged, so they are not in the backport.")
    return _tidied(repository, batch, PickResult(backport, repository.root, remarks=remarks))


def _tidied(repository: Repository, batch: Batch, outcome: PickResult) -> PickResult:
    if not batch.home or outcome.backport.unfinished:
        return outcome
    if remove_if_unused(repository):
        return outcome._replace(home=Path(batch.home))
    kept = "The worktree holds files of its own, so it stays until you run `git worktree remove` on it."
    return outcome._replace(remarks=[*outcome.remarks, kept])


def _on_branch(repository: Repository, options: PickOptions, hint: str = "") -> CurrentBackport:
    require_ready(repository, clean=True)
    current = require_current(repository, options.remote, hint=hint)
    if repository.branch() is None:
        raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
    return current


def _in_progress(repository: Repository, options: PickOptions, *, aborting: bool = False) -> tuple[SeriesState, Batch]:
    clear_unused_branch(repository)
    branch = repository.branch()
    state = load_state(repository, branch) if branch else None
    if state is None or state.batch is None:
        hint = "Go to the branch or worktree where it stopped. If it was cut short before that, run the command again."
        raise RefusedError("No series is in progress here.", hint=hint)
    if state.batch.aborting and not aborting:
        raise RefusedError("An --abort was cut short.", hint="Run `backport cherry-pick --abort` again.")
    state.batch.resolve = options.resolve or state.batch.resolve
    state.batch.resolver = options.resolver or state.batch.resolver
    return state, state.batch


def _offer_elsewhere(repository: Repository, source: str) -> list[Path]:
    """Suggests the resolution just made for `source` in the worktrees that wait at it too. Returns those."""
    offered = []
    for path, branch in checkouts(repository).items():
        state = load_state(repository, branch) if path != repository.root else None
        batch = state and state.batch
        if not (state and batch and batch.as_left and batch.queue and path.is_dir()):
            continue
        step = batch.queue[0]
        if step.source == source and step.outcome == "conflict" and not any(each.resolution for each in step.conflicts):
            from backport.picking.sequencer.conflict_handler import with_suggestions

            there = Repository(path)
            merged = merge(there, span_of(there, step.applies), batch.head, drivers=True)._replace(tree=batch.as_left)
            step = with_suggestions(there, batch, step, merged)[0]
            if any(each.suggestion and each.suggestion.rule == "earlier" for each in step.conflicts):
                batch.queue[0] = step
                save_state(repository, state)
                offered.append(path)
    return offered
