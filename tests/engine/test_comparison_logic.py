"""What the engine runs again, and what it concludes, on a fake probe. test_reruns.py does the same with pytest."""

import pytest

from backport_evidence.model.run import Outcome
from support.fake_probe import compare, fails, in_turn

A, B, C, D = "test_a.py::a", "test_b.py::b", "test_c.py::c", "test_d.py::d"


def verdicts(result):
    return {id: finding.verdict.value for id, finding in result.findings.items()}


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (True, True, "passed"),
        (True, False, "regressed"),
        (True, Outcome.TIMED_OUT, "regressed"),
        (True, Outcome.SKIPPED, "skipped"),
        (False, False, "preexisting"),
        (fails("KeyError"), fails("ValueError"), "failed"),
        (Outcome.SKIPPED, False, "failed"),
        (Outcome.TIMED_OUT, Outcome.TIMED_OUT, "inconclusive"),
        (Outcome.UNAVAILABLE, Outcome.UNAVAILABLE, "not-run"),
    ],
)
def test_the_verdict_of_each_pair_of_outcomes(base, head, verdict):
    assert verdicts(compare({A: base}, {A: head})) == {A: verdict}


def test_base_does_not_run_when_head_passes():
    result = compare({A: True, B: True}, {A: True, B: True})

    assert (result.head.processes, result.base.processes) == ([[A, B]], [])


def test_a_regression_costs_its_file_on_base_and_one_rerun_on_each_side():
    sibling = "test_b.py::earlier"

    result = compare({A: True, sibling: True, B: True}, {A: True, sibling: True, B: False})

    assert result.base.processes == [[sibling, B], [B]]
    assert result.head.processes == [[A, sibling, B], [B]]


def test_a_failure_that_does_not_repeat_is_flaky_and_not_a_pass():
    finding = compare({A: True, B: True}, {A: True, B: in_turn(False, True)}).findings[B]

    assert (finding.verdict.value, finding.flaky) == ("inconclusive", True)
    assert finding.detail == "Flaky: it both passed and failed on head. assert False"


def test_a_test_that_is_flaky_on_base_is_not_called_a_regression():
    finding = compare({A: in_turn(True, False)}, {A: False}).findings[A]

    assert finding.verdict.value == "inconclusive"
    assert finding.detail.startswith("Flaky: it both passed and failed on base.")


def test_the_polluter_is_found_by_bisection():
    others = {f"test_{number:02}.py::t": True for number in range(64)}
    polluter = "test_41.py::t"

    result = compare(others | {D: True}, others | {D: lambda earlier: polluter not in earlier})

    finding = result.findings[D]
    assert (finding.verdict.value, finding.polluter) == ("regressed", polluter)
    assert finding.detail.startswith(f"Order-dependent: it passes alone, and fails after {polluter}.")
    assert len(result.head.processes) < 16


def test_a_polluting_import_is_told_from_a_polluting_test():
    def victim(earlier):
        return not any(step.startswith("test_b.py") for step in earlier)

    finding = compare({A: True, B: True, C: True}, {A: True, B: True, C: victim}).findings[C]

    assert finding.polluter == "test_b.py"
    assert "fails after test_b.py is imported." in finding.detail


def test_pollution_that_base_has_too_is_old():
    tests = {A: True, B: lambda earlier: A not in earlier}

    assert verdicts(compare(tests, tests)) == {A: "passed", B: "preexisting"}


def test_a_test_that_needs_an_earlier_one_cannot_hide_a_regression():
    """Alone it fails on both sides in the same way, which looks like an old failure."""
    result = compare({A: True, B: lambda earlier: A in earlier}, {A: True, B: False})

    assert verdicts(result)[B] == "regressed"


def test_a_quarantined_failure_does_not_block_and_is_not_rerun():
    result = compare({A: True}, {A: False}, quarantine=(A,))

    assert (result.findings[A].verdict.value, result.findings[A].blocks) == ("regressed", False)
    assert result.head.processes == [[A]]


def test_old_failures_of_a_red_release_are_not_rerun_but_a_new_one_is():
    red = {A: False, B: False, C: False}

    result = compare(red | {D: True}, red | {D: False})

    assert verdicts(result) == {A: "preexisting", B: "preexisting", C: "preexisting", D: "regressed"}
    assert result.head.processes == [[A, B, C, D], [D]]


@pytest.mark.parametrize(("on_base", "verdict", "unproven"), [(False, "fixed", False), (True, "passed", True)])
def test_a_new_test_is_a_proof_only_if_it_fails_on_base(on_base, verdict, unproven):
    result = compare({A: True}, {A: True, B: True}, written=["test_b.py"], base_with_heads_tests={B: on_base})

    assert (result.findings[B].verdict.value, result.findings[B].unproven) == (verdict, unproven)


def test_a_new_test_that_fails_on_both_sides_is_no_old_failure():
    result = compare({A: True}, {A: True, B: False}, written=["test_b.py"], base_with_heads_tests={B: False})

    assert verdicts(result)[B] == "failed"


def test_a_rewritten_test_is_judged_against_its_old_self():
    result = compare({A: True}, {A: False}, written=["test_a.py"], base_with_heads_tests={A: False})

    assert verdicts(result) == {A: "regressed"}


def test_a_removed_test_and_a_new_skipped_one_are_warnings():
    old, new = "test_a.py::old", "test_a.py::new"

    findings = compare({A: True, old: True}, {A: True, new: Outcome.SKIPPED}, written=["test_a.py"]).findings

    assert {id: finding.detail for id, finding in findings.items() if finding.warning} == {
        old: "Ran on base, but not on head: it is gone or deselected.",
        new: "The series adds it, but it is skipped: ",
    }
