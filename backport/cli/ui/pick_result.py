"""Prints how a command that picks has ended."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from backport.cli.ui.output import say, say_json
from backport.cli.ui.series import next_steps, series_lines
from backport.picking.operations import Aborted, PickResult
from backport_evidence.errors import ExitCode
from backport_evidence.text import printable


def show_results(results: Sequence[PickResult], checkout: Path, as_json: bool, *, several: bool = False) -> ExitCode:
    say("\n\n".join("\n".join(_lines(result, checkout, several)) for result in results), err=as_json)
    if as_json:
        from backport_evidence.reports.json import series_document, several_document

        documents = [series_document(result.backport) for result in results]
        say_json(several_document(documents) if several else documents[0])
    return ExitCode.CONFLICT if any(result.backport.unfinished for result in results) else ExitCode.OK


def show_abort(aborted: Aborted, as_json: bool) -> ExitCode:
    lines = ["Aborted.", _gone(aborted.home)] if aborted.home else [printable(f"Aborted. Now on {aborted.now_on}.")]
    lines += _recovery(aborted.dropped)
    if aborted.worktree:
        removal = f"git worktree remove {_quoted(aborted.worktree)}"
        lines.append(f"To remove this worktree, go back to your checkout and run: {removal}")
    say("\n".join(lines), err=as_json)
    if as_json:
        from backport_evidence.reports.json import SCHEMA

        say_json({"schema": SCHEMA, "aborted": True, "dropped": aborted.dropped})
    return ExitCode.OK


def _lines(result: PickResult, checkout: Path, several: bool) -> Iterator[str]:
    backport = result.backport
    onto = result.started_on.shown if result.started_on else backport.onto
    yield printable(f"{backport.branch}, on {onto} at {backport.base[:8]}")
    yield from series_lines(backport)
    if not several:
        yield ""
    yield from map(printable, result.remarks)
    yield from _recovery(result.dropped)
    for folder in result.offered_in:
        yield f"Another target waits at the same conflict, and is offered your resolution: cd {_quoted(folder)}"
    if several and backport.unfinished:
        yield f"Next: cd {_quoted(result.folder)} && backport status"
        return
    if result.home and not several:
        yield _gone(result.home)
    elif result.folder != checkout and not result.home:
        yield f"It is in its own worktree: cd {_quoted(result.folder)}"
    if backport.unfinished:
        yield from next_steps(backport)
    elif backport.head == backport.base:
        yield "No commit was made, so there is nothing to validate or publish."
    elif result.home:
        yield printable(f"Next: git switch {shlex.quote(backport.branch)} && backport validate")
    elif not result.unchanged:
        yield "Next: backport validate"


def _recovery(ref: str | None) -> list[str]:
    return [f"To get back what was dropped: git switch --detach {ref}"] if ref else []


def _gone(home: Path) -> str:
    return f"This worktree has been removed. Go back with: cd {_quoted(home)}"


def _quoted(folder: Path) -> str:
    return printable(shlex.quote(str(folder)))
