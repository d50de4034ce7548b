"""backport plan"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from backport.cli.options.pick import (
    PickArguments,
    choosing_options,
    require_usable_resolver,
    resolve_options,
    source_options,
    wanted,
)
from backport.cli.ui.output import json_option, say, say_json
from backport.cli.ui.series import series_lines
from backport.git.repository import Repository
from backport.picking import plan
from backport.picking.request import PickOptions
from backport.record.state import Resolve
from backport_evidence.errors import ExitCode
from backport_evidence.reports.json import plan_document, several_document
from backport_evidence.text import count, printable


@click.command("plan", short_help="Forecast a series, changing nothing.")
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--onto", metavar="BRANCH", multiple=True, help="The release; may repeat. Without it, this backport.")
@choosing_options
@source_options
@resolve_options
@json_option
def command(
    refs: tuple[str, ...],
    onto: tuple[str, ...],
    labels: tuple[str, ...],
    milestone: str | None,
    source: str | None,
    remote: str | None,
    allow_unmerged: bool,
    resolve: Resolve | None,
    resolver: str | None,
    as_json: bool,
) -> ExitCode:
    """Forecast what `backport cherry-pick` would do, past any conflict, without changing a file, the index or a ref.

    Exits with 3 if a conflict would need a person.
    """
    options = PickOptions(source, remote, allow_unmerged, resolve=resolve, resolver=resolver)
    asked = PickArguments(refs, onto, labels, milestone)
    asked.require_usable("plan")
    require_usable_resolver(options)
    repository = Repository(Path.cwd())
    by_target, here = wanted(repository, asked, options)
    plans = [plan.plan(repository, chosen, target, options) for target, chosen in by_target.items()]
    plans = plans or [plan.plan_addition(repository, here, options)]
    lines = [line for plan in plans for line in _plan_lines(plan)]
    resolving = (["--resolve", resolve] if resolve else []) + (["--resolver", resolver] if resolver else [])
    # It names the PRs, since a label may be on others by the time that it is run.
    commands = [
        shlex.join(["backport", "cherry-pick", *chosen, *options.arguments(targets), *resolving])
        for chosen, targets in (_targets_by_refs(by_target) or {tuple(here): []}).items()
    ]
    say("\n".join([*lines, *_ending(plans, commands)]), err=as_json)
    if as_json:
        documents = [plan_document(plan.backport, plan.tree) for plan in plans]
        say_json(several_document(documents) if len(plans) > 1 else documents[0])
    return ExitCode.CONFLICT if any(plan.backport.unfinished for plan in plans) else ExitCode.OK


def _targets_by_refs(by_target: Mapping[str, Sequence[str]]) -> dict[tuple[str, ...], list[str]]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for target, refs in by_target.items():
        grouped.setdefault(tuple(refs), []).append(target)
    return grouped


def _plan_lines(plan: plan.Plan) -> Iterator[str]:
    yield printable(f"Plan for {plan.onto} at {plan.backport.base[:8]}")
    yield from series_lines(plan.backport)
    yield ""


def _ending(plans: list[plan.Plan], commands: list[str]) -> Iterator[str]:
    picks = [pick for plan in plans for pick in plan.backport.picks]
    if all(pick.state == "applied" for pick in picks):
        yield "All of it is there already."
        return
    if stops := [step for pick in picks for step in pick.steps if step.outcome == "conflict"]:
        conflicts = [conflict for step in stops for conflict in step.conflicts]
        suggested = sum(bool(conflict.suggestion) for conflict in conflicts)
        offer = f", with a suggestion for {suggested}" if suggested else ""
        yield f"It would stop {count(len(stops), 'time')}, at {count(len(conflicts), 'file')}{offer}."
    yield from (printable(f"Next: {each}") for each in commands)
