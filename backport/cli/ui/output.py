"""Prints. Results go to standard output; progress and errors go to standard error."""

import json
import os
import re
from collections.abc import Sequence
from itertools import islice

import click

from backport_evidence.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

_COLOURS = {
    **dict.fromkeys(("clean", "passed", "fixed", "good", "landed"), "green"),
    **dict.fromkeys(("conflict", "regressed", "failed", "bad", "reverted"), "red"),
    **dict.fromkeys(("applied", "pending", "resolved", "open"), "cyan"),
}


def say(text: str = "", *, err: bool = False) -> None:
    """Prints `text` with its colours, so other people's words in it must have been through `printable`."""
    click.echo(escape_for_runner(text), err=err, color=False if os.environ.get("NO_COLOR") else None)


def say_to_runner(commands: str) -> None:
    click.echo(commands)


def escape_for_runner(text: str) -> str:
    """Breaks up a leading `::` and any `##[`, which GitHub's runner would obey even in a title or a test's output."""
    if not os.environ.get("GITHUB_ACTIONS"):
        return text
    return re.sub(r"(?m)^([^\S\n]*)::", r"\1: :", text).replace("##[", "## [")


def escape_json_for_runner(text: str) -> str:
    return text.replace("##[", "#\\u0023[")


def coloured(state: str, text: str | None = None) -> str:
    return click.style(state if text is None else text, fg=_COLOURS.get(state, "yellow"), bold=True)


def say_json(document: object) -> None:
    pieces = json.JSONEncoder(indent=2).iterencode(document)
    while text := "".join(islice(pieces, 100_000)):  # All at once, they take ten times the room of the text.
        click.echo(escape_json_for_runner(text), nl=False)
    click.echo()


def columns(rows: Sequence[Sequence[str]]) -> str:
    from tabulate import tabulate  # It is slow to import, and a pick prints no table.

    lines = tabulate(rows, tablefmt="plain", disable_numparse=True).splitlines()
    return "\n".join(f"  {line}" for line in lines)


def print_error(message: str, hint: str) -> None:
    from backport_evidence.storage.redaction import hide_secrets

    say(f"{click.style('error:', fg='red', bold=True)} {printable(hide_secrets(message))}", err=True)
    if hint:
        say(f"{click.style('hint:', fg='cyan', bold=True)} {printable(hint)}", err=True)
