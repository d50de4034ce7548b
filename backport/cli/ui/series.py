"""Renders a series, and the resolutions that are suggested for it, for the terminal."""

import re
import shlex
from collections.abc import Iterator

import click

from backport.cli.ui.output import coloured
from backport.git.conflicts import SUBMODULE
from backport_evidence.model.backport import Backport, Conflict, Pick, Step
from backport_evidence.model.warnings import WarningKind
from backport_evidence.text import count, printable

_MOST_DIFF_LINES = 30
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def series_lines(backport: Backport) -> Iterator[str]:
    width = max((len(pick.label) for pick in backport.picks), default=0)
    for pick in backport.picks:
        title = printable(pick.title.removesuffix(f" ({pick.label})"))
        yield f"  {pick.label:{width}}  {coloured(pick.state, f'{pick.state:8}')}  {title}"
        yield from (f"  {'':{width}}    {line}" for line in _pick_details(pick))
    for commit in backport.release_only:
        yield f"  {commit.commit[:8]}  release-only  {printable(commit.subject)}"


def next_steps(backport: Backport) -> Iterator[str]:
    """Says what to type while a series is unfinished."""
    stop = backport.stopped_at
    if stop is None:
        yield "The series has picks left. Run `backport cherry-pick --continue`, or give up with --abort."
        return
    suggested = [conflict for conflict in stop.conflicts if conflict.suggestion and not conflict.resolution]
    others = [conflict for conflict in stop.conflicts if not conflict.suggestion]
    for conflict in stop.conflicts:
        if not conflict.resolution:
            yield from _suggestion_lines(conflict)
    yield f"{stop.label} ({stop.source[:8]}) conflicts in {count(len(stop.conflicts), 'file')}. To go on:"
    if suggested and not others:
        yield "  backport cherry-pick --continue --accept"
        yield "Or resolve it yourself; --accept never overwrites a file that you have edited:"
    yield from (f"  {line}" for line in _advice(stop, others or suggested))
    yield f'  backport cherry-pick --continue {"--accept " if suggested and others else ""}[--note "what you did"]'
    yield "To leave this commit out, use --skip; to undo the whole command, --abort."
    if any(warning.offers_command for warning in stop.warnings):
        yield "Or --abort, and run the command in the warning above."


def _advice(stop: Step, conflicts: list[Conflict]) -> Iterator[str]:
    if edited := [file for file in conflicts if file.kind in ("content", "add/add") and not file.detail]:
        yield f"edit the conflicts away, then: git add {_quoted(edited)}"
    for conflict in conflicts:
        path = _quoted([conflict])
        if conflict.detail == "binary":
            yield f"choose a version: git checkout --ours (or --theirs) {path} && git add {path}"
        elif conflict.detail == SUBMODULE:
            reset = f"git reset {stop.commit_to_pick[:12]} -- {path}"
            yield f"take the pick's submodule commit (HEAD has the release's): {reset}"
        elif conflict.kind == "modify/delete":
            yield f"leave it out (or keep it with `git add`): git rm {path}"
    if renamed := [file for file in conflicts if file.kind == "rename"]:
        yield f"keep each renamed file under one name and delete its other copies, then: git add {_quoted(renamed)}"
    if unlike := [file for file in conflicts if file.kind == "other" and file.detail != SUBMODULE]:
        yield "two things want one name, so git set one aside as NAME~…; move each that you need to its place,"
        yield f"  and `git add` that place. Then: git add {_quoted(unlike)}"


def _adaptations(pick: Pick) -> Iterator[str]:
    """Yields a pick's conflicts, and how it differs from its source."""
    from backport_evidence.reports import summary  # A clean pick is spared these imports.
    from backport_evidence.reports.range_diff import divergence_summary

    for conflict in pick.conflicts:
        cause = f", caused by {summary.causes(conflict)}" if conflict.caused_by else ""
        outcome = ""
        if conflict.resolution:
            outcome = f": {summary.resolution(conflict)}"
        elif conflict.suggestion:
            outcome = f"; suggested: {conflict.suggestion.rule}, {conflict.suggestion.confidence} confidence"
        yield printable(f"{conflict.path}  {summary.conflict_kind(conflict)}{cause}{outcome}")
    yield from (printable(f"verified by {summary.verification(step.verified)}") for step in pick.steps if step.verified)
    if pick.state == "conflict":
        for origin in dict.fromkeys(origin for conflict in pick.conflicts for origin in conflict.caused_by):
            where = "only on the release" if origin.on_release else "not on the release"
            yield printable(f"{origin.label} is {where}: {origin.title.removesuffix(f' ({origin.label})')}")
    if pick.differences:
        yield f"against its source: {divergence_summary(pick)}"


def _pick_details(pick: Pick) -> Iterator[str]:
    if pick.conflicts or pick.differences or any(step.verified for step in pick.steps):
        yield from _adaptations(pick)
    yield from (printable(f"note: {step.note}") for step in pick.steps if step.note)
    for warning in pick.warnings:
        prefix = "" if warning.kind == WarningKind.ASSUMED else f"{coloured('warning')}: "
        if warning.kind in (WarningKind.TESTS_CHANGED, WarningKind.OUTSIDE_EDITS):
            yield coloured("bad", f"REVIEW: {printable(warning.message)}")
        else:
            yield prefix + printable(warning.message)


def _quoted(conflicts: list[Conflict]) -> str:
    return printable(shlex.join(f"./{file.path}" if file.path.startswith("-") else file.path for file in conflicts))


def _suggestion_lines(conflict: Conflict) -> Iterator[str]:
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
