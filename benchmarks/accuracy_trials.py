"""Counts the verdicts of an `accuracy` check on simulated scores, at drops around `max-drop`.

Base gets 80% of the samples right. Each sample flips on head by chance, and more of them flip down than up.
"""

import argparse
import random
from collections import Counter

from tabulate import tabulate

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.measurements.accuracy import Scored, judge_accuracy

VERDICTS = (Verdict.REGRESSED, Verdict.INCONCLUSIVE, Verdict.PASSED)


def trial(chance: random.Random, samples: int, flips: float, drop: float, max_drop: float) -> Verdict:
    down, up = (flips + drop) / 2, (flips - drop) / 2
    pairs = chance.choices([(1, 0), (0, 1), (1, 1), (0, 0)], [down, up, 0.8 - down, 0.2 - up], k=samples)
    base, head = ({"": [Scored(str(id), pair[side]) for id, pair in enumerate(pairs)]} for side in (0, 1))
    return judge_accuracy(base, head, Finding("accuracy", "accuracy", Verdict.PASSED), max_drop).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--samples", type=int, default=1319)
    parser.add_argument("--flips", type=float, default=5, help="the per cent of the samples that flip")
    parser.add_argument("--max-drop", type=float, default=2, help="in points")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, rows = random.Random(options.seed), []
    for drop in (0, options.max_drop, options.max_drop + 2):
        if drop <= options.flips:
            settings = options.samples, options.flips / 100, drop / 100, options.max_drop / 100
            verdicts = Counter(trial(chance, *settings) for _ in range(options.trials))
            rows.append([drop, *(f"{verdicts[verdict] / options.trials:.2%}" for verdict in VERDICTS)])
    print(tabulate(rows, ["True drop in points", *VERDICTS], tablefmt="github"))


if __name__ == "__main__":
    main()
