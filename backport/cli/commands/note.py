import re
import sys
from pathlib import Path

import click

from backport.cli.ui.output import say
from backport.git.repository import Repository
from backport.validating.evidence import add_note, withdraw_note


class _Note(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An argument such as "- checked by hand" is text: no option has a space in it."""
        for index, argument in enumerate(args):
            if argument == "--":
                break
            if re.match(r"-[^=]*\s", argument):
                return super().parse_args(ctx, [*args[:index], "--", *args[index:]])
        return super().parse_args(ctx, args)


@click.command("note", cls=_Note, short_help="Add your own words to the evidence.")
@click.argument("text", nargs=-1)
@click.option("--remove", metavar="ID", help="Take a note out again.")
def command(text: tuple[str, ...], remove: str | None) -> None:
    """Add your own words to this branch's evidence. With TEXT as -, read them from standard input."""
    if remove is not None and text:
        raise click.UsageError("Give either TEXT or --remove.")
    repository = Repository(Path.cwd())
    if remove is not None:
        withdraw_note(repository, remove)
        say("Removed. `backport comment` updates the PR.")
        return
    words = sys.stdin.buffer.read().decode(errors="replace") if text == ("-",) else " ".join(text)
    say(f"Added note {add_note(repository, words).id}. `backport publish` or `backport comment` posts it.")
