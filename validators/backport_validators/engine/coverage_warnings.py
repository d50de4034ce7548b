"""Finds the test files that the series adds and that no check ran."""

import re
from collections.abc import Iterable

from backport_evidence.model.run import Run, Verdict
from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.checks.command import CommandCheck
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change

_TEST = re.compile(rb"\bdef test")
_LEAD = "No check ran"


def is_unrun_warning(warning: str) -> bool:
    """Such a warning holds only for the checks of one run."""
    return warning.startswith(_LEAD)


def unrun_warnings(run: Run, checks: Iterable[Check], change: Change, head: Layout) -> list[str]:
    """`run` holds a result for every configured check."""
    findings = run.findings
    if all(each.kind != "pytest" for each in run.planned) or any(each.verdict is Verdict.NOT_RUN for each in findings):
        return []
    tested = (each for result in run.results if result.check.kind == "pytest" for each in result.findings)
    seen = {each.id.partition("::")[0] for each in tested}
    commands = " ".join(check.run for check in checks if isinstance(check, CommandCheck))
    if commands:
        seen.update(*(each.imported_tests for each in run.results))  # A command may be a test runner.
    added = (path for path, old in change.written.items() if old is None and head.is_test(path))
    contents = head.tree.read(path for path in added if path not in seen and path not in commands)
    unrun = [path for path, content in contents.items() if _TEST.search(content)]
    return [f"{_LEAD} {count(len(unrun), 'test file')} that the series adds, such as {unrun[0]}."] if unrun else []
