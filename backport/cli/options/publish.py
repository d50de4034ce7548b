"""The options and the printer of the commands that talk to the forge."""

from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from backport.cli.options import Command, option_group
from backport.cli.ui.output import coloured, json_option, say, say_json
from backport.cli.ui.run import verdict_lines
from backport.forge.connection import Destination
from backport.forge.settings import MergeMethod
from backport.publishing.posting import Published
from backport.publishing.publisher import PublishOptions
from backport_evidence.reports.json import SCHEMA, Document
from backport_evidence.text import printable

remote_option = click.option("--remote", metavar="NAME", help="The release's remote. Default: upstream, else origin.")
repo_option = click.option(
    "--repo", metavar="OWNER/NAME", help="The repository on the forge. Default: that of the remote."
)


def publish_options(command: Command) -> Command:
    """Adds the options of `publish` and `comment`. The command gets a PublishOptions, `dry_run` and `as_json`."""

    @wraps(command)
    def bundled(repo: str | None, remote: str | None, push_remote: str | None, **given: Any) -> Any:
        destination = Destination(remote, push_remote, repo)
        return command(PublishOptions(destination, given.pop("config"), given.pop("auto_merge")), **given)

    methods = click.Choice(get_args(MergeMethod))
    return option_group(
        repo_option,
        remote_option,
        click.option("--push-remote", metavar="NAME", help="The remote for the branch. Default: origin."),
        click.option("--auto-merge", type=methods, help="Switch auto-merge on, if the evidence passes."),
        click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="Read [github] from this file."),
        click.option("--dry-run", is_flag=True, help="Print what would be written, and write nothing."),
        json_option,
    )(bundled)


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
        lacks_run = published.comment.kept and (published.evidence.run is None or published.evidence.stale)
        say(kept if lacks_run else "\n".join(verdict_lines(published.evidence)), err=self._as_json)

    def end(self, published: Published | None = None, **more: object) -> None:
        if self._as_json:
            say_json({"schema": SCHEMA, **links(published), **more, "warnings": self._warnings})


def links(published: Published | None) -> Document:
    if published is None:
        return {"pr": None, "url": None, "comment_url": None}
    return {"pr": published.pull.number, "url": published.pull.url, "comment_url": published.comment.url}
