"""What the timings of a `perf` check show, in words."""

from collections.abc import Iterator, Sequence

from backport_evidence.model.timing import Interval, Timing
from backport_evidence.text import count
from backport_evidence.verdicts.timing import is_too_coarse

_LISTED = 6
_AS_A_FACTOR = 1.5
_UNCHANGED_WITHIN = 1.1
_ORDER = ("regressed", "not-run", "inconclusive", "passed", None)


def summary(timings: Sequence[Timing]) -> str:
    """Such as "text_encoder 4.0 times slower, denoising unchanged", and then the figures that decide."""
    judged = (each for each in timings if each.verdict or each.role == "stage")
    listed = sorted(judged, key=lambda each: _ORDER.index(each.verdict))
    shown = sorted(listed[:_LISTED], key=lambda each: (each.verdict != "regressed", each.role != "stage"))
    changes = ", ".join(f"{each.name} {change(each)}" for each in shown)
    more = f", and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
    return " ".join([f"{changes}{more}.", *_grounds(listed[0], timings[0]), *_advice(listed)])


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


def span(found: Interval, origin: float) -> str:
    """In per cent from `origin`."""
    if found.low is None or found.high is None:
        return f"{found.estimate - origin:+z.1%}"
    high = f"{found.high - origin:+z.1%}" if found.high < 1000 else "any"
    return f"{found.estimate - origin:+z.1%} ({found.low - origin:+z.1%} to {high})"


def percentage(fraction: float) -> str:
    return f"{fraction * 100:.6g}%"


def quantity(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 2**20:,.1f} MiB"
    if unit == "s" and value < 1:
        return f"{value * 1000:.4g} ms"
    return f"{value:.5g} {unit}".strip()


def effort(timing: Timing) -> str:
    processes = f" from {count(len(timing.rounds), 'start')} of each side" if timing.rounds else ""
    return f"{count(len(timing.pairs), 'pair')}{processes}"


def _grounds(worst: Timing, first: Timing) -> Iterator[str]:
    if worst.ratio is None:
        return
    base, head = (quantity(each, worst.unit) for each in worst.medians)
    parts = [f"{worst.name}: {base} → {head}"]
    if worst.bound is not None:
        parts.append(f"{span(worst.ratio, 1)} against a bound of {percentage(worst.bound - 1)}")
    if worst.share and worst.share_bound is not None:
        parts.append(f"{span(worst.share, 0)} of the total against a bound of {percentage(worst.share_bound)}")
    yield f"{', '.join(parts)}, in {effort(first)}."


def _advice(listed: Sequence[Timing]) -> Iterator[str]:
    if listed[0].verdict == "regressed":
        return
    if listed[0].verdict == "not-run":
        yield "Every run on both sides must report it. If it does not matter, leave it out of the check."
    elif coarse := next(filter(is_too_coarse, listed), None):
        yield f"{coarse.name} is printed in steps of {quantity(coarse.step, coarse.unit)}: print more digits."
    elif needs := [each.needed for each in listed if each.verdict == "inconclusive"]:
        if None in needs:
            yield "It is so close to its bound that more runs may not decide it."
        else:
            runs = f"{max(filter(None, needs))} runs of each side"
            # Until there is an interval, the noise is hardly known.
            known = listed[0].ratio and listed[0].ratio.low is not None
            yield f"About {runs} would decide it." if known else f"It takes at least {runs} to decide it."
