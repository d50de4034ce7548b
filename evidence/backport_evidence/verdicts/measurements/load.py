"""Judges what goes wrong under load, and the short load of the `serving` kind.

In the short load each side runs once, at another time and with other instruments in it. So no time is compared with the
other side's: only failures and ratios within one side are, and with wide margins.
"""

from collections.abc import Collection, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.measurements.leaks import Curves, compare_growth

_SMALLEST_LEAK = 256 * 2**10
_SHORTEST_TIME = 0.015  # seconds; a busy machine delays anything by about this much
_SHORTEST_OVERLAP = 0.1  # seconds; shorter streams may miss each other by chance
_FEWEST_LENGTHS = 4


class Wave(NamedTuple):
    """Requests that were sent at the same moment, and all served."""

    latencies: list[float]
    busy_cores: float  # how many the server used meanwhile
    streams: Sequence[tuple[float, float]] = ()  # when each one's first and last token came

    @property
    def overlap(self) -> float:
        """How many streams gave tokens at a time, on average. Behind a lock that is at most 1 on any machine."""
        whole = max(last for _, last in self.streams) - min(first for first, _ in self.streams)
        return sum(last - first for first, last in self.streams) / whole if whole else 0


class ShortLoad(NamedTuple):
    """What one side did."""

    clients: int
    alone: list[float]  # the latencies of requests with no other beside them
    streaming: list[float]  # for each of those, the seconds from its first token to its last; empty if it is no stream
    waves: list[Wave]
    lengths: list[int]  # of the content of every stream
    memory: Curves
    is_soak_brief: bool = False  # Memory was read over shorter requests.
    failure: str = ""
    log: str = ""


def cut_short(base: Collection[int], head: Collection[int]) -> str:
    """Says so if some of head's streams end properly but early, where base's are all of one length."""
    if len(base) < _FEWEST_LENGTHS or len(set(base)) > 1 or not head or min(head) >= 0.6 * min(max(head), *base):
        return ""
    return f"Under load a stream stops short, with {min(head) / max(head):.0%} of the content that others have."


def compare_short_loads(base: ShortLoad, head: ShortLoad, finding: Finding) -> Finding:
    if faults := list(_faults(base, head)):
        return replace(finding, verdict=Verdict.REGRESSED, detail=" ".join(faults), output=head.log)
    if head.failure:
        detail = f"Left untried, since base is not seen to serve this load either. {head.failure}"
        return replace(finding, verdict=Verdict.SKIPPED, detail=detail)
    return replace(finding, detail=f"Base {_in_words(base)}. Head {_in_words(head)}.")


def _faults(base: ShortLoad, head: ShortLoad) -> Iterator[str]:
    if head.failure and not base.failure and base.clients >= head.clients:
        yield f"{head.failure} Base serves them all."
    if base.clients >= head.clients and (text := cut_short(base.lengths, head.lengths)):
        yield text
    if _is_buffered(base, head):
        waits = f"after {_wait(head):.0%} of the reply's time, and on base after {_wait(base):.0%}"
        yield f"The stream is held back: its first part comes {waits}."
    if _is_serialised(base, head):
        gains = (
            f"{_speed_up(head):.1f} times the throughput of one, and on base {base.clients} get {_speed_up(base):.1f}"
        )
        yield f"Requests are served one at a time: {head.clients} clients get {gains} times."
    if head.is_soak_brief or not base.is_soak_brief:  # Longer requests may leak more on both sides.
        growths = compare_growth(base.memory, head.memory, _SMALLEST_LEAK)
        yield from (str(growth) for growth in growths if growth.verdict is Verdict.REGRESSED)


def _is_buffered(base: ShortLoad, head: ShortLoad) -> bool:
    if not (base.streaming and head.streaming) or _low(base.streaming) < _SHORTEST_TIME:
        return False
    before, after = _low(_streaming_shares(base)), 1 - _wait(head)
    return before >= 0.25 and after <= min(before / 5, 0.1)


def _is_serialised(base: ShortLoad, head: ShortLoad) -> bool:
    if not (base.waves and head.waves) or min(head.alone) < _SHORTEST_TIME:
        return False
    # Base's figure is a low estimate for as many clients as head had, and head's is a high one.
    before = median(_at_once(wave, min(*base.alone, *wave.latencies)) for wave in base.waves)
    if before >= 1.5 and _streams_take_turns(base, head):
        return True
    before = 1 + (before - 1) * min((head.clients - 1) / (base.clients - 1), 1)
    after = max(_at_once(wave, median(head.alone)) for wave in head.waves)
    # A server that is short of cores gains nothing from concurrency either, but it has no queue.
    is_waiting = (wave.busy_cores < 0.5 or _at_once(wave, min(wave.latencies)) < 2 for wave in head.waves)
    return after <= 1.6 and before >= max(2 * after, 1.8) and all(is_waiting)


def _streams_take_turns(base: ShortLoad, head: ShortLoad) -> bool:
    if not all(wave.streams for wave in (*base.waves, *head.waves)) or _low(head.streaming or [0]) < _SHORTEST_OVERLAP:
        return False
    return min(wave.overlap for wave in base.waves) >= 2 and all(0.25 <= wave.overlap <= 1.1 for wave in head.waves)


def _at_once(wave: Wave, latency: float) -> float:
    """Returns how many requests of this latency the server would have to serve at once to end the wave when it did."""
    return len(wave.latencies) * latency / max(wave.latencies)


def _speed_up(side: ShortLoad) -> float:
    return median(_at_once(wave, median(side.alone)) for wave in side.waves)


def _streaming_shares(side: ShortLoad) -> list[float]:
    return [streaming / whole for streaming, whole in zip(side.streaming, side.alone, strict=True)]


def _wait(side: ShortLoad) -> float:
    return 1 - median(_streaming_shares(side))


def _low(values: Sequence[float]) -> float:
    """Returns the lower quartile, or the least of a few values."""
    return sorted(values)[len(values) // 4]


def _in_words(side: ShortLoad) -> str:
    if not side.waves:
        return f"fails at concurrency {side.clients}"
    streams = f", and streams for {1 - _wait(side):.0%} of a reply's time" if side.streaming else ""
    return f"gives {side.clients} clients {_speed_up(side):.1f} times the throughput of one{streams}"
