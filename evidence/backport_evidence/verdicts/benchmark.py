"""Gives a `perf` check its finding: from its judged timings, or from the runs that failed instead."""

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.model.timing import Timing
from backport_evidence.verdicts.timing import is_too_coarse, overall_verdict


def judge_benchmark(
    check: str, timings: tuple[Timing, ...], summary: str, max_pairs: int, *, should_improve: bool
) -> Finding:
    """`summary` gives the figures in a sentence, and leads the finding's detail."""
    verdict, detail = overall_verdict(timings, should_improve=should_improve), summary
    if should_improve and verdict in (Verdict.FAILED, Verdict.INCONCLUSIVE):
        detail += " The series should make it faster, and that is not shown."
    if verdict is Verdict.INCONCLUSIVE:
        limit = "max-pairs" if len(timings[0].pairs) >= max_pairs else "budget"
        detail += f" It stopped at `{limit}`."
    too_coarse = not verdict.blocks and any(map(is_too_coarse, timings))
    return Finding(check, check, verdict, detail, warning=too_coarse, timings=timings)


def judge_failed_runs(check: str, failures: dict[str, Observation], good_pairs: int) -> Finding:
    """`failures` holds, by side, the run that ended the sampling and then the other side's if that fails too."""
    side, failure = next(iter(failures.items()))
    verdict = Verdict.NOT_RUN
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
