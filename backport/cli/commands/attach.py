from pathlib import Path

import click

from backport.cli.options.publish import remote_option, repo_option
from backport.cli.ui.output import say
from backport.forge.connection import Destination
from backport.git.repository import Repository
from backport.publishing.external_results import attach, fetch_checks, read_files
from backport_evidence.errors import RefusedError
from backport_evidence.reports.markdown.external_results import imported_counts
from backport_evidence.text import printable


@click.command("attach", short_help="Add other CI's results to the evidence.")
@click.argument("files", metavar="[JUNIT_FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--name", metavar="TEXT", help="List the files together under this name. Default: each by its path.")
@click.option("--checks", is_flag=True, help="Add the commit's check runs and statuses on the forge.")
@click.option("--commit", "ref", metavar="REF", default="HEAD", help="The commit that they tested. Default: HEAD.")
@remote_option
@repo_option
def command(
    files: tuple[Path, ...], name: str | None, checks: bool, ref: str, remote: str | None, repo: str | None
) -> None:
    """List other CI's results in the evidence of one commit, marked as imported. They never change the verdict.

    Results that are attached again under the same name replace the earlier ones.
    """
    if not files and not checks:
        raise click.UsageError("Name a JUnit file, or give --checks.")
    repository = Repository(Path.cwd())
    commit = repository.git.commit_id(ref)
    if commit is None:
        raise RefusedError(f"'{ref}' is not a commit of this clone.", hint="Fetch it, or correct --commit.")
    imported = read_files(files, commit, name)
    if checks:
        imported.append(fetch_checks(repository, Destination(remote, slug=repo), commit))
    attach(repository, imported)
    for results in imported:
        say(printable(f"Attached {results.source} to {commit[:8]}: {imported_counts(results)}."))
    say("`backport publish` or `backport comment` posts them.")
