"""backport cherry-pick"""

import shlex
from pathlib import Path

import click

from backport.cli.output import json_option, say, say_json
from backport.cli.pick_options import require_use_for_resolver, resolve_options, source_options
from backport.cli.series_view import next_steps, series_lines
from backport.picking import series
from backport.picking.requesting import Options
from backport.record import require_current
from backport.repository import Repository
from backport.state import Resolve
from backport_evidence.errors import ExitCode, UnresolvedError
from backport_evidence.reports.documents import SCHEMA
from backport_evidence.reports.series_documents import series_document
from backport_evidence.reports.words import printable


@click.command("cherry-pick", short_help="Pick PRs onto a release branch, in order.")
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--onto", metavar="BRANCH", multiple=True, help="The release. Without it, append to this backport.")
@click.option("--branch", metavar="NAME", help="The name of the new branch.")
@source_options
@click.option("--worktree", metavar="DIR", type=click.Path(path_type=Path), help="Pick in a new worktree.")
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

    A REF is a PR's number, a PR's URL or a commit.
    """
    options = Options(source, remote, allow_unmerged, signoff, resolve, resolver)
    actions = resume + skip + abort
    for wrong, message in (
        (actions > 1, "Give only one of --continue, --skip and --abort."),
        (
            actions and (refs or onto or source or remote or allow_unmerged or signoff),
            "--continue, --skip and --abort take no REF or new settings.",
        ),
        (accept and not resume, "--accept goes with --continue."),
        (not actions and not refs, "Name the PRs to pick: backport cherry-pick 12 15 --onto release/1.0"),
        (note and not (resume or skip), "--note goes with --continue or --skip. See also `backport note`."),
        (len(set(onto)) > 1, "Give --onto once, and run the command again for each other release."),
        ((branch or worktree) and not onto, "--branch and --worktree need --onto."),
    ):
        if wrong:
            raise click.UsageError(message)
    require_use_for_resolver(options)
    repository = Repository(Path.cwd())
    with repository.locked():
        if abort:
            return _show_abort(series.abort(repository), as_json)
        if resume:
            outcome = _resume(repository, note, accept, options, as_json)
        elif skip:
            outcome = series.skip(repository, note, options)
        elif onto:
            outcome = series.start(repository, refs, onto[0], options, branch, worktree and worktree.absolute())
        else:
            outcome = series.append(repository, refs, options)
    return _show(outcome, repository.root, as_json)


def _resume(repository: Repository, note: str, accept: bool, options: Options, as_json: bool) -> series.Outcome:
    try:
        return series.resume(repository, note, accept, options)
    except UnresolvedError:
        if as_json:
            say_json(series_document(require_current(repository).backport))
        raise


def _show(outcome: series.Outcome, checkout: Path, as_json: bool) -> ExitCode:
    backport = outcome.backport
    onto = outcome.started_on.shown if outcome.started_on else backport.onto
    lines = [printable(f"{backport.branch}, on {onto} at {backport.base[:8]}"), *series_lines(backport), ""]
    lines += _recovery(outcome.dropped)
    if outcome.left_out:
        listed = ", ".join(outcome.left_out)
        lines.append(printable(f"Edits to {listed} were not staged, so they are not in the backport."))
    if outcome.folder != checkout:
        lines.append(printable(f"It is in its own worktree: cd {shlex.quote(str(outcome.folder))}"))
    if backport.unfinished:
        lines += next_steps(backport)
    elif backport.head == backport.base:
        lines.append("No commit was made, so there is nothing to validate or publish.")
    else:
        lines.append("Next: backport validate")
    say("\n".join(lines), err=as_json)
    if as_json:
        say_json(series_document(backport))
    return ExitCode.CONFLICT if backport.unfinished else ExitCode.OK


def _show_abort(aborted: series.Aborted, as_json: bool) -> ExitCode:
    lines = [printable(f"Aborted. Now on {aborted.now_on}."), *_recovery(aborted.dropped)]
    if aborted.worktree:
        folder = shlex.quote(str(aborted.worktree))
        lines.append(
            printable(f"To remove this worktree, go back to your checkout and run: git worktree remove {folder}")
        )
    say("\n".join(lines), err=as_json)
    if as_json:
        say_json({"schema": SCHEMA, "aborted": True, "dropped": aborted.dropped})
    return ExitCode.OK


def _recovery(ref: str | None) -> list[str]:
    return [f"To get back what was dropped: git switch --detach {ref}"] if ref else []
