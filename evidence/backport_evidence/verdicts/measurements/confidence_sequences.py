"""Confidence sequences: intervals that hold however often they are looked at.

The values come in rounds. Some processes run slightly faster than others for their whole lifetime, so each round of
fresh processes counts as one sample.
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
    """Returns where the values are centred. The chance that any look at it is ever wrong is `error`.

    It is the overlap of a sign sequence and two t sequences.
    Signs withstand the outliers of a loaded machine, but need a dozen rounds. t assumes normal noise, and needs four.
    """
    medians, means = sorted(map(median, rounds)), [fmean(values) for values in rounds]
    count, centre = len(rounds), median(medians)
    if count < FEWEST_ROUNDS:
        return Interval(centre)
    widths = _t_width(count, error * _T_PART)
    moments = map(_moments, (medians, means)) if math.isfinite(widths) else ()
    ends = [(mean - widths * spread, mean + widths * spread) for mean, spread in moments]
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
    """Estimates after how many rounds like these the interval would leave out `value`, if it ever would."""
    medians = [median(values) for values in rounds]
    mean, spread = _moments(medians)
    # Half a round on each side, because a short run of equal signs promises no endless one.
    above = (sum(middle > value for middle in medians) + 0.5) / (len(medians) + 1)
    count = max(len(rounds) + 1, FEWEST_ROUNDS)
    while count <= MOST_ROUNDS:
        by_signs = _sign_evidence(above * count, count) >= -math.log(error * _SIGN_PART)
        if by_signs or _t_width(count, error * _T_PART) * spread < abs(mean - value):
            return count
        count += 1 + count // 20
    return None


def _moments(values: Sequence[float]) -> tuple[float, float]:
    """Returns the mean and the standard deviation."""
    mean = fmean(values)
    return mean, math.sqrt(fmean((value - mean) ** 2 for value in values))


def _t_width(count: int, error: float) -> float:
    """Returns the radius in standard deviations, from the normal mixture of the t statistic's likelihood ratios."""
    weight = count + _T_PRECISION
    explained = (1 - (error**2 * _T_PRECISION / weight) ** (1 / count)) * weight / count
    return math.sqrt(explained / (1 - explained)) if explained < 1 else math.inf


def _sign_evidence(above: float, count: int) -> float:
    """Returns the log of the beta mixture's likelihood ratio against a fair coin."""
    return count * math.log(2) + _log_beta(above, count - above) - _log_beta(0, 0)


def _log_beta(first: float, second: float) -> float:
    first, second = first + _SIGN_PRIOR, second + _SIGN_PRIOR
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)


def _signs_to_drop(count: int, error: float) -> int:
    """Returns the fewest values that may lie beyond the true median on either side."""
    return bisect_left(range(count // 2), True, key=lambda few: _sign_evidence(few, count) < -math.log(error))
