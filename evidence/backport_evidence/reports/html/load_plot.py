"""Computes the coordinates of the plot of latency against throughput. The template draws it."""

from collections.abc import Sequence
from typing import NamedTuple

from backport_evidence.model.timing import LATENCY, THROUGHPUT, Timing
from backport_evidence.reports.timing_summary import quantity

# In a drawing that is 560 wide.
LEFT, RIGHT, TOP, BOTTOM = 84, 540, 28, 228
_TICKS = 4


class Point(NamedTuple):
    x: float
    y: float  # of the median
    tail_y: float
    level: int
    words: str


class LoadPlot(NamedTuple):
    curves: dict[str, list[Point]]  # by side
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def curves(timings: Sequence[Timing]) -> LoadPlot | None:
    """Both axes start at zero, so that a small difference looks small."""
    medians = {timing.name: timing.medians for timing in timings if timing.concurrency and timing.pairs}
    levels = sorted({timing.concurrency for timing in timings} - {0})
    names = {level: [f"{name} at {level}" for name in (THROUGHPUT, LATENCY, f"p95 {LATENCY}")] for level in levels}
    figures = {level: [medians[name] for name in three] for level, three in names.items() if set(three) <= set(medians)}
    if not figures:
        return None
    x_step = _step(max(max(rates) for rates, _, _ in figures.values()))
    y_step = _step(max(max(tails) for _, _, tails in figures.values()))

    def x(rate: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * rate / (x_step * _TICKS), 1)

    def y(seconds: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * seconds / (y_step * _TICKS), 1)

    def point(level: int, rate: float, latency: float, tail: float) -> Point:
        words = f"{rate:.4g} requests/s, median {quantity(latency, 's')}, p95 {quantity(tail, 's')}"
        return Point(x(rate), y(latency), y(tail), level, words)

    return LoadPlot(
        {
            side: [point(level, *(pair[index] for pair in pairs)) for level, pairs in figures.items()]
            for index, side in enumerate(("base", "head"))
        },
        [(x(x_step * tick), f"{x_step * tick:g}") for tick in range(_TICKS + 1)],
        [(y(y_step * tick), quantity(y_step * tick, "s")) for tick in range(_TICKS + 1)],
    )


def _step(most: float) -> float:
    """Returns the least round distance between ticks with which they reach `most`."""
    steps = (digits * 10.0**power for power in range(-6, 9) for digits in (1, 1.5, 2, 2.5, 4, 5, 7.5))
    return next((step for step in steps if step * _TICKS >= most), most)
