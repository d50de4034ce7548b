"""backport note"""

import sys
from pathlib import Path

import click

from backport.cli.output import say
from backport.notes import add_note, withdraw_note
from backport.repository import Repository


@click.command("note", short_help="Add your own words to the evidence.")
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
