"""backport publish"""

import os
from pathlib import Path

import click

from backport.cli.github_options import github_options, show_posted, show_unposted
from backport.cli.output import say
from backport.publishing import Destination, Publication
from backport.repository import Repository
from backport_evidence.reports.words import printable

_WORKFLOW_TOKEN = (
    "If this was the workflow's own GITHUB_TOKEN, the PR's workflows wait for approval or do not start. "
    "A personal or App token avoids that."
)


@click.command("publish", short_help="Push, open or update the PR, and post the evidence.")
@github_options
def command(repo: str | None, remote: str | None, push_remote: str | None, dry_run: bool, as_json: bool) -> None:
    """Push the branch, open or update its PR, and post the evidence. It is safe to run again.

    It exits 0 once that is done, whatever the verdict.
    """
    repository = Repository(Path.cwd())
    with repository.locked():
        publication = Publication(repository, Destination(remote, push_remote, repo))
        if publication.is_empty:
            show_unposted("Every pick was skipped or is on the release already, so there is no PR to open.", as_json)
            return
        if dry_run:
            push, (title, body), comment = publication.preview()
            text = f"Would push {push}.\n\nWould open or update: {title}\n\n{body}\n\nWould comment:\n\n{comment}"
            show_unposted(printable(text), as_json)
            return

        def on_push(remote: str, replaced: str | None) -> None:
            forced = f" by force, replacing {replaced[:8]}" if replaced else ""
            say(printable(f"Pushed {publication.backport.branch} to {remote}{forced}."), err=as_json)

        published = publication.publish(on_push)
    say(printable(f"PR #{published.pull.number} {published.action}: {published.pull.url}"), err=as_json)
    if published.action == "created" and os.environ.get("GITHUB_ACTIONS"):
        say(_WORKFLOW_TOKEN, err=True)
    show_posted(published, as_json)
