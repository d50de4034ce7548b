"""Forecasts a series with a dry run."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.request import PickOptions, batch_to_add, prepare_series
from backport.picking.sequencer.conflict_handler import handle_conflict
from backport.picking.sequencer.dry_run_applier import DryRunApplier
from backport.picking.sequencer.prefetch import find_followups
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.sequencer import Sequencer
from backport.record.reader import all_steps, picks_of, require_current
from backport.record.state import Batch, SeriesState, with_followups
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Pick


class Plan(NamedTuple):
    backport: Backport  # its head is a commit that no ref points to
    onto: str  # as it is shown
    tree: str


def plan(repository: Repository, refs: Sequence[str], onto: str, options: PickOptions) -> Plan:
    branches = Branches(repository, options.remote, keep_fetched=False)
    state, batch, target = prepare_series(repository, branches, refs, onto, options, None)
    empty = Backport(state.branch, target.name, state.series.source, target.commit, target.commit)
    return _dry_run(repository, state, batch, empty, target.shown)


def plan_addition(repository: Repository, refs: Sequence[str], options: PickOptions) -> Plan:
    current = require_current(repository, options.remote, hint="Name the release with --onto BRANCH.")
    if current.backport.unfinished:
        hint = "Finish it, or plan anew with --onto."
        raise RefusedError(f"{current.backport.branch} is in the middle of a series.", hint=hint)
    current.branches.keep_fetched = False
    batch = batch_to_add(repository, current, refs, options)
    return _dry_run(repository, current.state, batch, current.backport, current.backport.onto)


def _dry_run(repository: Repository, state: SeriesState, batch: Batch, start: Backport, onto: str) -> Plan:
    followups = find_followups(repository, batch)
    queue = Queue(repository, state, batch, dry_run=True)
    applier = DryRunApplier(queue)
    Sequencer(queue, applier, lambda step, merge: handle_conflict(queue, applier, step, merge)).run()
    steps = all_steps(start)
    real = {step.commit for step in steps}  # The dry run's own commits are not shown.
    steps += [with_followups(applier.forecast_for(step), followups.result()) for step in queue.done]
    picks = tuple(
        Pick(tuple(step if step.commit in real else replace(step, commit=None) for step in pick.steps))
        for pick in picks_of(repository, steps, batch.head)
    )
    return Plan(replace(start, head=batch.head, picks=picks), onto, repository.git.tree_id(batch.head))
