"""Holds a stream to the end that the other side gives it. Servers differ: some never send [DONE]."""

from collections.abc import Iterable

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome, Problem

StreamEnd = tuple[str, ...] | None  # the signs that a stream was complete, or None for a reply that is no stream


def common_end(ends: Iterable[StreamEnd]) -> StreamEnd:
    """Returns the signs that every one of several streams gave."""
    streams = [end for end in ends if end is not None]
    return tuple(sign for sign in streams[0] if all(sign in end for end in streams)) if streams else None


def shortfall(end: StreamEnd, other: StreamEnd) -> str:
    """Says what a stream lacks of the other side's end. Returns "" if it lacks nothing."""
    missing = [] if end is None else [sign for sign in other or () if sign not in end]
    return f"The stream stops short, without {' or '.join(missing)}" if missing else ""


def fail_if_short(seen: Observation, other: Observation | None) -> Observation:
    """Turns a pass into a failure if its stream stops short of the other side's."""
    if seen.outcome is Outcome.PASSED and other and (text := shortfall(seen.stream_end, other.stream_end)):
        return replace(seen, outcome=Outcome.FAILED, detail="", problems=(Problem("short", text),), sample=None)
    return seen
