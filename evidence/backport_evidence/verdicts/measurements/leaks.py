"""Judges how memory grows with each request, on head against base.

An allocator or a cache grows at first and then stops, and a garbage collector makes memory rise and fall. A leak lifts
the floor all the way to the end. So a run's start is left out, and the rest is judged by its windows' lowest points.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import RANK, Finding, Measure, Verdict
from backport_evidence.text import count

MemoryCurve = list[tuple[int, int]]  # the requests so far, and the bytes then in use
Curves = Mapping[str, MemoryCurve]  # of "host" and "device"

SMALLEST_LEAK = 32 * 2**10  # bytes a request
_FEWEST_READINGS = 12
_LEVEL_FOR = 24  # requests; torch takes device memory in blocks of 20 MiB
_WINDOWS = 6
_STEADY = 0.25  # The slowest rise between two windows is at least this part of the usual one.


class Growth(NamedTuple):
    memory: str  # "host" or "device"
    base: float  # bytes a request
    head: float
    requests: int  # on head
    verdict: Verdict

    def __str__(self) -> str:
        rates = f"{_size(self.head)} a request on head and {_size(self.base)} on base"
        if self.verdict is Verdict.REGRESSED:
            return f"It leaks {self.memory} memory: {rates}, and head still grows after {self.requests} requests."
        if self.verdict is Verdict.INCONCLUSIVE:
            unknown = f"{count(self.requests, 'request')} do not show whether that is a leak. Raise `budget`."
            return f"{self.memory.capitalize()} memory grows by {rates}, but {unknown}"
        return f"{self.memory.capitalize()} memory grows by {rates}, over {self.requests} requests."

    @property
    def measure(self) -> Measure:
        return Measure(f"KiB of {self.memory} memory a request", round(self.base / 2**10), round(self.head / 2**10))


def has_levelled_off(curve: MemoryCurve) -> bool:
    """Whether the last third of a run, and enough requests, have added nothing that counts."""
    requests = curve[-1][0]
    span = max(_LEVEL_FOR, requests // 3)
    late = [used for sent, used in curve if sent >= requests - span]
    if len(curve) < _FEWEST_READINGS or requests <= span:
        return False
    first, second = late[: len(late) // 2], late[len(late) // 2 :]
    return max(min(second) - min(first), max(second) - max(first)) < SMALLEST_LEAK * span / 4


def compare_growth(base: Curves, head: Curves, smallest_leak: float = SMALLEST_LEAK) -> Iterator[Growth]:
    """Head leaks if it grows steadily, by `smallest_leak` more than half again as much as base."""
    for memory, curve in head.items():
        other, requests = base.get(memory, []), curve[-1][0]
        # Base may have got further, to where a warm-up that both sides have is over.
        as_far = [point for point in other if point[0] <= requests]
        before = max(0, *(average(_rises(part)) for part in (other, as_far) for average in (fmean, median)))
        rises = _rises(curve)
        after, bound = max(0, median(rises)), 1.5 * before + smallest_leak
        if min(len(curve), len(other)) < _FEWEST_READINGS:
            verdict = Verdict.INCONCLUSIVE
        elif has_levelled_off(curve) or max(after, fmean(rises)) <= bound:
            verdict = Verdict.PASSED
        elif after > bound and min(rises) >= _STEADY * after:
            verdict = Verdict.REGRESSED
        else:
            verdict, after = Verdict.INCONCLUSIVE, max(after, fmean(rises))
        yield Growth(memory, before, 0 if has_levelled_off(curve) else after, requests, verdict)


def with_leaks(finding: Finding, base: Curves, head: Curves) -> Finding:
    """Adds the growth of memory to the finding of a `perf` check. Whatever is worst leads its detail."""
    for growth in compare_growth(base, head):
        if growth.verdict.blocks and RANK[growth.verdict] < RANK[finding.verdict]:
            finding = replace(finding, verdict=growth.verdict, detail=f"{growth} {finding.detail}")
        else:
            finding = replace(finding, detail=f"{finding.detail} {growth}")
        if growth.verdict.blocks:
            finding = replace(finding, measures=(*finding.measures, growth.measure))
    return finding


def _rises(curve: MemoryCurve) -> list[float]:
    """Returns the bytes a request from each window's lowest point to the next one's."""
    late = curve[len(curve) // 3 :]
    windows = [late[len(late) * part // _WINDOWS : len(late) * (part + 1) // _WINDOWS] for part in range(_WINDOWS)]
    floors = [(window[0][0], min(used for _, used in window)) for window in windows if window]
    return [_slope(*pair) for pair in pairwise(floors)] or [0.0]


def _slope(start: tuple[int, int], end: tuple[int, int]) -> float:
    return (end[1] - start[1]) / (end[0] - start[0])


def _size(size: float) -> str:
    return f"{size / 2**20:.1f} MiB" if size >= 2**20 * 0.95 else f"{size / 2**10:.0f} KiB"
