"""The statistics, on seeded samples."""

import math
import random
from types import SimpleNamespace

import pytest

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.model.timing import Timing
from backport_evidence.reports.markdown.timing import timing_sections
from backport_evidence.reports.size_limit import DetailLevel
from backport_evidence.reports.timing_summary import summary
from backport_evidence.verdicts.measurements.confidence_sequences import interval
from backport_evidence.verdicts.measurements.timing import ERROR, is_settled, judge_timings, overall_verdict

NOISES = {
    "normal": lambda source: source.gauss(0, 1),
    "heavy tails": lambda source: math.tan(math.pi * (source.random() - 0.5)),
    "two speeds": lambda source: source.choice([0, 1]) - source.choice([0, 1]) + source.gauss(0, 0.05),
}


def noisy(source, base, head, count, noise):
    return tuple((base * source.gauss(1, noise), head * source.gauss(1, noise)) for _ in range(count))


def total(pairs, **more):
    return Timing("wall time", "s", tuple(pairs), bound=1.01, **more)


def stage(name, pairs, **more):
    return Timing(name, "s", pairs, "stage", share_bound=0.01, **more)


def verdict(*timings, proves=False):
    return overall_verdict(judge_timings(timings), should_improve=proves)


@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_holds_at_every_look_though_each_process_has_its_own_luck(noise):
    source, trials, wrong = random.Random(1), 200, 0
    for _ in range(trials):
        lucks = [NOISES[noise](source) for _ in range(30)]
        rounds = [[luck + source.gauss(0, 0.01) for _ in range(3)] for luck in lucks]
        looks = [interval(rounds[:count], ERROR) for count in range(4, 31)]
        assert looks[-1].low is not None
        wrong += any(each.low is not None and not each.low <= 0 <= each.high for each in looks)
    assert wrong <= ERROR * trials


def test_many_pairs_from_few_processes_decide_nothing():
    (judged,) = judge_timings([total(noisy(random.Random(1), 1, 1.05, 900, 0.001), rounds=(300, 300, 300))])
    assert (judged.verdict, judged.ratio.low, judged.needed) == ("inconclusive", None, 1200)


@pytest.mark.parametrize("seed", range(10))
def test_eight_pairs_show_a_slow_stage_among_twelve_while_the_total_stays_open(seed):
    source = random.Random(seed)
    encoder, denoising = noisy(source, 0.8, 3.2, 8, 0.03), noisy(source, 100, 100, 8, 0.015)
    others = [stage(f"other {number}", noisy(source, 1, 1, 8, 0.03)) for number in range(10)]
    sums = [(a + c + 10, b + d + 10) for (a, b), (c, d) in zip(encoder, denoising, strict=True)]
    judged = judge_timings([total(sums), stage("text_encoder", encoder), stage("denoising", denoising), *others])
    assert [each.verdict for each in judged[:2]] == ["inconclusive", "regressed"]
    assert judged[1].ratio.low < 4 < judged[1].ratio.high
    assert overall_verdict(judged, should_improve=False) == "regressed"


def test_a_stage_is_held_to_its_share_of_the_total_and_to_its_own_bound():
    source = random.Random(1)
    level, tiny = total(noisy(source, 100, 100, 20, 0.001)), noisy(source, 0.01, 0.04, 20, 0.01)
    assert verdict(level, stage("tiny", tiny)) == "passed"
    assert verdict(level, stage("tiny", tiny, bound=2)) == "regressed"
    # Another stage's gain hides it in the total.
    assert verdict(level, stage("large", noisy(source, 2, 8, 20, 0.01))) == "regressed"


def test_a_clear_total_waits_for_the_stage_that_looks_guilty():
    source = random.Random(1)
    whole, part = noisy(source, 10, 12, 30, 0.001), noisy(source, 2, 4, 30, 0.15)
    early, late = (judge_timings([total(whole[:count]), stage("part", part[:count])]) for count in (4, 30))
    assert overall_verdict(early, should_improve=False) == "regressed"
    assert [is_settled(each, should_improve=False) for each in (early, late)] == [False, True]


def test_the_table_has_a_row_for_each_stage_with_the_worst_first():
    slow, lost = stage("a|b", ((0.8, 3.2),) * 8), stage("vae", (), missing="on head")
    finding = Finding("speed", "speed", Verdict.REGRESSED, timings=judge_timings([total([(113, 113)] * 8), slow, lost]))
    *_, table = timing_sections(SimpleNamespace(findings=[finding]), DetailLevel(9, 9, 9, 9, 99))
    assert table.splitlines()[2:] == [
        r"| `a\|b` | 800 ms | 3.2 s | 4.0 times slower | +300.0% (+300.0% to +300.0%) | +2.1% (+2.1% to +2.1%) "
        "| 1% of the total | **regressed** |",
        "| `vae` |  |  | missing on head |  |  | 1% of the total | **not-run** |",
        "| `wall time` | 113 s | 113 s | unchanged | +0.0% (+0.0% to +0.0%) |  | 1% | passed |",
    ]


def test_more_stages_widen_each_interval():
    pairs = noisy(random.Random(1), 1, 1, 8, 0.01)
    few, many = (judge_timings([total(pairs), *[stage("s", pairs)] * count])[1].ratio for count in (1, 20))
    assert many.low < few.low < few.high < many.high


def test_the_runs_that_it_asks_for_are_about_those_that_decide():
    pairs = noisy(random.Random(3), 1, 1.021, 2000, 0.03)
    judged = judge_timings([total(pairs[:60])])
    deciding = next(count for count in range(60, 2000, 20) if verdict(total(pairs[:count])) == "regressed")
    assert deciding / 3 < judged[0].needed < deciding * 3
    assert f"About {judged[0].needed} runs of each side would decide it." in summary(judged)


def test_a_slowdown_in_every_fourth_call_never_passes():
    pairs = noisy(random.Random(1), 1, 1, 200, 0.001)
    pairs = [(base, head * (3 if number % 4 == 0 else 1)) for number, (base, head) in enumerate(pairs)]
    verdicts = [verdict(total(pairs[:count])) for count in range(1, 200, 3)]
    assert (set(verdicts), verdicts[-1]) == ({"inconclusive", "regressed"}, "regressed")


def test_rounded_figures_cannot_show_a_bound_that_is_finer_than_they_are():
    judged = judge_timings([total([(0.4, 0.4)] * 50 + [(0.4, 0.5), (0.5, 0.4)], step=0.1)])
    assert (judged[0].verdict, judged[0].needed) == ("inconclusive", None)
    assert "print more digits" in summary(judged)


@pytest.mark.parametrize(
    ("head", "noise", "expected", "settled"),
    [
        (0.9, 0.01, "fixed", True),
        (1, 0.002, "failed", False),
        (1, 0.1, "inconclusive", False),
        (2, 0.1, "regressed", True),
    ],
)
def test_a_proof_needs_a_gain(head, noise, expected, settled):
    judged = judge_timings([total(noisy(random.Random(1), 1, head, 30, noise))])
    assert (overall_verdict(judged, should_improve=True), is_settled(judged, should_improve=True)) == (
        expected,
        settled,
    )
