from collections.abc import Sequence
from pathlib import Path

import click

from backport.cli.options.pick import (
    find_targets,
    may_run_project_code,
    pick_options,
    require_usable_arguments,
    require_usable_resolver,
)
from backport.cli.ui.output import coloured, json_option, say, say_json
from backport.cli.ui.pick_result import show_abort, show_results
from backport.git.repository import Repository
from backport.picking import operations
from backport.picking.multi_target import start_targets
from backport.picking.operations import PickResult
from backport.picking.request import PickArguments, PickOptions
from backport.record.reader import require_current
from backport_evidence.errors import ExitCode, UnresolvedError
from backport_evidence.text import printable


@click.command("cherry-pick", short_help="Pick PRs onto a release branch, in order.")
@click.option("--onto", metavar="BRANCH", multiple=True, help="A branch or tag; may repeat. Without it, append here.")
@pick_options
@click.option("--branch", metavar="NAME", help="The name of the new branch.")
@click.option(
    "--worktree",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Pick in a new worktree; for several targets, under DIR.",
)
@click.option("--signoff", "-s", is_flag=True, help="Add your Signed-off-by to each commit.")
@click.option("--continue", "resume", is_flag=True, help="Commit the staged resolution and go on.")
@click.option("--accept", is_flag=True, help="With --continue: take the suggestions for the files you left alone.")
@click.option("--skip", is_flag=True, help="Leave out the commit that stopped, and go on.")
@click.option("--abort", is_flag=True, help="Undo the command that stopped.")
@click.option("--note", metavar="TEXT", default="", help="With --continue or --skip: what you did, for the record.")
@json_option
def command(
    asked: PickArguments,
    options: PickOptions,
    branch: str | None,
    worktree: Path | None,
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
    actions = [resume, skip, abort].count(True)
    new_settings = (*asked, options.source, options.remote, options.allow_unmerged, options.signoff)
    for wrong, message in (
        (actions > 1, "Give only one of --continue, --skip and --abort."),
        (actions and any(new_settings), "--continue, --skip and --abort take no REF or new settings."),
        (accept and not resume, "--accept goes with --continue."),
        (note and not (resume or skip), "--note goes with --continue or --skip. See also `backport note`."),
        (len(set(asked.onto)) > 1 and branch, "--branch cannot name the branches of several targets."),
        ((branch or worktree) and not asked.onto, "--branch and --worktree need --onto."),
    ):
        if wrong:
            raise click.UsageError(message)
    if not actions:
        require_usable_arguments(asked, "cherry-pick")
    require_usable_resolver(options)
    repository, worktree = Repository(Path.cwd()), worktree.absolute() if worktree else None
    by_target, here = ({}, ()) if actions else find_targets(repository, asked, options)
    with repository.locked(), repository.git.keeping_reader(), may_run_project_code(repository):
        if abort:
            return show_abort(operations.abort(repository), as_json)
        if len(by_target) > 1:
            results = start_targets(repository, by_target, options, worktree)
            code = show_results(results, repository.root, as_json, several=True)
            _name_other_backports(repository, results, options)
            return code
        if resume:
            try:
                result = operations.resume(repository, note, accept, options)
            except UnresolvedError:
                if as_json:
                    from backport_evidence.reports.json import series_document

                    say_json(series_document(require_current(repository).backport))
                raise
        elif skip:
            result = operations.skip(repository, note, options)
        elif by_target:
            ((target, chosen),) = by_target.items()
            result = operations.start(repository, chosen, target, options, branch, worktree)
        else:
            result = operations.append(repository, here, options)
    code = show_results([result], repository.root, as_json)
    if not actions:
        _name_other_backports(repository, [result], options)
    return code


def _name_other_backports(repository: Repository, results: Sequence[PickResult], options: PickOptions) -> None:
    """Asks the forge only at a conflict, where there is work to spare. A clean pick sends no request."""
    for backport in (result.backport for result in results if result.backport.unfinished):
        from backport.publishing.other_backports import other_backports

        for warning in other_backports(repository, backport, remote=options.remote):
            say(f"{coloured('warning')}: {printable(warning)}", err=True)
