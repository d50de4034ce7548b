"""A suite whose tests are plain functions, so that the engine's real logic runs with no git and no process.

A test is True, False, an Outcome, or a function that gets the ids of what ran before it in the same process.
"""

from contextlib import contextmanager, nullcontext
from itertools import count
from types import SimpleNamespace

from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.api.suite import SeriesTests, SuiteCheck
from backport_validators.engine.compare import Comparison
from backport_validators.engine.side_runner import SideRunner
from backport_validators.workspace.executor import Executor


def fails(message):
    return Problem(message, message)


def in_turn(*results):
    """A test that gives these results one after another, and then the last one for ever."""
    runs = count()
    return lambda earlier: results[min(next(runs), len(results) - 1)]


class FakeSuite(SuiteCheck, frozen=True):
    written: frozenset[str] = frozenset()
    quarantine: tuple[str, ...] = ()

    def observe(self, context, only=None):
        tests = context.workspace.tests
        return self.replay(context, [id for id in tests if only is None or any(names_test(it, id) for it in only)])

    def replay(self, context, steps):
        side, done, observations = context.workspace, [], []
        side.processes.append([step for step in steps if step in side.tests])
        for id in steps:
            if id in side.tests:
                observations.append(_observe(id, side.tests[id], done))
            done.append(id)
        return observations

    def series_tests(self, project):
        return SeriesTests(self.written, self.written.intersection(project.change.base.files), self.written)

    def is_quarantined(self, test_id):
        return test_id in self.quarantine


def _observe(id, test, earlier):
    result = test(earlier) if callable(test) else test
    result = {True: Outcome.PASSED, False: fails("assert False")}.get(result, result)
    outcome, problems = (Outcome.FAILED, (result,)) if isinstance(result, Problem) else (result, ())
    return Observation(id, outcome, problems=problems, group=file_of(id), turn=(0, len(earlier)))


class FakeSide:
    def __init__(self, tests, with_heads_tests):
        self.tests, self._with_heads_tests = tests, with_heads_tests
        self.files = {file_of(id) for id in tests}
        self.line_log = SimpleNamespace(recording=nullcontext)
        self.processes = []  # the tests that each one ran

    @contextmanager
    def with_files_of(self, head, paths):
        own = self.tests
        self.tests = own | self._with_heads_tests if paths else own
        yield
        self.tests = own


def compare(base, head, *, base_with_heads_tests=None, written=(), quarantine=()):
    """Returns the findings by id, and the two sides."""
    sides = {"base": FakeSide(base, base_with_heads_tests or {}), "head": FakeSide(head, {})}
    change = SimpleNamespace(written={path: path if path in sides["base"].files else None for path in written}, **sides)
    worktrees = SimpleNamespace(
        project=SimpleNamespace(change=change), final_head="", runnable_workspace=lambda side, executor: sides[side]
    )
    suite = FakeSuite(kind="fake", written=frozenset(written), quarantine=quarantine)
    comparison = Comparison(SideRunner(suite, worktrees, None, Executor("tests", None, {}, 1, None)))
    comparison.observe_head()
    comparison.observe_base()
    comparison.look_for_proofs()
    return SimpleNamespace(findings={finding.id: finding for finding in comparison.findings()}, **sides)
