from pathlib import Path

import click

from backport.cli.options.pick import may_run_project_code, require_usable_resolver, resolve_options
from backport.cli.ui.output import json_option
from backport.cli.ui.pick_result import show_results
from backport.git.repository import Repository
from backport.picking import operations
from backport.picking.request import PickOptions
from backport.record.state import Agent, Resolve
from backport_evidence.errors import ExitCode


@click.command("refresh", short_help="Pick the series again on a release that moved.")
@click.option("--drop", metavar="REF", multiple=True, help="Take this PR or commit out; may repeat.")
@resolve_options
@json_option
def command(
    drop: tuple[str, ...], resolve: Resolve | None, resolver: str | None, agent: Agent | None, as_json: bool
) -> ExitCode:
    """Pick the series again on the release as it is now, keeping resolutions, notes and release-only commits.

    A PR that was picked before it merged is picked as it landed. After a conflict, go on with
    `backport cherry-pick --continue`, `--skip` or `--abort`.
    """
    options = PickOptions(resolve=resolve, resolver=resolver, agent=agent)
    require_usable_resolver(options)
    repository = Repository(Path.cwd())
    with repository.locked(), repository.git.keeping_reader(), may_run_project_code(repository):
        result = operations.refresh(repository, drop, options)
    return show_results([result], repository.root, as_json)
