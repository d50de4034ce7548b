"""How a command that picks has ended."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from backport.cli.ui.output import say, say_json
from backport.cli.ui.series import next_steps, series_lines
from backport.picking.operations import Aborted, PickResult
from backport_evidence.errors import ExitCode
from backport_evidence.reports.json import SCHEMA, series_document, several_document
from backport_evidence.text import printable


def show_outcomes(outcomes: Sequence[PickResult], checkout: Path, as_json: bool, *, several: bool = False) -> ExitCode:
    say("\n\n".join("\n".join(_lines(outcome, checkout, several)) for outcome in outcomes), err=as_json)
    if as_json:
        documents = [series_document(outcome.backport) for outcome in outcomes]
        say_json(several_document(documents) if several else documents[0])
    return ExitCode.CONFLICT if any(outcome.backport.unfinished for outcome in outcomes) else ExitCode.OK


def show_abort(aborted: Aborted, as_json: bool) -> ExitCode:
    if aborted.home:
        lines = ["Aborted.", _gone(aborted.home), *_recovery(aborted.dropped)]
    else:
        lines = [printable(f"Aborted. Now on {aborted.now_on}."), *_recovery(aborted.dropped)]
    if aborted.worktree:
        lines.append(f"To remove this worktree, go back to your checkout and run: {_removal(aborted.worktree)}")
    say("\n".join(lines), err=as_json)
    if as_json:
        say_json({"schema": SCHEMA, "aborted": True, "dropped": aborted.dropped})
    return ExitCode.OK


def _lines(outcome: PickResult, checkout: Path, several: bool) -> Iterator[str]:
    backport = outcome.backport
    onto = outcome.started_on.shown if outcome.started_on else backport.onto
    yield printable(f"{backport.branch}, on {onto} at {backport.base[:8]}")
    yield from series_lines(backport)
    if not several:
        yield ""
    yield from map(printable, outcome.remarks)
    yield from _recovery(outcome.dropped)
    for folder in outcome.offered_in:
        yield f"Another target waits at the same conflict, and is offered your resolution: cd {_quoted(folder)}"
    if several and backport.unfinished:
        yield f"Next: cd {_quoted(outcome.folder)} && backport status"
        return
    if outcome.home and not several:
        yield _gone(outcome.home)
    elif outcome.folder != checkout and not outcome.home:
        yield f"It is in its own worktree: cd {_quoted(outcome.folder)}"
    if backport.unfinished:
        yield from next_steps(backport)
    elif backport.head == backport.base:
        yield "No commit was made, so there is nothing to validate or publish."
    elif outcome.home:
        yield printable(f"Next: git switch {shlex.quote(backport.branch)} && backport validate")
    elif not outcome.unchanged:
        yield "Next: backport validate"


def _recovery(ref: str | None) -> list[str]:
    return [f"To get back what was dropped: git switch --detach {ref}"] if ref else []


def _gone(home: Path) -> str:
    return f"This worktree has been removed. Go back with: cd {_quoted(home)}"


def _removal(folder: Path) -> str:
    return f"git worktree remove {_quoted(folder)}"


def _quoted(folder: Path) -> str:
    return printable(shlex.quote(str(folder)))
