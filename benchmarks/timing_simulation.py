"""Simulates the verdicts of a `perf` check on an accelerator, with noise between processes and between calls."""

import argparse
import math
import random
from collections import Counter
from typing import NamedTuple

from backport_evidence.model.timing import Timing
from backport_evidence.verdicts.measurements.few_rounds import KERNEL_NOISE, ROUNDS_TO_CHECK_NOISE, WALL_NOISE
from backport_evidence.verdicts.measurements.timing import is_settled, judge_timings, overall_verdict


class Case(NamedTuple):
    kernel: float  # the true growth of kernel time
    wall: float
    bound: float
    starts: int
    noisier: float = 1  # how many times more the processes differ than is assumed


CASES = [
    *(
        Case(growth, growth, 0.01, starts, noisier)
        for noisier in (1, 2)
        for growth, starts in ((0, 12), (0.01, 12), (0.021, 4), (0.021, 6), (0.021, 12), (0, 1), (0.01, 1), (0.021, 1))
    ),
    *(Case(0, wall, 0.05, starts) for starts in (6, 1) for wall in (0, 0.05, 0.15)),
]


def trial(case: Case, source: random.Random) -> str:
    """Looks after each round as the check does. Calls vary by 0.5% in kernel time, and by 2% in wall time."""
    calls = 100 if case.starts == 1 else 10
    clocks = [(False, case.wall, WALL_NOISE, 0.02), (True, case.kernel, KERNEL_NOISE, 0.005)]
    pairs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for count in range(1, case.starts + 1):
        timings = []
        for kernel, growth, assumed, of_calls in clocks:
            base, head = (source.gauss(0, assumed * case.noisier) for _ in range(2))
            for _ in range(calls):
                before, after = (math.exp(source.gauss(luck, of_calls)) for luck in (base, head))
                pairs[kernel].append((before, after * (1 + growth)))
            taken, sizes, bound = tuple(pairs[kernel]), (calls,) * count, 1 + case.bound
            timings.append(Timing("", "s", taken, rounds=sizes, bound=bound, kernel=kernel, process_noise=assumed))
        if count >= min(ROUNDS_TO_CHECK_NOISE, case.starts):
            judged = judge_timings(timings)
            if is_settled(judged, should_improve=False):
                break
    return overall_verdict(judged, should_improve=False).value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    for case in CASES:
        source = random.Random(1)
        print(case, dict(Counter(trial(case, source) for _ in range(trials))), flush=True)


if __name__ == "__main__":
    main()
