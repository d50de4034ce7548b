"""Warns of the tests and test files that the series adds and that no check ran."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from backport_evidence.model.ids import file_of
from backport_evidence.model.run import Run, Verdict
from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change

_TEST_FUNCTION = re.compile(rb"\bdef test")


def with_coverage_warnings(run: Run, whole: Run, checks: Iterable[Check], change: Change, head: Layout) -> Run:
    """Adds the warning to `run`. `whole` holds a result for every configured check, also those that `run` lacks."""
    suites = [result for result in whole.results if result.is_suite]
    if not suites or any(finding.verdict is Verdict.NOT_RUN for finding in whole.findings):
        return run
    ran = {file_of(finding.id) for result in suites for finding in result.findings}
    commands = " ".join(filter(None, (check.opaque_command for check in checks)))
    if commands:
        ran.update(path for result in whole.results for path in result.imported_tests)
    added = (path for path, old in change.written.items() if old is None and head.is_test(path))
    contents = head.tree.read(path for path in added if path not in ran and path not in commands)
    unrun = [path for path, content in contents.items() if _TEST_FUNCTION.search(content)]
    warnings = (
        [f"No check ran {count(len(unrun), 'test file')} that the series adds, such as {unrun[0]}."] if unrun else []
    )
    seen = {finding.id.partition("[")[0] for result in suites for finding in result.findings}
    deselected = {test for result in suites for test in result.deselected_tests} - seen
    if tests := sorted(test for test in deselected if file_of(test) not in unrun and file_of(test) not in commands):
        warnings.append(
            f"pytest's settings deselect {count(len(tests), 'test')} that the series adds, such as {tests[0]}."
        )
    return replace(run, warnings=(*run.warnings, *warnings), coverage_warnings=tuple(warnings)) if warnings else run
