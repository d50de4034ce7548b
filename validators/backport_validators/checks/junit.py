"""The `junit` kind."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from backport_evidence.model.ids import names_test
from backport_evidence.model.run import Observation, Outcome, Problem
from backport_evidence.model.shards import IDLE
from backport_evidence.storage.junit_reader import Case, read_cases
from backport_validators.api.client import ClientCheck, observe_as_client, require_address
from backport_validators.api.context import CheckContext
from backport_validators.api.suite import OldTests, SeriesTests, SuiteCheck
from backport_validators.checks.command import exit_problems
from backport_validators.checks.result_files import ResultFiles, require_results_pattern
from backport_validators.python.project_layout import ANY_TEST_FILE
from backport_validators.system.process import Finished
from backport_validators.workspace.workspace import Project, Workspace

_WHOLE_RUN = "(run)"
_ALL_TESTS = "(tests)"  # the group of every test, since the command cannot run fewer
_RUNNER_SETTINGS = re.compile(r"(?:^|/)(?:package\.json|(?:jest|vitest)\.config\.\w+|\.mocharc\.\w+)$")
_RUST_TEST = re.compile(rb"#\[(?:cfg\(|\w+::)?test\b")
_STACK_FRAME = re.compile(r"^\s*at .*\n?", re.MULTILINE)
# Addresses, temporary paths, line numbers and durations. Any other number may be the value that got worse.
_INCIDENTAL = re.compile(r"0x[0-9a-f]{6,}|/(?:tmp|var/folders)/\S+|(?<=[a-z]):\d+(?::\d+)?|\([\d.]+ ?m?s\)")
# Otherwise jest-junit leaves out a file that cannot be loaded, and any old failure would explain the exit code.
_RUNNER_VARIABLES = {"JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true"}
_FIRST_SHELL_CODE = 126  # From here on, an exit code is the shell's: the command was not found, or was killed.


class JunitCheck(ClientCheck, SuiteCheck, frozen=True):
    """Runs any test runner that writes JUnit XML, and gives a finding for each test."""

    can_isolate: ClassVar[bool] = False

    run: str  #: This shell command runs all the tests, in the root of each side.
    results: str  #: The file that it writes, or a pattern such as `"target/surefire-reports/TEST-*.xml"`.
    quarantine: tuple[str, ...] = ()  #: These tests, classes or suites run and are shown, but do not block.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.run.strip():
            raise ValueError("run is empty, so no test could run")
        require_results_pattern(self.results, "junit.xml")
        require_address(self, self.run)

    @property
    def opaque_command(self) -> str:
        return self.run

    def is_quarantined(self, test_id: str) -> bool:
        return any(names_test(entry, test_id) for entry in self.quarantine)

    def series_tests(self, project: Project) -> SeriesTests:
        if project.shard.number != 1:
            return SeriesTests()
        change = project.change
        written = frozenset(filter(ANY_TEST_FILE.search, change.written))
        rust = change.base.read(path for path in change.paths if path.endswith(".rs")).values()
        may_lose_tests = any(map(_RUST_TEST.search, rust)) or any(
            ANY_TEST_FILE.search(path) or _RUNNER_SETTINGS.search(path) for path in change.paths
        )
        return SeriesTests(
            written=written | {_ALL_TESTS} if written else written,
            replaced=frozenset([_ALL_TESTS] if may_lose_tests else []),
            files=written,
        )

    def old_tests(self, project: Project) -> OldTests:
        edited = frozenset(old for old in project.change.written.values() if old and ANY_TEST_FILE.search(old))
        return OldTests(edited, groups=frozenset([_ALL_TESTS] if edited and project.shard.number == 1 else []))

    def replay(self, context: CheckContext, steps: Sequence[str]) -> list[Observation]:
        return self.observe(context, steps)

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        if context.project.shard.number != 1:
            return [Observation(IDLE, Outcome.SKIPPED, "The first shard runs all its tests.", container=True)]
        return observe_as_client(self, context, lambda: self._observe_command(context, only))

    def _observe_command(self, context: CheckContext, only: Collection[str] | None) -> list[Observation]:
        context.workspace.start_clean(will_write=False)  # Otherwise the command's start would write tracked files anew.
        results = ResultFiles(context.workspace, self.results)
        finished = context.executor.run_shell(context.workspace, self.run, _RUNNER_VARIABLES | self.env)
        try:
            cases = self._read_results(context.root, results.written())
            tests, fault = list(_observe_tests(cases, context.workspace)), ""
        except ValueError as error:
            tests, fault = [], str(error)
        whole = _observe_run(finished, tests, fault, context.root)
        wanted = None if only is None else set(only)
        return [*(test for test in tests if wanted is None or wanted & {test.id, test.group}), whole]

    def _read_results(self, root: Path, files: Sequence[Path]) -> list[Case]:
        """Returns the cases of the files that the command wrote. Raises ValueError if there is none, or a bad one."""
        if not files:
            raise ValueError(f"wrote no {self.results}")
        cases = []
        for file in files:
            try:
                cases += read_cases(file.read_bytes())
            except (OSError, ValueError) as error:
                raise ValueError(f"its {file.relative_to(root)} is not JUnit XML ({error})") from error
        return cases


def _observe_tests(cases: Sequence[Case], workspace: Workspace) -> Iterator[Observation]:
    """Yields an observation for each id. If several cases share one, it has the worst outcome and all their faults."""

    def relative(text: str) -> str:
        return text.replace(f"{workspace.root}/", "")

    by_id: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_id[relative(case.full_name)].append(case)
    for place, (id, same) in enumerate(by_id.items()):
        worst = min(same, key=lambda case: ("failed", "skipped", "passed").index(case.result.outcome))
        reasons = [relative(case.reason) for case in same if case.result.outcome == "failed"]
        # Node lists a file that cannot be loaded, or that has no test, as if it were a test.
        is_file = id != worst.full_name and os.path.isfile(workspace.root / id)
        yield Observation(
            id,
            Outcome[worst.result.outcome.upper()],
            _first_line(reasons[0] if reasons else worst.result.detail),
            relative(worst.text),
            tuple(Problem(_INCIDENTAL.sub("#", _STACK_FRAME.sub("", text)), _first_line(text)) for text in reasons),
            group=id if is_file else _ALL_TESTS,
            container=is_file,
            turn=None if is_file else (0, place),
        )


def _observe_run(finished: Finished, tests: Sequence[Observation], fault: str, root: Path) -> Observation:
    """Returns the observation of the command as a whole, which shows what no test explains."""
    code, ending, output = finished.exit_code, f"The command {finished.ending}", finished.tail()
    has_failure = any(test.outcome is Outcome.FAILED for test in tests)
    problems: tuple[Problem, ...] = ()
    if code is None:
        outcome, detail = Outcome.TIMED_OUT, f"{ending}."
    elif fault or (code and not tests):
        advice = "See its output." if code else "Check `run` and `results`."
        outcome, detail = Outcome.UNAVAILABLE, f"{ending}, and {fault or 'lists no test'}. {advice}"
    elif code and not (has_failure and 0 < code < _FIRST_SHELL_CODE):
        outcome, detail, problems = Outcome.FAILED, f"{ending}, which no test explains.", exit_problems(finished, root)
    elif not has_failure and not any(test.outcome is Outcome.PASSED and not test.container for test in tests):
        outcome, detail = Outcome.NOT_RUN, "No test ran: its results list none, or only skipped ones."
    else:
        outcome, detail, output = Outcome.PASSED, "", ""
    return Observation(_WHOLE_RUN, outcome, detail, output, problems, container=True)


def _first_line(text: str) -> str:
    return next((line.strip() for line in text.splitlines() if not line.startswith("=== ")), "")
