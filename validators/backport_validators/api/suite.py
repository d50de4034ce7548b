"""The base class for a kind that runs many tests, as `pytest` does."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePath
from typing import ClassVar, NamedTuple

from backport_evidence.model.run import Finding, Observation, SelectedTest
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.workspace.workspace import Project

INTERRUPTED = "interrupted"  # in a check's folder: what it had written when an earlier run was cut short


class SeriesTests(NamedTuple):
    """The test files that the series itself touches."""

    written: frozenset[str] = frozenset()  # those on head that it adds or changes
    replaced: frozenset[str] = frozenset()  # those on base that it changes or removes
    files: frozenset[str] = frozenset()  # what must be laid over base to run `written` there
    exposed: frozenset[str] = frozenset()  # those on base that its settings may leave out


class OldTests(NamedTuple):
    """What it takes to run base's version of the tests on head."""

    files: frozenset[str] = frozenset()  # what must be as on base
    edited: frozenset[str] = frozenset()  # the test files on base in which the series does more than add tests
    support_changed: bool = False  # Any test may then be another than it was.
    groups: frozenset[str] = frozenset()  # what to run in any case, for a suite whose groups are not files


class SuiteCheck(Check, frozen=True):
    """Observes one test at a time, with the test's file for its group and an id as in `backport_evidence.model.ids`.

    The engine reruns its failures, runs the series' own tests on base as proofs, and gives it to every shard.
    """

    # False if `replay` can only run everything again and filter the results, so that order tells nothing.
    can_isolate: ClassVar[bool] = True

    @property
    def is_traced(self) -> bool:
        """Whether it is given `Project.traces`."""
        return False

    def replay(self, context: CheckContext, steps: Sequence[str]) -> list[Observation]:
        """Runs just these tests, in this order and in one process. A file among them is only loaded."""
        raise NotImplementedError

    def series_tests(self, project: Project) -> SeriesTests:
        return SeriesTests()

    def old_tests(self, project: Project) -> OldTests:
        return OldTests()

    def collect(self, context: CheckContext, files: Collection[str]) -> list[Observation]:
        """Returns the tests in these files. Only their ids and groups matter, so they need not run."""
        return self.observe(context, files)

    def is_changed(self, test: Observation, project: Project) -> bool:
        """Whether the series changes the test's own file, or any that it may rest on, such as a conftest.py."""
        change, head = project.change, project.layouts["head"]
        if test.group not in head.tree.files:
            return any(map(head.supports_tests, change.paths))
        support = (path for path in change.paths if head.supports_tests(path) and not head.is_test(path))
        if test.group in change.written or any(support):
            return True
        source = head.tree.read([test.group]).get(test.group, b"")  # One test file may import another.
        return any(os.fsencode(PurePath(path).stem) in source for path in filter(head.is_test, change.paths))

    def selection(self, project: Project, announce: Callable[[str], None] | None = None) -> tuple[SelectedTest, ...]:
        """Returns the test files that the change makes it run, if it selects any. A long search uses `announce`."""
        return ()

    def spared_tests(self, project: Project) -> Collection[str]:
        """Returns the tests that head may leave out of the files that it runs."""
        return ()

    def is_quarantined(self, test_id: str) -> bool:
        return False

    def warn_of_settings(self, context: CheckContext, findings: Sequence[Finding]) -> None:
        """Warns of settings that the final findings show to be out of date."""
