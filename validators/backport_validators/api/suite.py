"""The base class for a kind that runs many tests, as `pytest` does."""

from collections.abc import Sequence
from typing import NamedTuple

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


class SuiteCheck(Check, frozen=True):
    """Observes one test at a time, with the test's file for its group and an id as in `backport_evidence.model.ids`.

    The engine reruns its failures, runs the series' own tests on base as proofs, and gives it to every shard.
    """

    def replay(self, context: CheckContext, steps: Sequence[str]) -> list[Observation]:
        """Runs just these tests, in this order and in one process. A file among them is only loaded."""
        raise NotImplementedError

    def series_tests(self, project: Project) -> SeriesTests:
        return SeriesTests()

    def selection(self, project: Project) -> tuple[SelectedTest, ...]:
        """Returns the test files that the change makes it run, if it selects any."""
        return ()

    def first_files(self, project: Project) -> list[str]:
        """Returns the few files that a long suite runs first, and gives an early verdict on."""
        return []

    def is_quarantined(self, test_id: str) -> bool:
        return False

    def warn_of_settings(self, context: CheckContext, findings: Sequence[Finding]) -> None:
        """Warns of settings that the final findings show to be out of date."""
