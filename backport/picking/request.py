"""Turns a command's REFs and options into a batch. Nothing is changed yet."""

from collections.abc import Sequence
from typing import NamedTuple

from backport.forge.settings import load_settings
from backport.git.background import Later
from backport.git.branches import Branches, Tip
from backport.git.pr_refs import parse_refs, words_of
from backport.git.repository import Repository
from backport.git.trailers import Series
from backport.picking.pr_lookup import PrLookup, SourceChange
from backport.picking.sequencer.prefetch import load_modules, look_for, sequels_of
from backport.record.reader import CurrentBackport
from backport.record.state import Batch, Resolve, SeriesState
from backport.record.warnings import is_in_force
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step

MOST_REFS = 1_000
MOST_COMMITS = 5_000


class PickOptions(NamedTuple):
    source: str | None = None
    remote: str | None = None
    allow_unmerged: bool = False
    signoff: bool = False
    resolve: Resolve | None = None
    resolver: str | None = None

    def arguments(self, onto: Sequence[str]) -> list[str]:
        """For a command that picks from and onto the same branches."""
        valued = (*(("--onto", each) for each in onto), ("--from", self.source), ("--remote", self.remote))
        words = [word for name, value in valued if value for word in (name, value)]
        return words + ["--allow-unmerged"] * self.allow_unmerged + ["--signoff"] * self.signoff


class PreparedSeries(NamedTuple):
    state: SeriesState
    batch: Batch
    target: Tip


def new_series(
    repository: Repository, branches: Branches, refs: Sequence[str], onto: str, options: PickOptions, branch: str | None
) -> PreparedSeries:
    target = branches.require(onto, "--onto")
    source = source_tip(branches, options.source)
    if source.name == target.name:
        raise RefusedError(
            f"{target.name} is both source and target.", hint="Check --onto, or name the source with --from."
        )
    lookup = PrLookup(repository, branches, source, target.commit, options.allow_unmerged)
    settings = Later(lambda: load_settings(repository, target.commit, source.commit))
    requests = _look_up(repository, lookup, refs)
    hint = "Choose another with --branch." if branch else "Check `branch` in [github], or use --branch."
    names = (str(request.pr or request.commits[0][:8]) for request in requests)
    branch = branch or settings().branch_name(target.name, source.name, names)
    if branch in (target.name, source.name) or not branches.is_valid_name(branch):
        raise RefusedError(f"'{branch}' cannot name the backport branch.", hint=hint)
    batch = new_batch(repository, steps_of(requests), requests, target.commit, lookup.source, options)
    batch.arguments = options.arguments([onto])
    return PreparedSeries(
        SeriesState(branch, Series(target.name, source.name, target.commit), branches.remote, batch), batch, target
    )


def source_tip(branches: Branches, name: str | None) -> Tip:
    source = branches.require(name, "--from") if name else branches.default_source()
    if source is None:
        raise RefusedError("There is no main or master branch.", hint="Say where the PRs landed with --from.")
    return source


def addition(repository: Repository, current: CurrentBackport, refs: Sequence[str], options: PickOptions) -> Batch:
    backport, state, branches = current
    source = branches.require(options.source or state.series.source, "--from")
    lookup = PrLookup(repository, branches, source, backport.base, options.allow_unmerged)
    requests = _look_up(repository, lookup, refs)
    # An applied PR is tried again, since the release may have lost it. A part of a picked PR is not.
    steps = (step for pick in backport.picks if any(map(is_in_force, pick.steps)) for step in pick.steps)
    there = {step.source for step in steps if is_in_force(step) or step.outcome == "applied"}
    wanted = [step for step in steps_of(requests) if step.source not in there]
    batch = new_batch(repository, wanted, requests, backport.head, lookup.source, options)
    batch.unnoted_before = list(state.unnoted)
    batch.applied = [step for pick in backport.picks for step in pick.steps if step.outcome == "applied"]
    return batch


def steps_of(requests: Sequence[SourceChange]) -> list[Step]:
    steps: dict[str, Step] = {}
    for step in (step for request in requests for step in request.steps()):
        steps.setdefault(step.source, step)
    return list(steps.values())


def new_batch(
    repository: Repository,
    steps: list[Step],
    requests: Sequence[SourceChange],
    head: str,
    source: Tip,
    options: PickOptions,
) -> Batch:
    spans = {each.commits[0]: each.span for each in requests if each.span and len(each.commits) > 1}
    batch = Batch(list(steps), spans, head, head, [], None, options.signoff, asked=steps, source_tip=source.commit)
    batch.refs = {commit: request.ref for request in reversed(requests) for commit in request.commits}
    batch.arguments = options.arguments([])
    batch.resolve, batch.resolver = options.resolve or "suggest", options.resolver
    sequels_of(repository, batch)
    for first in steps[:1]:
        look_for(repository, first, head)
    return batch


def _look_up(repository: Repository, lookup: PrLookup, refs: Sequence[str]) -> list[SourceChange]:
    _require_at_most(MOST_REFS, len(set(words_of(refs))), "REFs")
    parsed = parse_refs(repository, refs)
    if not parsed:
        raise RefusedError("There is nothing to pick.", hint="Name PRs or commits, in the order to pick them.")
    load_modules()
    requests = lookup.requests(parsed)
    _require_at_most(MOST_COMMITS, sum(len(request.commits) for request in requests), "commits")
    return requests


def _require_at_most(most: int, number: int, what: str) -> None:
    if number > most:
        raise RefusedError(
            f"That is {number:,} {what}; one command takes at most {most:,}.",
            hint="Pick the first part, then append the rest on the new branch.",
        )
