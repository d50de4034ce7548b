"""Keeps one comment on each source PR, with a line for each release that it goes to."""

import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from backport.forge.html_comment_data import SOURCE_MARKER, hide, reveal
from backport.publishing.evidence_comment import Action, keep_one, own_comments
from backport_evidence.model.backport import Backport, Pick
from backport_evidence.reports.escaping import code, fence
from backport_evidence.text import first_few

if TYPE_CHECKING:
    from backport.forge.github.client import Client

_FILES_NAMED = 10


class TargetLine(Struct, frozen=True, omit_defaults=True):
    onto: str
    state: Literal["picked", "applied", "skipped", "stopped"]
    pull: int | None = None
    files: tuple[str, ...] = ()  # that conflict
    command: str = ""


class _TargetLines(Struct):
    lines: tuple[TargetLine, ...]


def lines_for(backport: Backport, picks: Iterable[Pick], pull: int | None) -> dict[int, TargetLine]:
    """By source PR."""
    return {pick.pr: _line(backport, pick, pull) for pick in picks if pick.pr}


def source_body(lines: Iterable[TargetLine]) -> str:
    ordered = tuple(sorted(lines, key=lambda line: line.onto))
    return "\n\n".join([SOURCE_MARKER, *map(render_line, ordered), hide("targets", _TargetLines(ordered))])


def tell_source(client: "Client", number: int, line: TargetLine, *, uncommented: bool = False) -> Action:
    """A line that links a PR gives way only to another that does, so a job that runs again cannot take a link away."""
    existing = [] if uncommented else own_comments(client, number, SOURCE_MARKER)
    # Jobs for two releases may each have posted one.
    earlier = [old for each in existing if (found := reveal("targets", each.body, _TargetLines)) for old in found.lines]
    lines: dict[str, TargetLine] = {}
    for each in (*earlier, line):
        if each.pull or not (each.onto in lines and lines[each.onto].pull):
            lines[each.onto] = each
    return keep_one(client, number, SOURCE_MARKER, source_body(lines.values()), existing, look_again=False)[0]


def render_line(line: TargetLine) -> str:
    onto, pull = code(line.onto), f"#{line.pull}" if line.pull else "a PR that is not open yet"
    if line.state == "picked":
        return f"Backport to {onto}: {pull}."
    if line.state == "applied":
        return f"{onto} has this change already."
    if line.state == "skipped":
        return f"Left out of the backport to {onto}{f', {pull}' if line.pull else ''}."
    files = first_few([code(path) for path in line.files], _FILES_NAMED)
    cause = f"this PR conflicts in {files}" if files else "another PR of the series stopped it"
    return f"The backport to {onto} needs a person: {cause}. To take it up, run:\n\n{fence(line.command, 'sh')}"


def _line(backport: Backport, pick: Pick, pull: int | None) -> TargetLine:
    if pick.state in ("applied", "skipped"):
        return TargetLine(backport.onto, "applied" if pick.state == "applied" else "skipped", pull)
    if not backport.unfinished:
        return TargetLine(backport.onto, "picked", pull)
    files = [each.path for step in pick.steps if step.outcome == "conflict" for each in step.conflicts]
    return TargetLine(backport.onto, "stopped", None, tuple(files[: _FILES_NAMED + 1]), _command(backport))


def _command(backport: Backport) -> str:
    refs = [str(pick.pr or pick.steps[0].source) for pick in backport.picks if pick.state != "skipped"]
    words = ["backport", "cherry-pick", *refs, f"--onto={backport.onto}", f"--from={backport.source}"]
    return shlex.join(words + ["--allow-unmerged"] * any(pick.unmerged for pick in backport.picks))
