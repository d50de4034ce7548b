"""What `publish` and `comment` share."""

from collections.abc import Callable
from typing import TypeVar

import click

from backport.cli.output import json_option, say, say_json
from backport.cli.run_view import verdict_lines
from backport.publishing import Published
from backport_evidence.reports.documents import SCHEMA
from backport_evidence.reports.words import printable

F = TypeVar("F", bound=Callable[..., object])


def github_options(command: F) -> F:
    for option in (
        json_option,
        click.option("--dry-run", is_flag=True, help="Print what would be written, and write nothing."),
        click.option("--push-remote", metavar="NAME", help="The remote for the branch. Default: origin."),
        click.option("--remote", metavar="NAME", help="The remote of the release. Default: upstream, else origin."),
        click.option("--repo", metavar="OWNER/NAME", help="The GitHub repository. Default: that of the remote."),
    ):
        command = option(command)
    return command


def show_posted(published: Published, as_json: bool) -> None:
    comment = published.comment
    say(printable(f"Evidence comment {comment.action}: {comment.url}"), err=as_json)
    kept = "It is about this head, and this clone has no current run. To replace it, validate and publish again."
    say(kept if comment.kept else "\n".join(verdict_lines(published.evidence)), err=as_json)
    if as_json:
        say_json({"schema": SCHEMA, "pr": published.pull.number, "url": published.pull.url, "comment_url": comment.url})


def show_unposted(text: str, as_json: bool) -> None:
    say(text, err=as_json)
    if as_json:
        say_json({"schema": SCHEMA, "pr": None, "url": None, "comment_url": None})
