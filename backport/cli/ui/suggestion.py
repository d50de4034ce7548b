"""Renders a suggested resolution for the terminal."""

import re
import shlex
from collections.abc import Iterator

import click

from backport_evidence.model.backport import Conflict
from backport_evidence.text import count, printable

_MOST_DIFF_LINES = 30
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def suggestion_lines(conflict: Conflict) -> Iterator[str]:
    suggestion = conflict.suggestion
    if suggestion is None:
        if conflict.why_none:
            yield from (printable(f"No suggestion for {conflict.path}: {conflict.why_none}"), "")
        return
    title = f"Suggested for {conflict.path} ({suggestion.rule}, {suggestion.confidence} confidence):"
    yield click.style(printable(title), bold=True)
    lines = list(_diff_lines(suggestion.diff, named=bool(suggestion.elsewhere)))
    for line in lines[:_MOST_DIFF_LINES]:
        yield "  " + click.style(printable(line), fg=_DIFF_COLOURS.get(line[:1]))
    if len(lines) > _MOST_DIFF_LINES:
        whole = shlex.join(["git", "diff", "HEAD", suggestion.tree[:12], "--", conflict.path, *suggestion.elsewhere])
        yield printable(f"  … and {count(len(lines) - _MOST_DIFF_LINES, 'more line')}: {whole}")
    yield from (printable(f"  {sentence}") for sentence in suggestion.left_out)
    if not lines and not suggestion.left_out:
        yield "  Keep the release's side of each conflict."
    yield ""


def _diff_lines(diff: str, *, named: bool) -> Iterator[str]:
    """Yields the diff without git's routine headings. With `named`, each file's part starts with its path."""
    for part in re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]:
        heading, mark, hunks = part.partition("\n@@")
        facts = [line for line in heading.split("\n")[1:] if not line.startswith(("index ", "--- ", "+++ "))]
        if named:
            yield heading.partition("\n")[0].rpartition(" b/")[2]
        yield from facts
        if hunks:
            yield from (mark + hunks).strip("\n").split("\n")
