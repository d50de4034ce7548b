"""backport comment"""

from pathlib import Path

import click

from backport.cli.options.publish import PublishPrinter, github_options
from backport.cli.ui.output import say
from backport.forge.connection import Destination
from backport.forge.settings import MergeMethod
from backport.git.repository import Repository
from backport.publishing.commenter import Commenter
from backport.publishing.publisher import PublishOptions
from backport.publishing.source_pr_comment import render_line
from backport_evidence.text import printable


@click.command("comment", short_help="Post the evidence, or update its comment.")
@click.option("--pr", metavar="N", type=click.IntRange(min=1), help="The PR. Default: the open one of this branch.")
@click.option(
    "--sources", is_flag=True, help="Comment on the source PRs instead: the link, or how to take up a conflict."
)
@github_options
def command(
    pr: int | None,
    sources: bool,
    repo: str | None,
    remote: str | None,
    push_remote: str | None,
    auto_merge: MergeMethod | None,
    config: Path | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Post the evidence on a PR, or update the comment that holds it. Nothing is pushed."""
    if sources and auto_merge:
        raise click.UsageError("--auto-merge does not go with --sources.")
    repository, terminal = Repository(Path.cwd()), PublishPrinter(as_json)
    options = PublishOptions(Destination(remote, push_remote, repo), config, auto_merge)
    published = None
    if dry_run and sources:
        for number, line in Commenter(repository, options, terminal).source_lines().items():
            terminal.did(f"Would comment on #{number}:\n\n{render_line(line)}\n")
    elif dry_run:
        body, extras = Commenter(repository, options, terminal).preview()
        terminal.did(body)
        for extra in extras:
            say(printable(extra), err=True)
    else:
        with repository.locked():
            commenter = Commenter(repository, options, terminal)
            if sources:
                commenter.tell_sources(pr)
            else:
                published = commenter.post(pr)
                terminal.verdict(published)
    terminal.end(published)
