import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from backport.cli.options.pick import find_targets, pick_options, require_usable_arguments, require_usable_resolver
from backport.cli.ui.output import json_option, say, say_json
from backport.cli.ui.series import series_lines
from backport.git.repository import Repository
from backport.picking import plan
from backport.picking.request import PickArguments, PickOptions
from backport.record.state import Agent
from backport_evidence.errors import ExitCode
from backport_evidence.reports.json import plan_document, several_document
from backport_evidence.text import count, printable


@click.command("plan", short_help="Forecast a series, changing nothing.")
@click.option("--onto", metavar="BRANCH", multiple=True, help="A branch or tag; may repeat. Without it, this backport.")
@pick_options
@json_option
def command(asked: PickArguments, options: PickOptions, as_json: bool) -> ExitCode:
    """Forecast what `backport cherry-pick` would do, past any conflict, without changing a file, the index or a ref.

    Exits with 3 if a conflict would need a person.
    """
    require_usable_arguments(asked, "plan")
    require_usable_resolver(options)
    repository = Repository(Path.cwd())
    by_target, here = find_targets(repository, asked, options)
    with repository.git.keeping_reader():
        plans = [plan.plan(repository, refs, target, options) for target, refs in by_target.items()]
        plans = plans or [plan.plan_addition(repository, here, options)]
    for forecast in plans:
        heading = printable(f"Plan for {forecast.onto} at {forecast.backport.base[:8]}")
        say("\n".join([heading, *series_lines(forecast.backport), ""]), err=as_json)
    say("\n".join(_ending(plans, options, _commands(by_target, here, options))), err=as_json)
    if as_json:
        documents = [plan_document(forecast.backport, forecast.tree) for forecast in plans]
        say_json(several_document(documents) if len(plans) > 1 else documents[0])
    return ExitCode.CONFLICT if any(forecast.backport.unfinished for forecast in plans) else ExitCode.OK


def _commands(by_target: Mapping[str, Sequence[str]], here: Sequence[str], options: PickOptions) -> Iterator[str]:
    """Yields the commands that carry the plan out. They name the PRs, since a label may move to others meanwhile."""
    targets_by_refs: dict[tuple[str, ...], list[str]] = {} if by_target else {tuple(here): []}
    for target, refs in by_target.items():
        targets_by_refs.setdefault(tuple(refs), []).append(target)
    resolving = ["--resolve", options.resolve] if options.resolve else []
    resolving += ["--resolver", options.resolver] if options.resolver else []
    if agent := options.agent:
        usual = Agent(agent.command)
        resolving += ["--agent", agent.command]
        resolving += ["--agent-tries", str(agent.tries)] if agent.tries != usual.tries else []
        resolving += ["--agent-timeout", f"{agent.timeout:g}s"] if agent.timeout != usual.timeout else []
    for refs, targets in targets_by_refs.items():
        yield shlex.join(["backport", "cherry-pick", *refs, *options.arguments(targets), *resolving])


def _ending(plans: list[plan.Plan], options: PickOptions, commands: Iterator[str]) -> Iterator[str]:
    picks = [pick for forecast in plans for pick in forecast.backport.picks]
    if all(pick.state == "applied" for pick in picks):
        yield "All of it is there already."
        return
    if stops := [step for pick in picks for step in pick.steps if step.outcome == "conflict"]:
        conflicts = [conflict for step in stops for conflict in step.conflicts]
        suggested = sum(bool(conflict.suggestion) for conflict in conflicts)
        offer = f", with a suggestion for {suggested}" if suggested else ""
        yield f"It would stop {count(len(stops), 'time')}, at {count(len(conflicts), 'file')}{offer}."
        if options.runs_project_code:
            yield "A plan runs no tests and no agent, so `cherry-pick` may stop less often."
    yield from (printable(f"Next: {line}") for line in commands)
