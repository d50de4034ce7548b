"""Judges an `accuracy` check by the scores that base and head got on the same samples."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.errors import ExitCode
from backport_evidence.model.run import RANK, Finding, Measure, Verdict
from backport_evidence.text import count, first_few, in_short, shorten
from backport_evidence.verdicts.measurements.paired_scores import change_interval, samples_to_exclude

# The chance of a false alarm at a drop of exactly `max-drop`, and that of a false pass just beyond it.
ERROR = 0.015
_NAMED, _LISTED = 5, 200


class Scored(NamedTuple):
    """What one side made of one sample."""

    id: str
    score: object  # as it was written; higher is better
    question: str = ""
    answer: str = ""
    digest: str = ""  # of all that was asked and expected, if `question` is only a part of that


Scores = Mapping[str, Sequence[Scored]]  # By the score's name, which is "" if there is only one.
_Pairs = Sequence[tuple[Scored, Scored]]


def judge_accuracy(
    base: Scores, head: Scores, finding: Finding, max_drop: float, *, should_improve: bool = False
) -> Finding:
    """Fills in `finding` with the worst verdict of all scores. `max_drop` is in their unit, so 0.02 is 2 points."""
    names = list(dict.fromkeys([*base, *head]))
    if not names:
        return replace(finding, verdict=Verdict.NOT_RUN, detail="The results hold no score.")
    limits = _Limits(max_drop, ERROR / len(names), should_improve)
    judged = [_judge_score(name, base.get(name, ()), head.get(name, ()), finding, limits) for name in names]
    worst, *others = judged = sorted(judged, key=lambda each: RANK[each.verdict])
    if not others:
        return worst
    verdicts = Counter(each.verdict for each in others)
    detail = f"{worst.detail} Other scores: {', '.join(f'{verdicts[each]} {each}' for each in verdicts)}."
    if worst.verdict.exit_code is ExitCode.INCOMPLETE:
        detail += " `metrics` chooses among them."
    output = "\n\n".join(f"{each.detail}\n{each.output}".strip() for each in judged)
    return replace(worst, detail=detail, output=output, measures=tuple(m for each in judged for m in each.measures))


class _Limits(NamedTuple):
    max_drop: float
    error: float
    should_improve: bool


def _judge_score(
    name: str, base: Sequence[Scored], head: Sequence[Scored], finding: Finding, limits: _Limits
) -> Finding:
    before, after, title = _usable(base), _usable(head), f"{name}: " if name else ""
    shared = [(before[id], after[id]) for id in before if id in after]
    pairs = [(old, new) for old, new in shared if (old.question, old.digest) == (new.question, new.digest)]
    faults = " ".join(_faults(base, head, sorted({old.id for old, _ in shared} - {old.id for old, _ in pairs})))
    if not pairs:
        return replace(finding, verdict=Verdict.NOT_RUN, detail=f"{title}No sample can be compared. {faults}".strip())
    olds, news = [_value(old) for old, _ in pairs], [_value(new) for _, new in pairs]
    verdict, detail = _judge_pairs(olds, news, limits)
    if faults and verdict is not Verdict.REGRESSED:
        verdict, detail = Verdict.NOT_RUN, f"{faults} Without those: {detail}"
    elif faults:
        detail = f"{detail} {faults}"
    measures = (Measure(name or "mean score", fmean(olds), fmean(news)),)
    return replace(finding, verdict=verdict, detail=title + detail, output="\n".join(_flips(pairs)), measures=measures)


def is_score(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e100  # NaN is not, and sums cannot overflow.


def _judge_pairs(olds: Sequence[float], news: Sequence[float], limits: _Limits) -> tuple[Verdict, str]:
    max_drop, error, should_improve = limits
    changes = [new - old for old, new in zip(olds, news, strict=True)]
    span = max(1, *olds, *news) - min(0, *olds, *news)
    low, high = change_interval(changes, span, error)
    means = f"{fmean(olds):.1%} → {fmean(news):.1%}" if span == 1 else f"{fmean(olds):.4g} → {fmean(news):.4g}"
    worse, better = sum(change < 0 for change in changes), sum(change > 0 for change in changes)
    detail = (
        f"{means} on {count(len(changes), 'sample')}: {fmean(changes) * 100:+z.1f} points ({low * 100:+z.1f} to "
        f"{high * 100:+z.1f}) against an allowed drop of {max_drop * 100:g}. {worse} got worse, and {better} better."
    )
    if high < -max_drop:
        return Verdict.REGRESSED, detail
    if not any(news):
        who = "Head got none" if any(olds) else "Neither side got any"
        reason = f"{who} of {count(len(news), 'sample')} right, so nothing is seen to work."
        return Verdict.NOT_RUN, f"{reason} Check how the answers are extracted and scored."
    if should_improve and low > 0:
        return Verdict.FIXED, detail
    if should_improve:
        detail += " The series should raise it, and that is not shown."
        if fmean(changes) <= 0:
            return Verdict.FAILED, detail
    elif low >= -max_drop:
        return Verdict.PASSED, detail
    if needed := samples_to_exclude(changes, span, 0 if should_improve else -max_drop, error):
        step = 10 ** max(len(str(needed)) - 2, 0)
        return Verdict.INCONCLUSIVE, f"{detail} About {math.ceil(needed / step) * step:,} samples would decide it."
    return Verdict.INCONCLUSIVE, f"{detail} It is so close to `max-drop` that more samples may not decide it."


def _usable(samples: Sequence[Scored]) -> Mapping[str, Scored]:
    times = Counter(sample.id for sample in samples)
    return {sample.id: sample for sample in samples if times[sample.id] == 1 and is_score(sample.score)}


def _value(sample: Scored) -> float:
    assert isinstance(sample.score, int | float)
    return float(sample.score)


def _faults(base: Sequence[Scored], head: Sequence[Scored], differing: Sequence[str]) -> Iterator[str]:
    """Names the samples that cannot be paired. They may be just the ones that got worse."""
    faults = {"with another question on head than on base": differing}
    for side, own, other in (("head", head, base), ("base", base, head)):
        times = Counter(sample.id for sample in own)
        faults[f"missing on {side}"] = list(dict.fromkeys(sample.id for sample in other if sample.id not in times))
        faults[f"duplicated on {side}"] = [id for id in times if times[id] > 1]
        faults[f"without a numeric score on {side}"] = [
            f"{sample.id} ({in_short(sample.score)})" for sample in own if not is_score(sample.score)
        ]
    yield from (f"{count(len(ids), 'sample')} {how}: {first_few(ids, _NAMED)}." for how, ids in faults.items() if ids)


def _flips(pairs: _Pairs) -> Iterator[str]:
    """Lists the samples whose score changed, the greatest loss first."""
    flipped = [(old, new) for old, new in pairs if _value(old) != _value(new)]
    for old, new in sorted(flipped, key=lambda pair: _value(pair[1]) - _value(pair[0]))[:_LISTED]:
        yield f"{old.id}: {_value(old):g} → {_value(new):g}  {_one_line(old.question)}".strip()
        if old.answer or new.answer:
            yield from (f"  base: {_one_line(old.answer)}", f"  head: {_one_line(new.answer)}")
    if len(flipped) > _LISTED:
        yield f"… and {len(flipped) - _LISTED} more"


def _one_line(text: str) -> str:
    return shorten(" ".join(text.split()), 200)
