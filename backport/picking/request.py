"""Turns a command's REFs and options into a batch. Nothing is changed yet."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from backport.forge.settings import load_settings
from backport.git.background import in_background
from backport.git.branches import Branches, Tip
from backport.git.pr_refs import parse_refs, split_refs
from backport.git.repository import Repository
from backport.git.trailers import Series
from backport.picking.pr_lookup import PrLookup, SourceChange
from backport.picking.sequencer.prefetch import detect_applied, find_followups
from backport.record.reader import CurrentBackport, all_steps
from backport.record.state import Agent, Batch, Resolve, SeriesState
from backport.record.warnings import is_in_force
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step

MOST_REFS = 1_000
MOST_COMMITS = 5_000
_SLOW_MODULES = ("backport.analysis.followups.warnings", "backport.analysis.missing_names.finder")


class PickArguments(NamedTuple):
    """What the command line says, which may leave the PRs or the releases open."""

    refs: Sequence[str]
    onto: Sequence[str]
    labels: Sequence[str]
    milestone: str | None


class PickTargets(NamedTuple):
    by_target: dict[str, Sequence[str]]  # the REFs for each new backport
    here: Sequence[str] = ()  # or those to append to the current one


class PickOptions(NamedTuple):
    source: str | None = None
    remote: str | None = None
    allow_unmerged: bool = False
    signoff: bool = False
    resolve: Resolve | None = None
    resolver: str | None = None
    agent: Agent | None = None

    @property
    def runs_project_code(self) -> bool:
        return self.resolve == "verified" or self.agent is not None

    def arguments(self, onto: Sequence[str]) -> list[str]:
        """Returns the options of a command that picks from and onto the same branches."""
        valued = (*(("--onto", name) for name in onto), ("--from", self.source), ("--remote", self.remote))
        flags = (("--allow-unmerged", self.allow_unmerged), ("--signoff", self.signoff))
        words = [word for option, value in valued if value for word in (option, value)]
        return words + [flag for flag, is_set in flags if is_set]


class PreparedSeries(NamedTuple):
    state: SeriesState
    batch: Batch
    target: Tip


def prepare_series(
    repository: Repository, branches: Branches, refs: Sequence[str], onto: str, options: PickOptions, branch: str | None
) -> PreparedSeries:
    target = branches.require_release(onto, "--onto")
    source = branches.require_source(options.source)
    if source.name == target.name:
        hint = "Check --onto, or name the source with --from."
        raise RefusedError(f"{target.name} is both source and target.", hint=hint)
    lookup = PrLookup(repository, branches, source, target.commit, options.allow_unmerged)
    settings = in_background(lambda: load_settings(repository, target.commit, source.commit))
    changes = _look_up(repository, lookup, refs)
    batch = new_batch(repository, _unique_steps(changes), changes, target.commit, lookup.source, options)
    batch.arguments = options.arguments([onto])
    hint = "Choose another with --branch." if branch else "Check `branch` in [github], or use --branch."
    names = (str(change.pr or change.commits[0][:8]) for change in changes)
    branch = branch or settings.result().branch_name(target.name, source.name, names)
    if branch in (target.name, source.name) or not branches.is_valid_name(branch):
        raise RefusedError(f"'{branch}' cannot name the backport branch.", hint=hint)
    state = SeriesState(branch, Series(target.name, source.name, target.commit), branches.remote, batch)
    return PreparedSeries(state, batch, target)


def batch_to_add(repository: Repository, current: CurrentBackport, refs: Sequence[str], options: PickOptions) -> Batch:
    backport, state, branches = current
    source = branches.require(options.source or state.series.source, "--from")
    lookup = PrLookup(repository, branches, source, backport.base, options.allow_unmerged)
    changes = _look_up(repository, lookup, refs)
    # An applied PR is tried again, since the release may have lost it. A part of a picked PR is not.
    steps = (step for pick in backport.picks if any(map(is_in_force, pick.steps)) for step in pick.steps)
    there = {step.source for step in steps if is_in_force(step) or step.outcome == "applied"}
    wanted = [step for step in _unique_steps(changes) if step.source not in there]
    batch = new_batch(repository, wanted, changes, backport.head, lookup.source, options)
    batch.unnoted_before = list(state.unnoted)
    batch.applied = [step for step in all_steps(backport) if step.outcome == "applied"]
    return batch


def _unique_steps(changes: Sequence[SourceChange]) -> list[Step]:
    steps: dict[str, Step] = {}
    for step in (step for change in changes for step in change.steps()):
        steps.setdefault(step.source, step)
    return list(steps.values())


def new_batch(
    repository: Repository, steps: list[Step], changes: list[SourceChange], head: str, source: Tip, options: PickOptions
) -> Batch:
    """Makes the batch that picks `steps` onto `head`, and starts its first look-ups in the background."""
    spans = {change.commits[0]: change.span for change in changes if change.span and len(change.commits) > 1}
    batch = Batch(list(steps), spans, head, head, [], None, options.signoff, asked=steps, source_tip=source.commit)
    batch.refs = {commit: change.ref for change in reversed(changes) for commit in change.commits}
    batch.arguments = options.arguments([])
    batch.resolve, batch.resolver, batch.agent = options.resolve or "suggest", options.resolver, options.agent
    find_followups(repository, batch)
    if steps:
        detect_applied(repository, steps[0], head)
    return batch


def _look_up(repository: Repository, lookup: PrLookup, refs: Sequence[str]) -> list[SourceChange]:
    _require_at_most(MOST_REFS, len(set(split_refs(refs))), "REFs")
    parsed = parse_refs(repository, refs)
    if not parsed:
        raise RefusedError("There is nothing to pick.", hint="Name PRs or commits, in the order to pick them.")
    # Every pick needs these later, so they are imported while git looks the REFs up.
    in_background(lambda: [import_module(name) for name in _SLOW_MODULES])
    changes = lookup.find_changes(parsed)
    _require_at_most(MOST_COMMITS, sum(len(change.commits) for change in changes), "commits")
    return changes


def _require_at_most(most: int, number: int, what: str) -> None:
    if number > most:
        hint = "Pick the first part, then append the rest on the new branch."
        raise RefusedError(f"That is {number:,} {what}; one command takes at most {most:,}.", hint=hint)
