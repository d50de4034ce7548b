"""Judges a `perf` check: by its timings, or by the runs that failed instead."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.model.timing import Interval, Timing
from backport_evidence.verdicts.measurements import few_rounds
from backport_evidence.verdicts.measurements.confidence_sequences import FEWEST_ROUNDS, interval, rounds_to_exclude

# The chance of a wrong interval, for a whole check and both directions together.
ERROR = 0.02
_FEWEST_PAIRS_TO_PASS = 8
_WIDEST_LOG = 50.0


class _Question(NamedTuple):
    """Whether some values, one for each pair, are centred above `limit`."""

    rounds: list[list[float]]
    limit: float
    blur: float  # how far the rounding of printed figures may have moved them
    error: float
    process_noise: float  # 0 if it must be learnt from the rounds

    def interval(self) -> Interval:
        if self.process_noise:
            found = few_rounds.interval(self.rounds, self.process_noise, self.error)
        else:
            found = interval(self.rounds, self.error)
        if found.low is None or found.high is None:
            return found
        return Interval(found.estimate, found.low - self.blur, found.high + self.blur)

    def pairs_needed(self, estimate: float) -> int | None:
        pairs = sum(map(len, self.rounds))
        if len(self.rounds) == 1 and not self.process_noise:
            return max(pairs * FEWEST_ROUNDS, _FEWEST_PAIRS_TO_PASS)
        if abs(estimate - self.limit) <= self.blur:
            return None
        blurred_limit = self.limit + math.copysign(self.blur, estimate - self.limit)
        if self.process_noise:
            rounds = few_rounds.rounds_to_exclude(self.rounds, blurred_limit, self.process_noise, self.error)
        else:
            rounds = rounds_to_exclude(self.rounds, blurred_limit, self.error)
        return max(math.ceil(rounds * pairs / len(self.rounds)), _FEWEST_PAIRS_TO_PASS) if rounds else None


def judge_benchmark(
    check: str, timings: tuple[Timing, ...], summary: str, limit: str, *, should_improve: bool
) -> Finding:
    """`summary` gives the figures in a sentence, and leads the detail. `limit` is the setting that ends sampling."""
    verdict, detail = overall_verdict(timings, should_improve=should_improve), summary
    if should_improve and verdict in (Verdict.FAILED, Verdict.INCONCLUSIVE):
        detail += " The series should make it faster, and that is not shown."
    if verdict is Verdict.INCONCLUSIVE:
        detail += f" It stopped at `{limit}`."
    too_coarse = not verdict.blocks and any(map(is_too_coarse, timings))
    return Finding(check, check, verdict, detail, warning=too_coarse, timings=timings)


def judge_failed_runs(
    check: str, failures: dict[str, Observation], good_pairs: int, *, under_load: bool = False
) -> Finding:
    """`failures` holds, by side, the run that ended the sampling and then the other side's if that fails too."""
    side, failure = next(iter(failures.items()))
    verdict = Verdict.FAILED if under_load and len(failures) == 2 else Verdict.NOT_RUN
    if good_pairs:
        verdict, detail = Verdict.INCONCLUSIVE, f"On {side}, after {good_pairs} good runs: {failure.detail}"
    elif len(failures) == 1:
        detail = f"On {side} only: {failure.detail}"
        if side == "head" and failure.outcome is not Outcome.NOT_RUN:
            verdict = Verdict.REGRESSED
    elif failures["base"].detail == failures["head"].detail:
        detail = f"On both sides: {failure.detail}"
    else:
        detail = f"On base: {failures['base'].detail} On head: {failures['head'].detail}"
    return Finding(check, check, verdict, detail, failure.output)


def judge_timings(timings: Sequence[Timing]) -> tuple[Timing, ...]:
    """Fills in intervals and verdicts. The stages are parts of the first metric in seconds, or of kernel time."""
    measured = [timing for timing in timings if timing.pairs]
    questions = sum(timing.bound is not None for timing in measured)
    # A stage can be found slower by its share, and faster by its ratio.
    questions += 2 * sum(timing.share_bound is not None for timing in measured)
    totals = {each.kernel: each for each in reversed(timings) if each.role == "metric" and each.unit == "s"}
    # The total of kernel time is what shows a small change, so it gets half of the chance of error.
    favoured = totals.get(True)
    error = ERROR / 2 / max(questions - 1, 1) if favoured else ERROR / max(questions, 1)
    return tuple(_judge(each, totals[each.kernel], ERROR / 2 if each is favoured else error) for each in timings)


def overall_verdict(timings: Sequence[Timing], *, should_improve: bool) -> Verdict:
    """Returns the worst verdict. With `should_improve`, a check that would pass must also show a gain."""
    verdicts = {timing.verdict for timing in timings}
    for verdict in (Verdict.REGRESSED, Verdict.NOT_RUN, Verdict.INCONCLUSIVE):
        if verdict.value in verdicts:
            return verdict
    if not should_improve:
        return Verdict.PASSED
    upper_ends = (timing.ratio.high for timing in timings if timing.verdict and timing.ratio)
    if any(end is not None and end < 1 for end in upper_ends):
        return Verdict.FIXED
    gains_little = (_least_ratio(timing) * timing.bound >= 1 for timing in timings if timing.bound)
    return Verdict.FAILED if all(gains_little) else Verdict.INCONCLUSIVE


def is_settled(timings: Sequence[Timing], *, should_improve: bool) -> bool:
    """Whether more pairs would tell nothing that matters."""
    verdict = overall_verdict(timings, should_improve=should_improve)
    if verdict is Verdict.FAILED:  # A gain that is smaller than the bound may yet show.
        return all(_least_ratio(timing) >= 1 for timing in timings if timing.bound)
    if verdict is Verdict.NOT_RUN:  # The other timings may yet show a regression.
        return all(timing.verdict != "inconclusive" for timing in timings)
    if verdict is Verdict.REGRESSED:  # It is worth waiting to name the stage that looks guilty.
        stages = [timing for timing in timings if timing.role == "stage" and timing.ratio]
        named = any(stage.verdict != "passed" and _least_ratio(stage) > 1 for stage in stages)
        return named or all(stage.verdict != "inconclusive" for stage in stages)
    return verdict is not Verdict.INCONCLUSIVE


def is_too_coarse(timing: Timing) -> bool:
    """Whether a change as large as its bound could hide behind its last printed digit."""
    return bool(timing.pairs and timing.bound and timing.step > (timing.bound - 1) * timing.medians[0])


def _judge(timing: Timing, total: Timing, error: float) -> Timing:
    if timing.missing:
        only_shown = timing.bound is None and timing.share_bound is None
        return timing if only_shown else replace(timing, verdict="not-run")
    # A short stage may be printed as zero.
    pairs = [(base or timing.step / 2, head or timing.step / 2) for base, head in timing.pairs]
    # A figure that never varies is taken for an exact count.
    step = 0.0 if len(set(timing.pairs)) == 1 else timing.step
    typical = replace(timing, pairs=tuple(pairs)).medians[0]
    logs = [math.log(base / head if timing.higher_is_better else head / base) for base, head in pairs]
    rounds = _in_rounds(logs, timing)
    if not few_rounds.knows_call_noise(rounds):
        timing = replace(timing, process_noise=0.0)
    # Stages that run side by side may add up to more than the total.
    whole = max(total.medians[0], typical) if timing.role == "stage" else typical
    # Each stage has its part of the total's variance, so a short one varies more for its length.
    noise = timing.process_noise * math.sqrt(whole / typical)
    own = _Question(rounds, math.log(timing.bound or 1), step / typical, error, noise)
    found = own.interval()
    ends = (None if end is None else math.exp(min(end, _WIDEST_LOG)) for end in (found.low, found.high))
    timing = replace(timing, ratio=Interval(math.exp(found.estimate), *ends))
    answers = [(own, found)] if timing.bound is not None else []
    if timing.share_bound is not None:
        added = _in_rounds([(head - base) / whole for base, head in pairs], timing)
        question = _Question(added, timing.share_bound, step / whole, error, noise * typical / whole)
        share = question.interval()
        # The share that is shown follows from the ratio, so that a reader can work out one from the other.
        shown = typical * math.expm1(found.estimate) / whole
        if share.low is not None and share.high is not None:
            shown = min(max(shown, share.low), share.high)
        timing = replace(timing, share=replace(share, estimate=shown))
        # The total vouches for its parts, unless one looks too slow, which another's gain would hide.
        if share.estimate > question.limit or _is_within(share, question.limit):
            answers.append((question, share))
    return _with_verdict(timing, answers) if answers else timing


def _with_verdict(timing: Timing, answers: Sequence[tuple[_Question, Interval]]) -> Timing:
    if any(found.low is not None and found.low > question.limit for question, found in answers):
        return replace(timing, verdict="regressed")
    undecided = [(question, found) for question, found in answers if not _is_within(found, question.limit)]
    if needs := [question.pairs_needed(found.estimate) for question, found in undecided]:
        return replace(timing, verdict="inconclusive", needed=None if None in needs else max(filter(None, needs)))
    if len(timing.pairs) < _FEWEST_PAIRS_TO_PASS and timing.role == "metric":
        return replace(timing, verdict="inconclusive", needed=_FEWEST_PAIRS_TO_PASS)
    return replace(timing, verdict="passed")


def _least_ratio(timing: Timing) -> float:
    return (timing.ratio.low or 0) if timing.ratio else 0


def _is_within(found: Interval, limit: float) -> bool:
    return found.high is not None and found.high <= limit


def _in_rounds(values: Sequence[float], timing: Timing) -> list[list[float]]:
    rest = iter(values)
    return [list(islice(rest, size)) for size in timing.rounds or [1] * len(values)]
