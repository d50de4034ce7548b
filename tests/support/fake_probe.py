"""A suite whose tests are plain functions, so that the engine's real logic runs with no git and no process.

A test is True, False, an Outcome, or a function that gets the ids of what ran before it in the same process.
"""

from contextlib import contextmanager, nullcontext
from itertools import count
from types import SimpleNamespace

from msgspec.structs import replace

from backport_evidence.model.coverage import ChangedFile
from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.api.suite import SeriesTests, SuiteCheck
from backport_validators.engine.compare import Comparison
from backport_validators.engine.side_runner import SideRunner
from backport_validators.workspace.executor import Executor

_CODE = ChangedFile("app.py")


def fails(message):
    return Problem(message, message)


def says(message):
    """One and the same assertion, failing with this message."""
    return Problem("assert", message, messages=(message,))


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

    def is_changed(self, test, project):
        return test.group in self.written

    def is_quarantined(self, test_id):
        return test_id in self.quarantine


class WholeSuite(FakeSuite, frozen=True):
    """Can only run all its tests."""

    can_isolate = False

    def replay(self, context, steps):
        seen = FakeSuite.replay(self, context, list(context.workspace.tests))
        return [replace(test, turn=None) for test in seen if test.id in steps]


def _observe(id, test, earlier):
    result = test(earlier) if callable(test) else test
    result = {True: Outcome.PASSED, False: fails("assert False")}.get(result, result)
    outcome, problems = (Outcome.FAILED, (result,)) if isinstance(result, Problem) else (result, ())
    return Observation(id, outcome, problems=problems, group=file_of(id), turn=(0, len(earlier)))


class FakeSide:
    def __init__(self, tests, with_heads_tests):
        self.tests, self._with_heads_tests = tests, with_heads_tests
        self.files = {file_of(id) for id in tests}
        self.line_log = SimpleNamespace(recording=nullcontext, saw_python=False, files=[], lines_of=self._lines_of)
        self.processes = []  # the tests that each one ran
        self.run_change = set()

    def _lines_of(self, tests):
        return self.run_change.intersection(self.processes[-1], self.run_change if tests is None else tests)

    @contextmanager
    def with_files_of(self, head, paths):
        own = self.tests
        self.tests = own | self._with_heads_tests if paths else own
        yield
        self.tests = own


def compare(
    base, head, *, base_with_heads_tests=None, written=(), quarantine=(), run_change=None, changed=_CODE, kind=FakeSuite
):
    """Returns the findings by id, and the two sides. `run_change` has the tests that run changed code, if recorded."""
    sides = {"base": FakeSide(base, base_with_heads_tests or {}), "head": FakeSide(head, {})}
    if run_change is not None:
        sides["head"].run_change = set(run_change)
        sides["head"].line_log.saw_python, sides["head"].line_log.files = True, [changed]
    change = SimpleNamespace(written={path: path if path in sides["base"].files else None for path in written}, **sides)
    worktrees = SimpleNamespace(
        project=SimpleNamespace(change=change),
        final_head="",
        workspace=sides.get,
        runnable_workspace=lambda side, executor: sides[side],
    )
    suite = kind(kind="fake", written=frozenset(written), quarantine=quarantine)
    comparison = Comparison(SideRunner(suite, worktrees, None, Executor("tests", None, {}, 1, None)))
    comparison.observe_head()
    comparison.observe_base()
    comparison.look_for_proofs()
    return SimpleNamespace(findings={finding.id: finding for finding in comparison.findings()}, **sides)
