"""Keeps one comment on each source PR, with a line for each release that it goes to."""

import shlex
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from backport.forge.html_comment_data import SOURCE_MARKER, hide, reveal
from backport.forge.interface import Forge
from backport.publishing.conflict_section import take_over_command
from backport.publishing.evidence_comment import Action, own_comments, upsert_comment
from backport_evidence.model.backport import Backport, Pick
from backport_evidence.reports.escaping import code, fence
from backport_evidence.text import first_few

_FILES_NAMED = 10


class TargetLine(Struct, frozen=True, omit_defaults=True):
    onto: str
    state: Literal["picked", "applied", "skipped", "stopped"]
    pull: int | None = None
    files: tuple[str, ...] = ()  # that conflict
    command: str = ""


class _TargetLines(Struct):
    lines: tuple[TargetLine, ...]


def lines_by_source(backport: Backport, picks: Iterable[Pick], pull: int | None) -> dict[int, TargetLine]:
    return {pick.pr: _line(backport, pick, pull) for pick in picks if pick.pr}


def tell_source(forge: Forge, number: int, line: TargetLine, *, uncommented: bool = False) -> Action:
    """Adds `line` to our comment on a source PR, in the place of any earlier line for that release."""
    existing = [] if uncommented else own_comments(forge, number, SOURCE_MARKER)
    # Jobs for two releases may each have posted one.
    posted = filter(None, (reveal("targets", comment.body, _TargetLines) for comment in existing))
    lines: dict[str, TargetLine] = {}
    for newer in [*(old for hidden in posted for old in hidden.lines), line]:
        # A link gives way only to another link, so a job that runs again cannot take one away.
        if newer.pull or not (newer.onto in lines and lines[newer.onto].pull):
            lines[newer.onto] = newer
    ordered = tuple(lines[onto] for onto in sorted(lines))
    body = "\n\n".join([SOURCE_MARKER, *map(render_line, ordered), hide("targets", _TargetLines(ordered))])
    return upsert_comment(forge, number, SOURCE_MARKER, body, existing, look_again=False)[0]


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
    if line.pull:  # It stays true once the conflict is resolved.
        stop = f"Backport to {onto}: {pull}, opened for a person to finish because {cause}."
        return f"{stop} To take it over, run:\n\n{fence(line.command, 'sh')}"
    return f"The backport to {onto} needs a person: {cause}. To take it up, run:\n\n{fence(line.command, 'sh')}"


def _line(backport: Backport, pick: Pick, pull: int | None) -> TargetLine:
    if pick.state in ("applied", "skipped"):
        return TargetLine(backport.onto, "applied" if pick.state == "applied" else "skipped", pull)
    if not backport.unfinished:
        return TargetLine(backport.onto, "picked", pull)
    files = [conflict.path for step in pick.steps if step.outcome == "conflict" for conflict in step.conflicts]
    pull = pull if backport.published_at_conflict else None
    command = take_over_command(pull) if pull else _command(backport)
    return TargetLine(backport.onto, "stopped", pull, tuple(files[: _FILES_NAMED + 1]), command)


def _command(backport: Backport) -> str:
    refs = [str(pick.pr or pick.steps[0].source) for pick in backport.picks if pick.state != "skipped"]
    words = ["backport", "cherry-pick", *refs, f"--onto={backport.onto}", f"--from={backport.source}"]
    return shlex.join([*words, "--allow-unmerged"] if any(pick.unmerged for pick in backport.picks) else words)
