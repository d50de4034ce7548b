from pathlib import Path

import click

from backport.cli.options.publish import remote_option, repo_option
from backport.cli.ui.output import json_option, say, say_json
from backport.cli.ui.pick_result import show_results
from backport.cli.ui.series import series_lines
from backport.forge.connection import Destination
from backport.git.repository import Repository
from backport.picking import operations
from backport.picking.request import PickOptions
from backport.publishing.checkout_pr import check_out
from backport_evidence.errors import ExitCode
from backport_evidence.reports.json import series_document
from backport_evidence.text import printable


@click.command("checkout", short_help="Take over a published backport.")
@click.argument("pr")
@remote_option
@repo_option
@click.option("--signoff", "-s", is_flag=True, help="Add your Signed-off-by to the picks that are left.")
@json_option
def command(pr: str, remote: str | None, repo: str | None, signoff: bool, as_json: bool) -> ExitCode:
    """Switch to the branch of a backport's PR, with its record and notes. PR is a number or a URL.

    If it was published at a conflict, pick what is left. That stops at the conflict, and exits 3.
    """
    repository = Repository(Path.cwd())
    with repository.locked():
        pull, (backport, *_) = check_out(repository, pr, Destination(remote, slug=repo))
        if backport.published_at_conflict:
            result = operations.resume(repository, "", False, PickOptions(signoff=signoff))
            return show_results([result], repository.root, as_json)
    heading = f"#{pull.number} is checked out as {backport.branch}, on {backport.onto} at {backport.base[:8]}"
    advice = "Runs stay in the clone that made them. Next: backport validate, then backport publish"
    say("\n".join([printable(heading), *series_lines(backport), "", advice]), err=as_json)
    if as_json:
        say_json(series_document(backport))
    return ExitCode.OK
