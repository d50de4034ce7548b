"""Puts the timings of a `perf` check into words."""

import math
from collections.abc import Iterator, Sequence

from backport_evidence.model.timing import Interval, Timing
from backport_evidence.text import count
from backport_evidence.verdicts.measurements.confidence_sequences import FEWEST_ROUNDS
from backport_evidence.verdicts.measurements.few_rounds import ROUNDS_TO_CHECK_NOISE
from backport_evidence.verdicts.measurements.timing import ERROR, is_too_coarse

_LISTED = 6
_AS_A_FACTOR = 1.5  # A smaller change is given in per cent.
_UNCHANGED_WITHIN = 1.1
_ORDER = ("regressed", "not-run", "inconclusive", "passed", None)


def summary(timings: Sequence[Timing]) -> str:
    """Returns a line such as "text_encoder 4.0 times slower, denoising unchanged", then the deciding figures."""
    judged = (timing for timing in timings if timing.verdict or timing.role == "stage")
    listed = sorted(judged, key=_prominence)
    by_verdict = sorted(listed, key=lambda timing: _ORDER.index(timing.verdict))
    changes = ", ".join(f"{timing.name} {change(timing)}" for timing in listed[:_LISTED])
    more = f", and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
    # What got worse may be within its bound, while something else is undecided.
    figures = (text for each in dict.fromkeys((listed[0], by_verdict[0])) for text in _figures(each, timings[0]))
    return " ".join([f"{changes}{more}.", *figures, *_advice(by_verdict), *_caveat(by_verdict)])


def _prominence(timing: Timing) -> tuple[bool, bool, int, float]:
    """Puts what blocks first, then what is shown to be worse, and among equals what looks worst."""
    ratio = timing.ratio or Interval(1)
    worse = ratio.low is not None and ratio.low > 1
    worst_first = -ratio.estimate if worse or timing.role != "stage" else 0
    return timing.verdict not in _ORDER[:2], not worse, _ORDER.index(timing.verdict), worst_first


def change(timing: Timing) -> str:
    ratio = timing.ratio
    if ratio is None:
        return f"missing {timing.missing}"
    if ratio.low is None or ratio.high is None:
        return "unclear"
    worse, better = ("slower", "faster") if timing.unit == "s" else ("worse", "better")
    worse, better = ("larger", "smaller") if timing.role == "memory" else (worse, better)
    if ratio.low > 1 or ratio.high < 1:
        factor, word = (ratio.estimate, worse) if ratio.low > 1 else (1 / ratio.estimate, better)
        return f"{factor:.1f} times {word}" if factor >= _AS_A_FACTOR else f"{factor - 1:.1%} {word}"
    narrow = max(ratio.high, 1 / (ratio.low or 1e-9)) <= _UNCHANGED_WITHIN and timing.verdict != "inconclusive"
    return "unchanged" if narrow or (timing.verdict == "passed" and timing.bound) else "unclear"


def span(interval: Interval, origin: float) -> str:
    """Returns an estimate and its interval, in per cent from `origin`."""
    if interval.low is None or interval.high is None:
        return f"{interval.estimate - origin:+z.1%}"
    high = f"{interval.high - origin:+z.1%}" if interval.high < 1000 else "any"
    return f"{interval.estimate - origin:+z.1%} ({interval.low - origin:+z.1%} to {high})"


def percentage(fraction: float) -> str:
    return f"{fraction * 100:.6g}%"


CONFIDENCE = percentage(1 - ERROR)


def quantity(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 2**20:,.1f} MiB"
    if unit == "s" and value < 1:
        return f"{value * 1000:.4g} ms"
    return f"{value:.5g} {unit}".strip()


def effort(timing: Timing) -> str:
    processes = f" from {count(len(timing.rounds), 'start')} of each side" if timing.rounds else ""
    return f"{count(len(timing.pairs), 'pair')}{processes}"


def _figures(worst: Timing, first: Timing) -> Iterator[str]:
    if worst.ratio is None:
        return
    base, head = (quantity(median, worst.unit) for median in worst.typical)
    parts = [f"{worst.name}: {base} → {head}"]
    if worst.bound is not None:
        turned = "with base ahead by " if worst.higher_is_better else ""
        parts.append(f"{turned}{span(worst.ratio, 1)} against a bound of {percentage(worst.bound - 1)}")
    if worst.share and worst.share_bound is not None:
        parts.append(f"{span(worst.share, 0)} of the total against a bound of {percentage(worst.share_bound)}")
    yield f"{', '.join(parts)}, in {effort(worst if worst.kernel else first)}."


def _advice(worst_first: Sequence[Timing]) -> Iterator[str]:
    worst = worst_first[0]
    if worst.verdict == "regressed":
        return
    needs = [timing.needed for timing in worst_first if timing.verdict == "inconclusive"]
    if worst.verdict == "not-run":
        yield "Every run on both sides must report it. If it does not matter, leave it out of the check."
    elif coarse := next(filter(is_too_coarse, worst_first), None):
        yield f"{coarse.name} is printed in steps of {quantity(coarse.step, coarse.unit)}: print more digits."
    elif None in needs:
        yield "It is so close to its bound that more runs may not decide it."
    elif needs and worst.process_noise:
        starts = math.ceil(max(filter(None, map(_starts_needed, worst_first))))
        yield f"About {count(starts, 'start')} of each side would decide it."
    elif needs and worst.role == "memory" and worst.ratio and worst.ratio.low is None:
        yield f"A peak belongs to a process, so it takes at least {FEWEST_ROUNDS} starts of each side to decide it."
    elif needs:
        runs = f"{max(filter(None, needs))} runs of each side"
        knows_noise = worst.ratio and worst.ratio.low is not None  # It is hardly known until there is an interval.
        yield f"About {runs} would decide it." if knows_noise else f"It takes at least {runs} to decide it."


def _starts_needed(timing: Timing) -> float | None:
    return timing.needed and timing.needed * len(timing.rounds or timing.pairs) / len(timing.pairs)


def _caveat(timings: Sequence[Timing]) -> Iterator[str]:
    """Says what the verdict takes on trust, if the starts were too few to check it."""
    assumed = [timing for timing in timings if timing.process_noise and len(timing.rounds) < ROUNDS_TO_CHECK_NOISE]
    if assumed:
        clocks = {
            f"{percentage(2 * timing.process_noise)} in {'kernel' if timing.kernel else 'wall'} time"
            for timing in assumed
        }
        yield (
            f"With {count(len(assumed[0].rounds), 'start')} of each side, it assumes that processes of the same code "
            f"differ by about {' and '.join(sorted(clocks))}. It cannot rule out that a greater difference between "
            "them, or a change in the machine's load, caused or hid a slowdown."
        )
