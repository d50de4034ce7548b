"""Where the marks of a timing's two plots go. The templates draw them."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import quantity

# In a drawing that is 300 wide.
_BASE, _HEAD, _TOP, _BOTTOM = 110, 250, 12, 112
_LEFT, _RIGHT = 30, 270


class Pairs(NamedTuple):
    """A line from base to head for each pair, as paths."""

    lines: str
    base_dots: str
    head_dots: str
    medians: str
    ticks: list[tuple[float, str]]
    base: int = _BASE
    head: int = _HEAD


class Range(NamedTuple):
    """The confidence interval of the change, beside no change and the bound."""

    low: float
    estimate: float
    high: float
    zero: float
    bound: float | None


def regressed_first(timings: Iterable[Timing]) -> list[Timing]:
    return sorted(timings, key=lambda timing: timing.verdict != "regressed")


def pairs(timing: Timing) -> Pairs | None:
    values = [value for pair in timing.pairs for value in pair]
    if not values or not all(map(math.isfinite, values)):
        return None
    y = _scale(values, _BOTTOM, _TOP)
    heights = dict.fromkeys((y(base), y(head)) for base, head in timing.pairs)
    base, head = map(y, timing.medians)
    return Pairs(
        "".join(f"M{_BASE} {left}L{_HEAD} {right}" for left, right in heights),
        "".join(f"M{_BASE} {left}h0" for left, _ in heights),
        "".join(f"M{_HEAD} {right}h0" for _, right in heights),
        f"M{_BASE - 18} {base}H{_BASE}L{_HEAD} {head}h18",
        [(y(value), quantity(value, timing.unit)) for value in sorted({min(values), max(values)})],
    )


def change(timing: Timing) -> Range | None:
    """On a scale of logarithms, on which twice and half as long are equally far from no change."""
    ratio = timing.ratio
    if ratio is None or ratio.low is None or ratio.high is None:
        return None
    marks = (ratio.low, ratio.estimate, ratio.high, 1, timing.bound or 1)
    if not all(0 < mark < math.inf for mark in marks):
        return None
    logs = [math.log(mark) for mark in marks]
    low, estimate, high, zero, bound = map(_scale(logs, _LEFT, _RIGHT), logs)
    return Range(low, estimate, high, zero, bound if timing.bound else None)


def _scale(values: Iterable[float], start: float, end: float) -> Callable[[float], float]:
    least, *_, most = sorted(values)
    return lambda value: round(start + (end - start) * ((value - least) / (most - least) if most > least else 0.5), 1)
