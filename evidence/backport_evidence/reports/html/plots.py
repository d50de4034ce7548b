"""Computes the coordinates of a timing's two plots. The templates draw them."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import quantity

# In a drawing that is 300 wide.
BASE_X, HEAD_X, _TOP, _BOTTOM = 110, 250, 12, 112
_LEFT, _RIGHT = 30, 270


class Pairs(NamedTuple):
    """The SVG paths of a plot that joins base and head with a line for each pair."""

    lines: str
    base_dots: str
    head_dots: str
    medians: str
    ticks: list[tuple[float, str]]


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
        "".join(f"M{BASE_X} {left}L{HEAD_X} {right}" for left, right in heights),
        "".join(f"M{BASE_X} {left}h0" for left, _ in heights),
        "".join(f"M{HEAD_X} {right}h0" for _, right in heights),
        f"M{BASE_X - 18} {base}H{BASE_X}L{HEAD_X} {head}h18",
        [(y(value), quantity(value, timing.unit)) for value in sorted({min(values), max(values)})],
    )


def change(timing: Timing) -> Range | None:
    """Places the interval on a logarithmic scale, on which twice and half as long are equally far from no change."""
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
    """Returns a function that maps the range of `values` onto `start` to `end`."""
    least, *_, most = sorted(values)
    return lambda value: round(start + (end - start) * ((value - least) / (most - least) if most > least else 0.5), 1)
