"""When a failure or a flake counts as old, on a fake probe."""

import pytest

from backport_evidence.model.coverage import ChangedFile
from backport_evidence.model.run import Outcome
from backport_evidence.verdicts.failure_messages import is_same_message
from support.fake_probe import FakeSuite, WholeSuite, compare, fails, in_turn, says

A, B, C, D = "test_a.py::a", "test_b.py::b", "test_c.py::c", "test_d.py::d"
RED = {B: False, C: False, D: False}
both_kinds = pytest.mark.parametrize("kind", [FakeSuite, WholeSuite])


def summary(result):
    finding = result.findings[A]
    return finding.verdict.value, finding.warning


@pytest.mark.parametrize(
    ("head", "base", "same"),
    [
        ("0.0 >= 0.9", ["0.89 >= 0.9", "0.89 >= 0.9"], False),
        ("0.0 >= 0.9", ["0.88 >= 0.9", "0.89 >= 0.9"], False),
        ("nan >= 0.9", ["0.88 >= 0.9", "0.89 >= 0.9"], False),
        ("0.87 >= 0.9", ["0.88 >= 0.9", "0.89 >= 0.9"], True),
        ("0.88 >= 0.5", ["0.88 >= 0.9", "0.89 >= 0.9"], False),
        ("took 14ms", ["took 12ms", "took 13ms"], True),
        ("took 900ms", ["took 12ms", "took 13ms"], False),
        ("job c9f1d2 timed out", ["job a81bc3 timed out", "job 77e0aa timed out"], True),
        ("job c9f1d2 crashed", ["job a81bc3 timed out", "job 77e0aa timed out"], False),
        ("{c, a, b}", ["{a, b, c}", "{a, c, b}"], True),
        ("{d, a, b}", ["{a, b, c}", "{a, c, b}"], False),
    ],
)
def test_only_what_varies_on_base_may_vary_on_head(head, base, same):
    assert is_same_message(head, base) is same


@both_kinds
def test_another_value_fails_and_shows_both(kind):
    finding = compare({A: says("0.89 >= 0.9")}, {A: says("0.0 >= 0.9")}, kind=kind).findings[A]

    assert (finding.verdict.value, finding.detail) == ("failed", "0.0 >= 0.9 (on base: 0.89 >= 0.9)")


@both_kinds
def test_base_is_repeated_until_its_noise_explains_the_message(kind):
    result = compare({A: in_turn(says("0.88"), says("0.88"), says("0.89"))}, {A: says("0.87")}, kind=kind)

    assert (summary(result), len(result.base.processes)) == (("preexisting", False), 3)


def test_old_failures_of_a_red_release_cost_one_batch_on_base():
    assert compare(RED, RED).base.processes == [[B, C, D], [B, C, D]]


@both_kinds
@pytest.mark.parametrize("others", [{}, RED])
def test_one_flake_on_base_does_not_hide_a_steady_failure(kind, others):
    result = compare({A: in_turn(False, True)} | others, {A: False} | others, kind=kind)

    assert summary(result) == ("inconclusive", False)


@pytest.mark.parametrize("rerun", [Outcome.NOT_RUN, fails("KeyError")])
def test_a_failure_that_base_does_not_confirm_is_not_old(rerun):
    assert summary(compare({A: in_turn(False, rerun)}, {A: False})) == ("inconclusive", False)


@both_kinds
def test_a_message_that_base_gives_only_once_is_not_old(kind):
    result = compare({A: in_turn(says("0.0"), says("0.89"))}, {A: says("0.0")}, kind=kind)

    assert summary(result) == ("inconclusive", False)


def test_old_pollution_on_a_red_release_is_confirmed_in_order():
    tests = {"test_0.py::first": True, A: lambda earlier: "test_0.py::first" not in earlier} | RED

    assert summary(compare(tests, tests)) == ("preexisting", False)


@both_kinds
@pytest.mark.parametrize(
    ("on_base", "expected"),
    [(False, ("preexisting", True)), (True, ("inconclusive", False)), (fails("KeyError"), ("inconclusive", False))],
)
def test_a_flake_is_a_warning_if_base_has_it_too(kind, on_base, expected):
    result = compare({A: in_turn(True, True, True, on_base, True)}, {A: in_turn(False, True)}, kind=kind)

    assert summary(result) == expected


@both_kinds
@pytest.mark.parametrize(
    ("options", "excused"),
    [
        ({"run_change": []}, True),
        ({"run_change": [A]}, False),
        ({"run_change": None}, False),
        ({"run_change": [], "written": ["test_a.py"]}, False),
        ({"run_change": [], "changed": ChangedFile("app.c", opaque=True)}, False),
        ({"run_change": [], "changed": ChangedFile("app.py", acts_on_import=True)}, False),
    ],
)
def test_a_flake_is_a_warning_if_it_provably_runs_no_changed_code(kind, options, excused):
    result = compare({A: True}, {A: in_turn(False, True)}, kind=kind, **options)

    assert summary(result) == (("preexisting", True) if excused else ("inconclusive", False))


@both_kinds
def test_a_test_that_runs_no_changed_code_gets_more_reruns(kind):
    def verdict(test, run_change):
        return summary(compare({A: True}, {A: test}, run_change=run_change, kind=kind))[0]

    assert verdict(in_turn(False, False, False, False, True), []) == "preexisting"
    assert verdict(in_turn(False, False, True), [A]) == "regressed"
    assert verdict(False, []) == "regressed"


def test_new_pollution_blocks_although_its_victim_runs_no_changed_code():
    result = compare({B: True, A: True}, {B: True, A: lambda earlier: B not in earlier}, run_change=[B])

    assert summary(result) == ("regressed", False)


def test_a_suite_that_cannot_isolate_is_rerun_once_and_seeks_no_polluter():
    result = compare({B: True, A: True}, {B: True, A: lambda earlier: B not in earlier}, kind=WholeSuite)

    assert (summary(result), result.findings[A].polluter) == (("regressed", False), "")
    assert len(result.head.processes) == 2
