import math
import random
import re
import runpy
from collections import Counter
from pathlib import Path

import pytest

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.measurements.accuracy import ERROR, Scored, judge_accuracy
from backport_evidence.verdicts.measurements.paired_scores import change_interval

BLANK = Finding("q", "q", Verdict.PASSED)


def scored(values):
    return [Scored(f"s{number}", value) for number, value in enumerate(values)]


def judge(base, head, max_drop=0.02, **options):
    return judge_accuracy({"": base}, {"": head}, BLANK, max_drop, **options)


def flipped(samples, down, up, **options):
    same = [1] * (samples - down - up)
    return judge(scored([1] * down + [0] * up + same), scored([0] * down + [1] * up + same), **options)


@pytest.mark.parametrize(
    ("samples", "down", "up", "verdict"),
    [
        (1319, 33, 33, "passed"),
        (1319, 60, 6, "regressed"),
        (1319, 44, 22, "inconclusive"),
        (20, 0, 0, "inconclusive"),
        (300, 0, 0, "passed"),
        (20, 1, 0, "inconclusive"),
        (20, 10, 0, "regressed"),
        (20, 20, 0, "regressed"),
        (1, 0, 0, "inconclusive"),
    ],
)
def test_verdicts(samples, down, up, verdict):
    assert flipped(samples, down, up).verdict == verdict


def test_the_number_of_samples_that_it_asks_for_decides():
    needed = int(re.search(r"About (\d+) samples would decide", flipped(20, 0, 0).detail)[1])

    assert flipped(needed, 0, 0).verdict == "passed"
    assert flipped(needed * 9 // 10, 0, 0).verdict == "inconclusive"
    assert "may not decide" in flipped(1000, 20, 0).detail


@pytest.mark.parametrize("samples", [10, 50, 200])
@pytest.mark.parametrize("rate", [0.005, 0.02, 0.1])
def test_the_exact_chance_of_a_wrong_end_is_small_with_few_flips(samples, rate):
    too_high = too_low = 0
    for down in range(min(samples, 45) + 1):
        low, high = change_interval([-1] * down + [0] * (samples - down), 1, ERROR)
        chance = math.comb(samples, down) * rate**down * (1 - rate) ** (samples - down)
        too_high, too_low = too_high + chance * (low > -rate), too_low + chance * (high < -rate)

    assert max(too_high, too_low) <= 0.02


@pytest.mark.slow
def test_simulated_alarms():
    trial = runpy.run_path(Path(__file__).parents[2] / "benchmarks/accuracy_trials.py")["trial"]
    chance = random.Random(0)

    at_limit, beyond = (Counter(trial(chance, 1319, 0.05, drop, 0.02) for _ in range(100)) for drop in (0.02, 0.04))

    assert at_limit[Verdict.REGRESSED] <= 2
    assert beyond[Verdict.REGRESSED] >= 80


@pytest.mark.parametrize(("shift", "verdict"), [(0, "passed"), (-0.06, "regressed")])
def test_scores_between_0_and_1(shift, verdict):
    chance = random.Random(0)
    base = [chance.uniform(0.2, 0.8) for _ in range(400)]

    assert judge(scored(base), scored(value + shift + chance.gauss(0, 0.01) for value in base)).verdict == verdict


@pytest.mark.parametrize(
    ("last", "named"),
    [
        ([], "1 sample missing on head: s500."),
        ([Scored("s500", 1), Scored("new", 1)], "missing on base: new."),
        ([Scored("s500", 1)] * 2, "duplicated on head: s500."),
        ([Scored("s500", "1")], "without a numeric score on head: s500 (1)."),
        ([Scored("s500", None)], "s500 (null)"),
        ([Scored("s500", math.nan)], "s500 (NaN)"),
        ([Scored("s500", 1, "Why?")], "with another question on head than on base: s500."),
        ([Scored("s500", 1, digest="other")], "with another question"),
    ],
)
def test_a_sample_that_cannot_be_paired_is_named_and_never_passes(last, named):
    sound, broken = (judge(scored([1] * 501), scored([value] * 500) + last) for value in (1, 0))

    assert (sound.verdict, broken.verdict) == ("not-run", "regressed")
    assert named in sound.detail
    assert named in broken.detail


@pytest.mark.parametrize("first", [0, 1])
def test_nothing_right_is_no_pass(first):
    assert judge(scored([first] + [0] * 999), scored([0] * 1000)).verdict == "not-run"


def test_a_score_that_head_lacks_is_no_pass():
    good = scored([1] * 500)

    finding = judge_accuracy({"a": good, "b": good}, {"a": good}, BLANK, 0.02)

    assert finding.verdict == "not-run"
    assert finding.detail.startswith("b: No sample can be compared. 500 samples missing on head")


@pytest.mark.parametrize(("down", "up", "verdict"), [(0, 30, "fixed"), (0, 1, "inconclusive"), (0, 0, "failed")])
def test_a_claimed_gain_must_show(down, up, verdict):
    assert flipped(500, down, up, should_improve=True).verdict == verdict
