"""Finds out whether a failure that would block is only flakiness that the series did not bring."""

from collections.abc import Sequence

from backport_evidence.model.run import Outcome
from backport_validators.engine.replays import Replays
from backport_validators.engine.side_runner import Observations, SideRunner, outcome_of
from backport_validators.workspace.workspace import Side

_REPEATS = 5


def examine_flakiness(runner: SideRunner, replays: Replays, failures: Observations, base: Observations) -> set[str]:
    """Repeats those of head's `failures` that may be old flakes, and returns those that run no changed code."""
    doubtful = [id for id in failures if id in replays.flaky or outcome_of(id, base) is Outcome.PASSED]
    doubtful = [id for id in doubtful if len(replays.flaky.get(id, ())) < 2]
    unaffected = _unaffected(runner, replays, {id: failures[id] for id in doubtful})
    # A test that fails half of the time often fails twice running.
    steady = [id for id in doubtful if id in replays.failed_in and (id in unaffected or replays.is_flaky("base", id))]
    for steps in dict.fromkeys(replays.failed_in[id] for id in steady):
        _repeat_until_flaky(replays, "head", steps, [id for id in steady if id in steps])
    left = [id for id in doubtful if id in base and id not in unaffected and replays.is_flaky("head", id)]
    _repeat_until_flaky(replays, "base", left, left)
    for id in failures:
        # An old way of failing now and then is no excuse for a new one.
        if replays.is_flaky("head", id) and id not in replays.failed_alike_on_base:
            replays.flaky[id].discard("base")
    return unaffected


def _repeat_until_flaky(replays: Replays, side: Side, steps: Sequence[str], tests: Sequence[str]) -> None:
    for _ in range(_REPEATS):
        if all(replays.is_flaky(side, id) for id in tests):
            return
        replays.run(side, steps)


def _unaffected(runner: SideRunner, replays: Replays, tests: Observations) -> set[str]:
    """Returns the tests that provably run no changed code."""
    if not tests or not runner.suite:
        return set()
    log = runner.head_context.workspace.line_log
    if not log.saw_python or any(file.opaque or file.acts_on_import for file in log.files):
        return set()
    left = [id for id in tests if id not in runner.ran_change]
    left = [id for id in left if not runner.suite.is_changed(tests[id], runner.sides.project)]
    # A shared fixture or a cache is charged to the first test that needs it, so the whole process must be clean.
    while left:
        seen = replays.run("head", left)
        left = [id for id in left if outcome_of(id, seen) in (Outcome.PASSED, Outcome.FAILED)]
        clean = [id for id in left if not log.lines_of([id, ""])]
        if not log.lines_of(None):
            return set(clean)
        left = clean if clean != left else []
    return set()
