"""Confidence sequences: intervals that hold however often they are looked at.

The values come in rounds. Those of one round share their processes, and so their luck: each round counts once.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean, median

from backport_evidence.model.timing import Interval

FEWEST_ROUNDS = 4
MOST_ROUNDS = 1_000_000
# How the chance of error is shared among the sign sequence and the two t sequences.
_SIGN_PART, _T_PART = 0.6, 0.2
_SIGN_PRIOR = 3.0  # of a symmetric beta distribution; it favours small effects, since t finds the large ones
_T_PRECISION = 0.01  # of a normal prior on the effect size; it is wide, so that four rounds can show a large effect


def interval(rounds: Sequence[Sequence[float]], error: float) -> Interval:
    """Where the values are centred. The chance that it is ever wrong is `error`.

    Signs shrug off the outliers of a loaded machine, but need a dozen rounds. t assumes normal noise, and needs four.
    """
    medians, means = sorted(map(median, rounds)), [fmean(each) for each in rounds]
    count, centre = len(rounds), median(medians)
    if count < FEWEST_ROUNDS:
        return Interval(centre)
    widths = _t_width(count, error * _T_PART)
    ends = [(mean - widths * spread, mean + widths * spread) for mean, spread in map(_moments, (medians, means))]
    ends = ends if math.isfinite(widths) else []
    if outer := _signs_to_drop(count, error * _SIGN_PART):
        ends.append((medians[outer - 1], medians[-outer]))
    if not ends:
        return Interval(centre)
    low, high = max(low for low, _ in ends), min(high for _, high in ends)
    # A median is blind to a slowdown in a minority of the calls, so the mean may hold the upper end up.
    mean, spread = _moments(means)
    high = max(high, low, centre, mean - spread / math.sqrt(count - 1))
    return Interval(max(centre, low), low, high)


def rounds_to_exclude(rounds: Sequence[Sequence[float]], value: float, error: float) -> int | None:
    """After how many rounds like these the interval would leave out `value`, if it ever would."""
    medians = [median(each) for each in rounds]
    mean, spread = _moments(medians)
    # Half a round on each side, because a short run of equal signs promises no endless one.
    above = (sum(each > value for each in medians) + 0.5) / (len(medians) + 1)
    count = max(len(rounds) + 1, FEWEST_ROUNDS)
    while count <= MOST_ROUNDS:
        by_signs = _sign_evidence(above * count, count) >= -math.log(error * _SIGN_PART)
        if by_signs or _t_width(count, error * _T_PART) * spread < abs(mean - value):
            return count
        count += 1 + count // 20
    return None


def _moments(values: Sequence[float]) -> tuple[float, float]:
    mean = fmean(values)
    return mean, math.sqrt(fmean((each - mean) ** 2 for each in values))


def _t_width(count: int, error: float) -> float:
    """The radius in standard deviations, from the normal mixture of the t statistic's likelihood ratios."""
    weight = count + _T_PRECISION
    explained = (1 - (error**2 * _T_PRECISION / weight) ** (1 / count)) * weight / count
    return math.sqrt(explained / (1 - explained)) if explained < 1 else math.inf


def _sign_evidence(above: float, count: int) -> float:
    """The log of the beta mixture's likelihood ratio against a fair coin."""
    return count * math.log(2) + _log_beta(above, count - above) - _log_beta(0, 0)


def _log_beta(first: float, second: float) -> float:
    first, second = first + _SIGN_PRIOR, second + _SIGN_PRIOR
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)


def _signs_to_drop(count: int, error: float) -> int:
    """The fewest values that may lie beyond the true median on either side."""
    return bisect_left(range(count // 2), True, key=lambda few: _sign_evidence(few, count) < -math.log(error))
