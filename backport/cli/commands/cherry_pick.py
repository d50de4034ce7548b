"""backport cherry-pick"""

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
from backport.cli.ui.output import json_option, say_json
from backport.cli.ui.pick_result import show_abort, show_outcomes
from backport.git.repository import Repository
from backport.picking import operations
from backport.picking.multi_target import start_each
from backport.picking.request import PickOptions
from backport.record.reader import require_current
from backport.record.state import Resolve
from backport_evidence.errors import ExitCode, UnresolvedError
from backport_evidence.reports.json import series_document


@click.command("cherry-pick", short_help="Pick PRs onto a release branch, in order.")
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--onto", metavar="BRANCH", multiple=True, help="The release; may repeat. Without it, append here.")
@choosing_options
@click.option("--branch", metavar="NAME", help="The name of the new branch.")
@source_options
@click.option(
    "--worktree",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Pick in a new worktree; for several targets, under DIR.",
)
@resolve_options
@click.option("--signoff", "-s", is_flag=True, help="Add your Signed-off-by to each commit.")
@click.option("--continue", "resume", is_flag=True, help="Commit the staged resolution and go on.")
@click.option("--accept", is_flag=True, help="With --continue: take the suggestions for the files you left alone.")
@click.option("--skip", is_flag=True, help="Leave out the commit that stopped, and go on.")
@click.option("--abort", is_flag=True, help="Undo the command that stopped.")
@click.option("--note", metavar="TEXT", default="", help="With --continue or --skip: what you did, for the record.")
@json_option
def command(
    refs: tuple[str, ...],
    onto: tuple[str, ...],
    labels: tuple[str, ...],
    milestone: str | None,
    branch: str | None,
    source: str | None,
    remote: str | None,
    worktree: Path | None,
    allow_unmerged: bool,
    signoff: bool,
    resolve: Resolve | None,
    resolver: str | None,
    resume: bool,
    accept: bool,
    skip: bool,
    abort: bool,
    note: str,
    as_json: bool,
) -> ExitCode:
    """Pick PRs onto a release branch in the order given, and end on the new branch.

    A REF is a PR's number, a PR's URL or a commit. With none, in a terminal, you choose from a list.
    Without --onto, outside a backport branch, labels such as `backport release/1.0` name the releases.
    """
    options = PickOptions(source, remote, allow_unmerged, signoff, resolve, resolver)
    targets, worktree = list(dict.fromkeys(onto)), worktree and worktree.absolute()
    actions = resume + skip + abort
    for wrong, message in (
        (actions > 1, "Give only one of --continue, --skip and --abort."),
        (
            actions and (refs or onto or labels or milestone or source or remote or allow_unmerged or signoff),
            "--continue, --skip and --abort take no REF or new settings.",
        ),
        (accept and not resume, "--accept goes with --continue."),
        (note and not (resume or skip), "--note goes with --continue or --skip. See also `backport note`."),
        (len(targets) > 1 and branch, "--branch cannot name the branches of several targets."),
        ((branch or worktree) and not onto, "--branch and --worktree need --onto."),
    ):
        if wrong:
            raise click.UsageError(message)
    asked = PickArguments(refs, targets, labels, milestone)
    if not actions:
        asked.require_usable("cherry-pick")
    require_usable_resolver(options)
    repository = Repository(Path.cwd())
    by_target, here = ({}, ()) if actions else wanted(repository, asked, options)
    with repository.locked():
        if abort:
            return show_abort(operations.abort(repository), as_json)
        if len(by_target) > 1:
            outcomes = start_each(repository, by_target, options, worktree)
            return show_outcomes(outcomes, repository.root, as_json, several=True)
        if resume:
            outcome = _resume(repository, note, accept, options, as_json)
        elif skip:
            outcome = operations.skip(repository, note, options)
        elif by_target:
            ((target, chosen),) = by_target.items()
            outcome = operations.start(repository, chosen, target, options, branch, worktree)
        else:
            outcome = operations.append(repository, here, options)
    return show_outcomes([outcome], repository.root, as_json)


def _resume(
    repository: Repository, note: str, accept: bool, options: PickOptions, as_json: bool
) -> operations.PickResult:
    try:
        return operations.resume(repository, note, accept, options)
    except UnresolvedError:
        if as_json:
            say_json(series_document(require_current(repository).backport))
        raise
