from contextlib import nullcontext
from pathlib import Path

import click

from backport.cli.options.publish import PublishPrinter, publish_options
from backport.cli.ui.output import say
from backport.git.repository import Repository
from backport.publishing.commenter import Commenter
from backport.publishing.publisher import PublishOptions
from backport.publishing.source_pr_comment import render_line
from backport_evidence.text import printable


@click.command("comment", short_help="Post the evidence, or update its comment.")
@click.option("--pr", metavar="N", type=click.IntRange(min=1), help="The PR. Default: the open one of this branch.")
@click.option("--sources", is_flag=True, help="Post on the source PRs instead: a link, or how to take up a conflict.")
@publish_options
def command(options: PublishOptions, pr: int | None, sources: bool, dry_run: bool, as_json: bool) -> None:
    """Post the evidence on a PR, or update the comment that holds it. Nothing is pushed."""
    if sources and options.auto_merge:
        raise click.UsageError("--auto-merge does not go with --sources.")
    repository, printer = Repository(Path.cwd()), PublishPrinter(as_json)
    published = None
    with nullcontext() if dry_run else repository.locked():
        commenter = Commenter(repository, options, printer)
        if dry_run and sources:
            for number, line in commenter.source_lines().items():
                printer.did(f"Would comment on #{number}:\n\n{render_line(line)}\n")
        elif dry_run:
            body, extras = commenter.preview()
            printer.did(body)
            for extra in extras:
                say(printable(extra), err=True)
        elif sources:
            commenter.tell_sources(pr)
        else:
            published = commenter.post(pr)
            printer.verdict(published)
    printer.end(published)
