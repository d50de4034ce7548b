"""What the commands that talk to GitHub share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, get_args

import click

from backport.cli.ui.output import coloured, json_option, say, say_json
from backport.cli.ui.run import verdict_lines
from backport.forge.settings import MergeMethod
from backport.publishing.posting import Published
from backport_evidence.reports.json import SCHEMA, Document
from backport_evidence.text import printable

F = TypeVar("F", bound=Callable[..., object])

remote_option = click.option(
    "--remote", metavar="NAME", help="The remote of the release. Default: upstream, else origin."
)
repo_option = click.option("--repo", metavar="OWNER/NAME", help="The GitHub repository. Default: that of the remote.")


def github_options(command: F) -> F:
    for option in (
        json_option,
        click.option("--dry-run", is_flag=True, help="Print what would be written, and write nothing."),
        click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="Read [github] from this file."),
        click.option(
            "--auto-merge",
            type=click.Choice(get_args(MergeMethod)),
            help="Switch auto-merge on, if the evidence passes.",
        ),
        click.option("--push-remote", metavar="NAME", help="The remote for the branch. Default: origin."),
        remote_option,
        repo_option,
    ):
        command = option(command)
    return command


class PublishPrinter:
    """Says what has been done as it happens, since a later request may fail."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._warnings: list[str] = []

    def did(self, text: str) -> None:
        say(printable(text), err=self._as_json)

    def warn(self, text: str) -> None:
        self._warnings.append(text)
        say(f"{coloured('warning')}: {printable(text)}", err=True)

    def verdict(self, published: Published) -> None:
        kept = "It is about this head, and this clone has no current run. To replace it, validate and publish again."
        say(kept if published.comment.kept else "\n".join(verdict_lines(published.evidence)), err=self._as_json)

    def end(self, published: Published | None = None, **more: object) -> None:
        if self._as_json:
            say_json({"schema": SCHEMA, **links(published), **more, "warnings": self._warnings})


def links(published: Published | None) -> Document:
    if published is None:
        return {"pr": None, "url": None, "comment_url": None}
    return {"pr": published.pull.number, "url": published.pull.url, "comment_url": published.comment.url}
