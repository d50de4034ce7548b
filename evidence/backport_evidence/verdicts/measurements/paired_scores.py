"""A confidence interval for the mean change of scores that both sides got on the same samples.

It inverts a likelihood-ratio test that assumes only that each change lies within `span` of 0: empirical likelihood,
with the two extremes allowed though they were not seen. For right-or-wrong scores that is the exact likelihood of the
flips. Unlike a t interval or a bootstrap, it does not shrink to a point when nothing flips.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist, fmean

MOST_SAMPLES = 10_000_000
_HALVINGS = 40
_Weights = Mapping[float, int]  # how often each change was seen, in spans


def change_interval(changes: Sequence[float], span: float, error: float) -> tuple[float, float]:
    """Returns the ends of the interval. Each of them is wrong with a chance of at most about `error`."""
    low, high = (sign * _upper_end(_weights(changes, sign * span), error) * span for sign in (-1, 1))
    return low, high


def samples_to_exclude(changes: Sequence[float], span: float, value: float, error: float) -> int | None:
    """Estimates with how many samples like these the interval would leave out `value`, if any sane number would."""
    scale = span if value > fmean(changes) else -span
    weights = _weights(changes, scale)

    def is_enough(samples: int) -> bool:
        return _evidence(weights, value / scale, samples / len(changes)) >= _threshold(error)

    needed = bisect_left(range(MOST_SAMPLES + 1), True, lo=len(changes) + 1, key=is_enough)
    return needed if needed <= MOST_SAMPLES else None


def _weights(changes: Sequence[float], scale: float) -> _Weights:
    # Rounding bounds the work for continuous scores.
    return Counter(round(change / scale, 4) for change in changes)


def _upper_end(weights: _Weights, error: float) -> float:
    return _last(lambda mean: _evidence(weights, mean) < _threshold(error), -1, 1)


def _threshold(error: float) -> float:
    return NormalDist().inv_cdf(1 - error) ** 2 / 2


def _evidence(weights: _Weights, mean: float, repeats: float = 1) -> float:
    """Returns the log of the likelihood ratio against a true mean as high as `mean`, with the samples repeated.

    Half a sample at the top is added, as a continuity correction. Without it, few flips would decide too often.
    """
    if mean >= 1:
        return math.inf
    terms = [(mean - value, count * repeats) for value, count in weights.items()] + [(mean - 1, 0.5)]

    def is_rising(multiplier: float) -> bool:
        return sum(count * gap / (1 + multiplier * gap) for gap, count in terms) > 0

    multiplier = _last(is_rising, 0, 1 / (1 - mean))
    return sum(count * math.log1p(multiplier * gap) for gap, count in terms)


def _last(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Returns the point between `low` and `high` up to which `holds` is true."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
