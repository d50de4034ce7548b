"""Puts the timings of a `perf` check into words."""

from collections.abc import Iterator, Sequence

from backport_evidence.model.timing import Interval, Timing
from backport_evidence.text import count
from backport_evidence.verdicts.timing import ERROR, is_too_coarse

_LISTED = 6
_AS_A_FACTOR = 1.5  # A smaller change is given in per cent.
_UNCHANGED_WITHIN = 1.1
_ORDER = ("regressed", "not-run", "inconclusive", "passed", None)


def summary(timings: Sequence[Timing]) -> str:
    """Returns a line such as "text_encoder 4.0 times slower, denoising unchanged", then the deciding figures."""
    judged = (timing for timing in timings if timing.verdict or timing.role == "stage")
    listed = sorted(judged, key=lambda timing: _ORDER.index(timing.verdict))
    shown = sorted(listed[:_LISTED], key=lambda timing: (timing.verdict != "regressed", timing.role != "stage"))
    changes = ", ".join(f"{timing.name} {change(timing)}" for timing in shown)
    more = f", and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
    return " ".join([f"{changes}{more}.", *_figures(listed[0], timings[0]), *_advice(listed)])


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
    base, head = (quantity(median, worst.unit) for median in worst.medians)
    parts = [f"{worst.name}: {base} → {head}"]
    if worst.bound is not None:
        parts.append(f"{span(worst.ratio, 1)} against a bound of {percentage(worst.bound - 1)}")
    if worst.share and worst.share_bound is not None:
        parts.append(f"{span(worst.share, 0)} of the total against a bound of {percentage(worst.share_bound)}")
    yield f"{', '.join(parts)}, in {effort(first)}."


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
    elif needs:
        runs = f"{max(filter(None, needs))} runs of each side"
        knows_noise = worst.ratio and worst.ratio.low is not None  # It is hardly known until there is an interval.
        yield f"About {runs} would decide it." if knows_noise else f"It takes at least {runs} to decide it."
