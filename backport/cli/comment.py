"""backport comment"""

from pathlib import Path

import click

from backport.cli.github_options import github_options, show_posted, show_unposted
from backport.publishing import Destination, comment, preview_comment
from backport.repository import Repository


@click.command("comment", short_help="Post the evidence, or update its comment.")
@click.option("--pr", metavar="N", type=click.IntRange(min=1), help="The PR. Default: the open one of this branch.")
@github_options
def command(
    pr: int | None, repo: str | None, remote: str | None, push_remote: str | None, dry_run: bool, as_json: bool
) -> None:
    """Post the evidence on a PR, or update the comment that holds it. Nothing is pushed."""
    repository = Repository(Path.cwd())
    destination = Destination(remote, push_remote, repo)
    if dry_run:
        show_unposted(preview_comment(repository, destination), as_json)
        return
    with repository.locked():
        show_posted(comment(repository, destination, pr), as_json)
