"""An interval for few rounds, which assumes how much processes differ instead of learning it from restarts.

The variance of a round is the greater of two: that assumption plus the noise of its calls, and what the rounds show.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from backport_evidence.model.timing import Interval

# Standard deviations between processes of the same code. Four on an H200 spanned about twice as much.
KERNEL_NOISE, WALL_NOISE = 0.004, 0.015
ROUNDS_TO_CHECK_NOISE = 3  # Fewer rounds cannot show that the assumption is wrong.
FEWEST_REPEATS = 7  # calls after the first of each round, from which their noise is known
_TRIMMED = 0.1  # of a round's values, at each end
_MOST_ROUNDS = 10_000

Rounds = Sequence[Sequence[float]]


def knows_call_noise(rounds: Rounds) -> bool:
    return _repeats(rounds) >= FEWEST_REPEATS


def interval(rounds: Rounds, process_noise: float, error: float) -> Interval:
    """Returns where the values are centred, if a process's own luck has the standard deviation `process_noise`."""
    centre, spread = _moments(rounds, process_noise)
    radius = spread * _width(len(rounds), error)
    # Trimming is blind to a slowdown in a few of the calls, so the mean may hold the upper end up.
    values = [value for round in rounds for value in round]
    least_mean = fmean(values) - math.sqrt(_variance(values) / len(values))
    return Interval(centre, centre - radius, max(centre + radius, least_mean))


def rounds_to_exclude(rounds: Rounds, value: float, process_noise: float, error: float) -> int | None:
    """Estimates after how many rounds like these the interval would leave out `value`, if it ever would."""
    centre, spread = _moments(rounds, process_noise)
    counts = range(len(rounds) + 1, _MOST_ROUNDS)
    return next((count for count in counts if spread * _width(count, error) < abs(centre - value)), None)


def _width(count: int, error: float) -> float:
    """Returns the radius in standard deviations of a round. Later looks get less of the chance of error."""
    return -NormalDist().inv_cdf(error / count / 2) / math.sqrt(count)


def _moments(rounds: Rounds, process_noise: float) -> tuple[float, float]:
    """Returns the mean of the rounds' trimmed means, and the standard deviation of one of them."""
    centres, squares, weights = [], 0.0, []
    for values in rounds:
        cut = int(len(values) * _TRIMMED)
        kept = sorted(values)[cut : len(values) - cut]
        centres.append(fmean(kept))
        # As in Yuen's test, the error of a trimmed mean follows from the winsorized variance.
        if len(values) > 1:
            squares += _variance([*kept, *[kept[0], kept[-1]] * cut]) * (len(values) - 1)
        weights.append(len(values) / len(kept) ** 2)
    repeats = _repeats(rounds)
    # The noise of the calls is itself an estimate, so it is widened about as Student's t would be.
    of_calls = squares / repeats * fmean(weights) * (1 + FEWEST_REPEATS / repeats)
    seen = _variance(centres) if len(centres) > 1 else 0.0
    return fmean(centres), math.sqrt(max(2 * process_noise**2 + of_calls, seen))


def _repeats(rounds: Rounds) -> int:
    return sum(map(len, rounds)) - len(rounds)


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)  # `statistics.variance` works in exact fractions, which is slow.
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
