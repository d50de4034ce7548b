"""Kernel time beside wall time, from few starts."""

import random
import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import summary
from backport_evidence.verdicts.measurements.few_rounds import KERNEL_NOISE, WALL_NOISE
from backport_evidence.verdicts.measurements.timing import judge_timings, overall_verdict
from backport_validators.checks.perf.metric_parsing import Sample
from backport_validators.checks.perf.rounds import Round, Rounds
from backport_validators.injected.site.backport_kernel_time import kernel_seconds

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/timing_simulation.py"))


def simulate(*case):
    source = random.Random(1)
    return Counter(SIMULATION["trial"](SIMULATION["Case"](*case), source) for _ in range(50))


def timing(name, head, starts, *, kernel=False, bound=1.01):
    pairs, noise = ((0.1, head),) * 10 * starts, KERNEL_NOISE if kernel else WALL_NOISE
    return Timing(name, "s", pairs, rounds=(10,) * starts, bound=bound, kernel=kernel, process_noise=noise)


@pytest.mark.parametrize("starts", [1, 6])
def test_a_change_as_large_as_the_bound_is_seldom_decided(starts):
    assert simulate(0.01, 0.01, 0.01, starts)["inconclusive"] >= 48


def test_two_per_cent_more_work_is_found():
    assert simulate(0.021, 0.021, 0.01, 12)["regressed"] >= 48


@pytest.mark.parametrize(
    ("wall", "bound", "expected"), [(0.1, 1.01, "inconclusive"), (0.1, 1.05, "passed"), (0.12, 1.05, "regressed")]
)
def test_equal_kernel_time_does_not_vouch_for_wall_time(wall, bound, expected):
    judged = judge_timings([timing("wall", wall, 4, bound=bound), timing("kernel", 0.1, 4, kernel=True, bound=bound)])
    assert (judged[1].verdict, overall_verdict(judged, should_improve=False)) == ("passed", expected)


def test_a_finding_leads_with_what_got_worse_and_says_what_is_undecided():
    judged = judge_timings([timing("wall time", 0.1, 12), timing("kernel time", 0.1009, 12, kernel=True, bound=1.05)])
    assert summary(judged).startswith("kernel time 0.9% slower, wall time unclear. kernel time: 100 ms → 100.9 ms, ")
    assert "wall time: 100 ms → 100 ms" in summary(judged)
    assert summary(judged).endswith("starts of each side would decide it.")


def test_the_figures_agree_though_the_medians_do_not():
    pairs = ((1.0, 0.9), (2.0, 1.8), (3.0, 3.3), (4.0, 3.6), (5.0, 4.5)) * 4
    assert "3 s → 2.7 s, -10.0% " in summary(judge_timings([Timing("wall time", "s", pairs, bound=1.05)]))


def test_one_start_does_not_pass_a_slowdown_in_one_call_of_twenty():
    pairs = tuple((1.0, 30.0 if number % 20 == 0 else 1.0) for number in range(100))
    (judged,) = judge_timings([Timing("wall time", "s", pairs, rounds=(100,), bound=1.08, process_noise=WALL_NOISE)])
    assert judged.verdict == "inconclusive"


def test_a_call_without_kernels_is_no_sample_and_a_side_without_any_is_missing():
    def kernel_timings(base, head):
        samples = dict.fromkeys(("base", "head"), (Sample({}, {}),))
        return list(Rounds([Round(samples, {}, kernels={"base": base, "head": head})]).kernel_timings())

    assert [each.pairs for each in kernel_timings([{"": 1}, {"": 2}], [{"": 0}, {"": 3}])] == [((2, 3),)]
    assert [each.missing for each in kernel_timings([{"": 1}], [{}])] == ["on head"]


def test_kernels_count_once_and_for_the_stage_that_launched_them():
    def event(name, place, start, length, key=0, device=0):
        facts = {"name": name, "device_type": SimpleNamespace(name=place), "start_ns": start, "duration_ns": length}
        facts |= {"correlation_id": key, "device_index": device, "is_user_annotation": name == "theirs"}
        return SimpleNamespace(**{method: lambda value=value: value for method, value in facts.items()})

    events = [
        event("backport stage: vae", "CPU", 100, 100),
        event("backport stage: vae", "CUDA", 0, 900),
        event("theirs", "CUDA", 0, 900),
        event("cudaGraphLaunch", "CPU", 110, 1, key=7),
        event("custom::op", "CPU", 500, 1, key=7),
        event("gemm", "CUDA", 300, 20, key=7),
        event("on another stream", "CUDA", 310, 20, key=7),
        event("cudaLaunchKernel", "CPU", 10, 1, key=8),
        event("on another device", "CUDA", 150, 400, key=8, device=1),
    ]
    assert kernel_seconds(events, "cuda") == {"": 430e-9, "vae": 30e-9}
