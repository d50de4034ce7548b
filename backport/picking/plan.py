"""Forecasts a series."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.request import PickOptions, addition, new_series
from backport.picking.sequencer.dry_run_applier import Rehearsal
from backport.record.reader import picks_of, require_current
from backport.record.state import Batch, SeriesState
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Pick


class Plan(NamedTuple):
    backport: Backport  # its head is a commit that no ref points to
    onto: str  # as it is shown
    tree: str


def plan(repository: Repository, refs: Sequence[str], onto: str, options: PickOptions) -> Plan:
    branches = Branches(repository, options.remote, keep_fetched=False)
    state, batch, target = new_series(repository, branches, refs, onto, options, None)
    empty = Backport(state.branch, target.name, state.series.source, target.commit, target.commit)
    return _rehearsed(repository, state, batch, empty, target.shown)


def plan_addition(repository: Repository, refs: Sequence[str], options: PickOptions) -> Plan:
    current = require_current(repository, options.remote, hint="Name the release with --onto BRANCH.")
    if current.backport.unfinished:
        raise RefusedError(
            f"{current.backport.branch} is in the middle of a series.", hint="Finish it, or plan anew with --onto."
        )
    current.branches.keep_fetched = False
    batch = addition(repository, current, refs, options)
    return _rehearsed(repository, current.state, batch, current.backport, current.backport.onto)


def _rehearsed(repository: Repository, state: SeriesState, batch: Batch, start: Backport, onto: str) -> Plan:
    before = [step for pick in start.picks for step in pick.steps]
    real = {step.commit for step in before}
    steps = [*before, *Rehearsal(repository, state, batch).rehearse()]
    picks = tuple(
        Pick(tuple(step if step.commit in real else replace(step, commit=None) for step in pick.steps))
        for pick in picks_of(repository, steps, batch.head)
    )
    return Plan(replace(start, head=batch.head, picks=picks), onto, repository.git.tree_id(batch.head))
