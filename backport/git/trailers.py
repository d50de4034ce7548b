"""Writes and reads the record, as trailers in the messages of a backport's commits."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, convert
from msgspec.structs import replace

from backport_evidence.model.backport import Conflict, Difference, Step, StepOutcome, Verification
from backport_evidence.model.warnings import PickWarning
from backport_evidence.storage import codec

SERIES_START = "Backport-Series: {"
PICKED_START = "(cherry picked from commit "
_PICK_START = "\nBackport-Pick: "
# People and other tools use these keys too, but not with JSON.
_OUR_LINE = re.compile(r'^Backport-(Series|Pick|Conflict|Differs|Warning|Note(?=: ")): ([{"].*)$\n?', re.MULTILINE)
_CONFLICTING_PICK = re.compile(r'^Backport-Pick: \{"source": ?"\w+", ?"outcome": ?"conflict"', re.MULTILINE)
COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_TRAILER_LINE = re.compile(r"[\w-]+: |\(cherry picked from commit |\s")


class Series(Struct, frozen=True):
    """Where a series goes and comes from, and the release's commit that it started on."""

    onto: str
    source: str
    base: str


class _Pick(Struct, frozen=True, omit_defaults=True):
    source: str
    outcome: StepOutcome  # Only a placeholder has steps that wait.
    pr: int | None = None
    parts: int = 1
    title: str = ""
    commit: str | None = None  # only where that is not the commit whose message this is
    verified: Verification | None = None


class TrailerRecord(NamedTuple):
    series: Series
    steps: list[Step]


def picked_line(source: str) -> str:
    return f"{PICKED_START}{source})"


def has_record(message: str) -> bool:
    """Returns whether the message holds a record, even one that is damaged, or that `git merge --squash` indented."""
    return SERIES_START in message


def has_pick(message: str) -> bool:
    """Returns whether the message records a pick. Unlike `parse`, this accepts a damaged record."""
    return _PICK_START in message


def has_conflicting_pick(message: str) -> bool:
    """Returns whether the message records a pick that waits at a conflict."""
    return _CONFLICTING_PICK.search(message) is not None


def is_clean_pick(message: str) -> bool:
    return has_pick(message) and "\nBackport-Conflict: " not in message


def is_signed_off(message: str, signature: str) -> bool:
    """Returns whether --signoff signed the message. It signs after the record, where the source's author cannot."""
    return f"\nSigned-off-by: {signature}\n" in message.partition(_PICK_START)[2]


def pick_message(original: str, series: Series, steps: Sequence[Step], signature: str | None) -> str:
    """Returns the message for the last of `steps`. The others made no commit, and are noted in it."""
    lines = [picked_line(steps[-1].source), *_record_lines(series, steps)]
    # Trailers of ours in the original are dropped, since they describe another backport.
    own_words = _without_record(original).replace(f"\n{lines[0]}\n", "\n")
    signed = [f"Signed-off-by: {signature}"] if signature else []
    # In a refresh, the signature that followed the old record moves behind the new one.
    if signed and has_record(original) and own_words.rstrip().endswith(signed[0]):
        own_words = own_words.rstrip().removesuffix(signed[0])
    return _append(own_words, lines + signed)


def keeps_record(message: str, intended: str) -> bool:
    """Returns whether the message still has the intended record, which a hook may have rewritten."""
    return _OUR_LINE.findall(message) == _OUR_LINE.findall(intended)


def without_notes(message: str) -> str:
    """Removes the record from the message, if it is only about picks that made no commit."""
    record = parse(message)
    holds_pick = record and any(step.outcome == "picked" and not step.commit for step in record.steps)
    return message if holds_pick else _without_record(message)


def noted_message(message: str, series: Series, steps: Sequence[Step]) -> str:
    """Adds steps that made no commit to the message of one that is on the branch already."""
    record = parse(message)
    lines = _record_lines(series, steps)
    has_series_line = record is not None and record.series == series
    return _append(message, lines[1:] if has_series_line else lines)


def parse(message: str) -> TrailerRecord | None:
    """Returns the message's record, if it has one. Raises ValueError for a line of ours that cannot be read."""
    series: Series | None = None
    steps: list[Step] = []
    for key, value in _OUR_LINE.findall(message):
        if key == "Series":
            series = codec.decode_versioned(value, Series, "This branch's record")
            if not COMMIT_ID.fullmatch(series.base):
                raise ValueError("its base is not a commit id")
        elif series is None:
            continue  # Another tool's trailer.
        elif key == "Pick":
            pick = codec.decode(value, _Pick)
            if not COMMIT_ID.fullmatch(pick.source):
                raise ValueError("its source is not a commit id")
            title = pick.title or message.strip().partition("\n")[0].strip()
            steps.append(
                Step(pick.source, pick.outcome, pick.pr, title, pick.parts, pick.commit, verified=pick.verified)
            )
        elif steps:
            steps[-1] = _with_detail(steps[-1], key, value)
    return TrailerRecord(series, steps) if series else None


def _without_record(message: str) -> str:
    own_words, start, record = message.partition(SERIES_START)
    return own_words + _OUR_LINE.sub("", start + record)


def _with_detail(step: Step, key: str, value: str) -> Step:
    if key == "Conflict":
        return replace(step, conflicts=(*step.conflicts, codec.decode(value, Conflict)))
    if key == "Differs":
        return replace(step, differences=(*step.differences, codec.decode(value, Difference)))
    if key == "Warning":
        return replace(step, warnings=(*step.warnings, codec.decode(value, PickWarning)))
    return replace(step, note=codec.decode(value, str))


def _record_lines(series: Series, steps: Sequence[Step]) -> list[str]:
    lines = [f"Backport-Series: {codec.encode_versioned(series)}"]
    for step in steps:
        details: list[tuple[str, object]] = [("Pick", convert(step, _Pick, from_attributes=True))]
        details += [("Conflict", conflict) for conflict in step.conflicts]
        details += [("Differs", Difference(difference.path, difference.kind)) for difference in step.differences]
        details += [("Warning", warning) for warning in step.warnings]
        details += [("Note", step.note)] if step.note else []
        lines += [f"Backport-{key}: {codec.encode(value)}" for key, value in details]
    return lines


def _append(message: str, lines: Sequence[str]) -> str:
    """Adds the lines to the message's own trailers, because git and GitHub read only the last paragraph."""
    message = message.strip()
    before, _, last = message.rpartition("\n\n")
    has_trailers = before and all(_TRAILER_LINE.match(line) for line in last.split("\n"))
    return message + ("\n" if has_trailers else "\n\n") + "\n".join(lines) + "\n"
